"""Axis names, nodata tags and alpha say what samples mean. None of them turns false without a word."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.command.running import lines, noise, opened, pixels, reduce, resample, run, save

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
        ("--op mean --dtype uint8", "out.tif", "uint8 cannot hold -9999"),
        ("--op mean --dtype int16", "out.tif", None),  # which takes the input's mark
        ("--op max --nodata -9999", "out.npy", None),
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


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--dtype float32 --background #ff3300", [255, 51, 0, 255]),
        ("--dtype uint16 --filter nearest --background 9", [9, 9, 9, 255]),
        ("--dtype uint16 --background #ff3300", [65535, 13107, 0, 65535]),
        ("--dtype uint16 --color rgb --background 1000", [1000] * 3),
        ("--dtype uint16 --color gray --background 514", 514),
    ],
)
def test_the_background_is_on_the_scale_of_the_results_values(tmp_path, options, expected):
    source = save(tmp_path / "clear.png", np.zeros((1, 1, 4), np.uint8))
    resample(source, tmp_path / "out.npy", f"--size 1x2 --fit pad {options}")
    picture, padding = pixels(tmp_path / "out.npy")[:, 0].tolist()
    assert padding == expected
    assert picture == (expected if "--color" in options else [0] * 4)


@pytest.mark.parametrize("option", ["", "--background transparent"])
def test_a_palette_is_padded_with_its_transparent_entry(tmp_path, option):
    picture = Image.new("P", (1, 1))
    picture.putpalette([255, 0, 0, 0, 255, 0])
    source = save(tmp_path / "in.png", picture, transparency=1)
    resample(source, tmp_path / "out.png", f"--size 1x2 --fit pad --filter nearest {option}")
    assert np.asarray(opened(tmp_path / "out.png").convert("RGBA"))[..., 3].tolist() == [[255], [0]]


def test_color_may_choose_among_a_maps_bands_but_not_mix_missing_ones(tmp_path):
    bands = np.uint8([[[10, 20, 30, 40], [0, 0, 50, 0]]])
    tifffile.imwrite(
        tmp_path / "in.tif", bands, photometric="rgb", extrasamples=[0], extratags=[(GDAL_NODATA, "s", 0, "0")]
    )
    resample(tmp_path / "in.tif", tmp_path / "out.png", "--size 1 --filter area --color rgb")
    assert pixels(tmp_path / "out.png").tolist() == [[[10, 20, 40]]]
    process = resample(tmp_path / "in.tif", tmp_path / "out.png", "--size 1 --color gray", status=1)
    assert "Leave --color out, or give --nodata none" in process.stderr


def test_imagejs_gradual_look_up_table_shows_intensities_and_a_jumping_one_colours(tmp_path):
    stack, green = noise(2, 4, 6), np.uint16([[0], [257], [0]]) * np.arange(256, dtype=np.uint16)
    (tmp_path / "in").mkdir()
    for name, colormap in (("green", green), ("labels", noise(3, 256, dtype=np.uint16))):
        tifffile.imwrite(tmp_path / f"in/{name}.tif", stack, imagej=True, colormap=colormap, metadata={"axes": "ZYX"})
    resample(tmp_path / "in", tmp_path / "out", "--bin 2")
    with tifffile.TiffFile(tmp_path / "out/green.tif") as result:
        assert (result.series[0].axes, result.is_imagej) == ("ZYX", True)
        assert np.array_equal(result.pages[0].colormap, green)
        assert np.abs(result.asarray() - stack.reshape(2, 2, 2, 3, 2).mean((2, 4))).max() <= 0.5
    assert tifffile.imread(tmp_path / "out/labels.tif").shape == (2, 2, 3, 3)


def test_transparent_padding_gives_an_opaque_picture_alpha_or_a_warning(tmp_path):
    source, options = save(tmp_path / "in.png", np.uint8([[[1, 2, 3]]])), "--size 1x2 --fit pad --background #0000"
    assert "warning" not in resample(source, tmp_path / "out.png", options).stderr
    assert pixels(tmp_path / "out.png")[:, 0].tolist() == [[1, 2, 3, 255], [0, 0, 0, 0]]
    assert "the padding is opaque" in resample(source, tmp_path / "out.jpg", options).stderr
