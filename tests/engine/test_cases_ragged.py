"""Conformance cases C1 to C15: ragged sizes and sliced views. Those on arrays of ones run on distinct values too."""

import numpy as np
import pytest

from tests.engine.running import Guarded, View, check, to_device
from tile_engine import SUM, Array, Axis, Definition, Kernel, Parameter, Partitioning, fold

i = Axis("i")
x, y = (Array(name, np.float32, (i,))[i] for name in "xy")
ADD, SCALE = Definition("out", (i,), x + y), Definition("out", (i,), x * Parameter("scalar", np.float32))
BY_128 = Partitioning().leaf(i=4).vector("i").units(i=32).cubes("i")


def ones(*shape):
    return np.ones(shape, np.float32)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("length", [1000, 129, 127, 251], ids=["C1_add_1000", "C2_add_129", "C3_add_127", "C4_add_251"])
def test_add(device, length):
    check(ADD, BY_128, device, {"x": ones(length), "y": ones(length)}, np.full(length, 2))
    check(ADD, BY_128, device, {"x": ramp(length), "y": 1024 * ramp(length)}, 1025 * ramp(length))


def test_C5_scale_500(device):
    check(SCALE, BY_128, device, {"x": ones(500), "scalar": 3}, np.full(500, 3))
    check(SCALE, BY_128, device, {"x": ramp(500), "scalar": 3}, 3 * ramp(500))


@pytest.mark.parametrize(
    ("shape", "side", "columns", "blocks"),
    [
        pytest.param((192, 134), 128, None, 4, id="C6_copy_ragged_both_ways"),
        pytest.param((128, 100), 64, None, 4, id="C7_copy_ragged_columns"),
        pytest.param((63, 63), 64, None, 1, id="C8_copy_smaller_than_tile"),
        pytest.param((100, 64), 64, 64, 2, id="C9_copy_dynamic_rows"),
    ],
)
def test_copy(device, shape, side, columns, blocks):
    r, c = Axis("r"), Axis("c", columns)
    out = Definition("out", (r, c), Array("x", np.float32, (r, c))[r, c])
    partitioning = Partitioning().leaf(r=side, c=side).vector("c").cubes("c", "r").budget(registers=4)
    assert Kernel(out, partitioning, device).plan({"x": ramp(*shape)})[0].blocks == blocks
    check(out, partitioning, device, {"x": ramp(*shape)}, ramp(*shape))


def test_C10_sum_of_padded_tiles(device):
    tile, place = Axis("tile", 8), Axis("i", 128)
    padded = Array("x", np.float32, (1000,)).read(128 * tile + place, boundary="zero")
    out = Definition("out", (place,), fold(SUM, tile, padded))
    check(out, BY_128, device, {"x": ones(1000)}, [8] * 104 + [7] * 24)
    check(out, BY_128, device, {"x": ramp(1000)}, np.pad(ramp(1000), (0, 24)).reshape(8, 128).sum(0))


def test_C11_matmul_ragged_output(device):
    m, n, k = Axis("m"), Axis("n"), Axis("k", 64)
    a, b = Array("a", np.float32, (m, k)), Array("b", np.float32, (k, n))
    out = Definition("out", (m, n), fold(SUM, k, a[m, k] * b[k, n]))
    partitioning = Partitioning().leaf(m=16, n=16, k=8).vector("n").walk_every("k").cubes("n", "m").budget(registers=2)
    check(out, partitioning, device, {"a": ones(100, 64), "b": ones(64, 100)}, np.full((100, 100), 64))
    left, right = ramp(100, 64) % 101, ramp(64, 100) % 103
    check(out, partitioning, device, {"a": left, "b": right}, left @ right)


@pytest.mark.parametrize(
    ("whole", "part", "scalar", "expected"),
    [
        pytest.param(1024, slice(128, 384), None, ramp(256) + 129, id="C12_add_slices_aligned"),
        pytest.param(1024, slice(24, 1024), None, ramp(1000) + 25, id="C13_add_slices_ragged"),
        pytest.param(512, slice(12, 512), 2, 2 * (ramp(500) + 12), id="C14_scale_slice_ragged"),
        pytest.param(300, slice(1, 300), None, ramp(299) + 2, id="C15_add_slices_misaligned"),
    ],
)
def test_slices(device, whole, part, scalar, expected):
    out = Guarded(expected.shape, expected.dtype, device, View())
    other = {"scalar": scalar} if scalar else {"y": to_device(ones(whole), device)[part]}
    arguments = {"x": to_device(ramp(whole), device)[part], "out": out.array, **other}
    Kernel(SCALE if scalar else ADD, BY_128, device).run(arguments)
    np.testing.assert_array_equal(out.written(), expected)
