"""Frames, durations and loops, within a format and across formats. Pillow writes the inputs and reads the results."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageSequence

from tests import reference
from tests.command.running import distance, files_in, lines, messages, noise, reduce, resample, run, save, waves

DURATIONS = [50, 200, 1000]
FORMATS = ["gif", "png", "webp", "avif"]
COLORS = np.uint8([[200, 30, 30], [30, 200, 30], [30, 30, 200], [250, 250, 250]])


def animation(path, frames, **options):
    first, *others = (Image.fromarray(frame) if isinstance(frame, np.ndarray) else frame for frame in frames)
    return save(path, first, save_all=True, append_images=others, **{"duration": DURATIONS, **options})


def played(path, mode="RGB"):
    """The frames, their durations, and how often they are shown in all, where Pillow knows."""
    with Image.open(path) as picture:
        loop = picture.info.get("loop")
        frames = [(frame.convert(mode), frame.info["duration"]) for frame in ImageSequence.Iterator(picture)]
    plays = (1 if loop is None else loop + bool(loop)) if path.suffix == ".gif" else loop
    return np.stack([frame for frame, _ in frames]), [duration for _, duration in frames], plays


def with_palette(indices):
    picture = Image.fromarray(indices)
    picture.putpalette(COLORS.tobytes())
    return picture


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """One animation in each format. It is shown three times, which a GIF counts as two loops."""
    folder = tmp_path_factory.mktemp("animations")
    frames = [np.repeat(waves(24, 32)[..., [channel]], 3, axis=2) for channel in range(3)]
    for extension in FORMATS:
        animation(folder / f"{extension}.{extension}", frames, loop=2 if extension == "gif" else 3, lossless=True)
    return folder


@pytest.mark.parametrize("extension", FORMATS)
def test_frames_durations_and_loops_cross_every_format(inputs, tmp_path, extension):
    assert not messages(resample(inputs, tmp_path / "out", f"--scale 0.5 --format {extension}"), "warning")
    if extension == "avif":  # Pillow does not show its loops, so they are read from a further copy
        resample(tmp_path / "out", tmp_path / "copy", "--scale 1 --format png")
    for path in inputs.iterdir():
        frames, durations, plays = played(tmp_path / f"out/{path.stem}.{extension}")
        plays = played(tmp_path / f"copy/{path.stem}.png")[2] if extension == "avif" else plays
        assert (durations, plays) == (DURATIONS, 0 if path.suffix == ".avif" else 3), path.name
        is_lossless = extension in ("gif", "png") or extension == path.stem == "webp"
        assert distance(frames, reference.resample(played(path)[0], (3, 12, 16, 3))) <= (0.51 if is_lossless else 8)


def test_an_avif_has_no_date_so_each_run_gives_the_same_bytes(inputs, tmp_path):
    resample(inputs / "gif.gif", tmp_path / "out.avif", "--scale 0.5")
    data = (tmp_path / "out.avif").read_bytes()
    for box in (b"mvhd", b"tkhd", b"mdhd"):
        assert struct.unpack_from(">B3xQQ", data, data.index(box) + 4) == (1, 0, 0)


def test_the_frames_are_an_axis_that_counts_towards_the_pixel_limit(inputs, tmp_path):
    assert [(line["axes"], line["shape"][:3]) for line in lines(run("info", inputs, "--json"))] == [
        ("tyxc", [3, 24, 32])
    ] * 4
    errors = messages(resample(inputs, tmp_path, "--size 8 --max-pixels 2303", status=1), "error")
    assert (
        list(errors.values()) == ["32x24 in 3 frames is 2,304 pixels, over the limit of 2,303. Raise --max-pixels."] * 4
    )


def test_a_format_without_frames_refuses_them_and_a_stack_takes_them(inputs, tmp_path):
    errors = messages(resample(inputs, tmp_path, "--scale 1 --format jpg", status=1), "error")
    assert (
        list(errors.values())
        == ["JPEG holds one picture, and there are 3 frames. Use --format gif, webp, png, avif or tif."] * 4
    )
    assert not files_in(tmp_path)
    assert "durations and loops" in resample(inputs / "png.png", tmp_path / "stack.tif", "--scale 1").stderr
    assert np.array_equal(tifffile.imread(tmp_path / "stack.tif"), played(inputs / "png.png")[0])
    resample(tmp_path / "stack.tif", tmp_path / "back.gif", "--scale 1")
    assert played(tmp_path / "back.gif")[1:] == ([100] * 3, 0)


def test_resampling_time_keeps_the_length_and_rounding_is_warned_of(inputs, tmp_path):
    process = resample(inputs / "png.png", tmp_path / "out.gif", "--scale t=2 --filter nearest")
    frames, durations, _ = played(tmp_path / "out.gif")
    assert np.array_equal(frames, played(inputs / "png.png")[0].repeat(2, axis=0))
    assert durations == [20, 30, 100, 100, 500, 500]
    assert "exact durations" in process.stderr


@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
def test_frames_that_become_the_same_stay_apart_and_one_showing_stays_one(tmp_path, extension):
    frames = np.zeros((3, 9, 9), np.uint8)
    frames[1, 0, 0] = 255
    resample(animation(tmp_path / "in.gif", frames), tmp_path / f"out.{extension}", "--size 3 --filter nearest")
    assert played(tmp_path / f"out.{extension}")[1:] == (DURATIONS, 1)


def moving_square():
    frames = np.zeros((3, 12, 16, 4), np.uint8)
    for number, frame in enumerate(frames):
        frame[2 + number : 7 + number, 4 * number : 4 * number + 6] = (*COLORS[number], 255)
    return frames


@pytest.mark.parametrize("extension", ["gif", "png", "webp"])
def test_patches_are_drawn_and_disposed_of_as_a_viewer_does(tmp_path, extension):
    for disposal in (1, 2, 3):
        animation(tmp_path / f"in/gif-{disposal}.gif", moving_square(), disposal=[1, disposal, 1], interlace=True)
        for blend in (0, 1):
            options = {"disposal": [0, disposal - 1, 0], "blend": blend}
            animation(tmp_path / f"in/png-{disposal}-{blend}.png", moving_square(), **options)
    animation(tmp_path / "in/webp.webp", moving_square(), lossless=True)
    resample(tmp_path / "in", tmp_path / "out", f"--scale 1 --filter nearest --format {extension}")
    looks = set()
    for path in (tmp_path / "in").iterdir():
        source, result = (played(each, "RGBA")[0] for each in (path, tmp_path / f"out/{path.stem}.{extension}"))
        if path.suffix == ".png":  # Pillow does not undo a frame that was blended, and libpng does
            source = imagecodecs.apng_decode(path.read_bytes())
        assert np.array_equal(result * (result[..., 3:] > 0), source * (source[..., 3:] > 0)), path.name
        looks.add(source[..., 3].tobytes())
    assert len(looks) >= 3


def test_an_animated_png_keeps_its_depth_blends_partial_alpha_and_skips_its_stand_in(tmp_path):
    deep = noise(3, 6, 8, 3, dtype=np.uint16)
    layers = np.uint8([[9, 9, 9, 9], [200, 0, 0, 128], [0, 100, 0, 128]])[:, None, None].repeat(2, axis=1)
    animation(tmp_path / "in/blend.png", layers, default_image=True, blend=1, duration=40)
    (tmp_path / "in/deep.png").write_bytes(imagecodecs.apng_encode(deep))
    resample(tmp_path / "in", tmp_path / "out", "--scale 1")
    assert np.array_equal(imagecodecs.apng_decode((tmp_path / "out/deep.png").read_bytes()), deep)
    assert played(tmp_path / "out/blend.png", "RGBA")[0][:, 0, 0].tolist() == [[200, 0, 0, 128], [66, 67, 0, 192]]


def test_frames_with_one_palette_are_indices(tmp_path):
    indices = noise(3, 9, 12) % 4
    for extension in ("gif", "png"):
        options = {"palette": COLORS.tobytes(), "optimize": False}
        animation(tmp_path / f"in/labels.{extension}", map(with_palette, indices), **options)
    assert [line["sum"] for line in lines(reduce(tmp_path / "in", "--op sum --axis y,x --color index"))] == [
        indices.sum((1, 2)).tolist()
    ] * 2
    resample(tmp_path / "in", tmp_path / "out", "--size 4 --filter nearest")
    for path in (tmp_path / "out").iterdir():
        assert np.array_equal(played(path)[0], COLORS[indices[:, 1::3, 1::3]])
        with Image.open(path) as picture:
            assert (picture.mode, bytes(picture.getpalette()[:12])) == ("P", COLORS.tobytes())


def test_an_animation_that_is_cut_short_fails(inputs, tmp_path):
    (tmp_path / "in").mkdir()
    for path in inputs.iterdir():
        data = path.read_bytes()
        for length in range(17, len(data) - 20, len(data) // 13):
            (tmp_path / f"in/{length}-{path.name}").write_bytes(data[:length])
    process = resample(tmp_path / "in", tmp_path / "out", "--scale 0.5", status=1)
    assert sorted(messages(process, "error")) == files_in(tmp_path / "in")
