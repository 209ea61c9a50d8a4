"""The segments in which a JPEG keeps its metadata."""

import struct
from collections.abc import Iterator

from tiletool.errors import MetadataLoss, warn
from tiletool.formats.metadata import exif, iptc
from tiletool.formats.metadata.directories import Directories
from tiletool.formats.pictures.jpeg_segments import APP0, APP1, APP2, APP13, COMMENT, Segment
from tiletool.tensor.description import Extra, Metadata

_MAX_CONTENT = 65_533

_JFIF = b"JFIF\0"
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_ICC = b"ICC_PROFILE\0"
_PHOTOSHOP = b"Photoshop 3.0\0"
_PICTURE_INDEX, _PICTURE_TABLE, _PREVIEW = b"MPF\0", 0xB002, 1
_GAIN_MAP = b"urn:iso:std:iso:ts:21496:-1"
_DPI_PER_UNIT = {1: 1.0, 2: 2.54}
_NO_METADATA = Metadata()


def metadata_in(segments: list[Segment]) -> Metadata:
    exif_block = xmp = photoshop = b""
    dpi, further = None, 0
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
            warn("not kept: extended XMP, such as a depth map.", MetadataLoss)
        elif marker == APP2 and content.startswith(_ICC):
            profile_parts.append(content[len(_ICC) :])
        elif marker == APP2 and content.startswith(_PICTURE_INDEX):
            further = _further_pictures(content[len(_PICTURE_INDEX) :])
        elif marker == APP13 and content.startswith(_PHOTOSHOP):
            photoshop += content[len(_PHOTOSHOP) :]
        elif marker == COMMENT:
            comments.append(Extra("JPEG", bytes([COMMENT]), content, "the comment"))
    if further and (b"hdr-gain-map" in xmp or any(content.startswith(_GAIN_MAP) for _, content in segments)):
        warn("not kept: the HDR gain map.", MetadataLoss)
    elif further:
        warn(
            "not kept: the further pictures in this JPEG, such as a gain map, a depth map or the other eye's view.",
            MetadataLoss,
        )
    # Each part of a profile starts with its own number and the count of parts.
    icc = b"".join(part[2:] for part in sorted(profile_parts))
    return Metadata(icc, exif_block, xmp, iptc.in_resources(photoshop), dpi, extras=tuple(comments))


def _further_pictures(index: bytes) -> int:
    """How many an MPO's index lists after the first, other than previews."""
    try:
        directories = Directories(index)
        table = directories.content(directories.entries(directories.first)[_PICTURE_TABLE])
        kinds = [attributes >> 16 & 0xFF for (attributes,) in struct.iter_unpack(directories.order + "I12x", table)]
    except (struct.error, KeyError):
        return 0
    return sum(kind != _PREVIEW for kind in kinds[1:])


def with_metadata(encoded: bytes, metadata: Metadata) -> bytes:
    """A freshly encoded JPEG, with the metadata placed after the encoder's own JFIF or Adobe segment."""
    if metadata == _NO_METADATA:
        return encoded
    split = 4 + int.from_bytes(encoded[4:6])
    opening = bytearray(encoded[:split])
    if metadata.dpi and opening[3] == APP0:
        struct.pack_into(">BHH", opening, 13, 1, *(min(max(round(dots), 1), 0xFFFF) for dots in metadata.dpi))
    segments = [struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content for marker, content in _stored(metadata)]
    return b"".join([opening, *segments, memoryview(encoded)[split:]])


def _stored(metadata: Metadata) -> Iterator[Segment]:
    for name, marker, prefix, content in (
        ("EXIF", APP1, exif.PREFIX, metadata.exif),
        ("XMP", APP1, _XMP, metadata.xmp),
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
