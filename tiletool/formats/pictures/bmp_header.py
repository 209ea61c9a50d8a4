"""A BMP's headers, in all their versions, and the tables that follow them."""

import struct
from typing import NamedTuple

import numpy as np

from tiletool.errors import InputError, truncated
from tiletool.tensor import color_spaces
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import METRES_PER_INCH, Metadata

PLAIN, RLE8, RLE4, BIT_FIELDS, ALPHA_BIT_FIELDS = 0, 1, 2, 3, 6

_START = 14  # of the header, and what the profile's position counts from
_OLDEST, _USUAL, _WITH_ALPHA_MASK, _OS2, _WITH_COLOR_SPACE, _WITH_PROFILE = 12, 40, 56, 64, 108, 124  # its sizes
_UNSUPPORTED = {4: "an embedded JPEG", 5: "an embedded PNG", 11: "CMYK", 12: "CMYK", 13: "CMYK"}
_UNSUPPORTED_IN_OS2 = {3: "OS/2's Huffman coding", 4: "OS/2's 24-bit run lengths"}
_DEPTHS = {PLAIN: (1, 4, 8, 16, 24, 32), RLE8: (8,), RLE4: (4,), BIT_FIELDS: (16, 24, 32), ALPHA_BIT_FIELDS: (16, 32)}
_CALIBRATED, _EMBEDDED, _SRGB = bytes(4), b"DEBM", b"BGRs"


class BmpHeader(NamedTuple):
    pixels_at: int
    size: int
    width: int
    height: int  # negative if the top row comes first
    bits: int
    coding: int = PLAIN
    coded_size: int = 0
    across: int = 0  # pixels a metre
    down: int = 0
    colors: int = 0

    @property
    def tables_at(self) -> int:
        return _START + self.size

    @property
    def entry_size(self) -> int:
        return 3 if self.size == _OLDEST else 4

    @property
    def row_size(self) -> int:
        return (self.width * self.bits + 31) // 32 * 4


def read_header(data: bytes) -> BmpHeader:
    if len(data) < _START + data[_START]:
        raise truncated(len(data), "its header")
    header = BmpHeader(*struct.unpack_from("<10xIIHH2xH" if data[_START] == _OLDEST else "<10xIIii2xHIIiiI", data))
    variant = (_UNSUPPORTED_IN_OS2 if header.size == _OS2 else _UNSUPPORTED).get(header.coding)
    if variant or header.bits in (2, 64):
        what = variant or f"{header.bits} bits a pixel"
        raise InputError(f"this BMP has {what}, which cannot be read. Convert it first.")
    if header.bits not in _DEPTHS.get(header.coding, ()) or header.width < 1 or not header.height:
        raise InputError("the BMP is damaged: it has no valid header.")
    if header.pixels_at > header.tables_at:
        return header
    # Some writers leave the tables out of the pixels' position, or leave that 0.
    entries = (header.colors or 2**header.bits) * header.entry_size if header.bits <= 8 else 0
    masks = {BIT_FIELDS: 12, ALPHA_BIT_FIELDS: 16}.get(header.coding, 0) if header.size == _USUAL else 0
    return header._replace(pixels_at=header.tables_at + entries + masks)


def opening_for_rgba(height: int, width: int, dpi: tuple[float, float] | None) -> bytes:
    """The headers for rows of BGRA in sRGB, from the bottom up."""
    start, size = _START + _WITH_COLOR_SPACE, 4 * height * width
    resolution = (min(round(dots / METRES_PER_INCH), 2**31 - 1) for dots in dpi or (0, 0))
    usual = struct.pack("<IiiHHIIii8x", _WITH_COLOR_SPACE, width, height, 1, 32, BIT_FIELDS, size, *resolution)
    masks = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    return (struct.pack("<2sI4xI", b"BM", start + size, start) + usual + masks + _SRGB).ljust(start, b"\0")


def palette_in(data: bytes, header: BmpHeader) -> Samples:
    """It may be shorter than the header says, if the pixels start sooner."""
    stride, count = header.entry_size, min(header.colors or 2**header.bits, 256)
    count = min(count, max((header.pixels_at - header.tables_at) // stride, 1))
    return np.frombuffer(data, np.uint8, count * stride, header.tables_at).reshape(count, stride)[:, 2::-1]


def masks_in(data: bytes, header: BmpHeader) -> tuple[int, ...]:
    """The bits of a pixel that hold red, green, blue and, if it has that, alpha."""
    has_alpha_mask = header.coding == ALPHA_BIT_FIELDS or (header.size >= _WITH_ALPHA_MASK and header.size != _OS2)
    stated = struct.unpack_from("<4I" if has_alpha_mask else "<3I", data, _START + _USUAL) if header.coding else ()
    if not any(stated):
        stated = (0x7C00, 0x3E0, 0x1F) if header.bits == 16 else (0xFF0000, 0xFF00, 0xFF)
        # Browsers honour a newer header's alpha mask even if it says that there are no masks.
        if has_alpha_mask and header.bits == 32 and data[_START + 52 : _START + 56] == b"\0\0\0\xff":
            stated += (0xFF000000,)
    masks = tuple(mask & 2**header.bits - 1 for mask in stated)
    return masks if any(masks[3:]) else masks[:3]


def metadata_in(data: bytes, header: BmpHeader, is_gray: bool) -> Metadata:
    dpi = (header.across * METRES_PER_INCH, header.down * METRES_PER_INCH)
    return Metadata(icc=_profile(data, header, is_gray), dpi=dpi if min(dpi) > 0 else None)


def _profile(data: bytes, header: BmpHeader, is_gray: bool) -> bytes:
    if header.size < _WITH_COLOR_SPACE:
        return b""
    kind, *primaries, gamma = struct.unpack_from("<56x4s" + "2i4x" * 3 + "4xI", data, _START)
    if kind == _CALIBRATED and gamma and min(primaries) > 0:  # Most such headers are all zeros, and mean sRGB.
        chromaticities = (*color_spaces.D65, *(number / 2**30 for number in primaries))
        return color_spaces.profile_of(chromaticities, gamma / 2**16, is_gray)
    if kind == _EMBEDDED and header.size >= _WITH_PROFILE:
        start, size = struct.unpack_from("<112xII", data, _START)
        return data[_START + start : _START + start + size]
    return b""
