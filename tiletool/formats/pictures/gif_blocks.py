"""The blocks of a GIF: its frames, still coded, and the extensions between them."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from tiletool.errors import InputError, truncated, warn
from tiletool.tensor.description import Extra, Metadata

KEEP, CLEAR, UNDO = 1, 2, 3  # what becomes of a frame before the next
_OTHER_UNDO = 4  # from writers that read the specification's three bits as flags
GRAY_RAMP = bytes(level for level in range(256) for _ in "rgb")

_FRAME, _EXTENSION, _END = b",!;"
_CONTROL, _COMMENT, _APPLICATION = 0xF9, 0xFE, 0xFF
_LOOPS, _OTHER_LOOPS, _ICC, _XMP = b"NETSCAPE2.0", b"ANIMEXTS1.0", b"ICCRGBG1012", b"XMP DataXMP"
# XMP is stored without lengths. Wherever a reader that takes its bytes for lengths lands here, it is led to the end.
_XMP_TRAILER = bytes([1, *range(255, -1, -1), 0])
_HAS_PALETTE, _IS_INTERLACED = 0x80, 0x40


class Control(NamedTuple):
    hundredths: int = 0
    disposal: int = KEEP
    transparent: int | None = None


class GifFrame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    palette: bytes
    control: Control
    code_size: int
    coded: bytes  # with the lengths of its parts, and the empty part that ends them
    is_interlaced: bool = False


@dataclass
class Gif:
    width: int
    height: int
    palette: bytes
    background: int = 0
    plays: int = 1
    metadata: Metadata = field(default_factory=Metadata)
    frames: list[GifFrame] = field(default_factory=list)


class _BlockCursor:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def take(self, count: int) -> bytes:
        self.position += count
        if self.position > len(self.data):
            raise truncated(len(self.data))
        return self.data[self.position - count : self.position]

    def palette(self, flags: int) -> bytes:
        return self.take(6 << (flags & 7)) if flags & _HAS_PALETTE else b""

    def parts(self) -> tuple[list[bytes], bytes]:
        """A run of parts that each start with their length: their contents, and the run as it is stored."""
        start, contents = self.position, []
        while length := self.take(1)[0]:
            contents.append(self.take(length))
        return contents, self.data[start : self.position]


def parsed(data: bytes) -> Gif:
    cursor, control, has_stray_bytes = _BlockCursor(data), None, False
    width, height, flags, background = struct.unpack("<6xHHBBx", cursor.take(13))
    gif = Gif(width, height, cursor.palette(flags), background)
    while (kind := cursor.take(1)[0]) != _END:
        if kind == _FRAME:
            left, top, width, height, flags = struct.unpack("<4HB", cursor.take(9))
            palette = cursor.palette(flags) or gif.palette or GRAY_RAMP
            code_size, (_, coded), is_interlaced = cursor.take(1)[0], cursor.parts(), bool(flags & _IS_INTERLACED)
            gif.frames.append(
                GifFrame(left, top, width, height, palette, control or Control(), code_size, coded, is_interlaced)
            )
            control = None
        elif kind == _EXTENSION:
            label, (contents, stored) = cursor.take(1)[0], cursor.parts()
            if label == _CONTROL and contents and len(contents[0]) >= 4:
                flags, hundredths, transparent = struct.unpack_from("<BHB", contents[0])
                disposal = UNDO if flags >> 2 & 7 == _OTHER_UNDO else flags >> 2 & 7
                control = Control(hundredths, disposal, transparent if flags & 1 else None)
            elif contents:
                _note_extension(gif, label, contents, stored)
        elif kind:  # Some writers pad with zeros.
            has_stray_bytes = True
        if cursor.position == len(data) and control is None:
            warn("the GIF has no end marker, so later frames may be missing.")
            break
    if not gif.frames:
        raise InputError("the GIF is damaged: it holds no picture.")
    if has_stray_bytes:  # GIF87a tells readers to skip them, but a changed length looks the same.
        warn("there are stray bytes between the GIF's blocks; check the result.")
    return gif


def _note_extension(gif: Gif, label: int, contents: list[bytes], stored: bytes) -> None:
    application, content = contents[0] if label == _APPLICATION else b"", b"".join(contents[1:])
    if label == _COMMENT:
        comment = Extra("GIF", bytes([_COMMENT]), b"".join(contents), "the comment")
        gif.metadata = gif.metadata._replace(extras=(*gif.metadata.extras, comment))
    elif application in (_LOOPS, _OTHER_LOOPS) and content.startswith(b"\1"):
        repeats = int.from_bytes(content[1:3], "little")  # after the first showing, or 0 for ever
        gif.plays = repeats + 1 if repeats else 0
    elif application == _ICC:
        gif.metadata = gif.metadata._replace(icc=content)
    elif application == _XMP:
        gif.metadata = gif.metadata._replace(xmp=stored[1 + len(_XMP) :].removesuffix(_XMP_TRAILER))


def serialized(gif: Gif) -> bytes:
    metadata = gif.metadata
    flags, palette = _packed_palette(gif.palette)
    blocks = [b"GIF89a", struct.pack("<HHBBx", gif.width, gif.height, flags | 0x70, gif.background), palette]
    if gif.plays != 1:
        blocks.append(_application(_LOOPS) + _in_parts(struct.pack("<BH", 1, max(gif.plays - 1, 0))))
    if metadata.icc:
        blocks.append(_application(_ICC) + _in_parts(metadata.icc))
    if metadata.xmp:
        blocks.append(_application(_XMP) + metadata.xmp.replace(b"\0", b"") + _XMP_TRAILER)
    blocks += [bytes([_EXTENSION]) + extra.key + _in_parts(extra.content) for extra in metadata.extras]
    for frame in gif.frames:
        hundredths, disposal, transparent = frame.control
        control = struct.pack("<BHB", disposal << 2 | (transparent is not None), hundredths, transparent or 0)
        flags, palette = (0, b"") if frame.palette == gif.palette else _packed_palette(frame.palette)
        flags |= _IS_INTERLACED * frame.is_interlaced
        blocks += [bytes([_EXTENSION, _CONTROL]), _in_parts(control), struct.pack("<B4HB", _FRAME, *frame[:4], flags)]
        blocks += [palette, bytes([frame.code_size]), frame.coded]
    return b"".join([*blocks, bytes([_END])])


def _packed_palette(palette: bytes) -> tuple[int, bytes]:
    """Its flags, and its entries padded to a power of two."""
    bits = max(len(palette) // 3 - 1, 1).bit_length()
    return _HAS_PALETTE | bits - 1, palette.ljust(3 << bits, b"\0")


def _application(name: bytes) -> bytes:
    return bytes([_EXTENSION, _APPLICATION, len(name)]) + name


def _in_parts(content: bytes) -> bytes:
    parts = (content[start : start + 255] for start in range(0, len(content), 255))
    return b"".join(bytes([len(part)]) + part for part in parts) + b"\0"
