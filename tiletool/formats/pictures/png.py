"""PNG, through libpng and libdeflate, at every depth, still or animated."""

import logging
import struct
from functools import partial
from itertools import chain
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from imagecodecs import PngError, png_decode
from numpy.typing import NDArray

from tiletool.errors import InputError
from tiletool.formats import registry
from tiletool.formats.encoding import Encoding
from tiletool.formats.pictures import animation, png_frames
from tiletool.formats.pictures.png_chunks import END, SIGNATURE, Chunks, StoredChunks, packed, read_chunks
from tiletool.formats.pictures.png_metadata import chunks_of, metadata_in
from tiletool.formats.pictures.png_rows import compressed, for_libpng
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Color, Description, Storage
from tiletool.tensor.tensor import Tensor

# libpng's warnings are about its caller or about metadata, which is read here. What harms pixels is an error.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

_GRAY, _RGB, _PALETTE, _GRAY_ALPHA, _RGB_ALPHA = 0, 2, 3, 4, 6
_COLORS: dict[int, Color] = {_GRAY: "gray", _RGB: "rgb", _PALETTE: "palette", _GRAY_ALPHA: "gray", _RGB_ALPHA: "rgb"}
_DEPTHS = {_GRAY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8), **dict.fromkeys([_RGB, _GRAY_ALPHA, _RGB_ALPHA], (8, 16))}
_STORAGE = Storage(compression="lossless")
_CHANNELS = {_GRAY: 1, _PALETTE: 1, _GRAY_ALPHA: 2, _RGB: 3, _RGB_ALPHA: 4}
_LONGEST_CHUNK = 1 << 20
# Each pass's first row and column, and its steps.
_ADAM7 = (0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)
_ONE_PASS = ((0, 0, 1, 1),)


