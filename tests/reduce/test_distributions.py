"""Medians, percentiles, histograms and distinct values against NumPy's, however the work is cut."""

import warnings
from typing import get_args

import numpy as np
import pytest

import tiletool
from tiletool.cli.options import TypeName
from tiletool.ops.distribution.arrays import survey_array
from tiletool.ops.reduce.reduction import Reduction
from tiletool.runtime.execution import Execution
from tiletool.tensor.sample_types import is_float, named_type

TYPES = get_args(TypeName)
QUANTILES = ("median", "p0", "p1", "p37.5", "p99.8", "p100")
# Bisection takes the short columns. A long one needs a census or several digits, as does any in a tiny budget.
SHAPES = [(7,), (8,), (5, 6), (3, 4, 37), (2, 33, 3, 2), (1, 1), (9001,), (8200, 2), (2, 4100, 2), (40, 18)]


def samples_of(random, shape, name):
    """With many ties or few, and for floats some of every special value."""
    dtype, few = named_type(name), random.random() < 0.4
    if is_float(dtype):
        values = random.integers(-3, 4, shape) / 2 if few else random.normal(0, 10.0 ** random.integers(-3, 4), shape)
        for special in random.choice([np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0], random.integers(4)):
            values[random.random(shape) < random.choice([0.001, 0.2])] = special
        return values.astype(dtype)
    if name == "bool":
        return random.random(shape) < 0.4
    limits = np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return random.choice(np.array([limits.min, limits.max, 0, 1, 2], dtype), shape) if few else values


def cases(name, count):
    random = np.random.default_rng(TYPES.index(name))
    for number in range(count):
        shape = SHAPES[number * 3 % len(SHAPES)]
        array = samples_of(random, shape, name)
        axes = tuple(axis for axis, length in enumerate(shape) if length > 4000 or random.random() < 0.5)
        array = np.asfortranarray(array) if number % 4 == 3 else array
        yield array, axes, {"skip_nan": True, "nodata": 1} if number % 2 else {}


def columns_of(array, axes, skip_nan=False, nodata=None):
    """The valid samples of each result, and the results' shape."""
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    shape = tuple(array.shape[axis] for axis in kept)
    rows = array.transpose(*kept, *axes).reshape(int(np.prod(shape)), -1)
    rows = rows.astype(np.float32) if is_float(rows.dtype) and rows.itemsize == 2 else rows
    return [row[(row == row) & (row != nodata)] if skip_nan else row for row in rows], shape


def quantile(column, op):
    """NumPy's, which gives NaN beside an infinity where the limit is plain."""
    if not column.size or np.isnan(column := column.astype(np.float64)).any():
        return np.nan
    percent = 50 if op == "median" else float(op[1:])
    lower, upper = (np.percentile(column, percent, method=method) for method in ("lower", "higher"))
    with np.errstate(invalid="ignore"):
        if np.isinf([lower, upper]).any():
            return lower + upper
        return np.median(column) if op == "median" else np.percentile(column, percent)


@pytest.mark.parametrize("name", TYPES)
def test_quantiles_equal_numpys(device, name):
    for array, axes, options in cases(name, 10):
        results = tiletool.reduce(array, QUANTILES, axes, device=device, **options)
        columns, shape = columns_of(array, axes, **options)
        for op in QUANTILES:
            expected = np.reshape([quantile(column, op) for column in columns], shape)
            expected = expected.astype(array.dtype) if is_float(array.dtype) else expected
            assert results[op].dtype == expected.dtype
            np.testing.assert_array_equal(np.float64(results[op]), np.float64(expected), f"{op} {array.shape} {axes}")


@pytest.mark.parametrize("name", ["bool", "uint8", "int16", "int64", "float16", "float32", "float64"])
def test_histograms_equal_numpys(device, name):
    for number, (array, axes, options) in enumerate(cases(name, 10)):
        columns, shape = columns_of(array, axes, **options)
        pooled, bins = np.concatenate(columns) + np.uint8(0), (1, 6, 7, 100)[number % 4]
        ends = None if np.isfinite(pooled).all() and number % 3 and pooled.size > 1 else (-1.5, 2)
        found = tiletool.reduce(array, "histogram", axes, bins=bins, range=ends, device=device, **options)
        edges = np.histogram_bin_edges(pooled, bins, ends)
        np.testing.assert_array_equal(found["edges"], edges)
        counts = np.reshape([np.histogram(column + np.uint8(0), edges)[0] for column in columns], (*shape, bins))
        np.testing.assert_array_equal(found["counts"], counts, strict=True)


@pytest.mark.parametrize("name", ["float32", "float64"])
@pytest.mark.parametrize(("bins", "ends"), [(10, (0, 1)), (997, (-0.3, 1e5)), (49, (1e-9, 1e-7))])
def test_a_value_on_or_beside_an_edge_goes_where_numpy_puts_it(device, name, bins, ends):
    edges = np.histogram_bin_edges(np.empty(0, name), bins, ends)
    values = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
    found = tiletool.reduce(values, "histogram", bins=bins, range=ends, device=device)
    np.testing.assert_array_equal(found["counts"], np.histogram(values, bins, ends)[0])


