"""A reduction that is divided among machines gives the bytes of an undivided one, wherever the cuts fall."""

from dataclasses import replace

import numpy as np
import pytest

from tiletool.ops.reduce import dividing
from tiletool.ops.reduce.arrays import reduce_array
from tiletool.ops.reduce.plan import plan_reduction
from tiletool.ops.reduce.reduction import Reduction
from tiletool.tensor.readers import ArrayReader
from tiletool.tuning.choice import choose_execution


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((7, 5003), (0,)),  # in columns
        ((3000, 170), (0,)),  # in chunks of rows, which a later stage merges
        ((300_001, 3), (0,)),  # with channels
        ((9, 101, 200), (0, 2)),  # in columns of the second stage
        ((9, 101, 200, 3), (0, 2)),
    ],
)
def test_portions_round_as_the_whole_does(monkeypatch, shape, axes):
    monkeypatch.setattr(dividing, "_SHORTEST_READ", 50)
    array, reduction = np.random.default_rng(0).normal(size=shape), Reduction(("sum",), axes)
    execution = replace(choose_execution("cpu", 1), memory=1 << 20)
    plan = plan_reduction(shape, array.dtype, reduction, tuple(range(len(shape))), execution.preset, "cpu")
    division = dividing.Division.of(plan, 7, execution.memory, finishes=True)
    assert len(division.starts) >= 3
    arrays = dividing.joined(division.portion(plan, start, ArrayReader(array), execution) for start in division.starts)
    [result] = division.rest(plan, arrays, execution) if division.has_rest else arrays
    assert result.tobytes() == reduce_array(array, reduction, execution)["sum"].tobytes()
