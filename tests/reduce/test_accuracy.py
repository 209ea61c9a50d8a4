"""Results against exact arithmetic, on inputs that defeat simpler methods."""

from fractions import Fraction

import numpy as np
import pytest

import tiletool
from tests.reduce.expected import BFLOAT16


def exact_variance(values):
    """Of floats that are whole multiples of 2^-30."""
    whole = [int(value * 2**30) for value in values.tolist()]
    count = len(whole)
    return float(Fraction(count * sum(value * value for value in whole) - sum(whole) ** 2, count * count * 2**60))


def test_a_million_rows_keep_their_mean_and_have_no_spread():
    columns = np.tile(np.float32([100, -100]), (1_000_000, 1))
    results = tiletool.reduce(columns, ("mean", "std"), axis=0)
    assert results["mean"].tolist() == [100, -100]
    assert results["std"].tolist() == [0, 0]


@pytest.mark.parametrize("columns", [1, 130], ids=["inner", "narrow"])
@pytest.mark.parametrize(("mean", "first"), [(1e15, 1e15), (0, 1e9), (1e12, 0)])
def test_a_variance_survives_a_huge_mean_and_an_outlying_first_value(columns, mean, first):
    values = mean + np.random.default_rng(0).integers(-(2**20), 2**20, 70_001) / 2**18
    values[0] = first
    result = tiletool.reduce(np.repeat(values[:, None], columns, 1), "var", axis=0)
    assert result == pytest.approx(exact_variance(values), rel=1e-13)


@pytest.mark.parametrize(("dtype", "usual", "first"), [("i4", 7, 5 - 2**31), ("f4", 0.1, -9999.7), ("u2", 7, 65533)])
def test_a_float64_variance_of_narrow_samples_has_all_its_digits(dtype, usual, first):
    values = np.full(32_767, usual, dtype)
    values[0] = first
    result = tiletool.reduce(np.repeat(values[:, None], 8, 1), "var", axis=0, dtype="f8")
    assert result == pytest.approx(exact_variance(values.astype("f8")), rel=1e-13)


def test_integer_sums_are_exact_beyond_float64(device):
    values = np.random.default_rng(0).integers(-(2**54), 2**54, 300)
    assert tiletool.reduce(values, "sum", device=device) == sum(values.tolist())


@pytest.mark.parametrize(("dtype", "digits"), [(np.float16, 11), (BFLOAT16, 8)])
def test_a_narrow_float_is_rounded_once(dtype, digits):
    """The sum lies just above a tie, by less than a float32 can tell."""
    terms = np.array([1024, 2.0 ** (10 - digits), 2.0**-20]).astype(dtype)
    assert float(tiletool.reduce(terms, "sum")) == 1024 + 2.0 ** (11 - digits)


def test_float16_accumulates_beyond_its_own_range():
    assert tiletool.reduce(np.full(300, 60_000, np.float16), "mean") == 60_000
