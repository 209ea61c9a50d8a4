"""Depth, alpha, palettes and inks: a picture looks the same afterwards, or is refused."""

import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests import reference
from tests.command.running import (
    deep_pixels,
    distance,
    files_in,
    messages,
    noise,
    opened,
    pixels,
    resample,
    save,
    waves,
)
from tiletool.formats.pictures.png_chunks import content_of, read_chunks

CHECKERBOARD = (np.indices((8, 8)).sum(axis=0) % 2).astype(np.uint8)


def with_palette(indices, palette):
    picture = Image.fromarray(indices)
    picture.putpalette(palette)
    return picture


def test_palettes_and_single_bits_are_expanded_before_filtering(tmp_path):
    for extension in ("png", "tif"):
        save(tmp_path / f"in/palette.{extension}", with_palette(CHECKERBOARD, [0, 0, 0, 255, 255, 255]))
        save(tmp_path / f"in/bits.{extension}", CHECKERBOARD.astype(bool))
    resample(tmp_path / "in", tmp_path / "out", "--size 2")
    assert len(files_in(tmp_path / "out")) == 4
    for path in (tmp_path / "out").iterdir():
        assert np.abs(pixels(path) - 128.0).max() < 4


@pytest.mark.parametrize("extension", ["png", "tif"])
def test_nearest_keeps_indices_palette_and_bits(tmp_path, extension):
    indices, palette = noise(9, 33) % 5, noise(15).tolist()
    save(tmp_path / "in/labels.png", with_palette(indices, palette), transparency=2)
    save(tmp_path / "in/mask.png", indices > 2)
    resample(tmp_path / "in", tmp_path / "out", f"--size 11 --filter nearest --format {extension}")
    labels, mask = opened(tmp_path / f"out/labels.{extension}"), opened(tmp_path / f"out/mask.{extension}")
    assert (labels.mode, mask.mode) == ("P", "1")
    assert labels.getpalette()[:15] == palette
    assert labels.info.get("transparency") == {"png": 2, "tif": None}[extension]
    assert (np.asarray(labels) == indices[1::3, 1::3]).all()
    assert (np.asarray(mask) == (indices[1::3, 1::3] > 2)).all()


def test_only_a_band_marked_as_alpha_is_premultiplied(tmp_path):
    save(tmp_path / "in/alpha.png", np.array([[[255, 255, 255, 255], [0, 0, 0, 0]]], np.uint8))
    bands = np.array([[[100, 100, 100, 0], [200, 200, 200, 200]]], np.uint8)
    save(tmp_path / "in/bands.npy", bands)
    tifffile.imwrite(tmp_path / "in/bands.tif", bands, photometric="rgb", extrasamples=["unspecified"])
    premultiplied = np.array([[[0, 0, 0, 0], [100, 40, 0, 200]]], np.uint8)
    tifffile.imwrite(tmp_path / "in/associated.tif", premultiplied, photometric="rgb", extrasamples=["assocalpha"])
    resample(tmp_path / "in", tmp_path / "out", "--size 1 --filter area")
    assert pixels(tmp_path / "out/alpha.png").tolist() == [[[255, 255, 255, 128]]]
    assert pixels(tmp_path / "out/bands.npy").tolist() == [[[150, 150, 150, 100]]]
    assert tifffile.imread(tmp_path / "out/bands.tif").ravel().tolist() == [150, 150, 150, 100]
    assert distance(pixels(tmp_path / "out/associated.tif"), [[[127.5, 51, 0, 100]]]) <= 0.51


@pytest.mark.parametrize(
    ("option", "color", "gray"), [("", [255, 255, 255], 255), ("--background blue", [0, 0, 255], 29)]
)
def test_alpha_is_flattened_for_jpeg(tmp_path, option, color, gray):
    save(tmp_path / "in/color.png", np.full((8, 16, 4), [255, 0, 0, 0], np.uint8))
    save(tmp_path / "in/gray.png", np.zeros((8, 16, 2), np.uint8))
    resample(tmp_path / "in", tmp_path / "out", f"--size 8 --fit pad --format jpg {option}")
    assert distance(pixels(tmp_path / "out/color.jpg"), np.full((8, 8, 3), color)) <= 2
    assert distance(pixels(tmp_path / "out/gray.jpg"), np.full((8, 8), gray)) <= 2


def test_sixteen_bit_colour_stays_at_depth(tmp_path):
    picture = noise(20, 30, 3, dtype=np.uint16)
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(picture))
    resample(tmp_path / "in.png", tmp_path / "half.tif", "--scale 0.5")
    resample(tmp_path / "half.tif", tmp_path / "half.png", "--scale 1")
    result = deep_pixels(tmp_path / "half.png")
    assert distance(result, reference.resample(picture, (10, 15, 3))) <= 0.6


