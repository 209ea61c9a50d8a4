"""The arguments of `tiletool.reduce`."""

import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pytest

import tiletool
from tests.reduce.expected import BFLOAT16, OPS, assert_matches, expected, samples

VOLUME = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
OF_NOTHING = {"count": 0, "rms": np.nan} | {
    "sum": 0,
    "prod": 1,
    "norm": 0,
    "count_nonzero": 0,
    "any": False,
    "all": True,
    "argmin": -1,
    "argmax": -1,
}


def test_one_op_gives_a_scalar_or_an_array_and_several_a_dict():
    assert type(total := tiletool.reduce(VOLUME, "sum")) is np.float32 and total == 276
    assert tiletool.reduce([[1, 2], [3, 4]], "sum", -1).tolist() == [3, 7]
    assert list(tiletool.reduce(VOLUME, ["max", "min"]).items()) == [("max", 23), ("min", 0)]


@pytest.mark.parametrize("axis", [None, 1, (-1, 0), ()])
def test_keepdims_is_numpys(axis):
    result = tiletool.reduce(VOLUME.T, "sum", axis, keepdims=True)
    np.testing.assert_array_equal(result, VOLUME.T.sum(axis, keepdims=True), strict=True)


def assert_skipped(results, array, is_missing, nothing):
    for op, result in results.items():
        wanted = []
        for row, missing in zip(array, is_missing, strict=True):
            present = np.flatnonzero(~missing)
            value = expected(row[present], op, (0,)) if len(present) else nothing.get(op, np.nan)
            wanted.append(present[value] if op.startswith("arg") and len(present) else value)
        assert_matches(result, np.array(wanted), 1e-13, op)


def test_nan_and_nodata_are_left_out(device):
    rng = np.random.default_rng(0)
    array = samples(rng, (6, 157), np.float32, 0.01)
    array[rng.random(array.shape) < 0.3] = -9999.9
    array[1], array[2], array[3, :100], array[3, 100:] = np.nan, -9999.9, np.nan, -np.inf
    results = tiletool.reduce(array, OPS, 1, skip_nan=True, nodata=-9999.9, device=device)
    assert_skipped(results, array, np.isnan(array) | (array == np.float32(-9999.9)), OF_NOTHING)


def test_integers_that_are_all_missing_have_nodata_as_their_extremes():
    array = samples(np.random.default_rng(0), (4, 21), np.int16)
    array[2] = 3
    results = tiletool.reduce(array.T.copy(), OPS, 0, nodata=3)
    assert_skipped(results, array, array == 3, OF_NOTHING | {"min": 3, "max": 3, "absmax": 0})


@pytest.mark.parametrize(
    ("values", "nodata", "count"),
    [
        (np.uint8([1, 255, 2]), -1, 3),
        (np.uint8([1, 255, 2]), 1.5, 3),
        (np.uint8([1, 255, 2]), 255.0, 2),
        (np.uint8([1, 255, 2]), np.nan, 3),
        (np.uint64([2**64 - 1, 2**64 - 2]), 2**64 - 1, 1),
        (np.float16([0.1, np.inf]), 0.1, 1),
        (np.float16([0.1, np.inf]), 1e30, 2),
        (np.float16([0.1, np.inf]), np.inf, 1),
        (np.float16([np.nan, 1]), np.nan, 1),
        (np.array([0.1, 1], BFLOAT16), 0.1, 1),
        (np.array([True, True]), 1, 0),
    ],
)
def test_nodata_is_compared_as_the_samples_would_store_it(values, nodata, count):
    assert tiletool.reduce(values, "count_nonzero", nodata=nodata) == count


@pytest.mark.parametrize("ddof", [0.5, 3, 4])
@pytest.mark.parametrize("skip_nan", [False, True])
def test_ddof_is_numpys_even_with_no_freedom_left(ddof, skip_nan):
    values = np.array([1.0, 2.0, 6.0])
    with warnings.catch_warnings(action="ignore"):
        wanted = (np.nanvar if skip_nan else np.var)(values, ddof=ddof)
    assert_matches(tiletool.reduce(values, "var", ddof=ddof, skip_nan=skip_nan), wanted)


