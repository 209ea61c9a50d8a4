"""Stored tensors, taken in pieces."""

import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from tests.pulling import reduce_pieces
from tests.reduce.expected import Recorded, as_bytes, assert_reduced, joined
from tiletool.errors import InputError
from tiletool.ops.reduce.arrays import reduce_array
from tiletool.ops.reduce.reduction import Reduction
from tiletool.tuning.choice import choose_execution

OPS = ("sum", "std", "argmax")
CASES = [
    ((200_003,), (0,)),
    ((3, 70_001, 3), (1,)),
    ((4001, 3), (1,)),
    ((500, 157), (1,)),
    ((2, 9001, 21), (1,)),
    ((3, 37, 1301), (1,)),
    ((2100, 130), (0,)),
    ((9, 11, 13, 301), (0, 2)),
    ((7, 300, 157), (0, 2)),
    ((5, 6, 7, 8, 9), (0, 2, 4)),
    ((40, 130), ()),
    ((), ()),
]


def execution(memory, jobs=1, device="cpu"):
    return replace(choose_execution(device, jobs), memory=memory)


def rough(shape):
    """Magnitudes so far apart that a sum in any other order has other bits."""
    rng = np.random.default_rng(0)
    return np.asarray(rng.normal(size=shape) * 10.0 ** rng.integers(-6, 6, shape))


@pytest.mark.parametrize(("shape", "axes"), CASES, ids=str)
def test_memory_and_jobs_change_no_byte(shape, axes):
    array, reduction = rough(shape), Reduction(OPS, axes)
    whole = reduce_array(array, reduction, execution(1 << 30))
    assert_reduced(whole, array, axes)
    for memory, jobs in [(1 << 30, 3), (3_000_000, 2), (400_000, 1), (50_000, 1)]:
        chosen = execution(memory, jobs)
        assert as_bytes(joined(reduce_pieces(Recorded(array), reduction, chosen))) == as_bytes(whole)
        assert as_bytes(reduce_array(array, reduction, chosen)) == as_bytes(whole)


def test_memory_changes_no_byte_on_a_gpu(cuda):
    for shape, axes in [((20_000,), (0,)), ((20, 512), (0,))]:
        array, reduction = rough(shape), Reduction(("sum",), axes)
        whole = reduce_array(array, reduction, execution(1 << 30, device=cuda))
        assert_reduced(whole, array, axes)
        source = Recorded(array)
        assert as_bytes(joined(reduce_pieces(source, reduction, execution(300_000, device=cuda)))) == as_bytes(whole)
        assert len(source.reads) > 3 and source.was_read_front_to_back


@pytest.mark.parametrize(("shape", "axes"), CASES[:-1], ids=str)
def test_a_source_is_read_front_to_back_when_a_row_of_states_fits(shape, axes):
    source = Recorded(rough(shape))
    joined(reduce_pieces(source, Reduction(OPS, axes), execution(400_000)))
    assert len(source.reads) > 1 and source.was_read_front_to_back


def test_states_that_do_not_fit_are_taken_in_columns_and_each_sample_is_read_once():
    source = Recorded(rough((5, 20_000)))
    results = joined(reduce_pieces(source, Reduction(OPS, (0,)), execution(400_000)))
    assert_reduced(results, source.array, (0,))
    assert not source.was_read_front_to_back
    assert sum(size for _, _, size in source.reads) == source.array.size


def test_the_logical_order_decides_indices_and_ties():
    logical = np.random.default_rng(0).integers(0, 4, (6, 7, 131)).astype(np.float64)
    stored = Recorded(np.ascontiguousarray(logical.transpose(2, 0, 1)))
    for logical_axes, stored_axes in [((0, 1, 2), (0, 1, 2)), ((1, 2), (0, 2)), ((0, 2), (0, 1))]:
        results = joined(reduce_pieces(stored, Reduction(OPS, stored_axes), execution(50_000), (1, 2, 0)))
        whole = reduce_array(stored.array.transpose(1, 2, 0), Reduction(OPS, logical_axes), execution(1 << 30))
        assert_reduced(whole, logical, logical_axes)
        assert as_bytes(results) == as_bytes(whole)


class Constant:
    """Ones, but for a few values at flat indices. It takes no memory."""

    def __init__(self, shape, dtype, peaks=()):
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.peaks = {np.unravel_index(index, shape): value for index, value in dict(peaks).items()}

    def read_into(self, box, out):
        out.fill(1)
        for place, value in self.peaks.items():
            if all(part.start <= at < part.stop for part, at in zip(box, place, strict=True)):
                out[tuple(at - part.start for part, at in zip(box, place, strict=True))] = value


def test_a_tensor_of_more_than_2_to_the_31_elements():
    count, peak = 3 * 715_827_999, 2**31 + 5
    source = Constant((3, count // 3), np.uint8, {peak: 9, peak + 70: 9})
    results = joined(reduce_pieces(source, Reduction(("sum", "argmax"), (0, 1)), execution(64 << 20, jobs=2)))
    assert (results["sum"].tolist(), results["argmax"].tolist()) == ([count + 16], [peak])


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1 << 23,), (0,)),
        ((1 << 21, 3), (1,)),
        ((3, 1 << 21), (0,)),
        ((100, 50_000), (0,)),
        ((9, 1 << 18, 3), (0, 2)),
    ],
    ids=str,
)
def test_memory_stays_within_the_budget_however_large_the_input_or_the_result(shape, axes):
    budget, source = 4 << 20, Constant(shape, np.float64)

    def total():
        return sum(piece["sum"].sum() for piece in reduce_pieces(source, Reduction(OPS, axes), execution(budget)))

    total()  # Compiling is no part of the budget.
    tracemalloc.start()
    result, (_, peak) = total(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result == np.prod(shape) and peak < budget


def test_the_next_piece_is_read_while_a_result_is_in_use():
    second_read = threading.Event()

    class Signalling(Constant):
        def read_into(self, box, out):
            super().read_into(box, out)
            if box[0].start:
                second_read.set()

    # Results are so much larger than these samples that each comes from a single piece.
    pieces = reduce_pieces(Signalling((9000, 3), np.uint8), Reduction(("sum",), (1,)), execution(50_000))
    next(pieces)
    assert second_read.wait(60)


def test_a_failed_read_reaches_the_caller_and_leaves_no_thread():
    class Truncated(Constant):
        def read_into(self, box, out):
            if box[0].stop > 300:
                raise InputError("the file ends early.")
            super().read_into(box, out)

    with pytest.raises(InputError, match="ends early"):
        joined(reduce_pieces(Truncated((500, 157), np.float64), Reduction(OPS, (1,)), execution(400_000)))
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("tiletool-read")]
