"""Still WebP pictures, through libwebp."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import BinaryIO

import numpy as np
from imagecodecs import WebpError, webp_decode, webp_encode

from tiletool.errors import InputError
from tiletool.formats import exif
from tiletool.formats.description import Description, Encoding, Metadata, Samples, Source, Storage, Warn, truncated

_ICC_FLAG, _ALPHA_FLAG, _EXIF_FLAG, _XMP_FLAG = 0x20, 0x10, 0x08, 0x04
_PIXEL_CHUNKS = (b"ALPH", b"VP8 ", b"VP8L")


def read(file: BinaryIO, warn: Warn) -> Source:
    data = file.read()
    chunks = dict(_chunks(data))
    if b"ANIM" in chunks:
        raise InputError("this WebP is an animation, which cannot be read. Split it into pictures.")
    height, width, has_alpha = _frame(chunks)
    metadata = Metadata(
        icc=bytes(chunks.get(b"ICCP", b"")),
        exif=bytes(chunks.get(b"EXIF", b"")).removeprefix(exif.PREFIX),
        xmp=bytes(chunks.get(b"XMP ", b"")),
    )
    storage = Storage(compression="lossless" if b"VP8L" in chunks else "lossy")
    description = Description.of_picture((height, width), np.uint8, "rgb", has_alpha, metadata, storage)
    return Source(description, partial(_decode, data, has_alpha))


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    end = 8 + int.from_bytes(data[4:8], "little")
    if end > len(data):
        raise truncated(len(data))
    position = 12
    while position + 8 <= end:
        kind, length = struct.unpack_from("<4sI", data, position)
        yield kind, memoryview(data)[position + 8 : position + 8 + length]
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


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding, warn: Warn) -> None:
    metadata = description.metadata
    samples = samples.reshape(description.length("y"), description.length("x"), description.channels)
    if description.color == "gray":
        samples = samples.take([0, 0, 0, 1][: description.channels + 2], axis=2)
        if metadata.icc:
            warn("WebP is always RGB, so the grey ICC profile is not kept.")
            metadata = replace(metadata, icc=b"")
    # For lossless coding, the number is an effort and not a quality.
    encoded = bytes(webp_encode(samples, 50 if encoding.lossless else encoding.quality, lossless=encoding.lossless))
    file.write(_with_metadata(encoded, metadata) if metadata.icc or metadata.exif or metadata.xmp else encoded)


def _with_metadata(encoded: bytes, metadata: Metadata) -> bytes:
    """The same picture in the extended container, whose first chunk announces the others."""
    coded = dict(_chunks(encoded))
    height, width, has_alpha = _frame(coded)
    present = {_ICC_FLAG: metadata.icc, _ALPHA_FLAG: has_alpha, _EXIF_FLAG: metadata.exif, _XMP_FLAG: metadata.xmp}
    flags = sum(flag for flag, content in present.items() if content)
    canvas = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    chunks = [
        (b"VP8X", struct.pack("<I", flags) + canvas),
        (b"ICCP", metadata.icc),
        *((kind, bytes(coded.get(kind, b""))) for kind in _PIXEL_CHUNKS),
        (b"EXIF", metadata.exif),
        (b"XMP ", metadata.xmp),
    ]
    return _packed(b"RIFF", b"WEBP" + b"".join(_packed(kind, content) for kind, content in chunks if content))


def _packed(kind: bytes, content: bytes) -> bytes:
    return struct.pack("<4sI", kind, len(content)) + content + bytes(len(content) % 2)
