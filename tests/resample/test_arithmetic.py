"""`tiletool.resample` against the float64 reference."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tiletool
from tests import reference
from tests.resample.checks import assert_within_tolerance, noise

SMOOTH_FILTERS = [name for name in reference.ALL_FILTERS if name != "nearest"]
sizes = st.one_of(st.sampled_from([1, 2, 3, 5, 16, 17, 31, 64, 97, 211, 331]), st.integers(1, 80))


def check(source, shape, device="cpu", **options):
    result = tiletool.resample(source, shape, device=device, **options)
    assert result.dtype == source.dtype
    assert_within_tolerance(result, reference.resample(source, shape, **options), source)


def random_pictures(test):
    return given(
        before=st.tuples(sizes, sizes),
        after=st.tuples(sizes, sizes),
        filter=st.sampled_from(reference.ALL_FILTERS),
        edge=st.sampled_from(reference.EDGES),
    )(test)


@pytest.mark.parametrize(
    ("dtype", "channels"),
    [("u1", 1), ("u1", 2), ("u1", 3), ("u1", 4), ("u1", 7), ("u2", 1), ("u2", 3), ("f4", 1), ("f4", 3), ("f4", 33)],
)
@settings(max_examples=25)
@random_pictures
def test_pictures_match_the_reference(dtype, channels, before, after, filter, edge):
    check(noise((*before, channels), dtype), (*after, channels), filter=filter, edge=edge)


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 3), ("u2", 1), ("f4", 6)])
@settings(max_examples=8)
@random_pictures
def test_pictures_match_the_reference_as_cuda(cuda, dtype, channels, before, after, filter, edge):
    check(noise((*before, channels), dtype), (*after, channels), cuda, filter=filter, edge=edge)


@pytest.mark.parametrize("edge", reference.EDGES)
@pytest.mark.parametrize("filter", SMOOTH_FILTERS)
def test_every_filter_with_every_edge_shrinks_and_enlarges(filter, edge):
    check(noise((29, 5), "f4"), (11, 9), filter=filter, edge=edge)
    check(noise((2, 7), "f4"), (3, 1), filter=filter, edge=edge)  # The filter reaches past both ends, several times.


@pytest.mark.parametrize("edge", reference.EDGES)
def test_every_edge_as_cuda(cuda, edge):
    check(noise((29, 5), "f4"), (11, 9), cuda, edge=edge)


@settings(max_examples=30)
@given(sides=st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=1, max_size=5), data=st.data())
def test_any_number_of_axes(sides, data):
    before, after = zip(*sides, strict=True)
    check(noise(before, "f4"), after, filter=data.draw(st.sampled_from(["lanczos", "area", "nearest"])))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "u4", "i8", "u8", "f2", "f8", ml_dtypes.bfloat16])
def test_every_type(device, dtype):
    check(noise((23, 37), dtype), (31, 37), device)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize(
    ("before", "after"),
    [((20_000,), (1,)), ((20_000, 5), (1, 5)), ((6, 20_000), (6, 1)), ((20_000, 3), (1, 2)), ((1,), (20_000,))],
)
def test_extreme_ratios_neither_drift_nor_overflow(dtype, before, after):
    check(noise(before, dtype), after)
    for filter in ("lanczos", "area"):
        check(np.full(before, {"u1": 255, "u2": 65_533, "f4": 0.1}[dtype], dtype), after, filter=filter)


@pytest.mark.parametrize("before", [(20_000,), (20_000, 5), (6, 20_000)])
def test_windows_too_large_for_shared_memory(cuda, before):
    check(noise(before, "u2"), tuple(size if size < 10 else 1 for size in before), cuda)


def test_a_window_too_large_for_the_cpus_stage():
    check(noise((5, 300_000), "u1"), (4, 2), filter="bilinear")


@pytest.mark.parametrize("filter", [*reference.ALL_FILTERS, "mode"])
def test_ones_stay_ones_to_the_last_row(filter):
    assert (tiletool.resample(np.ones((110, 72), np.uint8), (51, 40), filter) == 1).all()


def test_area_weighs_exact_overlaps():
    assert tiletool.resample(np.float32([0, 0, 10, 0, 0]), (2,), "area").tolist() == [2, 2]


@pytest.mark.parametrize(
    ("dtype", "before", "after"),
    [
        ("u1", (34, 70, 3), (17, 35, 3)),
        ("u2", (6, 10, 134), (3, 5, 67)),
        ("u2", (4, 6, 2, 2), (2, 3, 1, 1)),
        ("u2", (5, 10, 38), (3, 5, 19)),
        ("f4", (3, 4, 66), (3, 2, 33)),
        ("f4", (4, 2, 6, 18), (2, 2, 3, 9)),
    ],
)
def test_exact_halves_are_means(dtype, before, after):
    check(noise(before, dtype), after, filter="area")


def test_the_mean_of_the_largest_floats_is_finite():
    largest = np.finfo(np.float32).max
    assert (tiletool.resample(np.full((2, 4, 6), largest), (1, 2, 3), "area") == largest).all()


def test_shrinking_does_not_alias():
    stripes = np.zeros((64, 64), np.uint8)
    stripes[:, ::8] = 255
    assert (tiletool.resample(stripes, (8, 8), "bilinear")[:, 1:-1] == 32).all()


def test_an_axis_that_keeps_its_size_is_not_filtered():
    rows = np.float32([[0] * 9, [100] * 9, [0] * 9])
    assert tiletool.resample(rows, (3, 4), "gaussian")[[0, 2]].max() == 0


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("after", [(13, 17), (61, 83), (40, 17), (13, 50)])
def test_nan_and_infinity_spread_only_as_far_as_the_filter(device, poison, after):
    source = noise((40, 50), "f4")
    source[19, 23] = poison
    with np.errstate(invalid="ignore"):
        expected = reference.resample(source, after, "bilinear")
    result = tiletool.resample(source, after, "bilinear", device=device)
    assert 0 < np.count_nonzero(~np.isfinite(result)) < 30
    assert np.array_equal(np.isfinite(result), np.isfinite(expected))


@pytest.mark.parametrize(
    ("dtype", "before", "after"),
    [
        ("u1", (37, 53, 4), (21, 30, 4)),
        ("u1", (37, 53, 2), (50, 53, 2)),
        ("u2", (9, 11, 13, 4), (5, 7, 20, 4)),
        ("f4", (21, 15, 6), (8, 9, 6)),
        ("u1", (90, 4), (7, 4)),
    ],
)
def test_colour_is_weighted_by_alpha(device, dtype, before, after):
    source = noise(before, dtype)
    source[..., -1] = (
        source[..., -1] // 2 + np.iinfo(dtype).max // 2 if dtype != "f4" else 0.5 + abs(source[..., -1]) % 0.5
    )
    check(source, after, device, alpha=True, filter="bicubic")


def test_a_transparent_pixel_lends_no_colour():
    pixels = np.uint8([[[255, 255, 255, 255], [0, 0, 0, 0]]])
    assert tiletool.resample(pixels, (1, 1, 4), "area", alpha=True).tolist() == [[[255, 255, 255, 128]]]
    assert tiletool.resample(np.zeros((3, 3, 4), np.float32), (1, 1, 4), alpha=True).tolist() == [[[0, 0, 0, 0]]]


@pytest.mark.parametrize("edge", reference.EDGES)
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_a_signal_is_weighed_without_a_table(dtype, edge):
    for before, after in [(1001, 250), (37, 401), (3, 2), (2003, 7)]:
        check(noise((before,), dtype), (after,), edge=edge)


@pytest.mark.parametrize("filter", SMOOTH_FILTERS)
def test_a_signal_takes_every_filter(filter):
    check(noise((301, 2), "f4"), (103, 2), filter=filter)


def test_nan_in_a_signal_spares_the_outputs_at_a_whole_distance():
    (signal := np.ones(300, np.float32))[151] = np.nan  # under the centre of output 50
    assert np.flatnonzero(np.isnan(tiletool.resample(signal, (100,)))).tolist() == [50]


@pytest.mark.parametrize("filter", [name for name in SMOOTH_FILTERS if name != "mode"])
def test_integer_weights_keep_the_tolerance_on_black_and_white(filter):
    """Full contrast makes the most of each weight's rounding."""
    source = (noise((640, 400), "u1") > 127) * np.uint8(255)
    for shape in [(17, 390), (213, 400), (631, 411), (900, 380)]:
        expected = np.clip(reference.resample(source, shape, filter=filter), 0, 255)
        assert np.abs(tiletool.resample(source, shape, filter) - expected).max() <= 0.52
