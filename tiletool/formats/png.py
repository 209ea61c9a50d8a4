"""PNG, through libpng, at every depth, still or animated."""

import logging
import struct
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from imagecodecs import PNG, PngError, png_decode, png_encode
from numpy.typing import NDArray

from tiletool.errors import InputError
from tiletool.formats import animation, png_frames
from tiletool.formats.description import Color, Description, Samples, Source, Storage, Warn, truncated
from tiletool.formats.encoding import Encoding
from tiletool.formats.png_metadata import Chunk, chunks_of, metadata_in

# libpng's warnings are about its caller or about metadata, which is read here. What harms pixels is an error.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_HEADER_END = 33
_SHAPING_CHUNKS = frozenset({b"IHDR", b"PLTE", b"tRNS", b"acTL", b"fcTL"})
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
    size, color, metadata = (header.height, header.width), _COLORS[header.color_type], metadata_in(chunks, warn)
    if color == "palette":
        still = Description.of_picture(size, np.uint8, color, False, metadata, _STORAGE, _palette(contents))
    else:
        key = contents.get(b"tRNS", b"")
        has_alpha = header.color_type in (_GRAY_ALPHA, _RGB_ALPHA) or len(key) == (2 if color == "gray" else 6)
        dtype = np.uint16 if header.bits == 16 else np.bool_ if header.bits == 1 and not has_alpha else np.uint8
        still = Description.of_picture(size, dtype, color, has_alpha, metadata, _STORAGE)
        if header.bits < 8 and dtype is np.uint8:
            still = replace(still, white=2**header.bits - 1)
    if len(contents.get(b"acTL", b"")) == 8:
        return _animation(data, contents, still)
    return Source(still, lambda _shrink: _samples(data, still))


def _animation(data: bytes, contents: dict[bytes, bytes], still: Description) -> Source:
    from tiletool.formats.blending import blended

    header, (promised, plays) = _Header.of(data), struct.unpack(">II", contents[b"acTL"])
    frames = png_frames.frames_in(_chunks(data, with_pixels=True), promised, (header.height, header.width))
    is_blended, first = any(frame.is_blended for frame in frames), frames[0]
    has_gaps = (first.height, first.width) != still.shape[:2] or first.is_undone
    has_gaps |= any(frame.is_cleared for frame in frames[:-1])
    # Neither a mixture nor a gap need have an index.
    if still.palette is not None and (has_gaps or (is_blended and still.palette.shape[1] == 4)):
        has_alpha = still.palette.shape[1] == 4
        still = Description.of_picture(
            (header.height, header.width), np.uint8, "rgb", has_alpha, still.metadata, _STORAGE
        )
    description = animation.animated(still, [frame.duration for frame in frames], plays)
    tables = b"".join(_packed((kind, contents[kind])) for kind in (b"PLTE", b"tRNS") if kind in contents)
    blank = np.zeros(1, still.dtype)

    def patch(frame: png_frames.Frame) -> animation.Patch:
        opening = header._replace(width=frame.width, height=frame.height).opening()
        samples = np.atleast_3d(_samples(opening + tables + _packed((b"IDAT", b"".join(frame.coded))), still))
        blend = partial(blended, still.white) if frame.is_blended and still.alpha != "none" else None
        return animation.Patch(
            frame.top, frame.left, samples, blend, frame.is_undone, blank if frame.is_cleared else None
        )

    return Source(description, lambda _shrink: animation.composited(description, blank, map(patch, frames)))


def _chunks(data: bytes, with_pixels: bool = False) -> Iterator[Chunk]:
    """A file may end anywhere after its coded pixels."""
    position, has_pixels = len(_SIGNATURE), False
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        end, is_pixels = position + 8 + length, kind in (b"IDAT", b"fdAT")
        if kind == b"IEND":
            return
        if end > len(data):
            has_pixels &= not is_pixels
            break
        has_pixels |= is_pixels
        # libpng never sees these as they are stored, so it cannot check them.
        if kind in _SHAPING_CHUNKS and _packed((kind, data[position + 8 : end])) != data[position : end + 4]:
            raise InputError(f"the PNG is damaged or cut short ({kind.decode()}: CRC error).")
        if with_pixels or not is_pixels:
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


def _samples(data: bytes, still: Description) -> Samples:
    """As they are stored. The decoder stretches those of under 8 bits."""
    if still.palette is not None:
        return _decode_indices(data, _Header.of(data))
    samples = _decode(data)
    return samples // (255 // still.white) if still.white else samples.astype(still.dtype, copy=False)


def _decode_indices(data: bytes, header: _Header) -> Samples:
    # The decoder always applies a palette. Told that the picture is grey, it gives the indices, stretched to 8 bits.
    first_pixels = _HEADER_END
    while data[first_pixels + 4 : first_pixels + 8] not in (b"IDAT", b""):
        first_pixels += 12 + int.from_bytes(data[first_pixels : first_pixels + 4])
    levels = _decode(header._replace(color_type=_GRAY).opening() + data[first_pixels:])
    return levels if header.bits == 8 else levels >> (8 - header.bits)


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding, warn: Warn) -> None:
    frames, chunks = animation.frames_of(samples, description), list(chunks_of(description.metadata))
    bits = 1 if samples.dtype == np.bool_ else (description.white or 255).bit_length()
    # The encoder knows only grey and RGB samples. Packed bits and indices are coded as grey bytes, then relabelled.
    row_filter = PNG.FILTER.PAETH if bits == 8 and description.palette is None else PNG.FILTER.NONE
    encoded = [bytes(png_encode(_packed_rows(rows, bits), _COMPRESSION_LEVEL, filter=row_filter)) for rows in frames]
    header = _Header.of(encoded[0])
    if bits < 8:
        header = header._replace(width=description.length("x"), bits=bits)
    elif description.palette is not None:
        header = header._replace(color_type=_PALETTE)
        palette = (description.palette >> 8).astype(np.uint8)
        chunks.append((b"PLTE", palette[:, :3].tobytes()))
        if palette.shape[1] == 4:
            chunks.append((b"tRNS", palette[:, 3].tobytes()))
    if len(frames) == 1:
        file.writelines([header.opening(), *map(_packed, chunks), memoryview(encoded[0])[_HEADER_END:]])
        return
    coded = [[part for kind, part in _chunks(each, with_pixels=True) if kind == b"IDAT"] for each in encoded]
    chunks += png_frames.chunks_of(coded, (header.height, header.width), animation.timing_of(description), warn)
    file.writelines([header.opening(), *map(_packed, chunks), _END])


def _packed_rows(rows: Samples, bits: int) -> Samples:
    if bits == 8:
        return rows
    digits = rows if bits == 1 else np.unpackbits(rows, axis=2)[..., -bits:]
    return np.packbits(digits.reshape(len(rows), -1), axis=1)


def _packed(chunk: Chunk) -> bytes:
    kind, content = chunk
    return struct.pack(">I4s", len(content), kind) + content + struct.pack(">I", zlib.crc32(kind + content))
