"""Missing samples, and results of another type."""

import numpy as np
import pytest

import tiletool
from tests import reference
from tests.resample.checks import assert_within_tolerance, noise
from tiletool.ops.resample.arrays import resample_grid
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tuning.choice import choose_execution

pytestmark = pytest.mark.filterwarnings("error")


def with_method(source, shape, **method):
    grid = [Sampling.spanning(*sizes) for sizes in zip(source.shape, shape, strict=True)]
    return resample_grid(source, grid, Method(**method), choose_execution("cpu"))


def test_missing_samples_carry_no_weight():
    assert tiletool.resample(np.int16([[10, 20], [30, -9999]]), (1, 1), "area", nodata=-9999).item() == 20


@pytest.mark.parametrize(("row", "expected"), [([7, 7, 0, 0], 7), ([7, 7, 0, 0, 0], 0)])
def test_an_output_is_missing_when_under_half_its_weight_is_valid(row, expected):
    assert tiletool.resample(np.uint8(row), (1,), "area", nodata=0).item() == expected


@pytest.mark.parametrize(
    ("dtype", "nodata", "before", "after", "edge"),
    [
        ("f4", np.nan, (31, 45), (14, 20), "renormalize"),
        ("i2", -9999, (31, 45, 3), (40, 20, 3), "zero"),
        ("f8", -1e30, (9, 12, 7), (5, 6, 7), "reflect"),
    ],
)
def test_each_band_matches_the_reference(device, dtype, nodata, before, after, edge):
    source = (noise(before, "f4") / 4).astype(dtype)
    clean = source.copy()
    source[np.random.default_rng(1).random(before) < 0.4] = nodata
    expected, valid = reference.with_nodata(source, after, nodata, "bilinear", edge)
    result = tiletool.resample(source, after, "bilinear", edge=edge, nodata=nodata, device=device)
    is_missing = np.isnan(result) if np.isnan(nodata) else result == nodata
    assert np.array_equal(is_missing, valid < 0.5 - 1e-5)
    assert 0 < is_missing.mean() < 0.5
    assert_within_tolerance(result[~is_missing], expected[~is_missing], clean)


@pytest.mark.parametrize(
    ("row", "nodata", "expected"),
    [
        (np.int16([4, 6]), 5, 6),
        (np.int16([4, 4, 6]), 5, 4),
        (np.float32([4, 6]), 5, np.nextafter(np.float32(5), np.float32(6))),
    ],
)
def test_a_valid_result_never_becomes_nodata(row, nodata, expected):
    assert tiletool.resample(row, (1,), "area", nodata=nodata).item() == expected


def test_an_overshoot_stops_short_of_nodata_at_the_end_of_the_range():
    step = np.uint8([1] * 8 + [254] * 8)
    assert tiletool.resample(step, (40,), nodata=0).min() == 1
    assert tiletool.resample(step, (40,), nodata=255).max() == 254


def test_nodata_that_the_type_cannot_hold_marks_nothing():
    assert tiletool.resample(np.uint8([241, 243]), (1,), "area", nodata=-9999).item() == 242


def test_nodata_must_fit_the_results_type():
    with pytest.raises(ValueError, match="uint8 cannot hold -9999"):
        tiletool.resample(np.int16([1, 2]), (1,), nodata=-9999, dtype="uint8")


@pytest.mark.parametrize(("source", "out"), [("u1", "f4"), ("u1", "i2"), ("f4", "f8"), ("i2", "i8")])
def test_a_wider_type_keeps_values_and_overshoot(source, out):
    source = noise((20, 30), source)
    result = tiletool.resample(source, (31, 30), dtype=out)
    assert result.dtype == out
    assert_within_tolerance(result, reference.resample(source, (31, 30)), source)


def test_a_narrower_type_is_rounded_once_and_warns_only_if_it_saturates(device):
    source = np.random.default_rng(0).uniform(90, 160, (20, 30)).astype(np.float32)
    result = tiletool.resample(source, (9, 30), dtype="uint8", device=device)
    assert_within_tolerance(result, reference.resample(source, (9, 30)), source)
    source[11, 29] = 1000
    with pytest.warns(RuntimeWarning, match="beyond what uint8 holds"):
        assert tiletool.resample(source, (9, 30), dtype="uint8", device=device).max() == 255


