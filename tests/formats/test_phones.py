"""HEIC and Ultra HDR, against pillow-heif, libvips and what went into the files."""

import io
import re
import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
import pyvips
from PIL import Image, ImageOps

import tiletool
from tests import reference
from tests.command.running import deep_pixels, distance, files_in, messages, opened, outputs_in, pixels, resample, waves
from tests.formats.making import folder_of

GPS, ORIENTATION, ARTIST = 0x8825, 0x0112, 0x013B


def save_heic(path, samples, **options):
    pillow_heif.from_pillow(Image.fromarray(samples)).save(path, quality=-1, chroma=444, **options)
    return path


@pytest.mark.parametrize("name", ["arrow.heic", "zPug_3.heic", "L_8__29x100.heif"])
def test_public_files_equal_another_decoders_primary_picture(shared, tmp_path, name):
    resample(path := shared / "data/more" / name, tmp_path / "out.png", "")
    other = pillow_heif.open_heif(path)
    np.testing.assert_array_equal(pixels(tmp_path / "out.png"), np.asarray(other), strict=True)
    result = opened(tmp_path / "out.png")
    assert result.getexif().get(ORIENTATION, 1) == 1
    assert result.info.get("icc_profile") == other.info.get("icc_profile")


def test_ten_bits_and_alpha_are_kept_where_the_format_has_them(shared, tmp_path):
    path = shared / "data/more/RGBA_10__29x100.heif"
    expected = np.asarray(pillow_heif.open_heif(path, convert_hdr_to_8bit=False, hdr_to_16bit=False)) / 1023
    assert not messages(resample(path, tmp_path / "out.png", "--size 100"), "warning")
    assert distance(deep_pixels(tmp_path / "out.png"), expected * 65535) <= 0.5
    assert "more than 8 of its 10 bits" in resample(path, tmp_path / "out.webp", "--lossless").stderr
    is_seen = expected[..., 3] > 0.01
    assert distance(pixels(tmp_path / "out.webp")[is_seen], expected[is_seen] * 255) <= 0.51


def test_a_phones_folder_becomes_jpegs_without_their_location(tmp_path):
    (tmp_path / "phone").mkdir()
    (tags := Image.Exif()).update({ARTIST: "A. Name"})
    tags.get_ifd(GPS).update({1: "N", 2: (48.0, 8.0, 0.0)})
    save_heic(tmp_path / "phone/IMG_1.HEIC", waves(64, 96), exif=tags.tobytes())
    assert "location removed from 1 file" in resample(tmp_path / "phone", tmp_path / "web", "--size 48").stderr
    assert files_in(tmp_path / "web") == ["IMG_1.jpg"]
    result = opened(tmp_path / "web/IMG_1.jpg")
    assert (result.format, result.getexif()[ARTIST], result.getexif().get_ifd(GPS)) == ("JPEG", "A. Name", {})
    assert distance(np.asarray(result), reference.resample(waves(64, 96), (32, 48, 3))) < 12
    resample(tmp_path / "phone", tmp_path / "mine", "--keep-private")
    assert opened(tmp_path / "mine/IMG_1.jpg").getexif().get_ifd(GPS)[1] == "N"


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_heic_is_turned_once(tmp_path, orientation):
    stored = Image.fromarray(waves(64, 96))
    stored.getexif()[ORIENTATION] = orientation
    pillow_heif.from_bytes("RGB", stored.size, stored.tobytes()).save(
        path := tmp_path / "a.heic", quality=-1, chroma=444, exif=stored.getexif().tobytes()
    )
    assert distance(np.asarray(tiletool.open(path)), np.asarray(ImageOps.exif_transpose(stored))) <= 2


def test_a_heic_is_known_by_its_content_and_refused_if_it_is_cut(tmp_path):
    data = save_heic(tmp_path / "a.heic", waves(64, 96)).read_bytes()
    assert resample("-", "-", "", input=data[:8] + b"mif1" + data[12:]).stdout.startswith(b"\xff\xd8")
    for length, cause in ((40, "the HEIC is damaged"), (len(data) - 200, "the file ends after")):
        (cut := tmp_path / "cut.heic").write_bytes(data[:length])
        assert f"cut.heic: {cause}" in resample(cut, tmp_path / "out.jpg", "", status=1).stderr
    cut.write_bytes(data.replace(b"hvcC", b"none"))
    assert "cut.heic: the HEIC is damaged" in resample(cut, tmp_path / "out.jpg", "", status=1).stderr
    assert not (tmp_path / "out.jpg").exists()


