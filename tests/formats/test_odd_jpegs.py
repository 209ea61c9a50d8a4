"""JPEG's less usual codings, and files that lack a marker."""

import base64
import io
import re
import struct

import imagecodecs
import numpy as np
from PIL import Image

from tests import reference
from tests.command.running import distance, files_in, messages, noise, pixels, resample, waves
from tests.formats.making import encoded, folder_of

# waves(24, 32), from `cjpeg -arithmetic` and from `cjpeg -sample 3x2 -optimize`.
ARITHMETIC = base64.b64decode(
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcpLDAxNDQ0Hyc5PTgy"
    "PC4zNDL/2wBDAQkJCQwLDBgNDRgyIRwhMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjL/yQARCAAYACAD"
    "ASIAAhEBAxEB/8wACgAQEAUBEBEF/9oADAMBAAIRAxEAPwDSpC00fs3VPLBreTHOYuIkoPdepAXC6CDjuYMkXcsa3DM5kqW2YZtRXn8gAyImpTqW"
    "qry4B9CnHhrlawCGmRD/2Q=="
)
SAMPLED_3X2 = base64.b64decode(
    "/9j/4AAQSkZJRgABAQAAAQABAAD/2wBDAAgGBgcGBQgHBwcJCQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcpLDAxNDQ0Hyc5PTgy"
    "PC4zNDL/2wBDAQkJCQwLDBgNDRgyIRwhMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjIyMjL/wAARCAAYACAD"
    "ATIAAhEBAxEB/8QAGQABAAMBAQAAAAAAAAAAAAAAAAIDBAUH/8QAGxABAAMAAwEAAAAAAAAAAAAAAAECAwQSYVH/xAAWAQEBAQAAAAAAAAAAAAAA"
    "AAAEBQD/xAAbEQACAgMBAAAAAAAAAAAAAAAAAQIDBBEhMf/aAAwDAQACEQMRAD8A9GpjHxZGHhPH8W5w0VrCU0gbJtDYW4o5WnH8B0L5gkSteywr"
    "2ZstIaqXhZ2gAvIYGqCS4RtMAAmv0zfT/9k="
)


def lossless(samples, bits=8):
    return bytes(imagecodecs.jpeg8_encode(samples, lossless=True, bitspersample=bits))


def test_a_lossless_jpeg_is_resampled_at_every_precision(tmp_path):
    pictures = {}
    for bits in range(2, 17):
        for shape in ((256, 256), (256, 256, 3)):
            samples = (noise(*shape, dtype=np.uint16) >> 16 - bits).astype(np.uint8 if bits <= 8 else np.uint16)
            pictures[f"{bits}-{len(shape)}"] = samples, bits
    source = folder_of(tmp_path, {f"{name}.jpg": lossless(*picture) for name, picture in pictures.items()})
    assert not messages(resample(source, tmp_path / "small", "--size 64 --format npy"), "warning")
    resample(source, tmp_path / "same", "--scale 1")
    for name, (samples, bits) in pictures.items():
        look = np.round(samples * (np.iinfo(samples.dtype).max / (2**bits - 1)))
        expected = reference.resample(look, (64, 64, *samples.shape[2:]))
        assert distance(pixels(tmp_path / f"small/{name}.npy"), expected) <= 0.6, name
        assert np.array_equal(imagecodecs.jpeg8_decode((tmp_path / f"same/{name}.jpg").read_bytes()), samples), name


def test_odd_jpegs_give_the_pixels_of_their_plain_twins(tmp_path):
    plain, progressive = encoded(waves(40, 56), "JPEG"), encoded(noise(40, 56, 3), "JPEG", progressive=True)
    height = plain.index(b"\xff\xc0") + 5
    odd = {
        "progressive": (progressive[:-2], progressive),
        "half-a-marker": (progressive[:-1], progressive),
        "quirk-and-no-end": (progressive[:11] + b"\2" + progressive[12:-2], progressive),
        "late-height": (plain[:height] + bytes(2) + plain[height + 2 : -2] + b"\xff\xdc\0\4\0\x28\xff\xd9", plain),
        "lossless": (lossless(waves(40, 56))[:-2], encoded(waves(40, 56), "PNG")),
        "arithmetic": (ARITHMETIC, ARITHMETIC),
        "sampled": (SAMPLED_3X2, SAMPLED_3X2),
    }
    source = folder_of(tmp_path, {f"{name}.jpg": data for name, (data, _) in odd.items()})
    assert not messages(resample(source, tmp_path / "out", "--scale 1 --format npy"), "warning")
    resample(source, tmp_path / "small", "--size 2 --format npy")
    for name, (_, twin) in odd.items():
        picture = Image.open(io.BytesIO(twin))
        assert np.array_equal(pixels(tmp_path / f"out/{name}.npy"), picture), name
        assert distance(pixels(tmp_path / f"small/{name}.npy").mean((0, 1)), np.mean(picture, (0, 1))) < 8, name


def test_missing_scans_and_missing_data_are_refused_whichever_decoder_is_used(tmp_path):
    progressive = encoded(noise(40, 56, 3), "JPEG", progressive=True)
    restarting = encoded(noise(40, 56, 3), "JPEG", restart_marker_rows=1)
    quirky = restarting[:11] + b"\2" + restarting[12:]
    deep = bytes(imagecodecs.jpeg8_encode(noise(32, 32, dtype=np.uint16) >> 4, 90, bitspersample=12))
    files = {f"{scan.start()}.jpg": progressive[: scan.start()] for scan in re.finditer(b"\xff[\xda\xc4]", progressive)}
    for name, data in {
        "progressive": progressive,
        "quirky": quirky,
        "lossless": lossless(noise(32, 32)),
        "deep": deep,
    }.items():
        files |= {f"cut-{name}.jpg": data[:-20], f"gap-{name}.jpg": data[:-20] + data[-2:]}
    files |= {"at-a-restart.jpg": quirky[: quirky.rindex(b"\xff\xd1")], "arithmetic.jpg": ARITHMETIC[:-20]}
    process = resample(source := folder_of(tmp_path, files), tmp_path / "out", "--scale 1 --format npy", status=1)
    assert sorted(messages(process, "error")) == files_in(source)


def test_a_variant_that_cannot_be_read_is_named(tmp_path):
    plain = encoded(waves(24, 32), "JPEG")
    start = plain.index(b"\xff\xc0")
    header = plain[start : start + 2 + struct.unpack_from(">H", plain, start + 2)[0]]
    variants = {
        "hierarchical": plain.replace(header, b"\xff\xde" + header[2:] + header),
        "arithmetic": lossless(waves(8, 8)).replace(b"\xff\xc3", b"\xff\xcb", 1),
        "JPEG-LS": bytes(imagecodecs.jpegls_encode(waves(8, 8))),
        "sampling factors": plain.replace(b"\1\x22\0\2\x11", b"\1\x31\0\2\x21"),
        "2 components": lossless(noise(8, 8, 2)),
    }
    files = {f"{name}.jpg": data for name, data in variants.items()} | {"two.jpg": plain.replace(header, header * 2)}
    errors = messages(resample(folder_of(tmp_path, files), tmp_path / "out", "--size 4", status=1), "error")
    assert "several frame headers" in errors["two.jpg"]
    for name in variants:
        assert name in errors[f"{name}.jpg"]
        assert "damaged" not in errors[f"{name}.jpg"]
