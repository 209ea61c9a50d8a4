"""EXIF's tags in a TIFF's own directories, classic or big. tifffile cannot write their subdirectories."""

import io
import struct
from collections.abc import Container, Mapping
from typing import BinaryIO

from tifffile import DATATYPE, TIFF, TiffFormat

from tiletool.formats.metadata.directories import SUBDIRECTORIES, Tree, Value, is_anchored

_CLASSIC_TYPES = range(1, 14)  # an EXIF block has no 64-bit integers


def read_tree(file: BinaryIO, form: TiffFormat, directory: int, tags: Container[int] | None, depth: int = 2) -> Tree:
    """The values of these tags (None: all), with the subdirectories that they point to. Damage is a `struct.error`."""
    tree: Tree = {}
    for tag, entry in _entries(file, form, directory).items():
        _, kind, length, slot = struct.unpack(form.tagheaderformat, entry)
        if tags is not None and tag not in tags:
            continue
        if tag in SUBDIRECTORIES:
            is_wide = kind in (DATATYPE.LONG8, DATATYPE.IFD8)
            if depth and (position := struct.unpack_from(form.byteorder + ("Q" if is_wide else "I"), slot)[0]):
                tree[tag] = read_tree(file, form, position, None, depth - 1)
        elif kind in _CLASSIC_TYPES:
            size = length * struct.calcsize("=" + TIFF.DATA_FORMATS[kind])
            [position] = struct.unpack(form.offsetformat, slot)
            content = slot[:size] if size <= len(slot) else _read(file, position, size)
            if not is_anchored(tag, content, position, form.byteorder):
                tree[tag] = Value(kind, length, content)
    return tree


def add_to_first_page(file: BinaryIO, form: TiffFormat, tags: Tree) -> None:
    """Append a copy of the first directory with more tags, and point the header at it."""
    [first] = struct.unpack(form.offsetformat, _read(file, form.offsetsize, form.offsetsize))
    entries = _entries(file, form, first)
    position = _append_directory(file, form, tags, entries, link=file.read(form.offsetsize))
    file.seek(form.offsetsize)
    file.write(position)


def _entries(file: BinaryIO, form: TiffFormat, directory: int) -> dict[int, bytes]:
    """Each tag's entry as stored. The file is left at the link to the next directory."""
    [count] = struct.unpack(form.tagnoformat, _read(file, directory, form.tagnosize))
    table = _read(file, directory + form.tagnosize, count * form.tagsize)
    entries = (table[start : start + form.tagsize] for start in range(0, len(table), form.tagsize))
    return {struct.unpack_from(form.byteorder + "H", entry)[0]: entry for entry in entries}


def _read(file: BinaryIO, position: int, size: int) -> bytes:
    if position + size > file.seek(0, io.SEEK_END):
        raise struct.error("a value lies past the end")
    file.seek(position)
    return file.read(size)


def _append_directory(file: BinaryIO, form: TiffFormat, tags: Tree, kept: Mapping[int, bytes], link: bytes) -> bytes:
    entries = dict(kept)
    for tag in sorted(tags.keys() - kept.keys()):
        if isinstance(item := tags[tag], dict):
            kind = DATATYPE.IFD8 if form.is_bigtiff else DATATYPE.LONG
            fields = (int(kind), 1, _append_directory(file, form, item, {}, bytes(form.offsetsize)))
        else:
            slot = item.content if len(item.content) <= form.offsetsize else _append(file, form, item.content)
            fields = (item.type, item.length, slot)
        entries[tag] = struct.pack(form.tagheaderformat, tag, *fields)
    table = b"".join(entries[tag] for tag in sorted(entries))
    return _append(file, form, struct.pack(form.tagnoformat, len(entries)) + table + link)


def _append(file: BinaryIO, form: TiffFormat, data: bytes) -> bytes:
    """Store `data` at an even position, and give that as the file spells it."""
    end = file.seek(0, io.SEEK_END)
    file.write(bytes(end % 2) + data)
    return struct.pack(form.offsetformat, end + end % 2)
