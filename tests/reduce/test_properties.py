"""Every op against NumPy in wider types, over ranks, axes, types, special values and views."""

import numpy as np
import pytest

import tiletool
from tests.reduce.expected import BFLOAT16, OPS, TYPES, assert_reduced, samples

# One shape for each layout, then stages that merge the states of others, then a fold in chunks.
LAYOUTS = {
    "short": ((131, 3), (1,)),
    "small": ((21, 13), (1,)),
    "inner": ((3, 157), (1,)),
    "channels": ((23, 19, 3), (0, 1)),
    "narrow": ((2, 11, 21), (1,)),
    "outer": ((2, 13, 1301), (1,)),
    "staged": ((5, 7, 131), (0, 2)),
    "chunked": ((2, 70_001), (1,)),
}


def check(array, ops, axes, **options):
    assert_reduced(tiletool.reduce(array, ops, axes, **options), array, axes, options.get("ddof", 0))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("layout", ["inner", "narrow"])
def test_every_op_on_every_type(layout, dtype):
    shape, axes = LAYOUTS[layout]
    for seed, special in enumerate([0, 0.003, 0.03, 1]):
        check(samples(np.random.default_rng(seed), shape, dtype, special), OPS, axes)


@pytest.mark.parametrize("dtype", [np.dtype(bool), np.dtype(np.int8), np.dtype(np.uint64), BFLOAT16], ids=str)
def test_every_op_on_a_gpu_with_other_types(cuda, dtype):
    shape, axes = LAYOUTS["inner"]
    for seed, special in enumerate([0, 0.01, 1]):
        check(samples(np.random.default_rng(seed), shape, dtype, special), OPS, axes, device=cuda)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_on_both_targets(device, layout):
    shape, axes = LAYOUTS[layout]
    # A product of so many samples overflows at a point that depends on their order.
    ops = ("sum", "std", "argmax") if layout in ("chunked", "staged", "channels") else OPS
    for seed, special in enumerate([0, 0.5 / np.prod(shape) ** 0.5, 0.3]):
        check(samples(np.random.default_rng(seed), shape, np.float32, special), ops, axes, device=device, ddof=seed)


@pytest.mark.parametrize("op", OPS)
def test_each_op_alone(op):
    """Alone, an op gets wider vectors than beside the others."""
    shape, axes = LAYOUTS["inner"]
    check(samples(np.random.default_rng(0), shape, np.int8, 0.02), [op], axes)


def random_view(rng, dtype, sizes):
    shape = rng.choice(sizes, rng.integers(0, 6))
    while shape.prod() > 30_000:
        shape[shape.argmax()] = 1
    steps = rng.choice([1, 1, 1, 1, -1, 2], len(shape))
    array = samples(rng, shape * abs(steps), dtype, rng.choice([0, 0.01]))
    if rng.random() < 0.2:
        array = array.astype(array.dtype.newbyteorder())
    return array[(*(slice(None, None, step) for step in steps), ...)].transpose(rng.permutation(len(shape)))


def test_random_views_and_axes():
    rng = np.random.default_rng(1)
    for _ in range(300):
        view = random_view(rng, np.float32, [1, 1, 3, 3, 5, 17, 130])
        axes = tuple(int(axis) for axis in np.flatnonzero(rng.random(view.ndim) < 0.5))
        check(view, ("sum", "std", "argmax"), axes)


def test_random_views_and_axes_on_a_gpu(cuda):
    rng = np.random.default_rng(2)
    for _ in range(12):
        view = random_view(rng, np.float16, [1, 8, 16])
        axes = tuple(int(axis) for axis in np.flatnonzero(rng.random(view.ndim) < 0.5))
        check(view, ("argmin",), axes, device=cuda)


def test_broadcast_and_unaligned_arrays():
    row = samples(np.random.default_rng(0), 157, np.float32)
    unaligned = np.frombuffer(b"\0" + row.tobytes(), np.float32, offset=1)
    for array in (np.broadcast_to(row, (9, 157)), unaligned[None]):
        for axes in ((0,), (1,), (0, 1)):
            check(array, ("sum", "std", "argmax"), axes)


@pytest.mark.parametrize(("shape", "axes"), [((0,), (0,)), ((3, 0), (1,)), ((0, 3), (1,)), ((2, 0, 5), (0, 1))])
def test_empty_axes_give_what_numpy_does(device, shape, axes):
    ops = ("sum", "prod", "mean", "var", "norm", "count_nonzero", "any", "all")
    check(np.empty(shape, np.float32), ops, axes, device=device)


@pytest.mark.parametrize("op", ["min", "max", "argmin", "argmax", "absmax"])
def test_an_empty_axis_has_no_extreme(op):
    with pytest.raises(ValueError, match=f"no {op} of an empty axis"):
        tiletool.reduce(np.empty((3, 0)), op, 1)
    assert tiletool.reduce(np.empty((0, 3)), op, 1).shape == (0,)


def test_a_tie_with_the_lowest_value_goes_to_the_first_sample():
    for array in (np.full(300, -np.inf, np.float32), np.full(300, np.nan, np.float32)):
        assert tiletool.reduce(array, ("sum", "std", "argmax"))["argmax"] == 0
