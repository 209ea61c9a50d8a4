"""Ultra HDR: a second JPEG after a photo says how much brighter each part may be shown. An index lists both."""

import re
import struct

from tiletool.errors import InputError
from tiletool.formats.metadata.directories import Directories
from tiletool.formats.pictures.jpeg_segments import APP1, APP2, XMP_PREFIX, end_of_metadata, packed_segment, read_header
from tiletool.tensor.description import Extra, Metadata

PICTURE_INDEX, ISO_GAINS = b"MPF\0", b"urn:iso:std:iso:ts:21496:-1\0"

_NAMESPACE = "http://ns.adobe.com/hdr-gain-map/1.0/"
_VERSION, _PICTURE_COUNT, _PICTURE_TABLE, _PREVIEW, _PRIMARY = 0xB000, 0xB001, 0xB002, 1, 3
_EMPTY_XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="%b"></rdf:RDF></x:xmpmeta>'
_RDF = b"http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_ITEM = '<rdf:li rdf:parseType="Resource"><Container:Item Item:Mime="image/jpeg" Item:Semantic={}/></rdf:li>'


def further_pictures(data: bytes, index: bytes) -> list[memoryview]:
    """Those that the index lists after the first, other than previews."""
    start = data.index(index) + len(PICTURE_INDEX)
    try:
        directories = Directories(index[len(PICTURE_INDEX) :])
        table = directories.content(directories.entries(directories.first)[_PICTURE_TABLE])
        _, *entries = struct.iter_unpack(directories.order + "III4x", table)
    except (struct.error, KeyError, ValueError):
        return []
    return [
        memoryview(data)[start + at : start + at + size] for kind, size, at in entries if kind >> 16 & 0xFF != _PREVIEW
    ]


def is_gain_map(picture: memoryview) -> bool:
    """And whole."""
    try:
        return (
            bytes(picture[:2]) == b"\xff\xd8"
            and b"\xff\xd9" in bytes(picture[-16:])
            and any(_curves_in(bytes(picture)))
        )
    except InputError:
        return False


def metadata_of(picture: bytes) -> Metadata:
    """Only what says how the gains apply."""
    from tiletool.formats.metadata import xmp

    packet, standard = _curves_in(picture)
    extras = (Extra("JPEG", bytes([APP2]), standard, None),) if standard else ()
    return Metadata(xmp=packet and xmp.only_in(packet, _NAMESPACE), extras=extras)


def _curves_in(picture: bytes) -> tuple[bytes, bytes]:
    """As Adobe's XMP, and as ISO 21496's segment. Either may be empty."""
    contents = {content: marker for marker, content in read_header(picture)[1]}
    packets = (each for each, marker in contents.items() if marker == APP1 and _NAMESPACE.encode() in each)
    return next(packets, b"").removeprefix(XMP_PREFIX), next(
        (each for each in contents if each.startswith(ISO_GAINS)), b""
    )


def listed_in(xmp: bytes, size: int) -> bytes:
    """The photo's XMP, which then tells of a gain map of this many bytes."""
    items = _ITEM.format('"Primary"') + _ITEM.format(f'"GainMap" Item:Length="{size}"')
    description = (
        f'<rdf:Description rdf:about="" xmlns:rdf="{_RDF.decode()}" xmlns:hdrgm="{_NAMESPACE}" hdrgm:Version="1.0" '
        'xmlns:Container="http://ns.google.com/photos/1.0/container/" '
        'xmlns:Item="http://ns.google.com/photos/1.0/container/item/">'
        f"<Container:Directory><rdf:Seq>{items}</rdf:Seq></Container:Directory></rdf:Description>"
    )
    end = re.search(rb"</\w+:RDF>", xmp)
    return xmp[: end.start()] + description.encode() + xmp[end.start() :] if end else listed_in(_EMPTY_XMP % _RDF, size)


def joined(photo: bytes, gains: bytes) -> bytes:
    """One file of the two."""
    split, standard = end_of_metadata(photo), _curves_in(gains)[1]
    # The photo's own segment of that standard has only the two numbers of its version.
    opening = photo[:split] + (standard and packed_segment(APP2, standard[: len(ISO_GAINS) + 4]))
    tags = (_VERSION, 7, 4, int.from_bytes(b"0100")), (_PICTURE_COUNT, 4, 1, 2), (_PICTURE_TABLE, 7, 32, 50)
    directory = (
        b"MM\0*" + struct.pack(">IH", 8, len(tags)) + b"".join(struct.pack(">HHII", *tag) for tag in tags) + bytes(4)
    )
    start = len(directory) + 32 + len(photo) - split  # of the gains, counted from the directory
    size = len(opening) + 4 + len(PICTURE_INDEX) + start
    table = struct.pack(">III4xIII4x", _PRIMARY << 16, size, 0, 0, len(gains), start)
    return b"".join([opening, packed_segment(APP2, PICTURE_INDEX + directory + table), photo[split:], gains])
