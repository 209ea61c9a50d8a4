"""What the conformance cases leave out. Their own files add the poison, the guard cells and the distinct values."""

import importlib
import mmap

import numpy as np
import pytest

from tests.engine.monoids import ARGMAX
from tests.engine.running import View, check, to_device, to_host
from tile_engine import (
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Array,
    Axis,
    Definition,
    Kernel,
    Parameter,
    Partitioning,
    Placeholder,
    fold,
)

i, m, k = Axis("i"), Axis("m"), Axis("k")
P = Partitioning()
BY_VECTORS = P.leaf(i=4).vector("i").units(i=8).cubes("i")
SHARED_FOLDS = {
    "lanes": P.leaf(k=8).vector("k", width=4).walk_every("k").cubes("m"),
    "warps": P.leaf(k=2).vector("k").units(k=32).planes(k=3).walk_every("k").cubes("m"),
    "blocks": P.units(k=8, m=2).walk_every("k").cubes("m", across={"k": 3}).interleaved("k"),
    "a block for each tile": P.leaf(k=16).planes(k=2).cubes("k", "m"),
}


def shuffled(*shape, dtype=np.float32):
    return (np.random.default_rng(0).permutation(np.prod(shape)).reshape(shape) + 1).astype(dtype)


def along_rows(monoid, dtype=np.float32):
    return fold(monoid, k, Array("x", dtype, (m, k))[m, k])


def test_the_checks_see_an_unwritten_output_and_an_overrun(device, monkeypatch):
    zeros = Definition("out", (i,), np.float32(0))
    real_run = Kernel.run
    monkeypatch.setattr(Kernel, "run", lambda kernel, arguments: real_run(kernel, {"out": arguments["out"][1:]}))
    with pytest.raises(AssertionError, match="Mismatched elements: 1 /"):
        check(zeros, P, device, {}, np.zeros(5), atol=1e-3)
    monkeypatch.setattr(Kernel, "run", lambda kernel, arguments: real_run(kernel, {"out": arguments["out"].base[:1]}))
    with pytest.raises(AssertionError, match="a guard cell was written"):
        check(zeros, P, device, {}, np.zeros(5))


@pytest.mark.parametrize("partitioning", [BY_VECTORS, BY_VECTORS.stage("x", vector=["0"])], ids=["direct", "staged"])
@pytest.mark.parametrize(("boundary", "mode"), [("zero", "constant"), ("clamp", "edge")])
def test_both_edges_of_the_source(device, partitioning, boundary, mode):
    out = Definition("out", (i,), Array("x", np.float32, (k,)).read(i - 37, boundary=boundary))
    check(out, partitioning, device, {"x": shuffled(71)}, np.pad(shuffled(71), (37, 41), mode))


@pytest.mark.parametrize("view", [View(), View(shift=1), View(steps=(3,)), View(steps=(-1,))], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "float32"])
def test_vectors_with_a_ragged_tail_at_any_stride(device, dtype, view):
    out, data = Definition("out", (i,), Array("x", dtype, (i,))[i]), shuffled(75, dtype=dtype)
    check(out, BY_VECTORS, device, {"x": data}, data, views={"x": view, "out": view})


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_staged_rational_gather_over_many_tiles_and_threads(device, depth):
    tap, x = Axis("tap", 3), Array("x", np.uint8, (k,))
    index = (Parameter("scale", minimum=1) * i - 5) // Parameter("divisor", minimum=1) + tap
    out = Definition("out", (i,), fold(SUM, tap, x.read(index, boundary="clamp").astype(np.int32) * (tap + 1)))
    tiles = P.leaf(i=4).vector("i").units(i=4).planes(i=2).walk(i=3).stage("x", depth=depth, vector=["0"]).cubes("i")
    data, taps = shuffled(250, dtype=np.uint8), (7 * np.arange(301)[:, None] - 5) // 8 + np.arange(3)
    check(out, tiles, device, {"x": data, "scale": 7, "divisor": 8}, data.take(taps, mode="clip") @ [1, 2, 3])


@pytest.mark.parametrize("sharing", SHARED_FOLDS)
def test_folds_across_workers_keep_nan_infinity_and_the_first_tie(device, sharing):
    data = np.float32([1, -1, 2, 0.5])[shuffled(6, 203, dtype=int) % 4]
    data[1, 202], data[2, 0], data[3, [7, 150]], data[4, [60, 190]] = np.nan, np.inf, [-np.inf, np.inf], np.nan
    data[5] = -np.inf
    value = Array("x", np.float32, (m, k))[m, k]
    results = [*map(along_rows, (SUM, PRODUCT, MIN, MAX)), fold(ARGMAX, k, value, k)[1]]
    with np.errstate(invalid="ignore"):
        expected = [function(data, axis=1) for function in (np.sum, np.prod, np.min, np.max, np.argmax)]
    definitions = [Definition(f"out{place}", (m,), result) for place, result in enumerate(results)]
    check(definitions, SHARED_FOLDS[sharing], device, {"x": data}, expected)


