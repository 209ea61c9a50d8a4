"""`--size`, `--fit` and `--scale`: the sizes chosen, and the samples at those sizes."""

import numpy as np
import pytest

from tests import reference
from tests.command.running import distance, messages, noise, opened, pixels, resample, save
from tiletool.cli.sizes import parse_sizes


@pytest.mark.parametrize(
    ("picture", "size", "fit", "may_enlarge", "expected"),
    [
        ((550, 5), "80", None, True, (80, 1)),
        ((400, 300), "100x50", None, True, (67, 50)),
        ((400, 300), "100x", None, True, (100, 75)),
        ((400, 300), "x150", "outside", True, (200, 150)),
        ((400, 300), "256", "outside", True, (341, 256)),
        ((400, 250), "4", None, True, (4, 3)),
        ((400, 300), "800", None, True, (800, 600)),
        ((400, 300), "800", None, False, (400, 300)),
        ((400, 300), "350", "cover", False, (350, 300)),
        ((400, 300), "500", "pad", False, (500, 500)),
        ((400, 300), "500x100", "stretch", True, (500, 100)),
        ((400, 300), "500x100", "stretch", False, (400, 100)),
    ],
)
def test_a_box_gives_the_size(picture, size, fit, may_enlarge, expected):
    height, width = parse_sizes({"size": size}, fit, may_enlarge)[size].place(picture[::-1], "yx")
    assert (width.final, height.final) == expected


def test_a_scale_rounds_half_up_in_decimal():
    # In binary, 45 * 0.7 is just under 31.5.
    sizing = parse_sizes({"scale": "0.7"}, None, True)["0.7"]
    assert [axis.final for axis in sizing.place((45, 15, 3), "yxc")] == [32, 11, 3]


@pytest.mark.parametrize(
    ("scale", "shape"),
    [("50%", (6, 5, 7)), ("z=2,x=0.001", (12, 10, 1)), ("0=0.5,-1=150%", (3, 10, 20))],
)
def test_a_scale_applies_to_the_axes_it_names(tmp_path, scale, shape):
    volume = noise(6, 10, 13).astype(np.float32)
    resample(save(tmp_path / "in.npy", volume), tmp_path / "out.npy", f"--scale {scale}")
    assert distance(pixels(tmp_path / "out.npy"), reference.resample(volume, shape)) < 255e-5


def test_an_unknown_axis_lists_those_of_the_file(tmp_path):
    process = resample(save(tmp_path / "in.png", noise(8, 8, 3)), tmp_path / "out", "--scale z=2", status=1)
    assert "the axes are yxc" in messages(process, "error")["in.png"]


def test_cover_crops_the_centre_of_the_resized_picture(tmp_path):
    wide, tall = noise(40, 70, 3), noise(70, 40, 3)
    save(tmp_path / "in/wide.png", wide)
    save(tmp_path / "in/tall.png", tall)
    resample(tmp_path / "in", tmp_path / "out", "--size 20 --fit cover")
    assert distance(pixels(tmp_path / "out/wide.png"), reference.resample(wide, (20, 35, 3))[:, 7:27]) <= 0.51
    assert distance(pixels(tmp_path / "out/tall.png"), reference.resample(tall, (35, 20, 3))[7:27]) <= 0.51


@pytest.mark.parametrize(
    ("option", "rgb", "rgba", "deep_gray"),
    [
        ("", [0, 0, 0], [0, 0, 0, 0], 0),
        ("--background 114", [114, 114, 114], [114, 114, 114, 255], 114),
        ("--background #336699", [51, 102, 153], [51, 102, 153, 255], 23789),
    ],
)
def test_pad_centres_the_picture_on_the_background(tmp_path, option, rgb, rgba, deep_gray):
    picture = noise(22, 40, 3)
    save(tmp_path / "in/rgb.png", picture)
    save(tmp_path / "in/rgba.png", noise(22, 40, 4))
    save(tmp_path / "in/gray.png", noise(22, 40, dtype=np.uint16))
    resample(tmp_path / "in", tmp_path / "out", f"--size 20 --fit pad {option}")
    assert distance(pixels(tmp_path / "out/rgb.png")[4:15], reference.resample(picture, (11, 20, 3))) <= 0.51
    for name, expected in (("rgb", rgb), ("rgba", rgba), ("gray", deep_gray)):
        padded = pixels(tmp_path / f"out/{name}.png")
        assert len(padded) == 20
        assert (np.concatenate([padded[:4], padded[15:]]) == expected).all()


def test_a_background_outside_the_samples_range_is_refused(tmp_path):
    source = save(tmp_path / "in.png", noise(4, 8))
    process = resample(source, tmp_path / "out", "--size 8 --fit pad --background 300", status=1)
    assert "from 0 to 255" in process.stderr


def test_the_filter_and_the_edge_rule_reach_the_kernel(tmp_path):
    picture = noise(30, 30, 3)
    source = save(tmp_path / "in.png", picture)
    resample(source, tmp_path / "out.png", "--size 11x17 --fit stretch --filter mitchell --edge zero")
    expected = reference.resample(picture, (17, 11, 3), filter="mitchell", edge="zero")
    assert distance(pixels(tmp_path / "out.png"), expected) <= 0.51


@pytest.mark.parametrize(
    ("samples", "options", "expected"),
    [
        (np.array([[0, 1, 2, 3, 4]]), "--size 3x1 --fit stretch --filter nearest", [[0, 2, 4]]),
        (np.array([0, 0, 10, 0, 0], np.float32), "--scale x=0.4 --filter area", [2, 2]),
    ],
)
def test_worked_cases(tmp_path, samples, options, expected):
    resample(save(tmp_path / "in.npy", samples), tmp_path / "out.npy", options)
    result = pixels(tmp_path / "out.npy")
    assert result.dtype == samples.dtype
    assert distance(result, expected) < 1e-4


def test_thin_lines_are_averaged_alike_in_a_picture_and_an_array(tmp_path):
    stripes = np.zeros((64, 64), np.uint8)
    stripes[:, ::8] = 255
    names = [save(tmp_path / "in" / name, stripes).name for name in ("a.png", "a.npy")]
    resample(tmp_path / "in", tmp_path / "out", "--size 8 --filter bilinear")
    for name in names:
        assert (pixels(tmp_path / "out" / name)[:, 1:-1] == 32).all()


def test_a_sliver_keeps_one_row(tmp_path):
    resample(save(tmp_path / "in.jpg", noise(5, 550, 3)), tmp_path / "out.jpg", "--size 80")
    assert opened(tmp_path / "out.jpg").size == (80, 1)
