"""The marker segments in front of a JPEG's coded data."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tiletool.errors import InputError
from tiletool.formats.description import truncated

APP0, APP1, APP2, APP13, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xFE
_START_OF_SCAN = 0xDA
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE_MARKERS = frozenset({0xC2, 0xCA})
_MARKERS_WITHOUT_CONTENT = frozenset({0x00, 0x01, *range(0xD0, 0xDA)})

Segment = tuple[int, bytes]


class Frame(NamedTuple):
    bits: int
    height: int
    width: int
    components: int
    is_progressive: bool


def read_header(data: bytes) -> tuple[Frame, list[Segment]]:
    """The frame header, and the segments that may hold metadata."""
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
    return frame, described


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
