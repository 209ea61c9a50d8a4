"""Any valid partitioning gives NumPy's result, on any sizes and views."""

import numpy as np
import pytest
from hypothesis import assume, given, reject, settings
from hypothesis import strategies as st

from tests.engine import problems
from tests.engine.partitionings import random_partitioning
from tests.engine.running import check, random_view
from tile_engine import CapacityError, Kernel, Placeholder

MOST_LINES = {"cpu": 3000, "cuda": 800}  # A few much longer kernels would take most of the suite's time to compile.


@pytest.mark.parametrize("family", problems.FAMILIES)
@settings(max_examples=8)
@given(random=st.randoms(use_true_random=True))
def test_a_random_partitioning_agrees_with_numpy(device, family, random):
    problem = family(random)
    partitioning = random_partitioning(random, problem)
    shape = np.shape(problem.expected[0])
    arguments = problem.arguments | {output.name: Placeholder(shape, output.dtype) for output in problem.definitions}
    source = Kernel(problem.definitions, partitioning, device).source(arguments)[0]
    assume(source.count("\n") <= MOST_LINES[device])
    ranks = {name: len(value.shape) for name, value in arguments.items() if not isinstance(value, int)}
    options = {"views": {name: random_view(random, rank) for name, rank in ranks.items()}, "rtol": problem.tolerance}
    try:
        check(problem.definitions, partitioning, device, problem.arguments, problem.expected, **options)
    except CapacityError:
        reject()
