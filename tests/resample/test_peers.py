"""Against other people's resamplers, where their definitions coincide with ours."""

import importlib.util

import numpy as np
import pytest
from PIL import Image

import tiletool
from tests import emulator
from tests.resample.checks import assert_within_tolerance, noise

SIZES = [(19, 23), (150, 131), (1, 1), (60, 200), (61, 5)]


@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize("filter", ["lanczos", "bicubic", "bilinear", "hamming"])
def test_pillows_float_mode(filter, shape):
    source = noise((61, 97), np.float32)
    expected = np.asarray(Image.fromarray(source).resize(shape[::-1], Image.Resampling[filter.upper()]))
    assert_within_tolerance(tiletool.resample(source, shape, filter), expected, source)


@pytest.fixture(scope="module")
def interpolate():
    emulator.skip_or_fail(None if importlib.util.find_spec("torch") else "PyTorch (the `torch` extra) is missing")
    import torch

    def run(source, shape, **options):
        tensor = torch.from_numpy(source.astype(np.float64))[None, None]
        return torch.nn.functional.interpolate(tensor, shape, **options)[0, 0].numpy()

    return run


@pytest.mark.parametrize("shape", SIZES)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"filter": "bilinear"}, {"mode": "bilinear", "antialias": True}),
        ({"filter": "bicubic"}, {"mode": "bicubic", "antialias": True}),
        ({"filter": "bilinear", "antialias": False}, {"mode": "bilinear"}),
        ({"filter": "bilinear", "align_corners": True}, {"mode": "bilinear", "align_corners": True}),
        ({"filter": "nearest"}, {"mode": "nearest-exact"}),
    ],
    ids=str,
)
def test_pytorch_on_planes(interpolate, ours, theirs, shape):
    source = noise((61, 97), np.float32)
    assert_within_tolerance(tiletool.resample(source, shape, **ours), interpolate(source, shape, **theirs), source)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("before", "after", "mode"),
    [((9, 14, 11), (13, 5, 20), "trilinear"), ((1, 14, 11), (4, 1, 7), "trilinear"), ((50,), (21,), "linear")],
)
def test_pytorch_on_lines_and_volumes(interpolate, before, after, mode, align_corners):
    source = noise(before, np.float32)
    result = tiletool.resample(source, after, "bilinear", antialias=False, align_corners=align_corners)
    assert_within_tolerance(result, interpolate(source, after, mode=mode, align_corners=align_corners), source)


def test_pytorchs_area_at_whole_factors(interpolate):
    source = noise((8, 12, 20), np.float32)
    expected = interpolate(source, (4, 4, 4), mode="area")
    assert_within_tolerance(tiletool.resample(source, (4, 4, 4), "area"), expected, source)
