"""ImageJ and OME stacks keep their axes, voxel size and channel names. tifffile reads them back."""

import numpy as np
import pytest
import tifffile

from tests import reference
from tests.command.running import distance, files_in, lines, messages, noise, reduce, resample, run
from tiletool.formats.encoding import Encoding
from tiletool.formats.registry import TIFF
from tiletool.formats.tiff import writer

STACK = noise(4, 2, 8, 8, dtype=np.uint16)
NAMES = ["DAPI", "GFP <é>"]


@pytest.fixture
def stacks(tmp_path):
    """0.5 um in x and y, and 2 um in z."""
    (folder := tmp_path / "in").mkdir()
    imagej = {"axes": "ZCYX", "spacing": 2, "unit": "um", "Labels": NAMES * 4, "mode": "composite", "xorigin": 4}
    tifffile.imwrite(folder / "imagej.tif", STACK, imagej=True, resolution=(2, 2), metadata=imagej)
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    ome = {"axes": "ZCYX", **sizes, "Channel": {"Name": NAMES, "EmissionWavelength": [461, 509]}}
    tifffile.imwrite(folder / "ome.ome.tif", STACK, metadata=ome, compression="zlib")
    return folder


def contents(path):
    """The axes, the samples, the spacing in z, y and x in micrometres, and the channels' names."""
    with tifffile.TiffFile(path) as tiff:
        [series] = tiff.series
        if tiff.is_ome:
            pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
            spacing = [pixels.get(f"PhysicalSize{axis}") for axis in "ZYX"]
            assert pixels["PhysicalSizeXUnit"] == "µm"
            names = [channel["Name"] for channel in pixels["Channel"]]
        else:
            x, y = tiff.pages.first.resolution
            spacing = [tiff.imagej_metadata.get("spacing"), 1 / y, 1 / x]
            assert tiff.imagej_metadata["unit"] == "um"
            names = tiff.imagej_metadata["Labels"][:2]
        return series.axes, series.asarray(), spacing, names


@pytest.mark.parametrize(
    ("options", "shape", "spacing"),
    [
        ("--scale z=0.5,y=0.5,x=0.5", (2, 2, 4, 4), [4, 1, 1]),
        ("--spacing iso", (16, 2, 8, 8), [0.5, 0.5, 0.5]),
        ("--spacing x=0.8 --format ome.tif", (4, 2, 8, 5), [2, 0.5, 0.8]),
    ],
)
def test_the_voxel_size_follows_the_grid(stacks, tmp_path, options, shape, spacing):
    resample(stacks, tmp_path / "out", options)
    assert len(files_in(tmp_path / "out")) == 2
    for path in (tmp_path / "out").iterdir():
        axes, samples, *calibration = contents(path)
        assert (axes, calibration) == ("ZCYX", [pytest.approx(spacing), NAMES])
        assert distance(samples, reference.resample(STACK, shape, "bilinear")) <= 0.6


def test_bins_multiply_the_spacing_and_settings_stay(stacks, tmp_path):
    resample(stacks, tmp_path / "out", "--bin 3")
    for path in (tmp_path / "out").iterdir():
        assert contents(path)[2] == pytest.approx([2, 1.5, 1.5])
    with tifffile.TiffFile(tmp_path / "out/imagej.tif") as tiff:
        assert (tiff.imagej_metadata["mode"], tiff.imagej_metadata["xorigin"]) == ("composite", pytest.approx(4 / 3))
    assert 'EmissionWavelength="509"' in tifffile.tiffcomment(tmp_path / "out/ome.ome.tif")


@pytest.mark.parametrize(("op", "dtype"), [("max", np.uint16), ("mean", np.float32)])
def test_a_projection_keeps_the_other_axes(stacks, tmp_path, op, dtype):
    assert not messages(reduce(stacks, f"--op {op} --axis z -o {tmp_path}/out"), "warning")
    assert files_in(tmp_path / "out") == files_in(stacks)
    for path in (tmp_path / "out").iterdir():
        axes, samples, *calibration = contents(path)
        assert (axes, samples.dtype, calibration) == ("CYX", dtype, [[None, 0.5, 0.5], NAMES])
        assert np.array_equal(samples, getattr(STACK, op)(0))


