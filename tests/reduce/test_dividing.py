"""A reduction that is divided among machines gives the bytes of an undivided one, wherever the cuts fall."""

from dataclasses import replace

import numpy as np
import pytest

from tiletool.ops.execution import Execution
from tiletool.ops.reduce import reduce_array
from tiletool.ops.reducing import dividing
from tiletool.ops.reduction import Reduction
from tiletool.ops.stored import StoredView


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
    execution = replace(Execution.choose("cpu", 1), memory=1 << 20)
    division = dividing.Division(shape, array.dtype, reduction, tuple(range(len(shape))), True).among(7, execution)
    starts = division.starts(execution)
    assert len(starts) >= 3
    arrays = dividing.joined([division.portion(start, StoredView(array), execution) for start in starts])
    [result] = division.rest(arrays, execution) if division.has_rest(execution) else arrays
    assert result.tobytes() == reduce_array(array, reduction, execution)["sum"].tobytes()
