"""Completing an AVIF that libavif has just written with what its bindings do not set: metadata, colour and timing."""

import itertools
import struct
from dataclasses import dataclass, field

from tiletool.formats.metadata import exif
from tiletool.formats.pictures.heif_boxes import CONTAINERS
from tiletool.tensor.description import Metadata

_CONTAINERS = CONTAINERS | {b"file": 0, b"stsd": 8, b"av01": 78}
_PICTURE = 1  # libavif's number for the primary item
_IS_ESSENTIAL = 0x80
# For each EXIF orientation, the quarter turns to the left and then the mirror's axis, where 0 swaps top and bottom.
_TRANSFORMS = {2: (0, 1), 3: (2, None), 4: (0, 0), 5: (1, 0), 6: (3, None), 7: (3, 0), 8: (1, None)}
_LOCATION = struct.Struct(">HHHII")  # as libavif lays it out: item, file, count of extents, offset and length
_OFFSETS = {b"iloc": (14, _LOCATION.size), b"stco": (8, 4)}  # where a table's first lies, and the step to the next


@dataclass
class _Node:
    kind: bytes
    fields: bytes
    children: list["_Node"] = field(default_factory=list)

    def __bytes__(self) -> bytes:
        content = b"".join([self.fields, *map(bytes, self.children)])
        return struct.pack(">I4s", 8 + len(content), self.kind) + content

    def all(self, *kinds: bytes) -> list["_Node"]:
        """In the file's order, in which the still picture's come before a track's, and colour's before alpha's."""
        return [self] * (self.kind in kinds) + [found for child in self.children for found in child.all(*kinds)]

    def set(self, offset: int, content: bytes) -> None:
        self.fields = self.fields[:offset] + content + self.fields[offset + len(content) :]


def _parsed(kind: bytes, content: bytes) -> _Node:
    node = _Node(kind, content[: (position := _CONTAINERS.get(kind, len(content)))])
    while position < len(content):
        size, kind = struct.unpack_from(">I4s", content, position)
        node.children.append(_parsed(kind, content[position + 8 : position + size]))
        position += size
    return node


def completed(encoded: bytes, metadata: Metadata, codes: bytes, milliseconds: list[int], plays: int) -> bytes:
    """`codes` are those of the primaries and the curve, if any. A still picture has no `milliseconds`."""
    file = _parsed(b"file", encoded)
    for color in file.all(b"colr") if codes else ():
        color.set(4, struct.pack(">HH", *codes))
    if milliseconds:
        _set_timing(file, milliseconds, plays)
    _add_properties(file, metadata)
    appended = _add_items(file, metadata, len(encoded))
    growth = len(bytes(file)) - 8 - len(encoded)  # by which the data behind the headers moves
    for table in file.all(*_OFFSETS):
        first, step = _OFFSETS[table.kind]
        for place in range(first, len(table.fields), step):
            table.set(place, (int.from_bytes(table.fields[place : place + 4]) + growth).to_bytes(4))
    file.all(b"mdat")[0].fields += appended
    return bytes(file)[8:]


def _set_timing(file: _Node, milliseconds: list[int], plays: int) -> None:
    """A track repeats its edit list for as long as it lasts. The dates go, since they come from the clock."""
    once = sum(milliseconds)
    total = plays * once or 2**64 - 1
    runs = [struct.pack(">II", len(list(frames)), ticks) for ticks, frames in itertools.groupby(milliseconds)]
    for header in file.all(b"mvhd", b"mdhd"):
        header.set(4, struct.pack(">16xIQ", 1000, total if header.kind == b"mvhd" else once))
    for track in file.all(b"trak"):
        track.all(b"tkhd")[0].set(4, bytes(16))
        track.all(b"tkhd")[0].set(28, total.to_bytes(8))
        track.all(b"elst")[0].set(8, once.to_bytes(8))
        track.all(b"stts")[0].fields = len(runs).to_bytes(8) + b"".join(runs)


def _add_properties(file: _Node, metadata: Metadata) -> None:
    """A profile and the orientation are properties of the picture, and of its track."""
    turns, axis = _TRANSFORMS.get(exif.orientation_of(metadata.exif), (0, None))
    added = [_Node(b"colr", b"prof" + metadata.icc)] if metadata.icc else []
    added += [_Node(b"irot", bytes([turns]))] if turns else []
    added += [] if axis is None else [_Node(b"imir", bytes([axis]))]
    properties, table = file.all(b"ipco", b"ipma")
    numbered = enumerate(added, len(properties.children) + 1)
    links = bytes(number | _IS_ESSENTIAL * (node.kind != b"colr") for number, node in numbered)
    end = 11 + table.fields[10]  # The picture's entry is the first: its number, a count, and that many links.
    table.fields = table.fields[:end] + links + table.fields[end:]
    table.set(10, bytes([table.fields[10] + len(links)]))
    for holder in (properties, *file.all(b"av01")[:1]):
        holder.children += added


def _add_items(file: _Node, metadata: Metadata, end: int) -> bytes:
    """EXIF and XMP are items that describe the picture, and its track. Their content is to follow the file's `end`."""
    contents = {b"Exif\0": metadata.exif and bytes(4) + metadata.exif, b"mime\0application/rdf+xml\0": metadata.xmp}
    if not (contents := {kind: content for kind, content in contents.items() if content}):
        return b""
    meta = file.all(b"meta")[0]
    if not meta.all(b"iref"):
        meta.children.append(_Node(b"iref", bytes(4)))
    for track in file.all(b"trak")[:1]:
        tables = [_Node(b"iloc", meta.all(b"iloc")[0].fields[:6] + bytes(2)), _Node(b"iinf", bytes(6))]
        track.children.append(_Node(b"meta", bytes(4), [*meta.all(b"hdlr"), *tables]))
    for item, (kind, content) in enumerate(contents.items(), len(meta.all(b"infe")) + 1):
        meta.all(b"iref")[0].children.append(_Node(b"cdsc", struct.pack(">HHH", item, 1, _PICTURE)))
        for locations, entries in zip(file.all(b"iloc"), file.all(b"iinf"), strict=True):
            entries.children.append(_Node(b"infe", struct.pack(">B3xHH", 2, item, 0) + kind))
            locations.fields += _LOCATION.pack(item, 0, 1, end, len(content))
            entries.set(4, count := len(entries.children).to_bytes(2))
            locations.set(6, count)
        end += len(content)
    return b"".join(contents.values())
