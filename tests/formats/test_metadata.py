"""Orientation, profiles, EXIF and XMP, read back with Pillow."""

import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from tests import reference
from tests.command.running import distance, messages, noise, opened, pixels, resample, save, waves

EXTENSIONS = ("jpg", "png", "webp", "tif")
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="%d"><dc:title>Lake</dc:title>%b</rdf:Description></x:xmpmeta>'
Tag = ExifTags.Base


def exif_of(orientation):
    exif = Image.Exif()
    exif[Tag.Orientation] = orientation
    exif[Tag.Make] = "Pinhole"
    exif[ExifTags.IFD.Exif] = {Tag.DateTimeOriginal: "2020:01:02 03:04:05", Tag.ExifImageWidth: 40}
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (49.0, 12.0, 5.5)}
    return exif.tobytes()


@pytest.mark.parametrize("target", EXTENSIONS)
def test_metadata_crosses_from_every_format_and_the_orientation_is_reset(tmp_path, target):
    xmp = XMP % (6, b"<xmp:Thumbnails>picture</xmp:Thumbnails>")
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp.decode(), zip=True)
    tags = Image.Exif()
    tags.load(exif_of(6))
    tags[Tag.XMLPacket] = xmp
    for origin in EXTENSIONS:
        exif = tags if origin == "tif" else exif_of(6)
        save(tmp_path / f"in/{origin}.{origin}", waves(20, 40), icc_profile=PROFILE, exif=exif, xmp=xmp, pnginfo=text)

    options = f"--size 10x20 --format {target} --keep-private"
    assert not messages(resample(tmp_path / "in", tmp_path / "out", options), "warning")
    for origin in EXTENSIONS:
        with Image.open(tmp_path / f"out/{origin}.{target}") as picture:
            exif = picture.getexif()
            assert picture.size == (10, 20)
            assert (exif[Tag.Orientation], exif[Tag.Make]) == (1, "Pinhole")
            camera = exif.get_ifd(ExifTags.IFD.Exif)
            assert camera == {Tag.DateTimeOriginal: "2020:01:02 03:04:05", Tag.ExifImageWidth: 10}
            assert exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitude] == (49, 12, 5.5)
            assert picture.info["icc_profile"] == PROFILE
            assert picture.info["xmp"] == XMP % (1, b"")


def test_every_orientation_is_applied_with_and_without_the_decoder_shrinking(tmp_path):
    # Both sides leave one pixel over at 1/4, so a wrong extent or origin shifts the picture by three.
    for orientation in range(1, 9):
        save(tmp_path / f"in/{orientation}.jpg", waves(241, 321), exif=exif_of(orientation), quality=98, subsampling=0)
    resample(tmp_path / "in", tmp_path / "exact", "--size 30 --fit cover --format npy --exact")
    resample(tmp_path / "in", tmp_path / "quick", "--size 30 --fit cover --format npy")
    for orientation in range(1, 9):
        upright = np.asarray(ImageOps.exif_transpose(opened(tmp_path / f"in/{orientation}.jpg")))
        if orientation < 5:
            expected = reference.resample(upright, (30, 40, 3))[:, 5:35]
        else:
            expected = reference.resample(upright, (40, 30, 3))[5:35]
        assert distance(pixels(tmp_path / f"exact/{orientation}.npy"), expected) <= 0.51
        assert 0.51 < distance(pixels(tmp_path / f"quick/{orientation}.npy"), expected) < 4


def test_no_orient_leaves_the_samples_and_the_tag(tmp_path):
    source = save(tmp_path / "in.png", noise(20, 40, 3), exif=exif_of(6))
    resample(source, tmp_path / "out.tif", "--scale 1 --no-orient")
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert (tiff.asarray() == noise(20, 40, 3)).all()
        assert tiff.pages.first.tags["Orientation"].value == 6


def test_the_thumbnail_is_dropped_and_damaged_exif_is_a_warning(tmp_path):
    thumbnail = io.BytesIO()
    Image.fromarray(noise(16, 16, 3)).save(thumbnail, "JPEG")
    first = struct.pack("<HHHIII", 1, Tag.Orientation, 3, 1, 1, 26)
    second = struct.pack("<HHHIIHHIII", 2, 513, 4, 1, 56, 514, 4, 1, thumbnail.tell(), 0)
    exif = b"Exif\0\0II*\0\x08\0\0\0" + first + second + thumbnail.getvalue()
    source = save(tmp_path / "in/thumbnail.jpg", waves(40, 40), exif=exif)
    save(tmp_path / "in/damaged.jpg", waves(40, 40), exif=b"Exif\0\0II*\0\xff\xff\0\0")
    process = resample(tmp_path / "in", tmp_path / "out", "--size 20")
    assert opened(source).getexif().get_ifd(ExifTags.IFD.IFD1)
    assert not opened(tmp_path / "out/thumbnail.jpg").getexif().get_ifd(ExifTags.IFD.IFD1)
    assert (tmp_path / "out/thumbnail.jpg").read_bytes().count(b"\xff\xd8\xff") == 1
    assert messages(process, "warning") == {"damaged.jpg": "not kept: EXIF, which is damaged."}


def test_a_long_profile_a_comment_and_the_resolution_are_kept_or_warned_of(tmp_path):
    profile = noise(150_000).tobytes()
    source = save(tmp_path / "in.jpg", waves(40, 40), icc_profile=profile, comment="By me", dpi=(300, 150))
    resample(source, tmp_path / "out.jpg", "--size 20")
    info = opened(tmp_path / "out.jpg").info
    assert (info["icc_profile"], info["comment"], info["dpi"]) == (profile, b"By me", (300, 150))
    process = resample(source, tmp_path / "out.npy", "--size 20")
    assert messages(process, "warning") == {"in.jpg": "not kept in .npy: the ICC profile, the comment."}
