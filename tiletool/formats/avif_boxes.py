"""The boxes of an AVIF that the codecs neither show nor set: items, depth, colour space, timing and dates."""

import struct
from collections.abc import Iterator
from fractions import Fraction

from tiletool.formats.description import truncated

# Each box that holds others, and the bytes in front of those.
_CONTAINERS = {b"meta": 4, b"iref": 4, b"iinf": 6}
_CONTAINERS |= dict.fromkeys([b"iprp", b"ipco", b"moov", b"trak", b"edts", b"mdia", b"minf", b"stbl"], 0)
_IS_HIDDEN = 1
_IS_DEEP, _HAS_12_BITS, _IS_GRAY = 0x40, 0x20, 0x10


class Boxes:
    """A file's boxes. One that is too short for its kind raises `struct.error`."""

    def __init__(self, data: bytes | bytearray) -> None:
        self.data = data
        self._starts: dict[bytes, list[int]] = {}
        for kind, start in self._within(0, len(data)):
            self._starts.setdefault(kind, []).append(start)

    def _within(self, position: int, end: int, depth: int = 0) -> Iterator[tuple[bytes, int]]:
        while position + 8 <= end:
            (size, kind), start = struct.unpack_from(">I4s", self.data, position), position + 8
            if size == 1:
                size, start = int.from_bytes(self.data[start : start + 8]), start + 8
            position = position + max(size, 8) if size else end
            if position > len(self.data) and (kind == b"mdat" or kind in _CONTAINERS):
                raise truncated(len(self.data))
            yield kind, start
            if kind in _CONTAINERS and depth < len(_CONTAINERS):
                has_long_count = kind == b"iinf" and self.data[start] > 0
                yield from self._within(start + _CONTAINERS[kind] + 2 * has_long_count, position, depth + 1)

    def _all(self, kind: bytes) -> list[int]:
        """Where the content of each box of this kind starts. Colour's come before alpha's."""
        return self._starts.get(kind, [])

    def _numbers(self, layout: str, start: int) -> tuple[int, ...]:
        """The fields of a box with a version, where each `*` is as wide as that says."""
        return struct.unpack_from(">4x" + layout.replace("*", "Q" if self.data[start] else "I"), self.data, start)

    def coding(self) -> tuple[int, bool]:
        """The bits of a sample, and whether the picture is grey."""
        (flags,) = next((struct.unpack_from("2xB", self.data, start) for start in self._all(b"av1C")), (0,))
        return 8 if not flags & _IS_DEEP else 12 if flags & _HAS_12_BITS else 10, bool(flags & _IS_GRAY)

    def pictures(self) -> int:
        """How many items are pictures in their own right, and not alpha, thumbnails or the tiles of another."""
        items = set()
        for start in self._all(b"infe"):
            number, kind = struct.unpack_from(">4xH2x4s" if self.data[start] < 3 else ">4xI2x4s", self.data, start)
            if kind in (b"av01", b"grid") and not self.data[start + 3] & _IS_HIDDEN:
                items.add(number)
        code = "I" if any(self.data[start] for start in self._all(b"iref")) else "H"
        for start in (*self._all(b"auxl"), *self._all(b"thmb")):
            items.discard(struct.unpack_from(">" + code, self.data, start)[0])
        for start in self._all(b"dimg"):
            count = struct.unpack_from(f">{code}H", self.data, start)[1]
            items.difference_update(struct.unpack_from(f">{code}H{count}{code}", self.data, start)[2:])
        return len(items)

    def _color_spaces(self) -> list[int]:
        return [start + 4 for start in self._all(b"colr") if self.data[start : start + 4] == b"nclx"]

    def color_space(self) -> bytes:
        """The codes of the primaries and of the transfer curve, if it has them."""
        return next((bytes(self.data[start : start + 4]) for start in self._color_spaces()), b"")

    def durations(self, frames: int) -> list[Fraction]:
        per_second, table = self._numbers("**I", self._all(b"mdhd")[0])[2] or 1, self._all(b"stts")[0]
        durations: list[Fraction] = []
        for entry in range(self._numbers("I", table)[0]):
            count, ticks = struct.unpack_from(">II", self.data, table + 8 + 8 * entry)
            durations += [Fraction(ticks, per_second)] * min(count, frames - len(durations))
        return durations + durations[-1:] * (frames - len(durations))

    def plays(self) -> int:
        """A track repeats its edit list for as long as it lasts. Browsers repeat one without a list for ever."""
        if not (edits := self._all(b"elst")):
            return 0
        if not self.data[edits[0] + 3] & 1:
            return 1
        once, total = self._numbers("I*", edits[0])[1], self._numbers("**II*", self._all(b"tkhd")[0])[4]
        return 0 if not once or total in (2**32 - 1, 2**64 - 1) else -(-total // once)

    def set_color_space(self, codes: bytes) -> None:
        assert isinstance(self.data, bytearray)
        for start in self._color_spaces():
            self.data[start : start + 4] = codes

    def set_plays(self, plays: int) -> None:
        """For a file from libavif, whose times have 64 bits. Its dates go, since they come from the clock."""
        assert isinstance(self.data, bytearray)
        for start in (*self._all(b"mvhd"), *self._all(b"tkhd"), *self._all(b"mdhd")):
            self.data[start + 4 : start + 20] = bytes(16)
        if plays:
            total = plays * self._numbers("I*", self._all(b"elst")[0])[1]
            for kind, offset in ((b"mvhd", 24), (b"tkhd", 28)):
                for start in self._all(kind):
                    struct.pack_into(">Q", self.data, start + offset, total)
