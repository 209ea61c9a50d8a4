"""WebP, still or animated, through libwebp."""

import io
import struct
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from typing import BinaryIO

import numpy as np
from imagecodecs import WebpError, webp_decode, webp_encode

from tiletool.errors import InputError, truncated
from tiletool.formats.encoding import Encoding
from tiletool.formats.metadata import exif
from tiletool.formats.pictures import animation
from tiletool.formats.registry import WEBP
from tiletool.ops.convert.color import spread_to_rgb
from tiletool.tensor.boxes import Box, Samples
from tiletool.tensor.description import Description, Metadata, Storage, Timing
from tiletool.tensor.tensor import Tensor

_ICC_FLAG, _ALPHA_FLAG, _EXIF_FLAG, _XMP_FLAG, _ANIMATION_FLAG = 0x20, 0x10, 0x08, 0x04, 0x02
_FRAME_HEADER = 16
_REPLACES = b"\2"  # a frame's flags, when it is not blended with the one before
_PIXEL_CHUNKS = (b"ALPH", b"VP8 ", b"VP8L")


def read(file: BinaryIO) -> Tensor:
    data = file.read()
    chunks = dict(reversed(list(_chunks(data))))  # Of several of a kind, the first counts.
    metadata = Metadata(
        icc=bytes(chunks.get(b"ICCP", b"")),
        exif=bytes(chunks.get(b"EXIF", b"")).removeprefix(exif.PREFIX),
        xmp=bytes(chunks.get(b"XMP ", b"")),
    )
    if b"ANIM" in chunks and b"ANMF" in chunks:
        return _animation(data, chunks, metadata)
    height, width, has_alpha = _frame(chunks)
    storage = Storage(compression="lossless" if b"VP8L" in chunks else "lossy")
    description = Description.of_picture((height, width), np.uint8, "rgb", has_alpha, metadata, storage)
    return Tensor.whole(description, partial(_decode, data, has_alpha), codec_bytes=len(data) + 2 * height * width)


def _animation(data: bytes, chunks: dict[bytes, memoryview], metadata: Metadata) -> Tensor:
    canvas, frames = chunks.get(b"VP8X", b""), [content for kind, content in _chunks(data) if kind == b"ANMF"]
    if len(canvas) < 10:
        raise InputError("the WebP is damaged: it holds no picture.")
    is_lossless = all(b"VP8L" in dict(_chunks_from(_FRAME_HEADER, frame)) for frame in frames)
    storage = Storage(compression="lossless" if is_lossless else "lossy")
    size = (_number(canvas[7:10]) + 1, _number(canvas[4:7]) + 1)
    still = Description.of_picture(size, np.uint8, "rgb", bool(canvas[0] & _ALPHA_FLAG), metadata, storage)
    durations = [Fraction(_number(frame[12:15]), 1000) for frame in frames]
    description = animation.animated(still, durations, _number(chunks[b"ANIM"][4:6]))
    held = 2 * len(data) + animation.canvas_bytes(description)
    return Tensor.whole(description, partial(_decode_frames, data, description), codec_bytes=held)


def _decode_frames(data: bytes, description: Description, _shrink: int) -> Samples:
    from PIL.WebPImagePlugin import WebPImageFile

    from tiletool.formats.pictures.pillow_frames import frames_in

    try:
        picture = WebPImageFile(io.BytesIO(data))
    except (OSError, SyntaxError) as error:
        raise InputError(f"the WebP is damaged ({error}).") from None
    return frames_in(picture, description, "WebP")


def _number(field: bytes | memoryview) -> int:
    return int.from_bytes(field, "little")


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    end = 8 + _number(data[4:8])
    if end > len(data):
        raise truncated(len(data))
    return _chunks_from(12, memoryview(data)[:end])


