"""The chunks in which a PNG keeps its metadata."""

import struct
import zlib
from collections.abc import Iterable, Iterator

from tiletool.errors import warn
from tiletool.formats.metadata import exif
from tiletool.tensor import color_spaces
from tiletool.tensor.description import METRES_PER_INCH, Extra, Metadata

Chunk = tuple[bytes, bytes]

_XMP_KEYWORD = b"XML:com.adobe.xmp\0"
_MAX_INFLATED = 64 << 20
_TEXT_CHUNKS = frozenset({b"tEXt", b"zTXt", b"iTXt"})
COLOR_CHUNKS = frozenset({b"cICP", b"iCCP", b"sRGB", b"gAMA", b"cHRM"})
_UNIT = 100_000  # of gamma and chromaticities
# Writers state sRGB with a gamma of 1/2.2 or 0.45, and round its chromaticities in various ways.
_SRGB_GAMMAS, _CHROMATICITY_TOLERANCE = range(44_500, 46_500), 0.001
_VALID_GAMMAS = range(_UNIT // 100, _UNIT * 100)


def metadata_in(chunks: list[Chunk], is_gray: bool) -> Metadata:
    icc = exif_block = xmp = b""
    dpi = None
    extras: list[Extra] = []
    for kind, content in chunks:
        if kind == b"iCCP":
            icc = _inflated(content.partition(b"\0")[2][1:], "the ICC profile")
        elif kind == b"eXIf":
            exif_block = content.removeprefix(exif.PREFIX)
        elif kind == b"iTXt" and content.startswith(_XMP_KEYWORD):
            # A compression flag and method, a language and a translated keyword come before the text.
            text = content[len(_XMP_KEYWORD) + 2 :].split(b"\0", 2)[-1]
            xmp = _inflated(text, "XMP") if content.startswith(_XMP_KEYWORD + b"\1") else text
        elif kind == b"pHYs" and len(content) == 9:
            x, y, is_metric = struct.unpack(">IIB", content)
            dpi = (x * METRES_PER_INCH, y * METRES_PER_INCH) if is_metric and x and y else None
        elif kind in _TEXT_CHUNKS:
            extras.append(Extra("PNG", kind, content, "the text chunks"))
        elif kind in COLOR_CHUNKS - {b"cICP"}:
            extras.append(Extra("PNG", kind, content, None))
    # The order of precedence is cICP, iCCP, sRGB, and then gAMA with cHRM.
    codes = dict(chunks).get(b"cICP", b"")
    if len(codes) == 4 and not codes[2]:  # PNG has no matrix, and viewers ignore codes that name one
        equivalent, extra = color_spaces.of_codes("PNG", codes, is_gray)
        icc = icc if extra.label else equivalent
        extras.append(extra)
    else:
        icc = icc or _implied_profile(extras, is_gray)
    return Metadata(icc, exif_block, xmp, dpi=dpi, extras=tuple(extras))


def _implied_profile(extras: Iterable[Extra], is_gray: bool) -> bytes:
    """The profile that gAMA and cHRM amount to."""
    contents = {extra.key: extra.content for extra in extras}
    if b"sRGB" in contents or b"cICP" in contents:
        return b""
    chromaticities, gamma = color_spaces.SRGB, int.from_bytes(contents.get(b"gAMA", b""))
    if len(contents.get(b"cHRM", b"")) == 32 and not is_gray:
        stated = tuple(number / _UNIT for number in struct.unpack(">8I", contents[b"cHRM"]))
        error = max(abs(number - usual) for number, usual in zip(stated, chromaticities, strict=True))
        if error > _CHROMATICITY_TOLERANCE and max(stated) <= 1 and stated[1]:
            chromaticities = stated
    has_srgb_curve = gamma not in _VALID_GAMMAS or (gamma in _SRGB_GAMMAS and chromaticities == color_spaces.SRGB)
    return color_spaces.profile_of(chromaticities, "srgb" if has_srgb_curve else _UNIT / gamma, is_gray)


def _inflated(compressed: bytes, name: str) -> bytes:
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(compressed, _MAX_INFLATED)
    except zlib.error:
        content = b""
    if inflater.eof:
        return content
    warn(f"{name} is damaged and is left out.")
    return b""


def chunks_of(metadata: Metadata, is_gray: bool) -> Iterator[Chunk]:
    if metadata.icc and metadata.icc != _implied_profile(metadata.extras, is_gray):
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
