"""Public test files, checked against decoders other than the command's own: Pillow and libtiff."""

import re
from fractions import Fraction

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, ImageSequence

from tests import reference
from tests.command.running import deep_pixels, distance, files_in, messages, opened, pixels, resample, run, save


@pytest.fixture
def images(shared):
    return shared / "data/images"


def png_as_rgba(path):
    """At the file's own depth if that is 16 bits, and otherwise at 8."""
    data = path.read_bytes()
    if data[24] < 16:
        picture = ImageOps.exif_transpose(opened(path))
        if picture.mode == "L" and "transparency" in picture.info:  # Pillow stretches the samples and not the key
            picture.info["transparency"] *= 255 // (2 ** data[24] - 1)
        return np.asarray(picture.convert("RGBA"))
    samples = np.atleast_3d(deep_pixels(path))
    if samples.shape[2] in (1, 3):
        is_keyed = (samples == opened(path).info.get("transparency", -1)).all(axis=2)
        samples = np.dstack([samples, np.where(is_keyed, 0, 65535).astype(np.uint16)])
    return samples if samples.shape[2] == 4 else samples[..., [0, 0, 0, 1]]


def premultiplied(rgba, full):
    rgba = np.clip(rgba, 0, full)
    return np.dstack([rgba[..., :3] * (rgba[..., 3:] / full), rgba[..., 3]])


def as_rgba(samples):
    samples = np.atleast_3d(samples)
    if samples.shape[2] in (1, 3):
        samples = np.dstack([samples, np.full(samples.shape[:2], np.iinfo(samples.dtype).max, samples.dtype)])
    return samples if samples.shape[2] == 4 else samples[..., [0, 0, 0, 1]]


def test_every_folder_is_checked_here(images):
    folders = {path.name for path in images.iterdir() if path.is_dir() and not path.name.startswith("tiff-")}
    assert folders == {"LICENSES", "exif-orientation", "jpeg", "photos", "pngsuite", "webp-gif"}


def test_the_png_suite(images, tmp_path):
    assert not messages(resample(images / "pngsuite", tmp_path / "png", "--size 13"), "warning")
    resample(images / "pngsuite", tmp_path / "tif", "--size 13 --format tif")
    assert files_in(tmp_path / "png") == files_in(images / "pngsuite")
    for path in (images / "pngsuite").iterdir():
        source, own = png_as_rgba(path), tmp_path / "png" / path.name
        results = png_as_rgba(own), as_rgba(tifffile.imread(tmp_path / f"tif/{path.stem}.tif"))
        expected, full = reference.resample(source, results[0].shape, alpha=True), np.iinfo(source.dtype).max
        for result in results:
            assert result.dtype == source.dtype
            # Compared as shown: under almost no alpha, colour is the ratio of two rounding errors.
            assert distance(premultiplied(result, full), premultiplied(expected, full)) <= 1.2, path.name
        assert opened(own).info.get("gamma") == opened(path).info.get("gamma")


def error_of(actual, expected):
    return np.sqrt(np.mean((actual - np.clip(expected, 0, 255)) ** 2))


def check_lossy(path, expected, mode):
    """No further from the reference than when Pillow codes that in the same way."""
    result = opened(path)
    ideal = Image.frombytes(mode, result.size, np.clip(expected, 0, 255).round().astype(np.uint8).tobytes())
    theirs = np.asarray(opened(save(path.with_stem("by-pillow"), ideal, quality=90, subsampling=0)))
    actual = np.asarray(result)
    if mode == "RGBA":
        actual, theirs, expected = (premultiplied(each, 255) for each in (actual, theirs, expected))
    margin = 2.2 if mode == "CMYK" else 1.1  # Pillow codes each ink as finely as luma, and TurboJPEG two as chroma
    assert error_of(actual, expected) <= margin * error_of(theirs, expected) + 0.1, path.name


