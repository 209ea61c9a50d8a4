"""PNG, through libpng, at every depth."""

import logging
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from imagecodecs import PNG, PngError, png_decode, png_encode
from numpy.typing import NDArray

from tiletool.errors import InputError
from tiletool.formats.description import Color, Description, Encoding, Samples, Source, Storage, Warn, truncated
from tiletool.formats.png_metadata import Chunk, chunks_of, metadata_in

# libpng's warnings are about its caller or about metadata, which is read here. What harms pixels is an error.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_HEADER_END = 33
_GRAY, _RGB, _PALETTE, _GRAY_ALPHA, _RGB_ALPHA = 0, 2, 3, 4, 6
_COLORS: dict[int, Color] = {_GRAY: "gray", _RGB: "rgb", _PALETTE: "palette", _GRAY_ALPHA: "gray", _RGB_ALPHA: "rgb"}
_STORAGE = Storage(compression="lossless")
# On a photograph, level 6 takes three times as long for a file 6% smaller.
_COMPRESSION_LEVEL = 3


class _Header(NamedTuple):
    width: int
    height: int
    bits: int
    color_type: int
    interlace: int

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(*struct.unpack_from(">IIBBxxB", data, 16))

    def opening(self) -> bytes:
        """The first bytes of a file with this header."""
        return _SIGNATURE + _packed((b"IHDR", struct.pack(">IIBBxxB", *self)))


def read(file: BinaryIO, warn: Warn) -> Source:
    data = file.read()
    chunks = list(_chunks(data))
    contents = dict(chunks)
    if len(contents.get(b"IHDR", b"")) != 13 or (header := _Header.of(data)).color_type not in _COLORS:
        raise InputError("the PNG is damaged: it has no valid header.")
    if (frames := int.from_bytes(contents.get(b"acTL", b"")[:4])) > 1:
        raise InputError(f"this PNG is an animation of {frames} frames, which cannot be read. Split it into pictures.")

    size, color, metadata = (header.height, header.width), _COLORS[header.color_type], metadata_in(chunks, warn)
    if color == "palette":
        description = Description.of_picture(size, np.uint8, color, False, metadata, _STORAGE, _palette(contents))
        return Source(description, partial(_decode_indices, data, header))
    key = contents.get(b"tRNS", b"")
    has_alpha = header.color_type in (_GRAY_ALPHA, _RGB_ALPHA) or len(key) == (2 if color == "gray" else 6)
    dtype = np.uint16 if header.bits == 16 else np.bool_ if header.bits == 1 and not has_alpha else np.uint8
    description = Description.of_picture(size, dtype, color, has_alpha, metadata, _STORAGE)
    return Source(description, lambda _shrink: _decode(data).astype(dtype, copy=False))


def _chunks(data: bytes) -> Iterator[Chunk]:
    """Every chunk but the coded pixels. A file may end anywhere after those."""
    position, has_pixels = len(_SIGNATURE), False
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        end = position + 8 + length
        if kind == b"IEND":
            return
        if end > len(data):
            has_pixels &= kind != b"IDAT"
            break
        if kind == b"IDAT":
            has_pixels = True
        else:
            yield kind, data[position + 8 : end]
        position = end + 4
    if not has_pixels:
        raise truncated(len(data))


def _palette(contents: dict[bytes, bytes]) -> NDArray[np.uint16]:
    entries = contents.get(b"PLTE", b"")
    if not entries or len(entries) % 3:
        raise InputError("the PNG is damaged: it has no valid palette.")
    palette = np.frombuffer(entries, np.uint8).reshape(-1, 3)
    if opacities := contents.get(b"tRNS", b"")[: len(palette)]:
        palette = np.column_stack([palette, np.frombuffer(opacities.ljust(len(palette), b"\xff"), np.uint8)])
    return palette.astype(np.uint16) * np.uint16(257)


def _decode(data: bytes) -> Samples:
    try:
        return png_decode(data if data.endswith(_END) else data + _END)  # Whole pixels need no end chunk to be valid.
    except (PngError, ValueError) as error:
        raise InputError(f"the PNG is damaged or cut short ({error}).") from None


def _decode_indices(data: bytes, header: _Header, _shrink: int) -> Samples:
    # The decoder always applies a palette. Told that the picture is grey, it gives the indices, stretched to 8 bits.
    first_pixels = _HEADER_END
    while data[first_pixels + 4 : first_pixels + 8] not in (b"IDAT", b""):
        first_pixels += 12 + int.from_bytes(data[first_pixels : first_pixels + 4])
    levels = _decode(header._replace(color_type=_GRAY).opening() + data[first_pixels:])
    return levels if header.bits == 8 else levels >> (8 - header.bits)


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding, warn: Warn) -> None:
    width, is_bilevel = description.length("x"), samples.dtype == np.bool_
    rows = samples.reshape(description.length("y"), width, description.channels)
    chunks = list(chunks_of(description.metadata))
    # The encoder knows only grey and RGB samples. Packed bits and indices are coded as grey bytes, then relabelled.
    is_smooth = not is_bilevel and description.palette is None
    encoded = bytes(
        png_encode(
            np.packbits(rows, axis=1) if is_bilevel else rows,
            _COMPRESSION_LEVEL,
            filter=PNG.FILTER.PAETH if is_smooth else PNG.FILTER.NONE,
        )
    )
    header = _Header.of(encoded)
    if is_bilevel:
        header = header._replace(width=width, bits=1)
    elif description.palette is not None:
        header = header._replace(color_type=_PALETTE)
        palette = (description.palette >> 8).astype(np.uint8)
        chunks.append((b"PLTE", palette[:, :3].tobytes()))
        if palette.shape[1] == 4:
            chunks.append((b"tRNS", palette[:, 3].tobytes()))
    file.writelines([header.opening(), *map(_packed, chunks), memoryview(encoded)[_HEADER_END:]])


def _packed(chunk: Chunk) -> bytes:
    kind, content = chunk
    return struct.pack(">I4s", len(content), kind) + content + struct.pack(">I", zlib.crc32(kind + content))
