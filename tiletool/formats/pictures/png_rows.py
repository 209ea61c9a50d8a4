"""A PNG's compressed rows. libdeflate takes half of zlib's time, so libpng is left only the undoing of row filters."""

import struct
from typing import Any

import numpy as np
from imagecodecs import DeflateError, deflate_adler32, deflate_crc32, deflate_decode, deflate_encode

from tiletool.formats.pictures.png_chunks import END, StoredChunks, content_of
from tiletool.tensor.boxes import Samples

_ZLIB_HEADER = b"\x78\x01"  # libpng trusts the size of window that a file states, and some writers understate it.
_STORED_BLOCK = 0xFFFF
_BLOCKS_IN_A_CHUNK = 16
_NO_FILTER, _PAETH = 0, 4
_LEVEL = 3  # the lowest whose files are no larger than those of zlib's 3
_LEVELS = (1, 2, 3, 4, 5, 6, 7, 9, 10, 12)  # by effort


def for_libpng(opening: bytes, pixels: list[StoredChunks], size: int) -> bytes:
    """A file that starts with `opening`, and has these rows, of at most `size` bytes, without their compression."""
    coded = b"".join(content_of(stored)[4 if bytes(stored[4:8]) == b"fdAT" else 0 :] for stored in pixels)
    try:
        rows: Any = memoryview(deflate_decode(coded, out=size))
    except DeflateError:  # libpng says what is wrong, or passes over it as viewers do
        return b"".join([opening, *_chunk([_ZLIB_HEADER, coded[2:]]), END])
    parts = [opening, *_chunk([_ZLIB_HEADER])]
    for start in range(0, len(rows), step := _STORED_BLOCK * _BLOCKS_IN_A_CHUNK):
        blocks = [rows[at : at + _STORED_BLOCK] for at in range(start, min(start + step, len(rows)), _STORED_BLOCK)]
        parts += _chunk([part for block in blocks for part in (_block_header(len(block)), block)])
    checksum = deflate_adler32(rows).to_bytes(4)
    return b"".join([*parts, *_chunk([_block_header(0, is_last=True), checksum]), END])


def _block_header(size: int, is_last: bool = False) -> bytes:
    return struct.pack("<BHH", is_last, size, size ^ 0xFFFF)


def _chunk(parts: list[Any]) -> list[Any]:
    """An IDAT, with no copy of its content."""
    crc = deflate_crc32(b"IDAT")
    for part in parts:
        crc = deflate_crc32(part, crc)
    return [struct.pack(">I4s", sum(map(len, parts)), b"IDAT"), *parts, crc.to_bytes(4)]


def compressed(passes: list[Samples], is_smooth: bool, effort: int | None) -> bytes:
    """The axes are `yxc`. Only samples that `is_smooth`, unlike indices and packed bits, gain by a filter."""
    rows = [_filtered(pixels, is_smooth) for pixels in passes]
    level = _LEVEL if effort is None else _LEVELS[effort]
    return bytes(deflate_encode(rows[0] if len(rows) == 1 else b"".join(rows), level))


def _filtered(pixels: Samples, is_smooth: bool) -> Any:
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(len(pixels), -1).view(np.uint8)
    filtered: Any = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = _PAETH if is_smooth else _NO_FILTER
    if is_smooth:
        from tiletool.ops.convert.differences import paeth_differences

        paeth_differences(rows, pixels.shape[2] * pixels.itemsize, filtered[:, 1:])
    else:
        filtered[:, 1:] = rows
    return filtered
