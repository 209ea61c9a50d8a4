"""A strip or tile that lacks samples is refused in every coding, one that is merely odd is read, and in plain words."""

import itertools
import re

import numpy as np
import pytest
import tifffile
from PIL import Image

import tiletool
from tests.command.running import files_in, messages, noise, pixels, reduce, resample, run, save, waves

RAW_TEXT = re.compile(r"tifffile|Tiff[A-Z]|<\w|Error|Warning|LIBDEFLATE|imcd|raised")


def halve_a_segment(path, index):
    with tifffile.TiffFile(path, mode="r+") as tiff:
        page = tiff.pages.first
        sizes = list(page.databytecounts)
        sizes[index] //= 2
        page.tags["TileByteCounts" if page.is_tiled else "StripByteCounts"].overwrite(sizes)


@pytest.mark.parametrize("jobs", [1, 2])
def test_half_a_segment_is_refused_in_every_coding(tmp_path, jobs):
    (source := tmp_path / "in").mkdir()
    picture = noise(128, 128, 3)
    for coding in ("lzw", "zlib", "zstd", "lzma", "packbits", "jpeg", "webp", "lerc", "png", "jpeg2000"):
        tifffile.imwrite(source / f"{coding}-strips.tif", picture, compression=coding, rowsperstrip=48)
        tifffile.imwrite(source / f"{coding}-tiles.tif", picture, compression=coding, tile=(64, 64))
    for coding in ("group3", "group4", "tiff_ccitt"):
        save(source / f"{coding}.tif", picture[..., 0] > 128, compression=coding, strip_size=48 * 16)
    save(source / "ycbcr.tif", Image.fromarray(picture).convert("YCbCr"), compression="tiff_lzw", strip_size=20_000)
    for path in source.iterdir():
        halve_a_segment(path, 1 if jobs == 1 else -1)
    process = resample(source, tmp_path / "out", f"--scale 0.5 -j {jobs}", status=1)
    assert sorted(name for name, error in messages(process, "error").items() if "damaged" in error) == files_in(source)
    assert process.stderr.count("\n") == len(files_in(source)) + 1
    assert not RAW_TEXT.search(process.stderr)