@pytest.mark.parametrize("is_open_ended", [False, True])
def test_a_tiled_heic_that_lacks_tiles_is_refused(shared, tmp_path, is_open_ended):
    data = (shared / "data/more/arrow.heic").read_bytes()
    if is_open_ended:  # Its last box then runs to the end of the file, wherever that is.
        data = data[: (at := data.index(b"mdat")) - 4] + bytes(4) + data[at:]
    half = data[: len(data) // 2]
    files = {
        "whole.heic": data,
        "half.heic": half,
        "short.heic": data[:-10],
        "blank.heic": half.ljust(len(data), b"\0"),
    }
    if not is_open_ended:
        files["whole.heic"] += b"\0\1\0\0mdat a video that is cut short"
    errors = messages(resample(folder_of(tmp_path, files), tmp_path / "out", "--size 8", status=1), "error")
    assert "the file ends after" in errors["half.heic"] and "the file ends after" in errors["short.heic"]
    assert "blank or cut short" in errors["blank.heic"]
    assert outputs_in(tmp_path / "out") == ["whole.jpg"]


def test_without_the_extra_a_heic_fails_and_is_not_skipped(tmp_path):
    save_heic(tmp_path / "a.heic", waves(64, 96))
    program = "import sys; sys.modules['pi_heif'] = None; import tiletool.cli as cli; cli.main()"
    command = [sys.executable, "-c", program, "resample", tmp_path, "-o", tmp_path / "out"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 1 and "pip install 'tiletool[heic]'" in process.stderr


def gains_in(path):
    """As libvips finds them: the map, and its terms."""
    photo = pyvips.Image.new_from_buffer(path.read_bytes(), "")
    terms = {name: photo.get(name) for name in photo.get_fields() if re.match("gainmap-(m|g|o|h)", name)}
    return np.asarray(Image.open(io.BytesIO(photo.get("gainmap-data")))), terms


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ("--size 960", lambda gains: reference.resample(gains, (135, 240), "bilinear")),
        ("--size 960 --strip --progressive", lambda gains: reference.resample(gains, (135, 240), "bilinear")),
        (
            "--size 1920 --crop 800x400 --gravity bottom-right",
            lambda gains: reference.resample(gains, (270, 480), "bilinear")[-100:, -200:],
        ),
        (
            "--size 1920 --fit pad --gravity top",
            lambda gains: np.pad(reference.resample(gains, (270, 480), "bilinear"), ((0, 210), (0, 0))),
        ),
    ],
)
def test_a_gain_map_follows_its_photo(shared, tmp_path, options, change):
    path = shared / "data/more/ultra-hdr.jpg"
    assert not messages(resample(path, tmp_path / "out.jpg", options), "warning")
    (before, terms), (after, kept) = gains_in(path), gains_in(tmp_path / "out.jpg")
    assert kept == terms and terms["gainmap-hdr-capacity-max"] > 99
    assert np.abs(after - change(before)).mean() < 1
    data, listed = (tmp_path / "out.jpg").read_bytes(), opened(tmp_path / "out.jpg")._getmp()[0xB002]
    length = int(re.search(rb'Item:Length="(\d+)"', data)[1])
    assert [entry["Size"] for entry in listed] == [len(data) - length, length]
    assert data[data.index(b"MPF\0") + 4 + listed[1]["DataOffset"] :] == data[-length:]


def test_a_gain_map_is_turned_with_its_photo(shared, tmp_path):
    data = (path := shared / "data/more/ultra-hdr.jpg").read_bytes()
    (tags := Image.Exif())[ORIENTATION] = 6
    segment = b"\xff\xe1" + (len(tags.tobytes()) + 2).to_bytes(2) + tags.tobytes()
    (tmp_path / "turned.jpg").write_bytes(data[:2] + segment + data[2:])
    resample(tmp_path / "turned.jpg", tmp_path / "out.jpg", "--size 960")
    expected = np.rot90(reference.resample(gains_in(path)[0], (135, 240), "bilinear"), -1)
    assert np.abs(gains_in(tmp_path / "out.jpg")[0] - expected).mean() < 1


def test_a_photo_whose_gain_map_is_cut_off_is_a_plain_one(shared, tmp_path):
    (tmp_path / "a.jpg").write_bytes((shared / "data/more/ultra-hdr.jpg").read_bytes()[:-9000])
    assert "not kept: the HDR gain map" in resample(tmp_path / "a.jpg", tmp_path / "out.jpg", "--size 200").stderr
    assert not re.search(b"(?i)gain|MPF", (tmp_path / "out.jpg").read_bytes())


def test_a_batch_keeps_a_heics_samples_after_its_file_has_gone(shared):
    path = shared / "data/more/L_8__29x100.heif"
    np.testing.assert_array_equal(tiletool.resample_batch([path] * 3), [np.array(pillow_heif.open_heif(path))] * 3)


@pytest.mark.parametrize(("name", "options"), [("out.png", ""), ("out.jpg", "--size 32 --filter nearest")])
def test_a_deep_heic_keeps_its_brightness(tmp_path, name, options):
    pillow_heif.from_bytes("I;16", (64, 64), np.full((64, 64), 0x8000, np.uint16).tobytes()).save(
        tmp_path / "a.heic", quality=-1
    )
    resample(tmp_path / "a.heic", tmp_path / name, options)
    result = pixels(tmp_path / name)
    assert distance(result / np.iinfo(result.dtype).max, np.full(result.shape, 0.5)) < 0.01