@pytest.mark.parametrize("sharing", SHARED_FOLDS)
def test_an_empty_fold_gives_the_identity_and_an_empty_output_nothing(device, sharing):
    results = [*map(along_rows, (SUM, PRODUCT, MIN, MAX))]
    definitions = [Definition(f"out{place}", (m,), result) for place, result in enumerate(results)]
    identities = [[value] * 3 for value in (0, 1, np.inf, -np.inf)]
    check(definitions, SHARED_FOLDS[sharing], device, {"x": np.zeros((3, 0), np.float32)}, identities)
    check(definitions, SHARED_FOLDS[sharing], device, {"x": np.zeros((0, 3), np.float32)}, [[]] * 4)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16"])
def test_narrow_states_cross_warps(device, dtype):
    data = (shuffled(5, 130, dtype=int) * (shuffled(5, 130) > 647 if dtype == "bool" else 97)).astype(dtype)
    definitions = [Definition("low", (m,), along_rows(MIN, dtype)), Definition("high", (m,), along_rows(MAX, dtype))]
    check(definitions, SHARED_FOLDS["warps"], device, {"x": data}, [data.min(1), data.max(1)])


def test_an_index_passes_32_bits_in_a_broadcast_source(device):
    rows, stride = (1 << 33) + 5, (1 << 31) + 1
    out = Definition("out", (i,), Array("x", np.int32, (m, 3)).read(i * stride // 2, i * stride % 3, boundary="zero"))
    broadcast_to = (np if device == "cpu" else importlib.import_module("cupy")).broadcast_to
    source = broadcast_to(to_device(np.int32([7, 8, 9]), device), (rows, 3))
    expected = [7 + at * stride % 3 if at * stride // 2 < rows else 0 for at in range(11)]
    assert to_host(Kernel(out, BY_VECTORS, device).run({"x": source, "i": 11})).tolist() == expected


def test_a_coordinate_passes_32_bits(device):
    position = k * 3_000_000_019 + Parameter("origin")
    procedural = Definition("procedural", (Axis("far", 1 << 40),), Axis("far", 1 << 40) // 7)
    out = Definition("out", (), fold(SUM, k, procedural[position]))
    staged = P.units(k=1).walk_every("k").stage("procedural").cubes(across={"k": 2})
    expected = sum((at * 3_000_000_019 + (1 << 32)) // 7 for at in range(9))
    check(out, staged, device, {"k": 9, "origin": 1 << 32}, expected)


def test_an_address_passes_32_bits():
    pitch = (1 << 31) + 64
    try:
        sparse = mmap.mmap(-1, 2 * pitch + 64)  # Only the pages that are touched exist.
    except OSError as error:
        pytest.skip(f"cannot reserve 4 GiB of addresses: {error}")
    source, target = (np.ndarray((3, 21), np.uint8, sparse, start, (pitch, 1)) for start in (0, 32))
    source[...] = data = shuffled(3, 21, dtype=np.uint8)
    out = Definition("out", (m, i), Array("x", np.uint8, (m, i))[m, i] + 1)
    Kernel(out, P.leaf(i=8).vector("i").cubes("i", "m")).run({"x": source, "out": target})
    np.testing.assert_array_equal(target, data + 1)


def test_cuda_addresses_are_64_bits_when_an_array_needs_them(cuda):
    kernel = Kernel(Definition("out", (i,), Array("x", np.uint8, (i,))[i]), BY_VECTORS, cuda)
    for length, bits in ((1 << 20, 32), (1 << 32, 64)):
        arguments = {"x": Placeholder((length,), np.uint8)}
        assert f"{bits}-bit indices" in str(kernel.plan(arguments)[0])
        assert ("[(int)" in kernel.source(arguments)[0]) == (bits == 32)


def test_the_code_for_64_bit_addresses_is_right(cuda, monkeypatch):
    monkeypatch.setattr("tile_engine.step.Step._index_bits", lambda step, arrays: 64)
    data = shuffled(5, 203)
    check(
        Definition("out", (m,), along_rows(SUM)),
        SHARED_FOLDS["warps"],
        cuda,
        {"x": data},
        data.sum(1),
        views={"x": View(1, (-1, -1))},
    )
