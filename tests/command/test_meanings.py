"""Axis names, nodata tags and alpha say what samples mean. None of them turns false without a word."""

import numpy as np
import pytest
import tifffile

from tests.command.running import lines, noise, reduce, resample, run, save

GDAL_NODATA = 42113


def save_stack(path, axes):
    metadata = {"axes": axes, "spacing": 2, "unit": "um"}
    tifffile.imwrite(path, noise(3, 6, 8), imagej=True, resolution=(2, 2), metadata=metadata)
    return path


def save_with_hole(path):
    samples = np.int16([[-9999, -9999, 30, 30], [-9999, -9999, 30, 30]])
    tifffile.imwrite(path, samples, extratags=[(GDAL_NODATA, "s", 0, "-9999")])
    return path


def test_across_refuses_kept_axes_with_other_names(tmp_path):
    save(tmp_path / "in/a.npy", noise(3, 6, 8))
    save_stack(tmp_path / "in/b.tif", "TYX")
    reduce(tmp_path / "in", "--op mean --axis y,x --across")
    save_stack(tmp_path / "in/c.tif", "CYX")
    process = reduce(tmp_path / "in", "--op mean --axis y,x --across", status=1)
    assert "c.tif: its kept axes are c, and those of the inputs before it t" in process.stderr
    assert not process.stdout
    (line,) = lines(reduce(tmp_path / "in", "--op mean --axis y,x --across --axes cyx"))
    assert line["mean"] == pytest.approx(noise(3, 6, 8).mean((1, 2)))


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif"])
def test_a_distance_does_not_become_a_time(tmp_path, name):
    process = resample(save_stack(tmp_path / "in.tif", "ZYX"), tmp_path / name, "--bin 2 --axes tyx")
    assert "not kept: the spacing of z" in process.stderr
    (line,) = lines(run("info", tmp_path / name, "--json"))
    assert (line["axes"], line["spacing"]) == ("tyx", {"y": 1, "x": 1})


def test_the_nodata_tag_is_rounded_as_half_floats_are(tmp_path):
    resample(save_with_hole(tmp_path / "in.tif"), tmp_path / "out.tif", "--bin 2 --dtype float16")
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert file.asarray().tolist() == [[float(file.pages[0].tags[GDAL_NODATA].value), 30]]


@pytest.mark.parametrize("nodata", ["nan", "65535"])
def test_a_tag_that_was_overruled_is_not_written(tmp_path, nodata):
    process = resample(save_with_hole(tmp_path / "in.tif"), tmp_path / "out.tif", f"--size 1 --nodata {nodata}")
    assert "not kept: the nodata tag" in process.stderr
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert GDAL_NODATA not in file.pages[0].tags


@pytest.mark.parametrize(
    ("options", "name", "warning"),
    [
        ("--op max --dtype uint8", "out.tif", "uint8 cannot hold -9999"),
        ("--op mean --dtype int16", "out.tif", "int16 cannot hold nan"),
        ("--op max", "out.npy", "not kept in .npy: the nodata tag"),
        ("--op max", "out.tif", None),
        ("--op mean", "out.npy", None),
    ],
)
def test_reduce_warns_when_missing_results_lose_their_mark(tmp_path, options, name, warning):
    process = reduce(save_with_hole(tmp_path / "in.tif"), f"{options} --axis y -o {tmp_path / name}")
    assert warning in process.stderr if warning else "warning" not in process.stderr


@pytest.mark.parametrize(
    ("options", "name", "warns"),
    [
        ("--dtype float32", "out.tif", True),
        ("--dtype uint16 --filter nearest", "out.png", True),
        ("--dtype uint16", "out.png", False),
        ("--dtype float32", "out.npy", False),
    ],
)
def test_alpha_left_on_another_range_is_warned_of(tmp_path, options, name, warns):
    process = resample(save(tmp_path / "in.png", noise(4, 4, 4)), tmp_path / name, f"--scale 0.5 {options}")
    assert ("255 is opaque" in process.stderr) == warns
