"""`nearest` and `mode` keep values exactly."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tiletool
from tests import reference

sides = st.lists(st.tuples(st.integers(1, 7), st.integers(1, 5)), min_size=1, max_size=3)


def test_nearest_takes_the_sample_under_each_centre():
    assert tiletool.resample(np.array([[0, 1, 2, 3, 4]]), (1, 3), "nearest").tolist() == [[0, 2, 4]]
    assert tiletool.resample(np.arange(4), (2,), "nearest").tolist() == [1, 3]
    assert tiletool.resample(np.arange(4)[::-1], (2,), "nearest").tolist() == [2, 0]


def test_mode_takes_the_commonest_value():
    assert tiletool.resample(np.array([[5, 5], [5, 9]]), (1, 1), "mode").tolist() == [[5]]


@pytest.mark.parametrize(("row", "winner"), [([1, 1, 7, 7], 7), ([7, 7, 1, 1], 1), ([8, 8, 5, 3, 3], 3)])
def test_a_tie_goes_to_the_nearest_sample_and_otherwise_to_the_smallest(row, winner):
    assert tiletool.resample(np.array(row), (1,), "mode").tolist() == [winner]


def test_mode_is_of_the_whole_cell_and_not_axis_by_axis():
    cell = np.array([[1, 1, 2], [1, 1, 2], [2, 2, 2]])
    assert tiletool.resample(cell, (1, 1), "mode").tolist() == [[2]]


@settings(max_examples=40)
@given(sides=sides, seed=st.integers(0, 99), nodata=st.sampled_from([None, 0]), channels=st.sampled_from([1, 5]))
def test_mode_matches_a_count_of_votes(device, sides, seed, nodata, channels):
    before, after = ((*sizes, channels) for sizes in zip(*sides, strict=True))
    source = np.random.default_rng(seed).integers(-2, 3, before, np.int16)
    result = tiletool.resample(source, after, "mode", nodata=nodata, device=device)
    assert np.array_equal(result, reference.mode(source, after, nodata))


@pytest.mark.parametrize("filter", ["nearest", "mode"])
@pytest.mark.parametrize(
    "labels",
    [
        np.int64([2**63 - 1, 2**63 - 2, -(2**63)]),
        np.uint64([2**64 - 1, 2**64 - 2, 0]),
        np.float32([-2.5, -1e-40, np.inf]),
        np.float16([-2.5, -0.5, 3]),
        np.array([-2.5, -0.5, 3], ml_dtypes.bfloat16),
        np.array([True, False, True]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type_survive(device, filter, labels):
    order = np.argsort(labels)
    numbers = np.random.default_rng(0).integers(0, 3, (9, 14))
    if labels.dtype == bool:
        numbers = numbers.clip(0, 1)
    expected = reference.mode(numbers, (4, 5)) if filter == "mode" else reference.resample(numbers, (4, 5), filter)
    result = tiletool.resample(labels[order][numbers], (4, 5), filter, device=device)
    assert result.tobytes() == labels[order][expected.astype(int)].tobytes()


def test_nan_is_a_label_unless_it_marks_missing_samples():
    row = np.float32([np.nan, np.nan, 2, 3, 4, np.nan, np.nan, np.nan, np.nan, 5])
    assert np.isnan(tiletool.resample(row, (2,), "mode")).all()
    assert np.array_equal(tiletool.resample(row, (2,), "mode", nodata=np.nan), [2, np.nan], equal_nan=True)


def test_a_cell_of_a_million_samples_with_a_few_labels():
    source = np.random.default_rng(0).choice(np.uint8([3, 9, 200]), (1000, 1000), p=[0.33, 0.34, 0.33])
    assert tiletool.resample(source, (1, 1), "mode").item() == np.bincount(source.ravel()).argmax()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "float16", "float32", "int64", "uint64"])
@pytest.mark.parametrize(("before", "after"), [((40, 47, 2), (3, 4, 2)), ((11, 13, 17), (2, 3, 2)), ((700,), (5,))])
def test_large_cells_match_a_count_of_votes(device, dtype, before, after):
    random = np.random.default_rng(0)
    for count, nodata in ((2, None), (3, 1), (120, None), (120, 1))[: 1 if dtype == "bool" else 4]:
        lowest = -(count // 3) if np.dtype(dtype).kind in "if" else 0
        numbers = random.integers(lowest, lowest + count, before)
        numbers[: len(numbers) // 3] = random.choice([0, 1], numbers[: len(numbers) // 3].shape, p=[0.4, 0.6])
        factor = 2**50 + 1 if dtype.endswith("64") else 1
        result = tiletool.resample(
            (numbers * factor).astype(dtype), after, "mode", nodata=nodata and factor, device=device
        )
        assert np.array_equal(result, (reference.mode(numbers, after, nodata).astype(np.int64) * factor).astype(dtype))


def test_a_cell_of_a_million_different_values():
    """Counting each in turn would take hours."""
    source = np.random.default_rng(0).permutation(10**6).astype(np.int32) * 2011
    source[[5, 700_001]] = source[99]
    assert tiletool.resample(source.reshape(1000, 1000), (1, 1), "mode").item() == source[99]
