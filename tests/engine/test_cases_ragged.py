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


@pytest.mark.parametrize(
    "length", [1000, 129, 127, 251], ids=["add_1000_case_C1", "add_129_case_C2", "add_127_case_C3", "add_251_case_C4"]
)
def test_a_sum_of_arrays_of_any_length(device, length):
    check(ADD, BY_128, device, {"x": ones(length), "y": ones(length)}, np.full(length, 2))
    check(ADD, BY_128, device, {"x": ramp(length), "y": 1024 * ramp(length)}, 1025 * ramp(length))


def test_scale_500_case_C5(device):
    check(SCALE, BY_128, device, {"x": ones(500), "scalar": 3}, np.full(500, 3))
    check(SCALE, BY_128, device, {"x": ramp(500), "scalar": 3}, 3 * ramp(500))


@pytest.mark.parametrize(
    ("shape", "side", "columns", "blocks"),
    [
        pytest.param((192, 134), 128, None, 4, id="copy_ragged_both_ways_case_C6"),
        pytest.param((128, 100), 64, None, 4, id="copy_ragged_columns_case_C7"),
        pytest.param((63, 63), 64, None, 1, id="copy_smaller_than_tile_case_C8"),
        pytest.param((100, 64), 64, 64, 2, id="copy_dynamic_rows_case_C9"),
    ],
)
def test_a_copy_with_ragged_tiles(device, shape, side, columns, blocks):
    r, c = Axis("r"), Axis("c", columns)
    out = Definition("out", (r, c), Array("x", np.float32, (r, c))[r, c])
    partitioning = Partitioning().leaf(r=side, c=side).vector("c").cubes("c", "r").budget(registers=4)
    assert Kernel(out, partitioning, device).plan({"x": ramp(*shape)})[0].blocks == blocks
    check(out, partitioning, device, {"x": ramp(*shape)}, ramp(*shape))


def test_sum_of_padded_tiles_case_C10(device):
    tile, place = Axis("tile", 8), Axis("i", 128)
    padded = Array("x", np.float32, (1000,)).read(128 * tile + place, boundary="zero")
    out = Definition("out", (place,), fold(SUM, tile, padded))
    check(out, BY_128, device, {"x": ones(1000)}, [8] * 104 + [7] * 24)
    check(out, BY_128, device, {"x": ramp(1000)}, np.pad(ramp(1000), (0, 24)).reshape(8, 128).sum(0))


def test_matmul_ragged_output_case_C11(device):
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
        pytest.param(1024, slice(128, 384), None, ramp(256) + 129, id="add_slices_aligned_case_C12"),
        pytest.param(1024, slice(24, 1024), None, ramp(1000) + 25, id="add_slices_ragged_case_C13"),
        pytest.param(512, slice(12, 512), 2, 2 * (ramp(500) + 12), id="scale_slice_ragged_case_C14"),
        pytest.param(300, slice(1, 300), None, ramp(299) + 2, id="add_slices_misaligned_case_C15"),
    ],
)
def test_arithmetic_on_slices(device, whole, part, scalar, expected):
    out = Guarded(expected.shape, expected.dtype, device, View())
    other = {"scalar": scalar} if scalar else {"y": to_device(ones(whole), device)[part]}
    arguments = {"x": to_device(ramp(whole), device)[part], "out": out.array, **other}
    Kernel(SCALE if scalar else ADD, BY_128, device).run(arguments)
    np.testing.assert_array_equal(out.written(), expected)
