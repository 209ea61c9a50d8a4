"""Views, `out`, workers, CuPy arrays and wrong arguments."""

from fractions import Fraction

import numpy as np
import pytest

import tiletool
from tests import reference
from tests.resample.checks import assert_within_tolerance, noise
from tiletool.ops.resample.arrays import resample_grid
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tuning.choice import choose_execution

VIEWS = {
    "cropped": lambda a: a[3:-2, 5:-7],
    "stepped": lambda a: a[::2, ::3],
    "flipped": lambda a: a[::-1, ::-1, ::-1],
    "transposed": lambda a: a.transpose(1, 0, 2),
    "planar": lambda a: np.ascontiguousarray(a.transpose(2, 0, 1)).transpose(1, 2, 0),
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
    "big-endian": lambda a: a.astype(">u2"),
    "misaligned": lambda a: np.frombuffer(b"." + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
}


@pytest.mark.parametrize("filter", ["lanczos", "nearest"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_gives_what_its_copy_would(view, filter):
    source = VIEWS[view](noise((40, 60, 3), "u2"))
    result = tiletool.resample(source, (10, 15, 3), filter)
    assert_within_tolerance(result, reference.resample(source, (10, 15, 3), filter), source)


@pytest.mark.parametrize("window", [np.s_[2:12], np.s_[2:22:2], np.s_[11:1:-1]])
def test_out_is_filled_and_nothing_around_it(device, window):
    source, canvas = noise((40, 60, 3), "u1"), np.full((24, 15, 3), 77, np.uint8)
    out = canvas[window]
    assert tiletool.resample(source, out.shape, out=out, device=device) is out
    assert_within_tolerance(out.copy(), reference.resample(source, out.shape), source)
    out[...] = 77
    assert (canvas == 77).all()


def test_out_may_lie_in_the_source():
    source = noise((40, 60, 3), "u1")
    expected = tiletool.resample(source, (20, 30, 3))
    assert np.array_equal(
        tiletool.resample(source, (20, 30, 3), out=source.ravel()[:1800].reshape(20, 30, 3)), expected
    )


def test_the_same_size_gives_a_copy():
    source = noise((4, 5), "f4")
    result = tiletool.resample(source, (4, 5))
    assert np.array_equal(result, source)
    assert not np.shares_memory(result, source)


def test_an_empty_batch_stays_empty():
    assert tiletool.resample(np.zeros((0, 8, 8)), (0, 4, 4)).shape == (0, 4, 4)


def test_any_number_of_jobs_gives_the_same_bytes():
    source = noise((700, 900), "f4")
    assert len({tiletool.resample(source, (333, 1001), jobs=jobs).tobytes() for jobs in (1, 2, 7)}) == 1


@pytest.mark.parametrize("flipped", [False, True])
def test_a_crop_of_a_fractional_extent(flipped):
    source, step, start = noise((50, 64), "f4"), Fraction(397, 8 * 20), Fraction(397, 8 * 20) * 3
    source = source[::-1] if flipped else source
    grid = [Sampling(11, step, start), Sampling(30, Fraction(1), Fraction(9))]
    expected = reference.resample_axis(source[:, 9:39].astype(float), 0, 11, step=step, start=start)
    assert_within_tolerance(resample_grid(source, grid, Method(), choose_execution("cpu")), expected, source)


@pytest.mark.parametrize("view", ["cropped", "flipped", "transposed"])
def test_cupy_in_gives_cupy_out(cuda, view):
    import cupy

    source = noise((40, 60, 3), "u1")
    result = tiletool.resample(VIEWS[view](cupy.asarray(source)), (10, 15, 3))
    assert isinstance(result, cupy.ndarray)
    assert_within_tolerance(result.get(), reference.resample(VIEWS[view](source), (10, 15, 3)), source)


def test_a_cupy_array_is_not_moved_behind_its_owners_back(cuda):
    import cupy

    with pytest.raises(ValueError, match="the array is on cuda:0"):
        tiletool.resample(cupy.asarray(np.ones((4, 4))), (2, 2), device="cpu")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": (2,)}, "for each of the 2 axes"),
        ({"shape": (2, 0)}, "at least 1"),
        ({"filter": "lancos"}, "Did you mean 'lanczos'"),
        ({"edge": "wrap"}, "clamp, reflect, renormalize, zero"),
        ({"filter": "area", "antialias": False}, "whole cells"),
        ({"filter": "mode", "align_corners": True}, "whole cells"),
        ({"alpha": "no"}, "True or False"),
        ({"alpha": True}, "alpha channel"),
        ({"jobs": 0}, "at least 1"),
        ({"device": "gpu"}, "auto, cpu, cuda or cuda:N"),
        ({"device": "cuda:99"}, "cuda:99"),
        ({"out": np.empty((2, 2), np.uint8)}, r"out must be float64 \(2, 2\)"),
        ({"out": np.broadcast_to(0.0, (2, 2))}, "writable"),
        ({"a": np.ones((4, 4), complex)}, "complex128"),
        ({"a": np.ones((4, 4), bool)}, "cannot be averaged"),
        ({"a": np.broadcast_to(0.0, (2, 2**31)), "shape": (2, 2**31 - 1)}, "too fine a ratio"),
        ({"a": np.ones((4, 0))}, "no samples"),
        ({"a": np.ma.masked_all((4, 4))}, "mask would be lost"),
    ],
)
def test_a_wrong_argument_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        tiletool.resample(**{"a": np.ones((4, 4)), "shape": (2, 2)} | arguments)
