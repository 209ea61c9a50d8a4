"""Public test files, checked against decoders other than the command's own: Pillow and libtiff."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from tests import reference
from tests.command.running import deep_pixels, distance, files_in, messages, opened, pixels, resample

REFUSED_TIFFS = {
    "multipage.tiff": "series",
    "shapes_multi_color.tif": "series",
    "shapes_multi_size.tif": "series",
}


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


def test_the_png_suite(images, tmp_path):
    assert not messages(resample(images / "pngsuite", tmp_path, "--size 13"), "warning")
    assert files_in(tmp_path) == files_in(images / "pngsuite")
    for name in files_in(tmp_path):
        source, result = png_as_rgba(images / "pngsuite" / name), png_as_rgba(tmp_path / name)
        assert result.dtype == source.dtype
        expected = reference.resample(source, result.shape, alpha=True)
        # Compared as shown: under almost no alpha, colour is the ratio of two rounding errors.
        full = np.iinfo(source.dtype).max
        assert distance(premultiplied(result, full), premultiplied(expected, full)) <= 1.2, name
        assert opened(tmp_path / name).info.get("gamma") == opened(images / "pngsuite" / name).info.get("gamma")


@pytest.mark.parametrize("folder", ["jpeg", "webp-gif"])
def test_jpeg_and_webp_files(images, tmp_path, folder):
    resample(images / folder, tmp_path, "--size 50 --exact --format tif")
    sources = [path for path in (images / folder).iterdir() if path.suffix != ".gif"]
    assert len(files_in(tmp_path)) == len(sources)
    for path in sources:
        source, result = opened(path), opened(tmp_path / f"{path.stem}.tif")
        assert (result.mode, result.info.get("icc_profile")) == (source.mode, source.info.get("icc_profile"))
        actual = np.asarray(result)
        expected = reference.resample(np.asarray(source), actual.shape, alpha=source.mode == "RGBA")
        if source.mode == "RGBA":
            actual, expected = premultiplied(actual, 255), premultiplied(expected, 255)
        assert distance(actual, expected) <= (1.2 if source.mode == "RGBA" else 0.51), path.name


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


def test_tiff_files(images, tmp_path):
    for folder in images.glob("tiff-*"):
        (tmp_path / "in").mkdir(exist_ok=True)
        (tmp_path / "in" / folder.name).symlink_to(folder)
    errors = messages(resample(tmp_path / "in", tmp_path / "out", "--size 40 --nodata none", status=1), "error")
    assert errors.keys() == REFUSED_TIFFS.keys()
    assert all(reason in errors[name] for name, reason in REFUSED_TIFFS.items())
    for name in files_in(tmp_path / "out"):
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
