"""A JPEG's marker segments: its frame header, its metadata, and where its scans lie."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from tiletool.errors import InputError, truncated

APP0, APP1, APP2, APP13, COMMENT = 0xE0, 0xE1, 0xE2, 0xED, 0xFE
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_END_OF_IMAGE, _START_OF_SCAN, _NUMBER_OF_LINES = 0xD9, 0xDA, 0xDC
_FRAME_MARKERS = frozenset({0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA})
_UNSUPPORTED = {
    **dict.fromkeys([0xC5, 0xC6, 0xC7, 0xCD, 0xCE, 0xCF, 0xDE], "a hierarchical JPEG"),
    0xCB: "a lossless JPEG with arithmetic coding",
    0xF7: "a JPEG-LS file",
}
# Whatever else follows 0xFF is coded data, padding or a restart, and libjpeg skips stray bytes between segments.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_COEFFICIENTS = range(64)

Segment = tuple[int, bytes]


class FrameHeader(NamedTuple):
    marker: int
    bits: int
    height: int
    width: int
    components: int
    position: int  # of the header's content

    @property
    def is_progressive(self) -> bool:
        return self.marker in (0xC2, 0xCA)

    @property
    def is_lossless(self) -> bool:
        return self.marker == 0xC3

    @property
    def is_arithmetic(self) -> bool:
        return self.marker >= 0xC9


def read_header(data: bytes) -> tuple[FrameHeader, list[Segment]]:
    """The frame header, and the segments that may hold metadata."""
    frames: list[FrameHeader] = []
    described: list[Segment] = []
    for marker, start, end in _segments(data):
        if marker == _START_OF_SCAN:
            break
        if marker in _UNSUPPORTED:
            raise InputError(f"this is {_UNSUPPORTED[marker]}, which cannot be read. Convert it first.")
        if marker in _FRAME_MARKERS and end - start >= 6:
            bits, height, width, components = struct.unpack_from(">BHHB", data, start)
            frames.append(FrameHeader(marker, bits, height, width, components, start))
        elif marker >= APP0:
            described.append((marker, data[start:end]))
    else:
        raise truncated(len(data), "its header")
    if len(frames) != 1:
        raise InputError(f"the JPEG is damaged: it has {'several frame headers' if frames else 'no frame header'}.")
    return frames[0], described


def coefficient_bytes(data: bytes, frame: FrameHeader) -> int:
    """What libjpeg holds of a progressive picture until its last scan, however much it shrinks it."""
    factors = data[frame.position + 7 : frame.position + 7 + 3 * frame.components : 3]
    blocks = [(each >> 4) * (each & 0xF) for each in factors]
    return 2 * frame.height * frame.width * sum(blocks) // max([1, *blocks]) * frame.is_progressive


def with_height_in_header(data: bytes, frame: FrameHeader) -> tuple[bytes, FrameHeader]:
    """A scanner may state the height only after the first scan, where libjpeg does not look for it."""
    for marker, start, end in _segments(data):
        if marker == _NUMBER_OF_LINES and end - start == 2:
            patched = data[: frame.position + 1] + data[start:end] + data[frame.position + 3 :]
            return patched, frame._replace(height=int.from_bytes(data[start:end]))
    raise InputError("the JPEG is damaged or cut short: it does not state its height.")


def through_last_scan(data: bytes, frame: FrameHeader) -> bytes:
    """The file up to the end of its coded data. Without an end marker, it must have begun every scan that it needs."""
    finished: set[tuple[int, int]] = set()  # the components' coefficients that have their last bit
    last_scan, is_terminated = 0, False
    for marker, start, end in _segments(data):
        if is_terminated := marker == _END_OF_IMAGE:
            break
        if marker == _START_OF_SCAN and end - start >= 4:
            last_scan, (first, last, approximation) = end, data[end - 3 : end]
            band = range(first, 0 if approximation & 0xF else last + 1) if frame.is_progressive else _COEFFICIENTS
            finished.update((component, number) for component in data[start + 1 : end - 3 : 2] for number in band)
    # Arithmetic coding may stop at any byte, so only the marker shows that none is missing.
    if not is_terminated and (frame.is_arithmetic or len(finished) < frame.components * len(_COEFFICIENTS)):
        raise truncated(len(data))
    following = _MARKER.search(data, last_scan)
    return data[: following.start() if following else None].rstrip(b"\xff")


def packed_segment(marker: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def end_of_metadata(data: bytes) -> int:
    return next(start - 4 for marker, start, _ in _segments(data) if marker < APP0)


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each marker, with the range of its content, as far as the file goes."""
    position = 2
    while found := _MARKER.search(data, position):
        marker, start = found[0][1], found.end()
        position = start if marker == _END_OF_IMAGE else start + int.from_bytes(data[start : start + 2])
        if position > len(data):
            return
        yield marker, start + 2, position
