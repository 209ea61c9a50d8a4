"""The segments in which a JPEG keeps its metadata."""

import struct
from collections.abc import Iterator

from tiletool.errors import MetadataLoss, warn
from tiletool.formats.metadata import exif, iptc
from tiletool.formats.pictures.gain_maps import ISO_GAINS, PICTURE_INDEX, further_pictures, is_gain_map
from tiletool.formats.pictures.jpeg_segments import (
    APP0,
    APP1,
    APP2,
    APP13,
    COMMENT,
    XMP_PREFIX,
    Segment,
    packed_segment,
)
from tiletool.formats.registry import GAIN_MAP
from tiletool.tensor.description import Extra, Metadata

_MAX_CONTENT = 65_533

_JFIF = b"JFIF\0"
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_ICC = b"ICC_PROFILE\0"
_PHOTOSHOP = b"Photoshop 3.0\0"
_DPI_PER_UNIT = {1: 1.0, 2: 2.54}
_NO_METADATA = Metadata()


def metadata_in(segments: list[Segment], data: bytes) -> Metadata:
    exif_block = xmp = photoshop = b""
    dpi, further = None, list[memoryview]()
    profile_parts: list[bytes] = []
    extras: list[Extra] = []
    for marker, content in segments:
        if marker == APP0 and content.startswith(_JFIF) and len(content) >= 12:
            unit, x, y = struct.unpack_from(">BHH", content, 7)
            dpi = (x * _DPI_PER_UNIT[unit], y * _DPI_PER_UNIT[unit]) if unit in _DPI_PER_UNIT and x and y else None
        elif marker == APP1 and content.startswith(exif.PREFIX[:-1]):
            exif_block = exif_block or content[len(exif.PREFIX) :]
        elif marker == APP1 and content.startswith(XMP_PREFIX):
            xmp = xmp or content[len(XMP_PREFIX) :]
        elif marker == APP1 and content.startswith(_EXTENDED_XMP):
            warn("not kept: extended XMP, such as a depth map.", MetadataLoss)
        elif marker == APP2 and content.startswith(_ICC):
            profile_parts.append(content[len(_ICC) :])
        elif marker == APP2 and content.startswith(PICTURE_INDEX):
            further = further_pictures(data, content)
        elif marker == APP13 and content.startswith(_PHOTOSHOP):
            photoshop += content[len(_PHOTOSHOP) :]
        elif marker == COMMENT:
            extras.append(Extra("JPEG", bytes([COMMENT]), content, "the comment"))
    if gain_map := next(filter(is_gain_map, further), None):
        further.remove(gain_map)
        extras.append(Extra(GAIN_MAP, b"", bytes(gain_map), None))
    if further and not gain_map and (b"hdr-gain-map" in xmp or any(each.startswith(ISO_GAINS) for _, each in segments)):
        warn("not kept: the HDR gain map.", MetadataLoss)
    elif further:
        warn(
            "not kept: the further pictures in this JPEG, such as a gain map, a depth map or the other eye's view.",
            MetadataLoss,
        )
    # Each part of a profile starts with its own number and the count of parts.
    icc = b"".join(part[2:] for part in sorted(profile_parts))
    return Metadata(icc, exif_block, xmp, iptc.in_resources(photoshop), dpi, extras=tuple(extras))


def with_metadata(encoded: bytes, metadata: Metadata) -> bytes:
    """A freshly encoded JPEG, with the metadata placed after the encoder's own JFIF or Adobe segment."""
    if metadata == _NO_METADATA:
        return encoded
    split = 4 + int.from_bytes(encoded[4:6])
    opening = bytearray(encoded[:split])
    if metadata.dpi and opening[3] == APP0:
        struct.pack_into(">BHH", opening, 13, 1, *(min(max(round(dots), 1), 0xFFFF) for dots in metadata.dpi))
    segments = [packed_segment(marker, content) for marker, content in _stored(metadata)]
    return b"".join([opening, *segments, memoryview(encoded)[split:]])


def _stored(metadata: Metadata) -> Iterator[Segment]:
    for name, marker, prefix, content in (
        ("EXIF", APP1, exif.PREFIX, metadata.exif),
        ("XMP", APP1, XMP_PREFIX, metadata.xmp),
        ("IPTC", APP13, _PHOTOSHOP, metadata.iptc and iptc.as_resource(metadata.iptc)),
    ):
        if len(prefix) + len(content) > _MAX_CONTENT:
            warn(f"not kept: {name}, whose {len(content):,} bytes do not fit a JPEG segment.", MetadataLoss)
        elif content:
            yield marker, prefix + content
    part_size = _MAX_CONTENT - len(_ICC) - 2
    starts = range(0, len(metadata.icc), part_size)
    for number, start in enumerate(starts, 1):
        yield APP2, _ICC + bytes([number, len(starts)]) + metadata.icc[start : start + part_size]
    for extra in metadata.extras:
        yield extra.key[0], extra.content
