"""JPEG, through libjpeg-turbo. Of an MPO file, only the first picture is read."""

import io
import re
import warnings
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
import simplejpeg

from tiletool.errors import InputError
from tiletool.formats.description import Color, Description, Samples, Source, Storage, Warn, truncated
from tiletool.formats.encoding import Encoding
from tiletool.formats.jpeg_metadata import metadata_in, with_metadata
from tiletool.formats.jpeg_segments import Frame, read_header

_COLORS: dict[int, Color] = {1: "gray", 3: "rgb", 4: "cmyk"}
_STORAGE = Storage(compression="lossy")
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
# The decoder also offers 3/8, 5/8 and so on, but without SIMD: each is slower than the next larger power of two.
_MAX_SHRINK = 8
# Complaints about files that are whole, and that every viewer shows.
_QUIRKS = ("extraneous bytes", "JFIF revision", "Invalid SOS", "Adobe color transform", "subsampling", "bad ICC")


def read(file: BinaryIO, warn: Warn) -> Source:
    data = file.read()
    frame, segments = read_header(data)
    metadata = metadata_in(segments, warn)
    size = (frame.height, frame.width)
    if frame.bits == 12 and frame.components in (1, 3):
        deep = Description.of_picture(size, np.uint16, _COLORS[frame.components], False, metadata, _STORAGE)
        return Source(replace(deep, white=4095), partial(_decode_deep, data))
    if frame.bits != 8 or frame.components not in _COLORS:
        raise InputError(
            f"this JPEG has {frame.components} components of {frame.bits} bits; "
            "grey and RGB of 8 or 12 bits, and CMYK of 8, can be read."
        )
    description = Description.of_picture(size, np.uint8, _COLORS[frame.components], False, metadata, _STORAGE)
    # The decoder is asked for a size, and below 8 pixels a size does not tell it which factor is meant.
    max_shrink = _MAX_SHRINK if max(size) >= _MAX_SHRINK else 1
    return Source(description, partial(_decode, data, frame, warn), max_shrink)


def _decode(data: bytes, frame: Frame, warn: Warn, shrink: int) -> Samples:
    try:
        return _decode_strictly(data, frame, shrink)
    except ValueError as error:
        complaint = str(error)
    if "Premature end of JPEG file" in complaint:
        return _decode_unterminated(data, frame, shrink)
    if not any(quirk in complaint for quirk in _QUIRKS):
        raise InputError(f"the JPEG is damaged ({complaint}).")
    samples = _decode_leniently(data, frame, shrink)
    if re.search("before marker 0xd[0-79]", complaint):  # a restart marker, or the end
        # Some cameras pad their files like this, but a changed byte in the coded data can end the same way.
        warn("there are stray bytes in the coded picture; check the result.")
    return samples


def _decode_deep(data: bytes, _shrink: int) -> Samples:
    from imagecodecs import Jpeg8Error, jpeg8_decode

    if _END_OF_IMAGE not in data[data.rfind(_START_OF_SCAN) :]:  # this decoder fills in what is missing
        raise truncated(len(data))
    try:
        return jpeg8_decode(data)
    except (Jpeg8Error, ValueError) as error:
        raise InputError(f"the JPEG is damaged ({error}).") from None


def _decode_strictly(data: bytes, frame: Frame, shrink: int) -> Samples:
    color = _COLORS[frame.components]
    samples: Samples = simplejpeg.decode_jpeg(
        data, color, min_height=-(-frame.height // shrink), min_width=-(-frame.width // shrink)
    )
    if color == "cmyk":
        np.invert(samples, out=samples)  # JPEG stores inks inverted
    return samples[..., 0] if color == "gray" else samples


def _decode_unterminated(data: bytes, frame: Frame, shrink: int) -> Samples:
    """Decode a file that lacks its end marker, if it lacks nothing else."""
    if frame.is_progressive:  # it would decode without complaint with whole scans missing
        raise truncated(len(data))
    try:
        return _decode_strictly(data + _END_OF_IMAGE, frame, shrink)
    except ValueError:
        raise truncated(len(data)) from None


def _decode_leniently(data: bytes, frame: Frame, shrink: int) -> Samples:
    """Decode with Pillow, which passes over quirks and still notices a file that ends early."""
    from PIL.JpegImagePlugin import JpegImageFile

    # Pillow parses the EXIF too, and would print what it dislikes there.
    warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
    try:
        picture = JpegImageFile(io.BytesIO(data))
        picture.draft(None, (frame.width // shrink, frame.height // shrink))
        picture.load()
    except (OSError, SyntaxError) as error:
        if "truncated" in str(error):
            raise truncated(len(data)) from None
        raise InputError(f"the JPEG is damaged ({error}).") from None
    return np.asarray(picture)


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding, warn: Warn) -> None:
    color = description.color
    samples = samples.reshape(description.length("y"), description.length("x"), description.channels)
    subsampling = "444" if color == "cmyk" else encoding.chroma
    encoded = simplejpeg.encode_jpeg(
        ~samples if color == "cmyk" else samples,
        encoding.quality,
        color,
        "Gray" if color == "gray" else subsampling,
        fastdct=False,
    )
    file.write(with_metadata(encoded, description.metadata, warn))
