"""ImageJ shows the same values, colours and sizes for a result as for its input."""

import re

import numpy as np
import pytest
import tifffile

from tests.command.running import files_in, lines, messages, noise, pixels, reduce, resample, run

SIGNED = "cf=0\nc0=-32768.0\nc1=1.0\nvunit=Gray Value\nmin=30768.0\nmax=33768.0\n"
LINE = "cf=0\nc0=5.0\nc1=2.0\nvunit=HU\nmin=0.0\nmax=200.0\n"
RAMP = np.arange(256, dtype=np.uint16) << 8


def save_stack(path, value, dtype, properties="", table=None, **options):
    """Three slices, as ImageJ saves them."""
    path.parent.mkdir(exist_ok=True)
    options = {"photometric": "minisblack", "metadata": None} | options
    tags = [] if table is None else [(320, "H", 768, np.ravel(table), True)]
    description = f"ImageJ=1.53t\nimages=3\nslices=3\n{properties}"
    tifffile.imwrite(path, np.full((3, 8, 8), value, dtype), description=description, extratags=tags, **options)
    return path


def shown(path):
    """The values and the display range by ImageJ's rules: signed samples gain 32,768, and floats have no function."""
    with tifffile.TiffFile(path) as tiff:
        samples, stored = tiff.asarray(), tiff.imagej_metadata
    offset = 32768 * (samples.dtype == np.int16)
    function = np.polynomial.Polynomial([-offset, 1])
    if "cf" in stored and "vunit" in stored and samples.dtype.kind != "f":
        function = np.polynomial.Polynomial([stored[f"c{power}"] for power in range(stored["cf"] + 2)])
    return np.unique(function(samples + np.float64(offset))).tolist(), [function(stored[end]) for end in ("min", "max")]


@pytest.mark.parametrize(
    "command",
    [
        "reduce --op mean --axis z",
        "reduce --op max --axis z",
        "resample --bin 2",
        "resample --bin 2 --dtype float32",
        "resample --bin 2 --dtype int16",
    ],
)
def test_calibrated_values_survive_a_change_of_type(tmp_path, command):
    save_stack(tmp_path / "in/saved-signed.tif", 31768, np.uint16, SIGNED)
    save_stack(tmp_path / "in/signed.tif", -1000, np.int16, "min=30768.0\nmax=33768.0\n")
    save_stack(tmp_path / "in/line.tif", 100, np.uint16, LINE)
    save_stack(tmp_path / "in/bytes.tif", 100, np.uint8, LINE)
    save_stack(tmp_path / "in/signed-line.tif", -1000, np.int16, LINE)
    save_stack(tmp_path / "in/ignored.tif", 100, np.float32, LINE)
    run(*command.split(), tmp_path / "in", "-o", tmp_path / "out")
    assert shown(tmp_path / "out/saved-signed.tif") == ([-1000], [-2000, 1000])
    for name in files_in(tmp_path / "in"):
        assert shown(tmp_path / "out" / name) == shown(tmp_path / "in" / name), name


def test_signed_samples_are_int16_everywhere(tmp_path):
    source = save_stack(tmp_path / "in.tif", 31768, np.uint16, SIGNED)
    assert lines(run("info", source, "--json"))[0]["dtype"] == "int16"
    assert lines(reduce(source, "--op sum"))[0]["sum"] == -1000 * 3 * 8 * 8
    resample(source, tmp_path / "out.npy", "--bin 2")
    resample(source, tmp_path / "out.ome.tif", "--bin 2")
    for result in (np.load(tmp_path / "out.npy"), tifffile.imread(tmp_path / "out.ome.tif")):
        assert (result.dtype, np.unique(result).tolist()) == (np.int16, [-1000])


def test_a_curve_does_not_label_floats_that_it_is_not_applied_to(tmp_path):
    source = save_stack(tmp_path / "in.tif", 100, np.uint16, LINE.replace("cf=0", "cf=1\nc2=1.0"))
    assert "calibration function" in reduce(source, f"--op mean --axis z -o {tmp_path}/mean.tif").stderr
    assert not re.search("cf=|vunit=", tifffile.tiffcomment(tmp_path / "mean.tif"))
    reduce(source, f"--op max --axis z -o {tmp_path}/max.tif")
    assert shown(tmp_path / "max.tif") == shown(source)


