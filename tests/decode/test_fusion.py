"""`reduce` and `resample` on tensors that stay packed."""

import tracemalloc
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tests.decode.arrays import random_blocks, random_packed
from tests.pulling import emit_grid, emit_reduction, reduce_pieces, resample_pieces
from tile_engine import Array, Axis, Definition, Kernel, Partitioning
from tiletool import reduce, resample
from tiletool.ops.decode.fusion import decoding
from tiletool.ops.decode.packed import Packed
from tiletool.ops.decode.views import view_of_run
from tiletool.ops.reduce.reduction import Reduction
from tiletool.tensor.readers import read_box
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tuning.choice import choose_execution

TENSORS = {
    "ggml": lambda: random_blocks("Q4_K", (3, 23, 1024)),
    "tiles": lambda: random_packed((3, 21, 160), (8, 32)),
    "ragged": lambda: random_packed((3, 23, 301), (5, 300)),
}


@pytest.fixture
def never_decoded(monkeypatch):
    monkeypatch.setattr(Packed, "read_into", lambda *_: pytest.fail("the floats were written to memory"))


def reduced(packed, ops, axes, execution):
    pieces = list(reduce_pieces(packed, Reduction(ops, axes), execution))
    return {op: np.concatenate([piece[op] for piece in pieces]) for op in ops}


def resampled(packed, shape, filter, execution):
    out = np.full(shape, np.nan, np.float32)
    for box, samples in resample_pieces(
        packed, list(map(Sampling.spanning, packed.shape, shape)), Method(filter), execution
    ):
        out[box] = samples
    return out


@pytest.mark.parametrize(
    ("tensor", "axes"),
    [("ggml", (0, 1, 2)), ("ggml", (0,)), ("tiles", (2,)), ("tiles", (1,)), ("ragged", (0, 1, 2)), ("ragged", (0,))],
)
def test_reduce_decodes_in_its_kernel(never_decoded, device, tensor, axes):
    (packed, values), execution = TENSORS[tensor](), choose_execution(device)
    results = reduced(packed, ("absmax", "std"), axes, execution)
    np.testing.assert_array_equal(results["absmax"], np.abs(values).max(axes).ravel())
    np.testing.assert_allclose(results["std"], values.std(axes, np.float64).ravel(), rtol=2e-7)
    if device == "cpu":
        in_pieces = reduced(packed, ("absmax", "std"), axes, replace(execution, memory=40_000))
        assert in_pieces["std"].tobytes() == results["std"].tobytes()


def test_pieces_that_start_anywhere_share_one_kernel():
    packed, _ = TENSORS["ggml"]()
    kernel = Kernel(Definition("out", [at := Axis("at")], Array("source", "float32", [at])[at]), Partitioning(), "cpu")
    assert len({decoding(kernel, {}, view_of_run(packed, range(start, 600)))[0] for start in range(1, 256)}) == 1


def test_a_run_across_two_huge_slices_reads_neither_whole(monkeypatch):
    monkeypatch.setattr("tiletool.ops.decode.views.TOLERABLE_SURPLUS", 0)
    packed, values = TENSORS["ragged"]()
    execution = replace(choose_execution("cpu"), memory=300_000)
    assert reduced(packed, ("sum",), (2,), execution)["sum"].tobytes() == reduce(values, "sum", 2).tobytes()


@pytest.mark.parametrize(
    ("tensor", "shape", "filter"),
    [
        ("ggml", (3, 9, 300), "lanczos"),
        ("tiles", (2, 21, 160), "bilinear"),
        ("ragged", (3, 40, 100), "area"),
        ("tiles", (3, 10, 50), "nearest"),
    ],
)
def test_resample_decodes_in_its_kernel(never_decoded, device, tensor, shape, filter):
    packed, values = TENSORS[tensor]()
    result = resampled(packed, shape, filter, choose_execution(device))
    np.testing.assert_array_equal(result, resample(values, shape, filter, device=device))


@pytest.mark.parametrize(("tensor", "shape"), [("ggml", (3, 9, 300)), ("tiles", (2, 21, 160)), ("tiles", (3, 21, 160))])
def test_resampling_in_pieces_gives_the_same_bytes(tensor, shape):
    packed, values = TENSORS[tensor]()
    result = resampled(packed, shape, "lanczos", replace(choose_execution("cpu"), memory=60_000))
    np.testing.assert_array_equal(result, resample(values, shape))


def test_no_kernel_gathers_from_rows_that_are_cut_inside_a_block(monkeypatch):
    monkeypatch.setattr("tiletool.ops.resample.packed.decoding", lambda *_: pytest.fail("it was fused"))
    packed, values = TENSORS["ggml"]()
    grid = [Sampling.spanning(3, 3), Sampling.spanning(23, 9), Sampling(300, Fraction(1), Fraction(7))]
    ((_, result),) = resample_pieces(packed, grid, Method(), choose_execution("cpu"))
    np.testing.assert_array_equal(result, resample(values[..., 7:307], (3, 9, 300)))


def test_a_narrow_box_is_decoded_without_holding_the_rows_between(monkeypatch):
    monkeypatch.setattr("tiletool.ops.decode.packed.LARGEST_PIECE", 4096)
    packed, values = random_blocks("Q4_K", (512 * 1024,))
    packed, box = replace(packed, shape=(512, 1024)), (slice(3, 200), slice(5, 9))
    read_box(packed, (slice(0, 1), slice(0, 1)))  # Compiles.
    tracemalloc.start()
    try:
        found, peak = read_box(packed, box), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(found, values.reshape(512, 1024)[box])
    assert peak < 200_000


def test_fused_kernels_load_whole_vectors_of_fields():
    (packed, _), execution = random_blocks("Q4_K", (512, 1024)), choose_execution("cpu")
    grid = [Sampling.spanning(512, 100), Sampling.spanning(1024, 300)]
    sources = [emit_grid(packed.shape, "f4", grid, Method(), execution, "llvm", packed)]
    for axes in [(0,), (1,), (0, 1)]:
        sources.append(emit_reduction(packed.shape, "f4", Reduction(("max",), axes), execution, "llvm", packed))
    for source in sources:
        assert " x i8>" in source
        assert not any("masked.gather" in line and " x i8>" in line for line in source.splitlines())
