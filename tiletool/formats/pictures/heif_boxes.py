"""The boxes of an AVIF or a HEIC that the codecs do not show: items, depth, colour space, crop and timing."""

import io
import struct
from collections.abc import Iterator
from fractions import Fraction

from tiletool.errors import InputError, truncated, warn
from tiletool.formats.pictures import av1_header

# Each box that holds others, and the bytes in front of those.
CONTAINERS = {b"meta": 4, b"iref": 4, b"iinf": 6}
CONTAINERS |= dict.fromkeys([b"iprp", b"ipco", b"moov", b"trak", b"edts", b"mdia", b"minf", b"stbl"], 0)
_IS_HIDDEN = 1
_IDENTITY_MATRIX = 0
_IS_DEEP, _HAS_12_BITS, _IS_GRAY = 0x40, 0x20, 0x10


def _fields(stream: io.BytesIO, *sizes: int) -> list[int]:
    return [int.from_bytes(stream.read(size)) for size in sizes]


class Boxes:
    """A file's boxes. One that is too short for its kind raises `struct.error`."""

    def __init__(self, data: bytes, may_overrun: bool = False) -> None:
        """With `may_overrun`, the last box may be cut short, as a video that follows the picture sometimes is."""
        self.data, self._may_overrun = data, may_overrun
        self._starts: dict[bytes, list[int]] = {}
        self._properties: list[tuple[bytes, int]] = []
        for parent, kind, start in self._within(0, len(data)):
            self._starts.setdefault(kind, []).append(start)
            if parent == b"ipco":
                self._properties.append((kind, start))

    def _within(
        self, position: int, end: int, parents: tuple[bytes, ...] = (b"",)
    ) -> Iterator[tuple[bytes, bytes, int]]:
        while position + 8 <= end:
            (size, kind), start = struct.unpack_from(">I4s", self.data, position), position + 8
            if size == 1:
                size, start = int.from_bytes(self.data[start : start + 8]), start + 8
            position = position + max(size, 8) if size else end
            if position > len(self.data) and not self._may_overrun and (kind == b"mdat" or kind in CONTAINERS):
                raise truncated(len(self.data))
            yield parents[-1], kind, start
            if kind in CONTAINERS and len(parents) <= len(CONTAINERS):
                has_long_count = kind == b"iinf" and self.data[start] > 0
                yield from self._within(
                    start + CONTAINERS[kind] + 2 * has_long_count, min(position, end), (*parents, kind)
                )

    def _all(self, kind: bytes) -> list[int]:
        """Where the content of each box of this kind starts. Colour's come before alpha's."""
        return self._starts.get(kind, [])

    def _numbers(self, layout: str, start: int) -> tuple[int, ...]:
        """The fields of a box with a version, where each `*` is as wide as that says."""
        return struct.unpack_from(">4x" + layout.replace("*", "Q" if self.data[start] else "I"), self.data, start)

    def _of_picture(self, kind: bytes) -> list[int]:
        """Where each property of this kind starts that belongs to the primary item, and not to a thumbnail or such."""
        numbers: list[int] = []
        wanted = self._primary_item()
        for table in self._all(b"ipma"):
            entry, position = struct.Struct(">IB" if self.data[table] else ">HB"), table + 8
            code, mask = ("H", 0x7FFF) if self.data[table + 3] & 1 else ("B", 0x7F)
            for _ in range(self._numbers("I", table)[0]):
                item, count = entry.unpack_from(self.data, position)
                links = struct.unpack_from(f">{count}{code}", self.data, position + entry.size)
                numbers += [link & mask for link in links if item == wanted]
                position += entry.size + count * struct.calcsize(code)
        return [start for number, (own, start) in enumerate(self._properties, 1) if own == kind and number in numbers]

    def has(self, kind: bytes) -> bool:
        return kind in self._starts

    def crop(self, height: int, width: int) -> tuple[slice, slice]:
        """The rows and columns of the clean aperture, which is cut before the picture is turned or mirrored."""
        for start in self._of_picture(b"clap"):
            fields = struct.unpack_from(">IIIIiIiI", self.data, start)
            if all(fields[1::2]):
                across, down, right, lower = map(Fraction, fields[::2], fields[1::2])
                # The offsets are from the middle of the picture to the middle of the crop.
                top, left = (height - down) / 2 + lower, (width - across) / 2 + right
                if down >= 1 and across >= 1 and 0 <= top <= height - down and 0 <= left <= width - across:
                    return slice(int(top), int(top) + int(down)), slice(int(left), int(left) + int(across))
        return slice(0, height), slice(0, width)  # Viewers ignore a crop that is not within the picture.

    def coding(self) -> tuple[int, bool]:
        """The bits of a sample, and whether the picture is grey."""
        codings = self._of_picture(b"av1C") or self._all(b"av1C")  # A grid has none of its own.
        (flags,) = next((struct.unpack_from("2xB", self.data, start) for start in codings), (0,))
        return 8 if not flags & _IS_DEEP else 12 if flags & _HAS_12_BITS else 10, bool(flags & _IS_GRAY)

    def _items(self) -> Iterator[tuple[int, int, bytes]]:
        """Where each item's entry starts, its number and its kind."""
        for start in self._all(b"infe"):
            number, kind = struct.unpack_from(">4xH2x4s" if self.data[start] < 3 else ">4xI2x4s", self.data, start)
            yield start, number, kind

    def without_damaged_exif(self) -> bytes:
        """The file, with such an item disguised. libavif would refuse the picture for it, and viewers show that."""
        data = self.data
        for start, number, kind in self._items():
            if kind == b"Exif" and (position := self._position(number)) < len(data):
                offset = int.from_bytes(data[position : position + 4])
                if not data.startswith((b"II*\0", b"MM\0*"), position + 4 + offset):
                    warn("the EXIF data is damaged and is left out.")
                    data = data[:start] + data[start:].replace(kind, b"none", 1)
        return data

    def pictures(self) -> int:
        """How many items are pictures in their own right, and not alpha, thumbnails or the tiles of another."""
        items = set()
        for start, number, kind in self._items():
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
        return [start + 4 for start in self._of_picture(b"colr") if self.data[start : start + 4] == b"nclx"]

    def color_space(self) -> tuple[int, ...]:
        """The codes of the primaries and of the transfer curve, if it has them."""
        return next((struct.unpack_from(">xBxB", self.data, start) for start in self._color_spaces()), ())

    def is_lossless(self) -> bool:
        """Colour must be stored as RGB, which encoders do for no other reason. Grey must have no quantizer."""
        if self.coding()[1]:
            return av1_header.is_lossless(memoryview(self.data)[self._position(self._primary_item()) :])
        return any(
            struct.unpack_from(">4xH", self.data, start)[0] == _IDENTITY_MATRIX for start in self._color_spaces()
        )

    def _primary_item(self) -> int | None:
        return next((self._numbers("I" if self.data[start] else "H", start)[0] for start in self._all(b"pitm")), None)

    def _extents(self) -> Iterator[tuple[int, list[range]]]:
        """Each item whose data is given as places in the file, with those."""
        for start in self._all(b"iloc"):
            stream, version = io.BytesIO(self.data), self.data[start]
            stream.seek(start + 4)
            offset_size, length_size, base_size, index_size = (int(digit, 16) for digit in stream.read(2).hex())
            item_size, index_size = 2 if version < 2 else 4, index_size if version else 0
            for _ in range(int.from_bytes(stream.read(item_size))):
                item, method, _, base, count = _fields(stream, item_size, 2 if version else 0, 2, base_size, 2)
                count = count if offset_size or length_size else min(count, 1)  # or they would take no bytes to list
                listed = [_fields(stream, index_size, offset_size, length_size) for _ in range(count)]
                if listed and not method:
                    yield item, [range(base + offset, base + offset + length) for _, offset, length in listed]

    def _position(self, wanted: int | None) -> int:
        """Where an item's data starts, or the end if that is not given as a position in the file."""
        return next((parts[0].start for item, parts in self._extents() if item == wanted), len(self.data))

    def check_hevc_items(self) -> None:
        """libheif paints a tile green if it cannot decode it, and says nothing."""
        coded = {number for _, number, kind in self._items() if kind == b"hvc1"}
        for item, parts in self._extents():
            if max(part.stop for part in parts) > len(self.data):
                raise truncated(len(self.data))
            if item in coded:
                # An empty extent stands for the rest of the file. Each unit of HEVC follows its length, in four bytes.
                units = b"".join(self.data[part.start : part.stop if part else None] for part in parts)
                position = 0
                while length := int.from_bytes(units[position : position + 4]):
                    position += 4 + length
                if not 0 < position <= len(units):
                    raise InputError("the HEIC is damaged: one of its coded pictures is blank or cut short.")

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
