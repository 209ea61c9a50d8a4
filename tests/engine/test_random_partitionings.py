"""Any valid partitioning gives NumPy's result, on any sizes and views."""

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from tests.engine import problems
from tests.engine.partitionings import random_partitioning
from tests.engine.running import check, random_view
from tile_engine import CapacityError


@pytest.mark.parametrize("family", problems.FAMILIES)
@settings(max_examples=10)
@given(random=st.randoms(use_true_random=True))
def test_a_random_partitioning_agrees_with_numpy(device, family, random):
    problem = family(random)
    partitioning = random_partitioning(random, problem)
    ranks = {name: value.ndim for name, value in problem.arguments.items() if isinstance(value, np.ndarray)}
    ranks |= {output.name: len(output.axes) for output in problem.definitions}
    options = {"views": {name: random_view(random, rank) for name, rank in ranks.items()}, "rtol": problem.tolerance}
    try:
        check(problem.definitions, partitioning, device, problem.arguments, problem.expected, **options)
    except CapacityError:
        reject()
