"""The marker segments in front of a JPEG's coded data: its frame header and its metadata."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tiletool.errors import InputError
from tiletool.formats import exif
from tiletool.formats.description import Extra, Metadata, Warn, truncated

APP0, APP1, APP2, APP13, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xFE
_START_OF_SCAN = 0xDA
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_MARKERS = frozenset({0xC2, 0xCA})
_MARKERS_WITHOUT_CONTENT = frozenset({0x00, 0x01, *range(0xD0, 0xDA)})
_MAX_CONTENT = 65_533

_JFIF = b"JFIF\0"
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_ICC = b"ICC_PROFILE\0"
_PHOTOSHOP = b"Photoshop 3.0\0"
_IPTC_RESOURCE = b"8BIM\x04\x04"
_DPI_PER_UNIT = {1: 1.0, 2: 2.54}
_NO_METADATA = Metadata()

Segment = tuple[int, bytes]


class Frame(NamedTuple):
    bits: int
    height: int
    width: int
    components: int
    is_progressive: bool


def read_header(data: bytes, warn: Warn) -> tuple[Frame, Metadata]:
    frame = None
    described: list[Segment] = []
    for marker, start, end in _segments(data):
        if marker in _FRAME_MARKERS and end - start >= 6:
            bits, height, width, components = struct.unpack_from(">BHHB", data, start)
            frame = Frame(bits, height, width, components, marker in _PROGRESSIVE_MARKERS)
        elif marker >= APP0:
            described.append((marker, data[start:end]))
    if frame is None:
        raise InputError("the JPEG is damaged: it has no frame header.")
    return frame, _metadata(described, warn)


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker before the first scan, with the range of its content. Stray bytes are skipped, as libjpeg does."""
    position = 2
    while 0 <= (position := data.find(0xFF, position)) <= len(data) - 4:
        marker = data[position + 1]
        if marker == _START_OF_SCAN:
            return
        if marker == 0xFF or marker in _MARKERS_WITHOUT_CONTENT:
            position += 1
            continue
        end = position + 2 + (data[position + 2] << 8 | data[position + 3])
        if end > len(data):
            break
        yield marker, position + 4, end
        position = end
    raise truncated(len(data), "its header")


def _metadata(segments: list[Segment], warn: Warn) -> Metadata:
    exif_block = xmp = photoshop = b""
    dpi = None
    profile_parts: list[bytes] = []
    comments: list[Extra] = []
    for marker, content in segments:
        if marker == APP0 and content.startswith(_JFIF) and len(content) >= 12:
            unit, x, y = struct.unpack_from(">BHH", content, 7)
            dpi = (x * _DPI_PER_UNIT[unit], y * _DPI_PER_UNIT[unit]) if unit in _DPI_PER_UNIT and x and y else None
        elif marker == APP1 and content.startswith(exif.PREFIX[:-1]):
            exif_block = exif_block or content[len(exif.PREFIX) :]
        elif marker == APP1 and content.startswith(_XMP):
            xmp = xmp or content[len(_XMP) :]
        elif marker == APP1 and content.startswith(_EXTENDED_XMP):
            warn("extended XMP (such as a depth map) is not kept.")
        elif marker == APP2 and content.startswith(_ICC):
            profile_parts.append(content[len(_ICC) :])
        elif marker == APP13 and content.startswith(_PHOTOSHOP):
            photoshop += content[len(_PHOTOSHOP) :]
        elif marker == COMMENT:
            comments.append(Extra("JPEG", bytes([COMMENT]), content, "the comment"))
    # Each part of a profile starts with its own number and the count of parts.
    icc = b"".join(part[2:] for part in sorted(profile_parts))
    return Metadata(icc, exif_block, xmp, _iptc_in(photoshop), dpi, extras=tuple(comments))


def _iptc_in(resources: bytes) -> bytes:
    """The IPTC record among Photoshop's resources. The others are thumbnails and the state of the editor."""
    position = 0
    while position + 12 <= len(resources):
        size_position = position + 6 + (resources[position + 6] + 2 & ~1)  # after a name, padded to an even length
        size = int.from_bytes(resources[size_position : size_position + 4])
        if resources.startswith(_IPTC_RESOURCE, position):
            return resources[size_position + 4 : size_position + 4 + size]
        position = size_position + 4 + size + size % 2
    return b""


def with_metadata(encoded: bytes, metadata: Metadata, warn: Warn) -> bytes:
    """A freshly encoded JPEG, with the metadata placed after the encoder's own JFIF or Adobe segment."""
    if metadata == _NO_METADATA:
        return encoded
    split = 4 + int.from_bytes(encoded[4:6])
    opening = bytearray(encoded[:split])
    if metadata.dpi and opening[3] == APP0:
        struct.pack_into(">BHH", opening, 13, 1, *(min(max(round(dots), 1), 0xFFFF) for dots in metadata.dpi))
    segments = [
        struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content for marker, content in _stored(metadata, warn)
    ]
    return b"".join([opening, *segments, memoryview(encoded)[split:]])


def _stored(metadata: Metadata, warn: Warn) -> Iterator[Segment]:
    iptc_prefix = _PHOTOSHOP + _IPTC_RESOURCE + struct.pack(">HI", 0, len(metadata.iptc))
    for name, marker, prefix, content in (
        ("EXIF", APP1, exif.PREFIX, metadata.exif),
        ("XMP", APP1, _XMP, metadata.xmp),
        ("IPTC", APP13, iptc_prefix, metadata.iptc + bytes(len(metadata.iptc) % 2)),
    ):
        if len(prefix) + len(content) > _MAX_CONTENT:
            warn(f"{name} is not kept: its {len(content):,} bytes do not fit a JPEG segment.")
        elif content:
            yield marker, prefix + content
    part_size = _MAX_CONTENT - len(_ICC) - 2
    starts = range(0, len(metadata.icc), part_size)
    for number, start in enumerate(starts, 1):
        yield APP2, _ICC + bytes([number, len(starts)]) + metadata.icc[start : start + part_size]
    for extra in metadata.extras:
        yield extra.key[0], extra.content