@pytest.mark.parametrize(
    ("options", "axes", "expected"),
    [("--op argmax --axis z", "cyx", STACK.argmax(0)), ("--op max --axis y", "zcx", STACK.max(2))],
)
def test_what_a_flavour_cannot_hold_is_a_plain_tiff_that_keeps_its_calibration(
    stacks, tmp_path, options, axes, expected
):
    warnings = messages(reduce(stacks, f"{options} -o {tmp_path}/out"), "warning")
    for name, line in zip(files_in(stacks), lines(run("info", tmp_path / "out", "--json")), strict=True):
        assert "plain TIFF" in warnings[name]
        assert np.array_equal(tifffile.imread(tmp_path / "out" / name), expected)
        spacing = {axis: 2 if axis == "z" else 0.5 for axis in axes.replace("c", "")}
        assert (line["axes"], line["spacing"], line["channels"]) == (axes, spacing, NAMES)


def test_info_shows_the_calibration_and_another_format_warns_of_losing_it(stacks, tmp_path):
    assert run("info", "imagej.tif", cwd=stacks).stdout.decode() == (
        "imagej.tif: ImageJ TIFF; zcyx (4, 2, 8, 8); uint16; "
        "spacing z=2 um, y=0.5 um, x=0.5 um; channels DAPI, GFP <é>\n"
    )
    warnings = messages(resample(stacks, tmp_path / "out", "--scale 0.5 --format npy"), "warning")
    assert warnings["ome.ome.tif"] == "not kept in .npy: calibration, channel names."


def test_iso_compares_units_and_needs_every_axis_calibrated(tmp_path):
    (source := tmp_path / "in").mkdir()
    sizes = {"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.1, "PhysicalSizeZ": 300, "PhysicalSizeZUnit": "nm"}
    tifffile.imwrite(source / "units.ome.tif", noise(5, 8, 8), metadata={"axes": "ZYX", **sizes})
    tifffile.imwrite(source / "dpi.tif", noise(8, 8), resolution=(300, 300), resolutionunit="inch")
    errors = messages(resample(source, tmp_path / "out", "--spacing iso", status=1), "error")
    assert "no spacing for y, x" in errors["dpi.tif"]
    [line] = lines(run("info", tmp_path / "out", "--json"))
    assert (line["shape"], line["spacing"]["z"], line["units"]["z"]) == ([15, 8, 8], 100, "nm")


@pytest.mark.parametrize(
    ("options", "is_bigtiff", "directories"),
    [({"imagej": True}, False, 1), ({"imagej": True, "compression": "zlib"}, True, 8), ({"ome": True}, True, 8)],
)
def test_a_stack_past_the_classic_limit_takes_a_form_that_its_readers_know(
    tmp_path, monkeypatch, options, is_bigtiff, directories
):
    tifffile.imwrite(tmp_path / "in.tif", STACK, metadata={"axes": "ZCYX"}, **options)
    monkeypatch.setattr(writer, "_CLASSIC_LIMIT", 1000)  # in place of 4 GB
    with (tmp_path / "in.tif").open("rb", buffering=0) as source, (tmp_path / "out.tif").open("w+b") as file:
        TIFF.write(file, STACK, TIFF.read(source)[None]().description, Encoding())
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert (tiff.is_bigtiff, len(tiff.pages), tiff.series[0].axes) == (is_bigtiff, directories, "ZCYX")
        assert np.array_equal(tiff.asarray(), STACK)


def test_a_multi_file_set_is_one_input(shared, tmp_path):
    folder = shared / "data/images/tiff-microscopy/multifile"
    planes = np.stack([tifffile.imread(path, is_ome=False) for path in sorted(folder.iterdir())])
    for name, source in (("folder", folder), ("part", folder / "multifile-Z3.ome.tiff")):
        assert resample(source, tmp_path / name, "--scale 0.5").stderr.startswith("1 file written")
        assert files_in(tmp_path / name) == ["multifile-Z1.ome.tiff"]
        result = tifffile.imread(tmp_path / name / "multifile-Z1.ome.tiff")
        assert distance(result, reference.resample(planes, (5, 12, 9), "bilinear")) <= 0.51
    (tmp_path / "lacking").mkdir()
    for path in sorted(folder.iterdir())[:4]:
        (tmp_path / "lacking" / path.name).write_bytes(path.read_bytes())
    assert "lacks planes" in resample(tmp_path / "lacking", tmp_path / "out", "--scale 0.5", status=1).stderr
    part = tmp_path / "lacking/multifile-Z2.ome.tiff"
    assert "overwrite the input" in resample(tmp_path / "lacking", part, "--scale 0.5", status=2).stderr