@pytest.mark.parametrize("folder", ["jpeg", "webp-gif", "exif-orientation", "photos"])
def test_jpeg_and_webp_files(images, tmp_path, folder):
    sources = [path for path in (images / folder).iterdir() if path.suffix != ".gif"]
    # Large pictures are decoded at an eighth, and the tolerance applies to what was decoded.
    shrink = 1 if folder in ("jpeg", "webp-gif") else 8
    for name, option in (("own", ""), ("tif", "--format tif")):
        run("resample", *sources, "-o", tmp_path / name, "--size", 50, *option.split(), *["--exact"] * (shrink == 1))
        assert len(files_in(tmp_path / name)) == len(sources)
    for path in sources:
        with Image.open(path) as stored:
            extents = [Fraction(side, shrink) for side in stored.size[::-1]]
            stored.draft(None, (stored.width // shrink, stored.height // shrink))
            source = ImageOps.exif_transpose(stored)
        result, own = opened(tmp_path / f"tif/{path.stem}.tif"), tmp_path / "own" / path.name
        for each in (result, opened(own)):
            assert (each.mode, each.info.get("icc_profile")) == (source.mode, source.info.get("icc_profile"))
            assert each.getexif().get(274, 1) == 1
        actual, expected = np.asarray(result), np.asarray(source, float)
        if folder == "photos":  # their last row and column may be only partly covered
            for axis, (extent, count) in enumerate(zip(extents, actual.shape, strict=False)):
                expected = reference.resample_axis(expected, axis, count, step=extent / count)
        else:
            expected = reference.resample(expected, actual.shape, alpha=source.mode == "RGBA")
        check_lossy(own, expected, source.mode)
        if source.mode == "RGBA":
            actual, expected = premultiplied(actual, 255), premultiplied(expected, 255)
        assert distance(actual, expected) <= (1.2 if source.mode == "RGBA" else 0.51), path.name


def shown(path):
    """Each frame as RGBA, each one's duration, and the loops."""
    with Image.open(path) as picture:
        frames = [(frame.convert("RGBA"), frame.info.get("duration")) for frame in ImageSequence.Iterator(picture)]
        picture.seek(0)
        return np.stack([frame for frame, _ in frames]), [duration for _, duration in frames], picture.info.get("loop")


def with_background_restored(path, frames):
    """Pillow looks up the background's index in each frame's own palette, and it belongs to the file's."""
    with Image.open(path) as picture:
        background, is_cleared = (
            picture.getpalette()[3 * picture.info["background"] :][:3],
            np.zeros(picture.size, bool),
        )
        for frame, samples in zip(ImageSequence.Iterator(picture), frames, strict=True):
            left, top, right, bottom = frame.dispose_extent
            is_cleared[top:bottom, left:right] = False
            samples[is_cleared, :3] = background
            is_cleared[top:bottom, left:right] = frame.disposal_method == 2
    return frames


def test_gif_files(images, tmp_path):
    sources = sorted(images.glob("webp-gif/*.gif"))
    assert not messages(run("resample", *sources, "-o", tmp_path, "--size", 50), "warning")
    run("resample", *sources, "-o", tmp_path, "--size", 50, "--format", "tif")
    for path in sources:
        (source, *timing), (own, *own_timing) = shown(path), shown(tmp_path / path.name)
        if path.name == "dispose_bgnd.gif":
            source = with_background_restored(path, source)
        assert len(source) == 1 or own_timing == timing
        stack = tifffile.imread(tmp_path / f"{path.stem}.tif").reshape(*own.shape[:3], -1)
        for before, in_gif, in_tiff in zip(source, own, stack, strict=True):
            expected = reference.resample(before, in_gif.shape, alpha=True)
            assert distance(premultiplied(as_rgba(in_tiff), 255), premultiplied(expected, 255)) <= 1.2, path.name
            is_opaque = in_gif[..., 3] == 255
            assert np.array_equal(is_opaque, as_rgba(in_tiff)[..., 3] >= 128)
            assert error_of(in_gif[is_opaque, :3], expected[is_opaque, :3]) < 6, path.name  # with 256 colours


def test_a_shrunk_decode_is_within_50_db_of_the_exact_one(images, tmp_path):
    for name, option in (("quick", ""), ("exact", "--exact")):
        resample(images / "photos/morskie-oko-18mp.jpg", tmp_path / f"{name}.npy", f"--size 1024 {option}")
    squared_error = np.mean((pixels(tmp_path / "quick.npy") - pixels(tmp_path / "exact.npy").astype(float)) ** 2)
    assert 0 < squared_error < 255**2 / 10**5


def tiff_samples(path):
    """Upright samples as they should be filtered, with bands last, and whether the last is alpha."""
    with tifffile.TiffFile(path) as tiff:
        page, series = tiff.pages.first, tiff.series[0]
        if series.is_multifile:
            return np.stack([pixels(part) for part in sorted(path.parent.iterdir())]), False
        if path.name == "cogeo.tif":  # its further pages are overviews and masks
            return np.asarray(opened(path)), False
        if page.dtype in (np.uint8, bool) and len(tiff.pages) == 1:
            with Image.open(path) as picture:
                return np.asarray(picture.convert({"1": "L", "P": "RGB", "LAB": "RGB"}.get(picture.mode))), False
        samples = imagecodecs.tiff_decode(path.read_bytes(), index=None).reshape(series.shape).astype(float)
        if series.axes.startswith("S"):
            samples = np.moveaxis(samples, 0, -1)
        if page.extrasamples[-1:] == (tifffile.EXTRASAMPLE.ASSOCALPHA,):
            samples[..., :3] *= 65535 / np.maximum(samples[..., 3:], 1)
        return samples, any(page.extrasamples)


def check_pages(source, result):
    """Pages that differ in size or colour, each decoded by libtiff."""
    with tifffile.TiffFile(source) as before, tifffile.TiffFile(result) as after:
        for number, (page, resized) in enumerate(zip(before.pages, after.pages, strict=True)):
            if page.bitspersample == 12:  # libtiff's binding does not unpack these
                samples = np.round(page.asarray() * (65535 / 4095))
            else:
                samples = imagecodecs.tiff_decode(source.read_bytes(), number)
            if page.axes == "SYX":
                samples = np.moveaxis(samples, 0, -1)
            if page.colormap is not None:
                samples = (page.colormap.T >> 8)[samples.astype(int)]
            assert max(resized.shape[:2]) == 40
            expected = reference.resample(samples, resized.shape)
            assert distance(resized.asarray(), expected) <= 0.6, (source.name, number)


def test_tiff_files(images, tmp_path):
    for folder in images.glob("tiff-*"):
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / "in" / folder.name).symlink_to(folder)
    resample(tmp_path / "in", tmp_path / "out", "--size 40 --nodata none --filter lanczos")
    names = {path.relative_to(images).as_posix() for path in images.glob("tiff-*/**/*.tif*")}
    assert {name for name in names if not re.search("multifile-Z[2-5]", name)} == set(files_in(tmp_path / "out"))
    for name in files_in(tmp_path / "out"):
        if "multi_" in name or "multipage" in name:
            check_pages(images / name, tmp_path / "out" / name)
            continue
        result = tifffile.imread(tmp_path / "out" / name)
        if name.endswith("12bps.tif"):  # no other decoder here reads 12 bits, but its twin holds the same picture
            twin = tifffile.imread(tmp_path / "out/tiff-layouts/shapes_lzw.tif")
            assert distance(result / 257, twin) < 1.5
            continue
        source, has_alpha = tiff_samples(images / name)
        expected = reference.resample(source, result.shape, alpha=has_alpha)
        if np.isnan(source).any():
            assert (np.isnan(result) == np.isnan(expected)).all(), name
            source, result, expected = map(np.nan_to_num, (source, result, expected))
        if has_alpha:
            result, expected = premultiplied(result, 65535), premultiplied(expected, 65535)
        tolerance = 1.2 if has_alpha else 0.6 if result.dtype.kind in "iu" else 1e-5 * np.abs(source).max()
        assert distance(result, expected) <= tolerance, name
