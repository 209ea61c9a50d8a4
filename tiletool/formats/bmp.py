"""BMP, through Pillow. That writes no alpha, so imagecodecs writes the pictures that have it."""

import io
import struct
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from tiletool.errors import InputError
from tiletool.formats.description import (
    METRES_PER_INCH,
    Color,
    Description,
    Metadata,
    Samples,
    Source,
    Storage,
    Warn,
    truncated,
)
from tiletool.formats.encoding import Encoding

_BLACK_AND_WHITE = bytes([0, 0, 0, 255, 255, 255])
_GRAYS = bytes(level for level in range(256) for _ in "rgb")
_HEADER = 14  # where it starts, and what the profile's position counts from
_OLDEST_HEADER, _HEADER_WITH_PROFILE = 12, 124


def read(file: BinaryIO, warn: Warn) -> Source:
    data = file.read()
    try:
        palette, disguised = _without_palette(data)
        picture = BmpImageFile(io.BytesIO(disguised))
        dpi = picture.info.get("dpi", (0, 0))
        metadata = Metadata(icc=_profile(data), dpi=dpi if min(dpi) > 0 else None)
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        raise InputError(f"the BMP is damaged, cut short or of an unknown kind ({error}).") from None
    entries = b"" if palette is None else palette.tobytes()
    color: Color = "rgb" if palette is None else "gray" if entries in (_BLACK_AND_WHITE, _GRAYS) else "palette"
    dtype, size = np.bool_ if entries == _BLACK_AND_WHITE else np.uint8, (picture.height, picture.width)
    colors = palette * np.uint16(257) if palette is not None and color == "palette" else None
    description = Description.of_picture(size, dtype, color, picture.mode == "RGBA", metadata, Storage(), colors)

    def decode(_shrink: int) -> Samples:
        try:
            picture.load()
        except (OSError, ValueError) as error:
            if "truncated" in str(error) or "not enough" in str(error):
                raise truncated(len(data)) from None
            raise InputError(f"the BMP is damaged ({error}).") from None
        return np.asarray(picture).astype(dtype, copy=False)

    return Source(description, decode)


def _without_palette(data: bytes) -> tuple[Samples | None, bytes]:
    """The palette, and the file with a first entry that is not grey.

    Pillow takes a palette of greys to mean 1 or 8 bits a pixel, whatever the header says.
    """
    is_oldest, start = data[_HEADER] == _OLDEST_HEADER, _HEADER + data[_HEADER]
    bits, count = (data[_HEADER + 10], 0) if is_oldest else struct.unpack_from("<14xH16xI", data, _HEADER)
    if bits > 8:
        return None, data
    count, stride = min(count or 2**bits, 256), 3 if is_oldest else 4
    entries = np.frombuffer(data, np.uint8, count * stride, start).reshape(count, stride)
    return entries[:, 2::-1], data[:start] + b"\1\2\3" + data[start + 3 :]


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
        file.write(bmp_encode(rgba, ppm=round(dpi[0] / METRES_PER_INCH) if dpi else None))
        return
    picture = Image.fromarray(rows[..., 0] if description.channels == 1 else rows)
    if description.palette is not None:
        # Whole, since Pillow misreads 8-bit indices into a palette of only black and white.
        picture.putpalette((description.palette >> 8).astype(np.uint8).tobytes().ljust(768, b"\0"))
    picture.save(encoded := io.BytesIO(), "BMP", **({"dpi": dpi} if dpi else {}))
    file.write(encoded.getbuffer())