@pytest.mark.parametrize("tags", [{}, {292: 1}, {292: 4}, {266: 2}], ids=["plain", "2d", "filled", "reversed"])
def test_a_fax_that_lacks_rows_is_refused_wherever_it_is_cut(tmp_path, tags):
    bits = noise(8, 24) > 160
    whole = save(tmp_path / "in/whole.tif", bits, compression="group3", tiffinfo=tags)
    with tifffile.TiffFile(whole) as tiff:
        [size] = tiff.pages.first.databytecounts
    for cut in range(1, size * 3 // 4):
        (path := tmp_path / f"in/{cut}.tif").write_bytes(whole.read_bytes())
        with tifffile.TiffFile(path, mode="r+") as tiff:
            tiff.pages.first.tags["StripByteCounts"].overwrite(cut)
    resample(tmp_path / "in", tmp_path / "out", "--scale 1 --filter nearest --format npy -j 1", status=1)
    assert [path.name for path in tmp_path.glob("out/*.npy")] == ["whole.npy"]
    assert np.array_equal(np.load(tmp_path / "out/whole.npy"), pixels(whole))


def test_half_a_strip_is_refused_when_threads_share_one_file(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", noise(2000, 2000), compression="lzw", rowsperstrip=50)
    halve_a_segment(tmp_path / "in.tif", 30)
    assert "strip 30" in reduce(tmp_path / "in.tif", "--op sum -j 2", status=1).stderr


def test_odd_public_files_give_pillows_pixels(shared, tmp_path):
    sources = sorted((shared / "data/more").glob("*.tiff"))
    assert len(sources) >= 3
    process = run("resample", *sources, "-o", tmp_path, "--scale", 1)
    assert process.stderr.count("\n") == 1
    for path in sources:
        assert np.array_equal(pixels(tmp_path / path.name), pixels(path)), path.name


def test_faxes_and_a_jpeg_without_its_end_marker_are_whole(tmp_path):
    bits = noise(50, 70) > 200
    for coding in ("group3", "group4", "tiff_ccitt"):
        save(tmp_path / f"in/{coding}.tif", bits, compression=coding, strip_size=16 * 9)
    tifffile.imwrite(tmp_path / "in/jpeg.tif", waves(50, 70), compression="jpeg")
    whole = tifffile.imread(tmp_path / "in/jpeg.tif")
    with tifffile.TiffFile(tmp_path / "in/jpeg.tif", mode="r+") as tiff:
        tiff.pages.first.tags["StripByteCounts"].overwrite(tiff.pages.first.databytecounts[0] - 2)
    resample(tmp_path / "in", tmp_path / "out", "--scale 1 --filter nearest --format npy")
    for name in files_in(tmp_path / "in"):
        expected = whole if name == "jpeg.tif" else bits
        assert np.array_equal(np.load((tmp_path / "out" / name).with_suffix(".npy")), expected), name


def test_ycbcr_in_separate_jpeg_planes_is_not_taken_for_rgb(tmp_path):
    planes = np.moveaxis(np.asarray(Image.fromarray(waves(32, 48)).convert("YCbCr")), 2, 0)
    options = {"photometric": "minisblack", "planarconfig": "separate", "compression": "jpeg", "metadata": None}
    tifffile.imwrite(tmp_path / "in.tif", planes, extratags=[(530, "H", 2, (1, 1), True)], **options)
    with tifffile.TiffFile(tmp_path / "in.tif", mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(6)
        tiff.filehandle.seek(tiff.pages.first.tags["ExtraSamples"].offset)
        tiff.filehandle.write((337).to_bytes(2, "little"))  # a tag that means nothing here
    assert "separate JPEG planes" in reduce(tmp_path / "in.tif", "--op sum", status=1).stderr


def test_an_unknown_coding_is_named_and_not_called_damage(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", noise(8, 8))
    with tifffile.TiffFile(tmp_path / "in.tif", mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(32809)
    error = reduce(tmp_path / "in.tif", "--op sum", status=1).stderr
    assert "THUNDERSCAN" in error
    assert "damaged" not in error


def test_a_broken_tag_is_only_a_loss_and_no_message_quotes_a_library(tmp_path):
    (source := tmp_path / "in").mkdir()
    tifffile.imwrite(source / "tag.tif", noise(8, 8), software="a program with a long name")
    tifffile.imwrite(source / "chain.tif", noise(5, 8, 8), compression="zlib", metadata=None)
    tifffile.imwrite(source / "labels.tif", noise(8, 8), imagej=True, metadata={"Info": "notes"})
    with tifffile.TiffFile(source / "tag.tif", mode="r+") as tiff:
        tiff.filehandle.seek(tiff.pages.first.tags["Software"].offset + 8)
        tiff.filehandle.write(b"\xff" * 4)
    with tifffile.TiffFile(source / "labels.tif", mode="r+") as tiff:
        tiff.filehandle.seek(tiff.pages.first.tags["IJMetadata"].valueoffset)
        tiff.filehandle.write(b"\xff" * 4)
    with tifffile.TiffFile(source / "chain.tif") as tiff:
        (source / "chain.tif").write_bytes((source / "chain.tif").read_bytes()[: tiff.pages[3].offset - 1])
    process = resample(source, tmp_path / "out", "--bin 2", status=1)
    warnings = messages(process, "warning")
    assert (sorted(warnings), list(messages(process, "error"))) == (["labels.tif", "tag.tif"], ["chain.tif"])
    assert warnings["tag.tif"] == "not kept: the irregular tag Software."
    assert not RAW_TEXT.search(process.stderr)
    assert not messages(run("info", source, status=1), "warning")


@pytest.mark.parametrize("layout", [{"rowsperstrip": 5}, {"tile": (16, 16)}], ids=["strips", "tiles"])
def test_lzw_is_read_in_both_byte_orders_with_and_without_a_predictor(tmp_path, layout):
    for dtype, order, predictor in itertools.product(["u1", "u2", "i4"], "<>", [False, True]):
        samples = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (23, 37, 3), dtype)
        options = {"byteorder": order, "predictor": predictor, "photometric": "rgb", **layout}
        tifffile.imwrite(tmp_path / "in.tif", samples, compression="lzw", **options)
        assert np.array_equal(tiletool.open(tmp_path / "in.tif"), samples)