@pytest.mark.parametrize("name", ["bool", "int8", "uint16", "int32", "int64", "uint64"])
def test_distinct_values_equal_numpys(device, name):
    for array, _, options in cases(name, 4):
        found = tiletool.reduce(array, "unique", device=device, **options)
        values, counts = np.unique(columns_of(array, range(array.ndim), **options)[0][0], return_counts=True)
        np.testing.assert_array_equal(found["values"], values, strict=True)
        np.testing.assert_array_equal(found["counts"], counts, strict=True)


@pytest.mark.parametrize("name", ["uint8", "int16", "float32", "uint64"])
def test_the_bytes_do_not_depend_on_the_threads_or_the_memory(name):
    for array, axes, options in cases(name, 10):
        ops = (*QUANTILES, "histogram", *["unique"] * (len(axes) == array.ndim and name != "float32"))
        reduction = Reduction(ops, axes, bins=9, range=(-2, 200), **options)
        first, *others = (
            {
                key: each.tobytes()
                for key, each in survey_array(array, reduction, Execution("cpu", jobs, memory=memory)).items()
            }
            for jobs, memory in ((1, 1 << 30), (3, 1 << 20), (2, 4096 if array.size > 1000 else 256))
        )
        assert others == [first, first]


def test_a_long_column_is_shared_among_blocks(device):
    array = np.random.default_rng(0).integers(0, 256, (70_001, 2), np.uint8)
    np.testing.assert_array_equal(tiletool.reduce(array, "median", 0, device=device, jobs=8), np.median(array, 0))


def test_a_gpus_array_gives_a_gpus_results(cupy):
    array = np.random.default_rng(0).integers(0, 50, (9, 40), np.int32)
    found = tiletool.reduce(cupy.asarray(array), ["median", "histogram"], 0, bins=5)
    np.testing.assert_array_equal(found["median"].get(), np.median(array, 0))
    np.testing.assert_array_equal(found["histogram"]["counts"].get().sum(0), np.histogram(array, 5)[0])


def test_counts_and_root_mean_squares_leave_out_what_is_missing(device):
    array = np.array([[3, np.nan, 4, -9], [np.nan, -9, np.nan, np.nan]], np.float32)
    found = tiletool.reduce(array, ["count", "rms", "median"], 1, skip_nan=True, nodata=-9, device=device)
    np.testing.assert_array_equal(found["count"], np.array([2, 0]), strict=True)
    np.testing.assert_array_equal(found["rms"], np.float32([12.5**0.5, np.nan]), strict=True)
    np.testing.assert_array_equal(found["median"], np.float32([3.5, np.nan]), strict=True)
    assert tiletool.reduce(array, "count", device=device) == 8


def test_the_largest_floats_have_a_median():
    assert tiletool.reduce(np.array([1.7e308, 1.5e308]), "median") == 1.6e308
    assert tiletool.reduce(np.array([-1.6e308, 1.6e308]), "p75") == pytest.approx(0.8e308)


def test_empty_axes_have_no_quantile_and_no_counts():
    found = tiletool.reduce(np.empty((0, 3), np.int32), ["median", "histogram"], 0, keepdims=True, bins=2)
    np.testing.assert_array_equal(found["median"], np.full((1, 3), np.nan), strict=True)
    np.testing.assert_array_equal(found["histogram"]["counts"], np.zeros((1, 3, 2), np.int64), strict=True)
    assert tiletool.reduce(np.empty((0, 3)), "median", 1).shape == (0,)
    assert tiletool.reduce(np.empty(0, np.uint8), "unique")["values"].shape == (0,)
    assert tiletool.reduce(np.float32(2), "median") == 2


def test_a_type_that_cannot_hold_a_quantile_is_warned_of():
    with warnings.catch_warnings(action="error"):
        assert tiletool.reduce(np.array([1, 200, 900]), "median", dtype="uint8") == 200
    with pytest.warns(RuntimeWarning, match="p100 are beyond what uint8 holds"):
        assert tiletool.reduce(np.array([1, 200, 900]), "p100", dtype="uint8") == 255


@pytest.mark.parametrize(
    ("array", "op", "options", "message"),
    [
        ([1], "p100.1", {}, "from p0 to p100"),
        ([1], "p-1", {}, "from p0 to p100"),
        ([1], "medain", {}, "median"),
        ([1], "histogram", {"range": (1, 1)}, "must be finite, and rise"),
        ([1], "histogram", {"range": (0, np.inf)}, "must be finite, and rise"),
        ([1], "histogram", {"range": 3}, "two numbers"),
        ([1], "histogram", {"bins": 0}, "from 1 to"),
        ([1, np.inf], "histogram", {}, "from 1.0 to inf"),
        ([1, np.nan], "histogram", {}, "skip NaN"),
        ([1, 1 + 2e-16], "histogram", {}, "cannot tell 256 bins"),
        ([1.0], "unique", {}, "for integers"),
        ([[1]], "unique", {"axis": 0}, "over all the axes"),
        (np.arange(2**20 + 1), "unique", {}, "more than 1,048,576 different values"),
    ],
)
def test_what_has_no_answer_is_refused(array, op, options, message):
    with pytest.raises(ValueError, match=message):
        tiletool.reduce(np.array(array), op, **options)
