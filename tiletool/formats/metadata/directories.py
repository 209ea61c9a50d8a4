"""Tag directories of classic TIFF, which is also the structure of an EXIF block.

Pillow reads them too, but it takes longer to import than a small picture takes to resize.
"""

import contextlib
import mmap
import struct
from collections.abc import Container
from typing import NamedTuple, TypeAlias

Buffer = bytes | bytearray | mmap.mmap

SHORT, LONG, RATIONAL = 3, 4, 5
MAKER_NOTE = 37500
EXIF_DIRECTORY, GPS_DIRECTORY, INTEROPERABILITY_DIRECTORY = 34665, 34853, 40965
SUBDIRECTORIES = frozenset({EXIF_DIRECTORY, GPS_DIRECTORY, INTEROPERABILITY_DIRECTORY})
_TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 129: 1}
_ENTRY_SIZE = 12
_MAKERS_HEADERS = (0, 6, 8, 10, 12)  # the lengths of what makers put in front of their own directory


class TagEntry(NamedTuple):
    """One tag as stored: `slot` holds its value if that fits four bytes, and otherwise the value's position."""

    type: int
    length: int
    slot: bytes
    position: int = 0  # of the entry itself


class Value(NamedTuple):
    type: int
    length: int
    content: bytes
    position: int | None = None  # where the content lies already, if it is not to be stored with its directory


Tree: TypeAlias = dict[int, "Value | Tree"]


class Directories:
    """A reader of the directories in `data`. Damage raises `struct.error`."""

    def __init__(self, data: Buffer) -> None:
        if data[:2] not in (b"II", b"MM"):
            raise struct.error("no byte order mark")
        self.data = data
        self.order = "<" if data[:2] == b"II" else ">"
        self.first = self.long_at(4)

    def long_at(self, position: int) -> int:
        return int(struct.unpack_from(self.order + "I", self.data, position)[0])

    def link_position(self, directory: int) -> int:
        """Where the directory at this position stores the position of the next one."""
        return directory + 2 + _ENTRY_SIZE * int(struct.unpack_from(self.order + "H", self.data, directory)[0])

    def entries(self, directory: int) -> dict[int, TagEntry]:
        table = self.data[directory + 2 : self.link_position(directory)]
        return {
            tag: TagEntry(kind, length, slot, directory + 2 + _ENTRY_SIZE * index)
            for index, (tag, kind, length, slot) in enumerate(struct.iter_unpack(self.order + "HHI4s", table))
        }

    def number(self, entry: TagEntry) -> int:
        """The first value of a whole-number entry."""
        return int(struct.unpack_from(self.order + ("H" if entry.type == SHORT else "I"), entry.slot)[0])

    def tree(self, directory: int, tags: Container[int] | None = None, depth: int = 2) -> Tree:
        """The values of these tags (default: all), with the subdirectories that they point to.

        Left out are a maker's note that would break if it moved, and an entry that points past the end, as editors
        leave them when they remove something.
        """
        tree: Tree = {}
        for tag, entry in self.entries(directory).items():
            if (tags is not None and tag not in tags) or entry.type not in _TYPE_SIZES:
                continue
            with contextlib.suppress(struct.error):
                if tag in SUBDIRECTORIES:
                    if depth and self.number(entry):
                        tree[tag] = self.tree(self.number(entry), depth=depth - 1)
                elif not is_anchored(tag, content := self.content(entry), self.number(entry), self.order):
                    tree[tag] = Value(entry.type, entry.length, content)
        return tree

    def content(self, entry: TagEntry) -> bytes:
        size = entry.length * _TYPE_SIZES.get(entry.type, 0)
        if size <= 4:
            return entry.slot[:size]
        start = self.long_at(entry.position + 8)
        if start + size > len(self.data):
            raise struct.error("a value lies past the end")
        return bytes(self.data[start : start + size])


def is_anchored(tag: int, content: bytes, position: int, order: str) -> bool:
    """Whether this is a maker's note with a directory whose positions count from outside it, so that it cannot move."""
    for header in _MAKERS_HEADERS if tag == MAKER_NOTE else ():
        with contextlib.suppress(struct.error):
            end = header + 2 + _ENTRY_SIZE * struct.unpack_from(order + "H", content, header)[0]
            entries = list(struct.iter_unpack(order + "2xHII", content[header + 2 : end]))
            if end <= len(content) and all(kind in _TYPE_SIZES for kind, _, _ in entries):
                far = [start - position for kind, length, start in entries if length * _TYPE_SIZES[kind] > 4]
                return bool(far) and end <= min(far) < len(content)
    return False


def packed(tree: Tree, order: str, position: int) -> bytes:
    """A directory and its values, for storing at an even `position`."""
    table = [struct.pack(order + "H", len(tree))]
    heap = bytearray()
    heap_position = position + 2 + _ENTRY_SIZE * len(tree) + 4
    for tag, item in sorted(tree.items()):
        free = heap_position + len(heap)
        if isinstance(item, dict):
            entry = TagEntry(LONG, 1, struct.pack(order + "I", free))
            heap += packed(item, order, free)
        elif item.position is not None:
            entry = TagEntry(item.type, item.length, struct.pack(order + "I", item.position))
        elif len(item.content) <= 4:
            entry = TagEntry(item.type, item.length, item.content)
        else:
            entry = TagEntry(item.type, item.length, struct.pack(order + "I", free))
            heap += item.content + bytes(len(item.content) % 2)
        table.append(struct.pack(order + "HHI4s", tag, entry.type, entry.length, entry.slot))
    return b"".join([*table, bytes(4), heap])
