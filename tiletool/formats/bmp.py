"""BMP, through Pillow. That writes no alpha, so imagecodecs writes the pictures that have it."""

import io
import struct
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from tiletool.errors import InputError
from tiletool.formats.description import (
    Color,
    Description,
    Encoding,
    Metadata,
    Samples,
    Source,
    Storage,
    Warn,
    truncated,
)

_COLORS: dict[str, Color] = {"1": "gray", "L": "gray", "P": "palette", "RGB": "rgb", "RGBA": "rgb"}
_HEADER = 14  # where it starts, and what the profile's position counts from
_HEADER_WITH_PROFILE = 124
_METRES_PER_INCH = 0.0254


def read(file: BinaryIO, warn: Warn) -> Source:
    data = file.read()
    try:
        picture = BmpImageFile(io.BytesIO(data))
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"the BMP is damaged, cut short or of an unknown kind ({error}).") from None
    palette = None
    if picture.mode == "P" and picture.palette is not None:
        stride = len(picture.palette.rawmode or "BGR")
        entries = np.frombuffer(bytes(picture.palette.palette), np.uint8)
        palette = entries[: len(entries) // stride * stride].reshape(-1, stride)[:256, 2::-1] * np.uint16(257)
    dpi = picture.info.get("dpi", (0, 0))
    metadata = Metadata(icc=_profile(data), dpi=dpi if min(dpi) > 0 else None)
    dtype, has_alpha = np.bool_ if picture.mode == "1" else np.uint8, picture.mode == "RGBA"
    size = (picture.height, picture.width)
    description = Description.of_picture(size, dtype, _COLORS[picture.mode], has_alpha, metadata, Storage(), palette)

    def decode(_shrink: int) -> Samples:
        try:
            picture.load()
        except (OSError, ValueError) as error:
            if "truncated" in str(error) or "not enough" in str(error):
                raise truncated(len(data)) from None
            raise InputError(f"the BMP is damaged ({error}).") from None
        # Pillow's true is the byte 255, and a kernel takes it to be 1.
        return np.asarray(picture).view(np.uint8).astype(dtype, copy=False)

    return Source(description, decode)


def _profile(data: bytes) -> bytes:
    if data[_HEADER] < _HEADER_WITH_PROFILE:
        return b""
    kind, start, size = struct.unpack_from("<56x4s52xII", data, _HEADER)
    return data[_HEADER + start : _HEADER + start + size] if kind == b"DEBM" else b""


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding, warn: Warn) -> None:
    rows, dpi = samples.reshape(description.length("y"), description.length("x"), -1), description.metadata.dpi
    if description.alpha != "none":
        from imagecodecs import bmp_encode

        rgba = rows if description.color == "rgb" else rows.take([0, 0, 0, 1], axis=2)
        file.write(bmp_encode(rgba, ppm=round(dpi[0] / _METRES_PER_INCH) if dpi else None))
        return
    picture = Image.fromarray(rows[..., 0] if description.channels == 1 else rows)
    if description.palette is not None:
        picture.putpalette((description.palette >> 8).astype(np.uint8).tobytes())
    picture.save(encoded := io.BytesIO(), "BMP", **({"dpi": dpi} if dpi else {}))
    file.write(encoded.getbuffer())