@pytest.mark.parametrize(("extension", "mode"), [("png", "RGB"), ("jpg", "CMYK"), ("tif", "CMYK")])
def test_cmyk_stays_or_becomes_the_same_colour(tmp_path, extension, mode):
    source = save(tmp_path / "in.jpg", Image.new("CMYK", (16, 16), (0, 255, 255, 0)), icc_profile=b"for a press")
    resample(source, tmp_path / f"out.{extension}", "--size 8")
    result = opened(tmp_path / f"out.{extension}")
    assert result.mode == mode
    assert ("icc_profile" in result.info) == (mode == "CMYK")
    assert distance(np.asarray(result.convert("RGB")), np.full((8, 8, 3), [255, 0, 0])) <= 2


def test_an_mpo_gives_one_jpeg_of_its_first_picture(tmp_path):
    first, second = Image.new("RGB", (16, 16), "red"), Image.new("RGB", (16, 16), "blue")
    source = save(tmp_path / "in.jpg", first, format="MPO", save_all=True, append_images=[second])
    resample(source, tmp_path / "out.jpg", "--size 8")
    assert opened(tmp_path / "out.jpg").format == "JPEG"
    assert distance(pixels(tmp_path / "out.jpg"), np.full((8, 8, 3), [255, 0, 0])) <= 2


def test_lossless_webp_stays_lossless_and_grey_becomes_rgb(tmp_path):
    save(tmp_path / "in/lossless.webp", noise(16, 16, 3), lossless=True)
    save(tmp_path / "in/gray.png", np.full((16, 16, 2), [90, 200], np.uint8))
    resample(tmp_path / "in", tmp_path / "out", "--scale 1 --format webp")
    assert (pixels(tmp_path / "out/lossless.webp") == noise(16, 16, 3)).all()
    assert distance(pixels(tmp_path / "out/gray.webp"), np.full((16, 16, 4), [90, 90, 90, 200])) <= 2


@pytest.mark.parametrize("extension", ["jpg", "webp"])
def test_quality_trades_size_for_accuracy(tmp_path, extension):
    source = save(tmp_path / "in.png", waves(64, 64))
    low, default = tmp_path / f"low.{extension}", tmp_path / f"default.{extension}"
    resample(source, low, "--scale 1 --quality 10")
    resample(source, default, "--scale 1")
    assert low.stat().st_size < default.stat().st_size
    assert distance(pixels(default), waves(64, 64)) < distance(pixels(low), waves(64, 64))


def test_what_a_format_cannot_hold_is_refused_with_the_way_out(tmp_path):
    save(tmp_path / "in/deep.png", noise(8, 8, dtype=np.uint16))
    save(tmp_path / "in/floats.npy", np.zeros((8, 8), np.float32))
    save(tmp_path / "in/volume.npy", noise(5, 8, 8))
    save(tmp_path / "in/bands.npy", noise(8, 8, 4))
    save(tmp_path / "in/long.npy", noise(1, 20_000))
    pages = [with_palette(CHECKERBOARD, noise(size).tolist()) for size in (6, 9)]
    save(tmp_path / "in/palettes.tif", pages[0], save_all=True, append_images=pages[1:])
    errors = messages(resample(tmp_path / "in", tmp_path / "out", "--scale 1 --format webp", status=1), "error")
    assert errors["deep.png"] == "WebP cannot hold uint16 samples. Use --format png, tif or npy, or --dtype uint8."
    assert errors["floats.npy"] == "WebP cannot hold float32 samples. Use --format tif or npy."
    assert "zyx (5, 8, 8)" in errors["volume.npy"]
    assert "4 bands" in errors["bands.npy"]
    assert "there are 2" in errors["palettes.tif"]
    assert "16,383" in errors["long.npy"]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["dusk.jpg", "flower-alpha.png", "julia-16bit.png"])
def test_a_png_is_no_larger_than_paeth_rows_under_zlibs_level_3(tmp_path, name):
    """libpng only filters them, since the compressor that it is built with varies."""
    resample(
        Path(__file__).parents[2] / "samples/pictures" / name, output := tmp_path / "out.png", "--size 400 --strip"
    )
    samples = imagecodecs.png_decode(output.read_bytes())
    filtered = read_chunks(bytes(imagecodecs.png_encode(samples, 1, filter=imagecodecs.PNG.FILTER.PAETH))).pixels
    rows = zlib.decompress(b"".join(map(content_of, filtered)))
    assert output.stat().st_size <= len(zlib.compress(rows, 3))
