"""A picture looks the same in every format, however its file states its colours."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

from tests.command.running import contents, distance, messages, opened, pixels, resample
from tests.formats.making import chunk, encoded, folder_of, with_chunks, with_codes

STORED, GRAY = np.full((16, 16, 3), [201, 60, 40], np.uint8), np.full((16, 16), 64, np.uint8)
# From the spaces' matrices and curves.
FROM_P3, FROM_ADOBE, FROM_LINEAR, FROM_LINEAR_GRAY = (217, 42, 24), (232, 58, 35), (230, 133, 110), (137, 137, 137)
P3, LINEAR = chunk(b"cICP", bytes([12, 13, 0, 1])), chunk(b"gAMA", struct.pack(">I", 100_000))
P3_CORNERS = chunk(b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000))
ADOBE = imagecodecs.cms_profile("adobergb")


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """A folder of files, and how each looks in sRGB."""
    png, profiled = encoded(STORED, "PNG"), encoded(STORED, "PNG", icc_profile=ADOBE)
    avif = bytes(imagecodecs.avif_encode(STORED, 100))
    cases = {
        "codes.png": (with_chunks(png, P3), FROM_P3),
        "palette.png": (with_chunks(encoded(Image.fromarray(STORED).quantize(2), "PNG"), P3), FROM_P3),
        "nclx.avif": (with_codes(avif, 12, 13), FROM_P3),
        "video.avif": (with_codes(avif, 1, 1), STORED[0, 0]),
        "corners.png": (with_chunks(png, P3_CORNERS), FROM_P3),
        "gamma.png": (with_chunks(png, LINEAR), FROM_LINEAR),
        "usual-gamma.png": (with_chunks(png, chunk(b"gAMA", struct.pack(">I", 45455))), STORED[0, 0]),
        "narrow.png": (with_chunks(png, chunk(b"cICP", bytes([1, 13, 0, 0]))), (215, 51, 28)),
        "gray-gamma.png": (with_chunks(encoded(GRAY, "PNG"), LINEAR), FROM_LINEAR_GRAY),
        "gray-profile.png": (
            encoded(GRAY, "PNG", icc_profile=imagecodecs.cms_profile("gray", gamma=1.0)),
            FROM_LINEAR_GRAY,
        ),
        "codes-over-profile.png": (with_chunks(profiled, P3), FROM_P3),
        "srgb-codes-over-profile.png": (with_chunks(profiled, chunk(b"cICP", bytes([1, 13, 0, 1]))), STORED[0, 0]),
        "profile-over-gamma.png": (with_chunks(profiled, LINEAR, chunk(b"sRGB", b"\0")), FROM_ADOBE),
        "srgb-over-gamma.png": (with_chunks(png, LINEAR, P3_CORNERS, chunk(b"sRGB", b"\0")), STORED[0, 0]),
        "profile-over-nclx.avif": (
            with_codes(encoded(STORED, "AVIF", icc_profile=ADOBE, quality=100), 12, 13),
            FROM_ADOBE,
        ),
    }
    source = folder_of(tmp_path_factory.mktemp("marked"), {name: data for name, (data, _) in cases.items()})
    return source, {name.split(".")[0]: look for name, (_, look) in cases.items()}


def look_of(path):
    """One pixel, as a viewer that knows only ICC profiles shows it."""
    picture = opened(path)
    if icc := picture.info.get("icc_profile"):
        picture = ImageCms.profileToProfile(picture, io.BytesIO(icc), ImageCms.createProfile("sRGB"), outputMode="RGB")
    return np.asarray(picture.convert("RGB"))[2, 2]


def test_color_rgb_applies_what_the_file_states(marked, tmp_path):
    source, looks = marked
    assert not messages(resample(source, tmp_path, "--size 8 --color rgb --format png"), "warning")
    for name, look in looks.items():
        assert distance(pixels(tmp_path / f"{name}.png")[2, 2], look) <= 2, name
        if tuple(look) != tuple(STORED[0, 0]):
            assert not any(kind in (tmp_path / f"{name}.png").read_bytes() for kind in (b"cICP", b"iCCP", b"gAMA"))


@pytest.mark.parametrize("extension", ["jpg", "webp", "tif", "bmp", "ppm", "gif", "avif", "png"])
def test_the_look_survives_every_format(marked, tmp_path, extension):
    source, looks = marked
    assert not messages(resample(source, tmp_path / "out", f"--size 8 --format {extension}"), "warning")
    results = tmp_path / "out"
    if extension in ("gif", "avif", "png"):  # Pillow does not apply what these state
        resample(results, results := tmp_path / "shown", "--scale 1 --color rgb --format png")
    for name, look in looks.items():
        assert distance(look_of(next(results.glob(f"{name}.*"))), look) <= 4, name


def test_grey_stays_grey_and_a_made_profile_has_no_date_of_its_own(marked, tmp_path):
    resample(marked[0] / "gray-gamma.png", tmp_path / "out.pgm", "--size 8")
    assert distance(pixels(tmp_path / "out.pgm"), np.full((8, 8), FROM_LINEAR_GRAY[0])) <= 1
    resample(marked[0] / "codes.png", tmp_path / "out.jpg", "--size 8")
    assert opened(tmp_path / "out.jpg").info["icc_profile"][24:26] == (2000).to_bytes(2)


def test_labels_keep_their_values(marked, tmp_path):
    process = resample(marked[0] / "codes.png", tmp_path / "out.bmp", "--size 8 --filter nearest")
    assert np.array_equal(pixels(tmp_path / "out.bmp"), STORED[:8, :8])
    assert messages(process, "warning")["codes.png"].startswith("not kept")


def test_hdr_is_kept_where_it_can_be_stated_and_otherwise_refused(tmp_path):
    files = {
        "PQ.png": with_chunks(encoded(STORED, "PNG"), chunk(b"cICP", bytes([9, 16, 0, 1]))),
        "HLG.avif": with_codes(encoded(STORED, "AVIF"), 9, 18),
    }
    source = folder_of(tmp_path, files)
    for options, way_out in (("--color rgb", "Leave --color out"), ("--format jpg", "--format png")):
        errors = messages(resample(source, tmp_path / "refused", f"--size 8 {options}", status=1), "error")
        assert all(name.split(".")[0] in errors[name] and way_out in errors[name] for name in files)
    for extension in ("png", "avif"):
        assert not messages(resample(source, tmp_path / extension, f"--size 8 --format {extension}"), "warning")
    assert b"cICP\x09\x12\0\1" in contents(tmp_path / "png")["HLG.png"]
    assert b"nclx\0\x09\0\x10" in contents(tmp_path / "avif")["PQ.avif"]
