"""The segments in which a JPEG keeps its metadata."""

import struct
from collections.abc import Iterator

from tiletool.formats import exif
from tiletool.formats.description import Extra, Metadata, Warn
from tiletool.formats.jpeg_segments import APP0, APP1, APP2, APP13, COMMENT, Segment

_MAX_CONTENT = 65_533

_JFIF = b"JFIF\0"
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_ICC = b"ICC_PROFILE\0"
_PHOTOSHOP = b"Photoshop 3.0\0"
_IPTC_RESOURCE = b"8BIM\x04\x04"
_DPI_PER_UNIT = {1: 1.0, 2: 2.54}
_NO_METADATA = Metadata()


def metadata_in(segments: list[Segment], warn: Warn) -> Metadata:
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