@pytest.mark.parametrize(
    ("values", "op", "dtype", "wanted"),
    [
        (np.uint8([200, 100]), "sum", "uint8", 44),
        (np.uint16([65535, 1]), "sum", "float32", 65536),
        (np.float32([0.75, 1.75]), "sum", "int32", 1),
        (np.int64([2**62, 2**62, 2**62]), "sum", "float64", 3 * 2**62),
        (np.uint8([200, 101]), "mean", "uint8", 150),
        (np.float32([2**24, 1]), "mean", "float64", 2**23 + 0.5),
        (np.float64([1, 3]), "std", "bfloat16", 1),
        (np.int16([300, -5]), "max", "uint8", 255),
        (np.int16([3, 9]), "argmax", "uint8", 1),
    ],
)
def test_dtype_sets_the_results_type(values, op, dtype, wanted):
    result = tiletool.reduce(values, op, dtype=dtype)
    assert (result.dtype.name, result) == (dtype, wanted)


def test_a_dtype_for_a_mean_leaves_indices_and_counts_alone():
    results = tiletool.reduce(np.ones(3, np.uint8), ["mean", "argmax", "count_nonzero", "any"], dtype="float16")
    assert [result.dtype.name for result in results.values()] == ["float16", "int64", "int64", "bool"]


@pytest.mark.parametrize(
    ("array", "op", "options", "message"),
    [
        (VOLUME, "men", {}, "Did you mean 'mean'"),
        (VOLUME, [], {}, "at least one op"),
        (VOLUME, np.sum, {}, "there is no op"),
        (VOLUME, "sum", {"axis": 3}, "no axis 3: the array has 3 axes"),
        (VOLUME, "sum", {"axis": (0, -3)}, "same axis twice"),
        (VOLUME, "sum", {"axis": "z"}, "axis must be a whole number"),
        (VOLUME, "sum", {"dtype": "float33"}, "no dtype 'float33'"),
        (VOLUME, "sum", {"dtype": complex}, "cannot be of type complex128"),
        (VOLUME, "sum", {"nodata": "nan"}, "nodata must be a number"),
        (np.ones(300), "count_nonzero", {"dtype": "uint8"}, "uint8 cannot hold the count_nonzero of 300"),
        (np.ones(3, complex), "sum", {}, "complex128 cannot be reduced"),
        (np.ones(3, "i4,f4"), "sum", {}, "cannot be reduced"),
        (np.ma.masked_equal([1, 2], 2), "sum", {}, "mask would be lost"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(array, op, options, message):
    with pytest.raises(ValueError, match=message):
        tiletool.reduce(array, op, **options)


def test_contiguous_storage_in_any_axis_order_is_not_copied():
    array = np.ones((64, 128, 256), np.float32).transpose(2, 0, 1)
    tiletool.reduce(array, "sum", 1)
    tracemalloc.start()
    tiletool.reduce(array, "sum", 1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < array.nbytes / 20


def test_mixed_sizes_compile_once(tmp_path, monkeypatch):
    monkeypatch.setenv("TILETOOL_CACHE_DIR", str(tmp_path))

    def reduce_picture(height, width):
        return tiletool.reduce(np.ones((height, width, 3), np.uint8), "sum", (0, 1)).tolist()

    reduce_picture(10, 10), reduce_picture(300, 300)
    compiled = set(tmp_path.iterdir())
    for height, width in np.random.default_rng(0).integers(2, 700, (20, 2)):
        assert reduce_picture(height, width) == [height * width] * 3
    assert set(tmp_path.iterdir()) == compiled


@pytest.mark.parametrize(
    ("code", "module"),
    [
        ("import tiletool.ops.reduce.reduction", "numpy"),
        ("import tiletool; tiletool.reduce([1.0], 'sum')", "ml_dtypes"),
    ],
)
def test_libraries_load_only_when_needed(code, module):
    check = f"{code}; import sys; sys.exit({module!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