class _PngHeader(NamedTuple):
    width: int
    height: int
    bits: int
    color_type: int
    interlace: int

    @classmethod
    def of(cls, content: bytes) -> Self:
        # PNG has one method of compression and one of filtering, and both are 0.
        if len(content) == 13 and not any(content[10:12]):
            header = cls(*struct.unpack(">IIBBxxB", content))
            if header.bits in _DEPTHS.get(header.color_type, ()):
                return header
        raise InputError("the PNG is damaged: it has no valid header.")

    @property
    def most_bytes(self) -> int:
        """Of its rows with their filters. Interlacing makes up to twice as many, and some are padded."""
        return self.height * (self.width * self.bits * _CHANNELS[self.color_type] // 8 + 8) + 16

    def opening(self) -> bytes:
        """The first bytes of a file with this header."""
        return SIGNATURE + packed((b"IHDR", struct.pack(">IIBBxxB", *self)))


def read(file: BinaryIO) -> Tensor:
    chunks = read_chunks(data := file.read())
    header = _PngHeader.of(chunks.leading.get(b"IHDR", b""))
    size, color = (header.height, header.width), _COLORS[header.color_type]
    metadata, key = metadata_in(chunks.described, color == "gray"), chunks.leading.get(b"tRNS", b"")
    if len(key) != {_GRAY: 2, _RGB: 6}.get(header.color_type):  # which is then no transparent colour
        key = b""
    if color == "palette":
        clear = np.flatnonzero((palette := _palette(chunks.leading))[:, 3:] == 0).tolist()
        storage = _STORAGE._replace(clear_color=tuple(clear) if len(clear) == 1 else ())
        still = Description.of_picture(size, np.uint8, color, False, metadata, storage, palette)
    else:
        has_alpha = header.color_type in (_GRAY_ALPHA, _RGB_ALPHA) or bool(key)
        dtype = np.uint16 if header.bits == 16 else np.bool_ if header.bits == 1 and not has_alpha else np.uint8
        storage = _STORAGE._replace(clear_color=struct.unpack(f">{len(key) // 2}H", key))
        still = Description.of_picture(size, dtype, color, has_alpha, metadata, storage)
        if header.bits < 8 and dtype is np.uint8:
            still = still._replace(white=2**header.bits - 1)
    source = Tensor.whole(still, lambda _shrink: _decode(header, key, chunks.pixels, still), codec_bytes=len(data))
    return _animation(source, header, key, chunks) if len(chunks.leading.get(b"acTL", b"")) == 8 else source


def _animation(stand_in: Tensor, header: _PngHeader, key: bytes, chunks: Chunks) -> Tensor:
    from tiletool.ops.convert.blending import blended

    stored, size = stand_in.description, (header.height, header.width)
    promised, plays = struct.unpack(">II", chunks.leading[b"acTL"])
    if not (frames := png_frames.frames_in(chunks, promised, size)):
        return stand_in
    # Neither a gap nor a mixture of palette entries need have a stored value.
    has_clear_entries = stored.palette is not None and stored.palette.shape[1] == 4
    needs_alpha = png_frames.leave_gaps(frames, size) or (has_clear_entries and any(each.is_blended for each in frames))
    still = _with_alpha(stand_in).description if needs_alpha else stored
    description = animation.animated(still, [frame.duration for frame in frames], plays)
    blank = np.zeros(1, still.dtype)

    def patch(frame: png_frames.Frame) -> animation.Patch:
        own_header = header._replace(width=frame.width, height=frame.height)
        shaped = stored._replace(shape=(own_header.height, own_header.width, *stored.shape[2:]))
        source = Tensor.whole(shaped, lambda _shrink: _decode(own_header, key, frame.coded, stored))
        samples = np.atleast_3d((_with_alpha(source) if needs_alpha else source).samples())
        blend = partial(blended, still.white) if frame.is_blended and still.alpha != "none" else None
        return animation.Patch(
            frame.top, frame.left, samples, blend, frame.is_undone, blank if frame.is_cleared else None
        )

    held = stand_in.codec_bytes + animation.canvas_bytes(description)
    return Tensor.whole(description, lambda _: animation.composited(description, blank, map(patch, frames)), (), held)


def _with_alpha(source: Tensor) -> Tensor:
    from tiletool.ops.convert import color, levels

    stored = source.description
    if stored.palette is not None:
        source = levels.with_palette_applied(source)
    if source.description.alpha != "none":
        return source
    if stored.dtype == np.bool_:
        source = levels.with_bits_as_bytes(source)
    return color.with_opaque_alpha(levels.at_full_range(source) if stored.white else source)


def _palette(contents: dict[bytes, bytes]) -> NDArray[np.uint16]:
    entries = contents.get(b"PLTE", b"")
    if not entries or len(entries) % 3:
        raise InputError("the PNG is damaged: it has no valid palette.")
    palette = np.frombuffer(entries, np.uint8).reshape(-1, 3)[:256]
    if opacities := contents.get(b"tRNS", b"")[: len(palette)]:
        palette = np.column_stack([palette, np.frombuffer(opacities.ljust(len(palette), b"\xff"), np.uint8)])
    return palette.astype(np.uint16) * np.uint16(257)


def _decode(header: _PngHeader, key: bytes, pixels: list[StoredChunks], still: Description) -> Samples:
    """The samples as they are stored. libpng is shown only what it needs, so that nothing else can upset it."""
    if max(header.width, header.height) > (most := registry.PNG.max_side):
        raise InputError(f"a PNG of more than {most:,} pixels a side cannot be read. Convert it to TIFF first.")
    if not pixels:
        raise InputError("the PNG is damaged: it holds no picture.")
    # The decoder always applies a palette. Told that the picture is grey, it gives the indices.
    opening = (header if still.palette is None else header._replace(color_type=_GRAY)).opening()
    try:
        samples: Samples = png_decode(for_libpng(opening + (key and packed((b"tRNS", key))), pixels, header.most_bytes))
    except (PngError, ValueError) as error:
        raise InputError(f"the PNG is damaged or cut short ({error}).") from None
    if header.bits < 8:  # which the decoder stretches
        samples >>= 8 - header.bits
    return samples.astype(still.dtype, copy=False)


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding) -> None:
    frames = animation.frames_of(samples, description)
    chunks = list(chunks_of(description.metadata, description.color == "gray"))
    bits = 1 if samples.dtype == np.bool_ else (description.white or 255).bit_length()
    color_type = (_GRAY, _GRAY_ALPHA, _RGB, _RGB_ALPHA)[description.channels - 1]
    header = _PngHeader(
        frames.shape[2], frames.shape[1], bits * samples.itemsize, color_type, int(encoding.is_progressive)
    )
    if bits == 8 and description.palette is not None:
        header = header._replace(color_type=_PALETTE)
        palette = (description.palette >> 8).astype(np.uint8)
        chunks.append((b"PLTE", palette[:, :3].tobytes()))
        if palette.shape[1] == 4:
            chunks.append((b"tRNS", palette[:, 3].tobytes()))
    if (nodata := description.metadata.nodata) is not None:
        chunks.append((b"tRNS", int(nodata).to_bytes(2) * description.channels))
    is_smooth = bits == 8 and description.palette is None
    boxes, coded = animation.changed_boxes(frames), []
    for frame, box in zip(frames, boxes, strict=True):
        passes = (frame[box][y::down, x::across] for y, x, down, across in (_ADAM7 if header.interlace else _ONE_PASS))
        rows = [_packed_rows(each, bits) for each in passes if each.size]
        coded.append(_parts(compressed(rows, is_smooth, encoding.effort)))
    if len(frames) == 1:
        chunks += [(b"IDAT", part) for part in coded[0]]
    else:
        chunks += png_frames.chunks_of(coded, boxes, animation.timing_of(description))
    file.writelines(chain([header.opening()], map(packed, chunks), [END]))


def _parts(coded: bytes) -> list[bytes]:
    return [coded[start : start + _LONGEST_CHUNK] for start in range(0, len(coded), _LONGEST_CHUNK)]


def _packed_rows(rows: Samples, bits: int) -> Samples:
    if bits == 8:
        return rows
    digits = rows if bits == 1 else np.unpackbits(rows, axis=2)[..., -bits:]
    return np.packbits(digits.reshape(len(rows), -1), axis=1)[..., None]
