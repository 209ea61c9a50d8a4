"""The chunks in which a PNG keeps its metadata."""

import struct
import zlib
from collections.abc import Iterator

from tiletool.formats import exif
from tiletool.formats.description import METRES_PER_INCH, Extra, Metadata, Warn

Chunk = tuple[bytes, bytes]

_XMP_KEYWORD = b"XML:com.adobe.xmp\0"
_MAX_INFLATED = 64 << 20
_TEXT_CHUNKS = frozenset({b"tEXt", b"zTXt", b"iTXt"})
_COLOR_CHUNKS = {
    b"gAMA": "the gamma value",
    b"cHRM": "the chromaticities",
    b"cICP": "the cICP colour space",
    b"sRGB": None,
}
_SRGB_VALUES = {b"gAMA": [45455], b"cHRM": [31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000]}


def metadata_in(chunks: list[Chunk], warn: Warn) -> Metadata:
    icc = exif_block = xmp = b""
    dpi = None
    extras: list[Extra] = []
    for kind, content in chunks:
        if kind == b"iCCP":
            icc = _inflated(content.partition(b"\0")[2][1:], "the ICC profile", warn)
        elif kind == b"eXIf":
            exif_block = content.removeprefix(exif.PREFIX)
        elif kind == b"iTXt" and content.startswith(_XMP_KEYWORD):
            # A compression flag and method, a language and a translated keyword come before the text.
            text = content[len(_XMP_KEYWORD) + 2 :].split(b"\0", 2)[-1]
            xmp = _inflated(text, "XMP", warn) if content.startswith(_XMP_KEYWORD + b"\1") else text
        elif kind == b"pHYs" and len(content) == 9:
            x, y, is_metric = struct.unpack(">IIB", content)
            dpi = (x * METRES_PER_INCH, y * METRES_PER_INCH) if is_metric and x and y else None
        elif kind in _TEXT_CHUNKS:
            extras.append(Extra("PNG", kind, content, "the text chunks"))
        elif kind in _COLOR_CHUNKS:
            extras.append(Extra("PNG", kind, content, None if _says_srgb(kind, content) else _COLOR_CHUNKS[kind]))
    return Metadata(icc, exif_block, xmp, dpi=dpi, extras=tuple(extras))


def _says_srgb(kind: bytes, content: bytes) -> bool:
    expected = _SRGB_VALUES.get(kind, [])
    return len(content) == 4 * len(expected) and all(
        abs(found - value) <= 10 for (found,), value in zip(struct.iter_unpack(">I", content), expected, strict=True)
    )


def _inflated(compressed: bytes, name: str, warn: Warn) -> bytes:
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(compressed, _MAX_INFLATED)
    except zlib.error:
        content = b""
    if inflater.eof:
        return content
    warn(f"{name} is damaged and is left out.")
    return b""


def chunks_of(metadata: Metadata) -> Iterator[Chunk]:
    if metadata.icc:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)
    if metadata.exif:
        yield b"eXIf", metadata.exif
    if metadata.xmp:
        yield b"iTXt", _XMP_KEYWORD + bytes(4) + metadata.xmp
    if metadata.dpi:
        x, y = (min(round(dots / METRES_PER_INCH), 2**31 - 1) for dots in metadata.dpi)
        yield b"pHYs", struct.pack(">IIB", x, y, 1)
    for extra in metadata.extras:
        yield extra.key, extra.content