def _chunks_from(position: int, data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while position + 8 <= len(data):
        kind, length = struct.unpack_from("<4sI", data, position)
        yield kind, data[position + 8 : position + 8 + length]
        position += 8 + length + length % 2


def _frame(chunks: dict[bytes, memoryview]) -> tuple[int, int, bool]:
    """The height and width of the coded picture, and whether it has alpha."""
    if len(lossless := chunks.get(b"VP8L", b"")) >= 5:
        (fields,) = struct.unpack_from("<I", lossless, 1)
        return (fields >> 14 & 0x3FFF) + 1, (fields & 0x3FFF) + 1, bool(fields >> 28 & 1)
    if len(lossy := chunks.get(b"VP8 ", b"")) >= 10:
        width, height = struct.unpack_from("<HH", lossy, 6)
        return height & 0x3FFF, width & 0x3FFF, b"ALPH" in chunks
    raise InputError("the WebP is damaged: it holds no picture.")


def _decode(data: bytes, has_alpha: bool, _shrink: int) -> Samples:
    try:
        return webp_decode(data, hasalpha=has_alpha)
    except (WebpError, ValueError) as error:
        raise InputError(f"the WebP is damaged ({error}).") from None


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding) -> None:
    frames, metadata = spread_to_rgb(animation.frames_of(samples, description), description, "WebP")
    # For lossless coding, the number is an effort and not a quality.
    level = 50 if encoding.lossless else encoding.quality or WEBP.usual_quality
    method = None if encoding.effort is None else round(encoding.effort * 6 / 9)
    boxes = animation.changed_boxes(frames, step=2)
    parts = (np.ascontiguousarray(frame[box]) for frame, box in zip(frames, boxes, strict=True))
    encoded = [bytes(webp_encode(part, level, lossless=encoding.lossless, method=method)) for part in parts]
    if len(frames) == 1 and not (metadata.icc or metadata.exif or metadata.xmp):
        file.write(encoded[0])
        return
    # The extended container's first chunk announces the others.
    coded = [dict(_chunks(each)) for each in encoded]
    pictures = [b"".join(_packed(kind, bytes(each[kind])) for kind in _PIXEL_CHUNKS if kind in each) for each in coded]
    present = {_ICC_FLAG: metadata.icc, _EXIF_FLAG: metadata.exif, _XMP_FLAG: metadata.xmp}
    flags = sum(flag for flag, content in present.items() if content)
    flags |= _ALPHA_FLAG * any(_frame(each)[2] for each in coded) | _ANIMATION_FLAG * (len(frames) > 1)
    canvas = b"".join((description.length(axis) - 1).to_bytes(3, "little") for axis in "xy")
    body = pictures[0] if len(frames) == 1 else _animated(pictures, boxes, animation.timing_of(description))
    chunks = [(b"ICCP", metadata.icc), (b"EXIF", metadata.exif), (b"XMP ", metadata.xmp)]
    icc, *trailing = (_packed(kind, content) if content else b"" for kind, content in chunks)
    opening = b"WEBP" + _packed(b"VP8X", struct.pack("<I", flags) + canvas)
    file.write(_packed(b"RIFF", b"".join([opening, icc, body, *trailing])))


def _animated(pictures: list[bytes], boxes: list[Box], timing: Timing) -> bytes:
    """libwebp's own encoder of animations would merge the frames that have become the same."""
    settings = _packed(b"ANIM", struct.pack("<4xH", animation.plays_up_to(0xFFFF, timing, "WebP")))
    durations = animation.in_ticks(timing, 1000, 2**24 - 1, "WebP")
    frames = []
    for (y, x), duration, picture in zip(boxes, durations, pictures, strict=True):
        numbers = x.start // 2, y.start // 2, x.stop - x.start - 1, y.stop - y.start - 1, duration
        frames.append(
            _packed(b"ANMF", b"".join([*(each.to_bytes(3, "little") for each in numbers), _REPLACES, picture]))
        )
    return b"".join([settings, *frames])


def _packed(kind: bytes, content: bytes) -> bytes:
    return struct.pack("<4sI", kind, len(content)) + content + bytes(len(content) % 2)