def shades(path):
    """The 256 colours that ImageJ shows samples in."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        if page.colormap is not None:
            return (page.colormap >> 8).tolist()
        return [list(range(256))[:: -1 if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE else 1]] * 3


@pytest.mark.parametrize(
    "command", ["resample --bin 2", "resample --bin 2 --dtype float32", "reduce --op mean --axis z"]
)
def test_a_look_up_table_stays_and_changes_no_value(tmp_path, command):
    looks = {
        "white": {"photometric": "miniswhite"},
        "inverted": {"photometric": "miniswhite", "table": [RAMP[::-1]] * 3},
        "green": {"table": [0 * RAMP, RAMP, 0 * RAMP]},
    }
    for dtype in ("uint16", "int16", "float32"):
        for look, options in looks.items():
            save_stack(tmp_path / f"in/{look}-{dtype}.tif", 1000, dtype, **options)
    assert not messages(run(*command.split(), tmp_path / "in", "-o", tmp_path / "out"), "warning")
    for name in files_in(tmp_path / "in"):
        assert np.unique(tifffile.imread(tmp_path / "out" / name)).tolist() == [1000], name
        assert shades(tmp_path / "out" / name) == shades(tmp_path / "in" / name), name


def test_an_inverted_measurement_is_inverted_only_when_its_look_is_asked_for(tmp_path):
    source = tmp_path / "in.ome.tif"
    tifffile.imwrite(source, np.full((8, 8), 10, np.uint8), photometric="miniswhite")
    for name in ("out.tif", "out.npy"):
        resample(source, tmp_path / name, "--bin 2")
    resample(source, tmp_path / "out.png", "--bin 2 --color rgb")
    assert shades(tmp_path / "out.tif") == shades(source)
    results = tifffile.imread(tmp_path / "out.tif"), pixels(tmp_path / "out.npy"), pixels(tmp_path / "out.png")
    assert [np.unique(result).tolist() for result in results] == [[10], [10], [245]]


@pytest.mark.parametrize("flavor", [{"imagej": True}, {"ome": True}, {}])
def test_deflate_has_no_predictor_since_imagej_would_ignore_it(tmp_path, flavor):
    stack = noise(5, 8, 8, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "in.tif", stack, compression="lzw", predictor=True, metadata={"axes": "ZYX"}, **flavor)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--scale 1")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert {(page.aspage().compression, page.aspage().predictor) for page in tiff.pages} == {(8, 1)}
        assert np.array_equal(tiff.asarray(), stack)


@pytest.mark.parametrize(
    ("properties", "resolution", "expected"),
    [
        ("unit=um\nspacing=-2\n", (20000, "centimeter"), {"z": (2, "um"), "y": (1, "um"), "x": (1, "um")}),
        ("unit=inch\n", (4, "inch"), {"z": (1, "inch"), "y": (0.5, "inch"), "x": (0.5, "inch")}),
        ("unit=mm\nspacing=1.0E-4\n", (4, "inch"), {"z": (1e-4, "mm"), "y": (0.5, "mm"), "x": (0.5, "mm")}),
        ("unit=\\u00B5m\nyunit=nm\nzunit=\\u00C5\n", (2, "none"), {"z": (1, "Å"), "y": (1, "nm"), "x": (1, "µm")}),
    ],
)
def test_spacing_is_read_as_imagej_reads_it(tmp_path, properties, resolution, expected):
    dots, unit = resolution
    save_stack(tmp_path / "in.tif", 1, np.uint8, properties, resolution=(dots, dots), resolutionunit=unit)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--bin 2")
    [line] = lines(run("info", tmp_path / "out.tif", "--json"))
    assert {axis: (size, line["units"][axis]) for axis, size in line["spacing"].items()} == expected
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert (1 / tiff.pages.first.resolution[0], tiff.pages.first.resolutionunit) == (expected["x"][0], 1)


def test_properties_are_escaped_once_and_origins_follow_a_crop(tmp_path):
    properties = ["tunit=\\u00B5s", "finterval=2.5", "info=a\\u005Cb \\uD83D\\uDD2C", "inverty=true"]
    save_stack(tmp_path / "in.tif", 1, np.uint8, "\n".join([*properties, "xorigin=3.0\n"]))
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--size 8x4 --fit cover")
    written = tifffile.tiffcomment(tmp_path / "out.tif").splitlines()
    assert {*properties, "xorigin=3.0", "yorigin=-2.0"} <= set(written)


def test_dimensions_that_leave_planes_out_are_ignored(tmp_path):
    stack, description = noise(6, 8, 8), "ImageJ=1.53t\nimages=6\nchannels=2\nslices=2\n"
    tifffile.imwrite(tmp_path / "in.tif", stack, description=description, metadata=None)
    resample(tmp_path / "in.tif", tmp_path / "out.npy", "--scale 1")
    assert np.array_equal(np.load(tmp_path / "out.npy"), stack)


def test_a_composite_with_a_palette_stays_a_composite(tmp_path):
    description = "ImageJ=1.53t\nimages=6\nchannels=2\nslices=3\nhyperstack=true\nmode=composite\n"
    options = {"photometric": "palette", "colormap": [RAMP, 0 * RAMP, 0 * RAMP], "metadata": None}
    tifffile.imwrite(tmp_path / "in.tif", noise(6, 8, 8), description=description, **options)
    resample(tmp_path / "in.tif", tmp_path / "out.tif", "--bin 2")
    assert set(description.splitlines()[1:]) <= set(tifffile.tiffcomment(tmp_path / "out.tif").splitlines())
