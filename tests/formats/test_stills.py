"""GIF, AVIF, BMP, PPM and PGM as still pictures, and samples of unusual depths."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from tests import reference
from tests.command.running import (
    deep_pixels,
    distance,
    files_in,
    lines,
    messages,
    noise,
    opened,
    pixels,
    reduce,
    resample,
    save,
    waves,
)
from tests.formats.making import bmp_with_alpha, with_codes, written


def test_each_format_is_resampled_to_itself_and_never_enlarged(tmp_path):
    source, color, faded = tmp_path / "in", waves(25, 31), np.dstack([waves(25, 31), noise(25, 31) | 128])
    for name in ("color.avif", "color.bmp", "color.ppm"):
        save(source / name, color)
    for name in ("gray.avif", "gray.bmp", "gray.pgm", "gray.gif"):
        save(source / name, color[..., 0])
    save(source / "palette.bmp", Image.fromarray(color).quantize(11))
    save(source / "palette.gif", Image.fromarray(color).quantize(11))
    save(source / "bits.bmp", color[..., 0] > 128)
    save(source / "faded.avif", faded)
    written(source / "faded.bmp", bmp_with_alpha(faded))
    assert not messages(resample(source, tmp_path / "out", "--size 14x50 --fit stretch --no-enlarge"), "warning")
    assert files_in(tmp_path / "out") == files_in(source)
    for path in source.iterdir():
        before, after = opened(path), opened(tmp_path / "out" / path.name)
        mode = "RGBA" if path.stem == "faded" else "RGB"
        expected = reference.resample(np.asarray(before.convert(mode)), (25, 14, len(mode)), alpha=mode == "RGBA")
        assert after.format == before.format
        assert after.mode == before.mode or before.mode in "P1" or path.suffix == ".gif"
        tolerance = 9 if path.suffix == ".avif" else 0.51
        assert distance(np.asarray(after.convert(mode)), expected) <= tolerance, path.name


@pytest.mark.parametrize(
    ("extension", "option", "expected"),
    [("ppm", "--background lime", [0, 255, 0]), ("pgm", "--color gray", 255), ("bmp", "", [255, 0, 0, 0])],
)
def test_alpha_is_kept_or_laid_over_the_background(tmp_path, extension, option, expected):
    source = save(tmp_path / "in.png", np.full((4, 4, 4), [255, 0, 0, 0], np.uint8))
    resample(source, tmp_path / f"out.{extension}", f"--size 4x6 --fit pad {option}")
    assert pixels(tmp_path / f"out.{extension}")[2, 2].tolist() == expected


def test_a_bmp_of_black_and_white_may_have_a_byte_for_each_pixel(tmp_path):
    picture = Image.fromarray(noise(5, 7) % 2)
    picture.putpalette([0, 0, 0, 255, 255, 255])
    save(tmp_path / "in/wide.bmp", picture)
    save(tmp_path / "in/palette.png", picture)
    resample(tmp_path / "in", tmp_path / "out", "--scale 1 --filter nearest --format bmp")
    for name in ("wide.bmp", "palette.bmp"):
        assert np.array_equal(opened(tmp_path / "out" / name).convert("L"), noise(5, 7) % 2 * 255)


def test_an_avif_is_turned_upright_and_keeps_its_metadata(tmp_path):
    exif, icc = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif.update({274: 6, 271: "A maker"})
    source = save(tmp_path / "in.avif", waves(20, 40), exif=exif, icc_profile=icc, xmp=b"<x:xmpmeta/>")
    for name, option, size, orientation in (("a", "", (20, 40), 1), ("b", "--no-orient", (40, 20), 6)):
        resample(source, tmp_path / f"{name}.avif", f"--scale 1 {option}")
        result = opened(tmp_path / f"{name}.avif")
        assert (result.size, result.getexif().get(274, 1), result.getexif()[271]) == (size, orientation, "A maker")
        assert (result.info["icc_profile"], result.info["xmp"]) == (icc, b"<x:xmpmeta/>")
    assert distance(pixels(tmp_path / "a.avif"), np.rot90(pixels(source), -1)) <= 8


def test_a_gif_carries_a_profile_xmp_and_its_comment(tmp_path):
    xmp = b"<x:xmpmeta>" + b"long " * 99 + b"</x:xmpmeta>"
    save(tmp_path / "a.webp", waves(8, 8), icc_profile=bytes(noise(700)), xmp=xmp)
    resample(tmp_path / "a.webp", tmp_path / "in/b.gif", "--scale 1")
    save(tmp_path / "in/c.gif", waves(8, 8), comment="by a friend")
    resample(tmp_path / "in", tmp_path / "same", "--scale 1")
    process = resample(tmp_path / "same", tmp_path / "out", "--scale 1 --format png")
    assert opened(tmp_path / "same/c.gif").info["comment"] == b"by a friend"
    assert opened(tmp_path / "same/b.gif").size == (8, 8)
    assert messages(process, "warning") == {"c.gif": "not kept in PNG: the comment."}
    info = opened(tmp_path / "out/b.png").info
    assert (info["icc_profile"], info["xmp"]) == (bytes(noise(700)), xmp)


def test_deep_pictures_stay_deep_and_look_the_same(tmp_path):
    levels, source = waves(16, 24).astype(np.uint16), tmp_path / "in"
    whites = {"ten.avif": 1023, "twelve.jpg": 4095, "full.ppm": 65535, "text.ppm": 1000}
    samples = {name: (levels * (white / 255)).astype(np.uint16) for name, white in whites.items()}
    avif = with_codes(bytes(imagecodecs.avif_encode(samples["ten.avif"], 100, bitspersample=10)), 9, 16)
    written(source / "ten.avif", avif)
    jpeg = written(source / "twelve.jpg", imagecodecs.jpeg8_encode(samples["twelve.jpg"], 99, bitspersample=12))
    samples["twelve.jpg"] = imagecodecs.jpeg8_decode(jpeg.read_bytes())
    written(source / "full.ppm", b"P6 24 16 65535\n" + samples["full.ppm"].astype(">u2").tobytes())
    words = " ".join(map(str, samples["text.ppm"].ravel()))
    written(source / "text.ppm", f"P3\n# made by hand\n24 16\n1000\n{words}".encode())
    process = resample(source, tmp_path / "png", "--scale 1 --format png")
    assert not messages(process, "warning")
    assert b"cICP\x09\x10\0\1" in (tmp_path / "png/ten.png").read_bytes()
    for name, white in whites.items():
        result = deep_pixels((tmp_path / "png" / name).with_suffix(".png"))
        assert distance(result, samples[name] * (65535 / white)) <= 0.51, name
    maxima = [line["max"] for line in lines(reduce(source, "--op max"))]
    assert maxima == [samples[name].max() for name in sorted(samples)]

    errors = messages(resample(source, tmp_path / "own", "--scale 1", status=1), "error")
    assert list(errors) == ["twelve.jpg"]
    assert "--dtype uint8" in errors["twelve.jpg"]
    assert (tmp_path / "own/full.ppm").read_bytes().endswith(b"65535\n" + samples["full.ppm"].astype(">u2").tobytes())
    avif = (tmp_path / "own/ten.avif").read_bytes()
    assert b"nclx\0\x09\0\x10" in avif
    assert distance(imagecodecs.avif_decode(avif), samples["ten.avif"]) <= 32


def test_reduce_and_labels_see_stored_values_and_filters_see_the_look(tmp_path):
    values, source = noise(6, 9) % 16, tmp_path / "in"
    written(source / "four.pgm", b"P5 9 6 15\n" + values.tobytes())
    resample(source / "four.pgm", source / "packed.png", "--scale 1 --filter nearest")
    assert (source / "packed.png").read_bytes()[24] == 4
    tifffile.imwrite(source / "inverted.tif", values, photometric="miniswhite")
    assert [line["max"] for line in lines(reduce(source, "--op max --axis x"))] == [values.max(1).tolist()] * 3
    looks = {"four.pgm": values * 17, "packed.png": values * 17, "inverted.tif": 255 - values}
    resample(source, tmp_path / "labels", "--size 3 --filter nearest")
    resample(source, tmp_path / "filtered", "--size 3 --filter area")
    for name, look in looks.items():
        assert np.array_equal(pixels(source / name), look)
        assert np.array_equal(pixels(tmp_path / "labels" / name), look[1::3, 1::3])
        assert distance(pixels(tmp_path / "filtered" / name), reference.resample(look, (2, 3), "area")) <= 0.51
    process = resample(source, tmp_path / "tif", "--size 3 --filter nearest --format tif")
    assert "15 is white" in messages(process, "warning")["packed.png"]
    for path in (tmp_path / "tif").iterdir():
        assert np.array_equal(tifffile.imread(path), values[1::3, 1::3])


def test_what_would_lose_colours_or_labels_is_refused(tmp_path):
    source = save(tmp_path / "in.png", noise(20, 20, 3))
    assert "--color gray" in resample(source, tmp_path / "out.pgm", "--scale 1", status=1).stderr
    assert "more labels" in resample(source, tmp_path / "out.gif", "--scale 1 --filter mode", status=1).stderr
    assert "lossy" in resample(source, tmp_path / "out.avif", "--scale 1 --filter mode", status=1).stderr
    assert files_in(tmp_path) == ["in.png"]


def test_damaged_and_oversized_files_fail_by_name(tmp_path):
    whole, source = tmp_path / "whole", tmp_path / "in"
    for extension in ("gif", "avif", "bmp", "ppm"):
        save(whole / f"picture.{extension}", noise(32, 32, 3))
    written(whole / "deep.jpg", imagecodecs.jpeg8_encode(noise(32, 32, dtype=np.uint16) >> 4, bitspersample=12))
    written(whole / "text.pgm", b"P2 32 32 9 " + b"5 " * 1024)
    for path in whole.iterdir():
        data = path.read_bytes()
        for length in (9, *range(17, len(data) - 9, len(data) // 9)):
            written(source / f"{length}-{path.name}", data[:length])
    written(source / "two.pgm", b"P5 1 1 255\na" * 2)
    written(source / "bright.pgm", b"P5 1 1 9\na")
    errors = messages(resample(source, tmp_path / "out", "--size 8 --dtype uint8", status=1), "error")
    assert sorted(errors) == files_in(source)
    assert "several pictures" in errors["two.pgm"]
    errors = messages(resample(whole, tmp_path / "out", "--size 8 --max-pixels 1023", status=1), "error")
    assert [name for name, error in sorted(errors.items()) if "--max-pixels" in error] == files_in(whole)


def test_reduce_writes_a_deep_avif_on_its_own_scale(tmp_path):
    (tmp_path / "in.avif").write_bytes(imagecodecs.avif_encode(np.full((8, 8), 900, np.uint16), 100, bitspersample=10))
    process = reduce(tmp_path / "in.avif", f"--op max --axis y --keepdims -o {tmp_path}/out.avif")
    assert "warning" not in process.stderr
    assert distance(imagecodecs.avif_decode((tmp_path / "out.avif").read_bytes()), np.full((1, 8), 900)) <= 2


def test_an_avif_of_several_separate_pictures_is_refused(tmp_path):
    data = save(tmp_path / "in.avif", noise(16, 16, 4)).read_bytes()
    (tmp_path / "in.avif").write_bytes(data.replace(b"auxl", b"none"))  # which makes its alpha a picture of its own
    assert "2 separate pictures" in resample(tmp_path / "in.avif", tmp_path / "out.png", "--scale 1", status=1).stderr
