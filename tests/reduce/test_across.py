"""One result from several inputs."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

from tests.pulling import partial_of
from tests.reduce.expected import OPS, Recorded, as_bytes, assert_reduced, samples
from tiletool.errors import InputError
from tiletool.ops.reduce.arrays import reduce_array
from tiletool.ops.reduce.partial import Partial
from tiletool.ops.reduce.reduction import Reduction
from tiletool.tuning.choice import choose_execution

CPU = choose_execution("cpu")


def test_inputs_of_different_lengths_give_the_result_of_their_concatenation(device):
    rng, execution = np.random.default_rng(0), choose_execution(device)
    arrays = [samples(rng, (length, 3), np.uint8, 0.01) for length in (50, 1, 301)]
    reduction = Reduction(OPS if device == "cpu" else ("mean", "std", "argmax"), (0,), ddof=1)
    partials = [partial_of(array, reduction, execution) for array in arrays]
    assert_reduced(reduce(Partial.merged, partials).finish(), np.concatenate(arrays), (0,), ddof=1)
    assert_reduced(partials[0].finish(), arrays[0], (0,), ddof=1)  # Merging has left it as it was.


def test_inputs_may_be_stored_in_different_orders_or_be_empty():
    rng, reduction = np.random.default_rng(0), Reduction(("mean", "argmax"), (0,))
    arrays = [samples(rng, (length, 6, 7), np.int16) for length in (0, 8, 9, 5)]
    partials = [
        partial_of(arrays[0], reduction, CPU),
        partial_of(arrays[1].T.copy(), reduction._replace(axes=(2,)), CPU, (2, 1, 0)),
        partial_of(Recorded(arrays[2].T.copy()), reduction._replace(axes=(2,)), CPU, (2, 1, 0)),
        partial_of(np.asfortranarray(arrays[3]), reduction, CPU),
    ]
    assert {partial.shape for partial in partials} == {(6, 7)}
    assert_reduced(reduce(Partial.merged, partials).finish(), np.concatenate(arrays), (0,))
    with pytest.raises(InputError, match="no argmax of an empty axis"):
        partials[0].finish()


def test_one_input_gives_the_bytes_of_a_plain_reduction():
    array, reduction = np.random.default_rng(0).normal(size=(2, 70_001)), Reduction(("sum", "std", "argmax"), (1,))
    assert as_bytes(partial_of(array, reduction, CPU).finish()) == as_bytes(reduce_array(array, reduction, CPU))


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2)])
def test_each_input_has_its_own_nodata(order):
    inputs = [([9, 1], None), ([9, 2, 9], 9), ([0, 4], 0)]
    partials = [partial_of(np.uint8(row), Reduction(("mean", "min"), (0,), nodata=tag), CPU) for row, tag in inputs]
    results = reduce(Partial.merged, [partials[place] for place in order]).finish()
    assert results == {"mean": 4, "min": 1}


def test_indices_count_on_beyond_32_bits(device):
    reduction, execution = Reduction(("argmax",), (0,)), choose_execution(device)
    first, second = (partial_of(np.uint8(row), reduction, execution) for row in ([1, 2], [0, 3]))
    assert replace(first, samples=2**40).merged(second).finish()["argmax"] == 2**40 + 1


@pytest.mark.parametrize(
    ("other", "message"),
    [(np.ones((5, 1), np.uint8), r"shape \(1,\), and those .* \(3,\)"), (np.ones((5, 3), np.uint16), "are uint16")],
)
def test_inputs_that_cannot_go_together_are_refused(other, message):
    first, second = (partial_of(array, Reduction(("mean",), (0,)), CPU) for array in (np.ones((5, 3), np.uint8), other))
    with pytest.raises(InputError, match=message):
        first.merged(second)
