"""Linear light, alone and with everything else that is done to a sample."""

import numpy as np
import pytest

import tiletool
from tests import reference
from tests.pulling import emit_grid
from tests.resample.checks import assert_within_tolerance, noise
from tiletool.ops.resample.arrays import resample_grid
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tuning.choice import choose_execution

pytestmark = pytest.mark.filterwarnings("error")


def grid_of(before, after):
    return [Sampling.spanning(*sizes) for sizes in zip(before, after, strict=True)]


def with_method(source, shape, device="cpu", **method):
    return resample_grid(source, grid_of(source.shape, shape), Method(**method), choose_execution(device))


def test_colour_is_filtered_as_light_and_alpha_as_it_is(device):
    source = noise((23, 31, 4), "u1")
    source[..., 3] = np.maximum(source[..., 3], 60)  # under almost no alpha, colour is the ratio of two rounding errors
    result = tiletool.resample(source, (11, 14, 4), linear=True, alpha=True, device=device)
    assert_within_tolerance(result, reference.in_linear_light(source, (11, 14, 4), 255, alpha=True), source)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1), ("f8", 1)])
def test_every_type_keeps_its_tolerance_where_bright_lobes_cancel_to_black(dtype, white):
    source = (np.random.default_rng(0).random((300, 90)) ** 3 * white).astype(dtype)
    if white == 1:
        source[:2] = [[-0.3], [1.9]]
    result = tiletool.resample(source, (410, 90), linear=True)
    assert_within_tolerance(result, reference.in_linear_light(source, (410, 90), white), source)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_every_level_comes_back_as_it_was(dtype):
    levels = np.tile(np.arange(np.iinfo(dtype).max + 1, dtype=dtype), (8, 1))
    assert np.array_equal(tiletool.resample(levels, (5, levels.shape[1]), linear=True), levels[:5])


def test_missing_samples_give_no_light():
    assert tiletool.resample(np.uint8([0, 255, 99]), (1,), "area", linear=True, nodata=99).item() == 188


def test_beside_missing_samples_alpha_is_a_band_without_the_curve():
    source = noise((9, 12, 4), "u1") | 1
    source[2, 3], source[6, 7, 1] = 0, 0
    light = np.dstack([reference.to_linear(source[..., :3] / 255), source[..., 3]])
    expected, _ = reference.with_nodata(light, (4, 5, 4), 0, "bilinear")
    expected[..., :3] = 255 * reference.from_linear(expected[..., :3])
    result = tiletool.resample(source, (4, 5, 4), "bilinear", linear=True, alpha=True, nodata=0)
    assert_within_tolerance(result, expected, source)


@pytest.mark.parametrize("edge", ["renormalize", "zero"])
def test_the_background_is_blended_as_a_viewer_does_and_then_filtered(edge):
    source, background = noise((12, 15, 4), "u1"), np.array([255.0, 100.0, 0.0])
    opacity = source[..., 3:] / 255
    light = reference.to_linear((source[..., :3] * opacity + background * (1 - opacity)) / 255)
    under = reference.to_linear(background / 255)  # what lies past the edge is transparent, so it shows this
    expected = 255 * reference.from_linear(under + reference.resample(light - under, (7, 15, 3), edge=edge))
    result = with_method(source, (7, 15, 4), edge=edge, alpha="straight", background=(*background,), is_linear=True)
    assert_within_tolerance(result, expected, source)


def test_premultiplied_colour_is_divided_before_the_curve_and_alpha_may_be_any_band():
    pixels = np.uint8([[[128, 128, 0]], [[0, 128, 64]], [[0, 0, 0]]])
    result = with_method(pixels, (1, 1, 3), filter="area", alpha="premultiplied", alpha_band=1, is_linear=True)
    expected = 255 * reference.from_linear(reference.to_linear(np.array([[1, 0], [0, 0.5]])).mean(0))
    assert_within_tolerance(result.ravel(), np.insert(expected, 1, 256 / 3), pixels)


def test_the_curve_is_in_the_filters_own_vector_code():
    shape, method = (64, 64, 3), Method(is_linear=True)
    codes = [
        emit_grid(shape, "u1", grid_of(shape, (9, 9, 3)), each, choose_execution("cpu"), "llvm")
        for each in (method, Method())
    ]
    assert codes[0].count("define ") == codes[1].count("define ")
    assert "llvm.sqrt.v" in codes[0]
    assert "llvm.log" not in codes[0]


def test_what_is_not_srgb_is_refused():
    with pytest.raises(ValueError, match="not for int16"):
        tiletool.resample(np.ones((4, 4), "i2"), (2, 4), linear=True)
