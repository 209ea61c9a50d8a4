"""`resample_batch`, against the reference and against `resample`."""

import numpy as np
import pytest

import tiletool
from tests import reference
from tests.resample.checks import assert_within_tolerance, noise

# Shrunk, enlarged, changed along one axis or none, smaller than a window, and too wide to stage.
SIZES = [(37, 53), (40, 48), (9, 11), (16, 31), (25, 20), (16, 20), (1, 1), (90, 700)]


@pytest.mark.parametrize(
    ("dtype", "channels", "filter", "sizes"),
    [
        ("u1", (3,), "lanczos", SIZES),
        ("u1", (3,), "lanczos", SIZES[:3]),
        ("f4", (), "bilinear", SIZES[:6]),
        ("i4", (), "nearest", SIZES),
    ],
)
def test_each_picture_is_what_the_reference_gives(device, dtype, channels, filter, sizes):
    pictures = [noise((*size, *channels), dtype) for size in sizes]
    results = tiletool.resample_batch(iter(pictures), "20x16", fit="stretch", filter=filter, device=device)
    assert results.shape == (len(sizes), 16, 20, *channels)
    for picture, result in zip(pictures, results, strict=True):
        assert_within_tolerance(result, reference.resample(picture, result.shape, filter), picture)


def test_cover_keeps_the_centre(device):
    pictures = [noise((24, 48, 3), "u1"), noise((64, 32, 3), "u1")]
    wide, tall = tiletool.resample_batch(pictures, 8, fit="cover", device=device)
    assert_within_tolerance(wide, reference.resample(pictures[0], (8, 16, 3))[:, 4:12], pictures[0])
    assert_within_tolerance(tall, reference.resample(pictures[1], (16, 8, 3))[4:12], pictures[1])


def test_views_on_a_gpu_and_on_the_host_fill_a_strided_out(cupy):
    whole = noise((40, 64, 3), "u1")
    pictures, resident = [whole, whole[::-1, 1:50], whole[:, ::2]], cupy.asarray(whole)
    out = cupy.empty((3, 3, 8, 8), np.uint8).transpose(0, 2, 3, 1)
    assert tiletool.resample_batch([resident, resident[::-1, 1:50], pictures[2]], 8, fit="stretch", out=out) is out
    for picture, result in zip(pictures, out.get(), strict=True):
        assert_within_tolerance(result, reference.resample(picture, (8, 8, 3)), picture)


def test_out_may_hold_the_pictures():
    out = noise((2, 8, 8), "f4")
    expected = tiletool.resample_batch([out[1, :4].copy(), out[0, :4].copy()], 8, fit="stretch")
    tiletool.resample_batch([out[1, :4], out[0, :4]], 8, fit="stretch", out=out, jobs=1)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("items", "keywords", "message"),
    [
        ([], {}, "there are no items"),
        (np.ones((8, 8, 3)), {}, "items is one picture"),
        ([np.ones((4, 4)), np.ones((4, 8))], {}, r"item 1 would give float64 \(1, 2\), and item 0 float64 \(2, 2\)"),
        ([np.ones((4, 4)), np.ones((4, 4), "u1")], {}, "item 1 would give uint8"),
        ([np.ones((4, 4)), np.ones(4)], {}, r"item 1: it has the shape \(4,\)"),
        ([np.ones((4, 4))], {"fit": "covr"}, "Did you mean 'cover'"),
        ([np.ones((4, 4))], {"size": 0}, "size 0 is not a size"),
        ([np.ones((4, 4))], {"out": np.ones((2, 2))}, r"out must be float64 \(1, 2, 2\)"),
    ],
)
def test_a_wrong_argument_is_named(items, keywords, message):
    with pytest.raises(ValueError, match=message):
        tiletool.resample_batch(items, **{"size": 2} | keywords)