@pytest.mark.parametrize(
    ("source", "dtype", "expected"),
    [
        (np.int64([-1, 2**62 + 1]), "uint64", [0, 2**62 + 1]),
        (np.uint64([2**64 - 1, 2**62 + 1]), "int64", [2**63 - 1, 2**62 + 1]),
        (np.int16([-200, 100]), "int8", [-128, 100]),
        (np.float32([np.nan, 1.5]), "int32", [0, 2]),
        (np.float64([1e300, 1]), "float32", [np.inf, 1]),
    ],
)
def test_conversion_is_exact_up_to_saturation(source, dtype, expected):
    with pytest.warns(RuntimeWarning, match="saturated"):
        assert tiletool.resample(source, (4,), "nearest", dtype=dtype)[::2].tolist() == expected


def test_a_mask_becomes_its_coverage():
    assert tiletool.resample(np.array([True, False, True, True]), (2,), "area", dtype="f4").tolist() == [0.5, 1]


def test_the_range_of_a_picture_is_scaled():
    deep = np.uint16([0, 257, 32896, 65535])
    assert with_method(deep, (4,), dtype="u1", scales_range=True).tolist() == [0, 1, 128, 255]
    assert with_method(np.uint8([0, 1, 255, 255]), (2,), filter="area", dtype="u2", scales_range=True).tolist() in (
        [128, 65535],
        [129, 65535],
    )


@pytest.mark.parametrize("filter", ["bilinear", "nearest"])
@pytest.mark.parametrize("shape", [(7, 9, 4), (12, 15, 4)])
def test_flattening_equals_resampling_the_flattened_picture(filter, shape):
    source, background = noise((12, 15, 4), "u1"), (255.0, 100.0, 0.0)
    opacity = source[..., 3:] / 255
    flat = source[..., :3] * opacity + np.array(background) * (1 - opacity)
    result = with_method(source, shape, filter=filter, alpha="straight", background=background)
    assert_within_tolerance(result, reference.resample(flat, (*shape[:2], 3), filter), source)


def test_premultiplied_colour_comes_out_straight():
    pixels = np.uint8([[[100, 50, 0, 128], [0, 0, 0, 0]]])
    assert with_method(pixels, (1, 1, 4), filter="area", alpha="premultiplied").tolist() == [[[199, 100, 0, 64]]]


@pytest.mark.parametrize("linear", [False, True])
def test_alpha_beside_nodata_is_rounded_only_to_the_results_type(linear):
    source = np.uint8([[[1, 9, 9, 200], [2, 7, 9, 201]], [[2, 9, 9, 201], [2, 9, 9, 201]]])
    result = tiletool.resample(source, (1, 1, 4), "area", alpha=True, nodata=7, dtype="f4", linear=linear)
    np.testing.assert_allclose(result, [[[1.75, 9, 9, 200.75]]], rtol=1e-4)


@pytest.mark.parametrize("alpha", ["none", "straight"])
@pytest.mark.parametrize("width", [4, 2])
def test_missing_samples_keep_their_mark_when_the_range_is_scaled(alpha, width):
    method = {"filter": "area", "alpha": alpha, "nodata": 255, "scales_range": True}
    source = np.uint8([[[255, 255], [1, 254]]]).repeat(2, axis=1)
    wider = with_method(source, (1, width, 2), dtype=np.dtype("u2"), **method)
    assert wider[0, [0, -1]].tolist() == [[255, 255], [257, 254 * 257]]
    source = np.uint16([[[255, 255], [257, 65535]]]).repeat(2, axis=1)
    narrower = with_method(source, (1, width, 2), dtype=np.dtype("u1"), **method)
    assert narrower[0, [0, -1]].tolist() == [[255, 255], [1, 254]]


@pytest.mark.parametrize(("alpha", "background"), [("straight", (255.0,)), ("premultiplied", None)])
@pytest.mark.parametrize("width", [4, 2])
def test_missing_samples_keep_their_mark_when_a_blend_is_scaled(alpha, background, width):
    source = np.uint8([[[7, 255], [1, 255]]]).repeat(2, axis=1)
    method = {"alpha": alpha, "background": background, "nodata": 7, "dtype": np.dtype("u2"), "scales_range": True}
    assert with_method(source, (1, width, 2), filter="area", **method)[0, [0, -1], 0].tolist() == [7, 257]
