"""Laying out a TIFF's directories side by side, so that a reader finds them all at the start of the file."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tifffile import DATATYPE, TIFF, TiffFormat

from tiletool.formats.metadata.directories import Value

Tags = Mapping[int, Any]  # Each is a `Value`, the tags of a subdirectory, or a list of those.


def numbers(form: TiffFormat, kind: DATATYPE, values: Any) -> Value:
    array = np.asarray(values, form.byteorder + TIFF.DATA_FORMATS[kind][1])
    return Value(kind, array.size // int(TIFF.DATA_FORMATS[kind][0]), array.tobytes())


def offsets(form: TiffFormat, values: Any) -> Value:
    return numbers(form, DATATYPE.LONG8 if form.is_bigtiff else DATATYPE.LONG, values)


def header_and_chain(form: TiffFormat, preface: bytes, chain: Sequence[Tags]) -> bytes:
    """`preface` lies between the two. The size depends on the lengths of the values alone."""
    mark = b"II" if form.byteorder == "<" else b"MM"
    header = mark + struct.pack(form.byteorder + "H", form.version)
    header += struct.pack(form.byteorder + "HH", 8, 0) if form.is_bigtiff else b""
    first = len(header) + form.offsetsize + len(preface := _even(preface))
    return header + struct.pack(form.offsetformat, first) + preface + b"".join(_chained(form, chain, first))


def _chained(form: TiffFormat, chain: Sequence[Tags], position: int) -> list[bytes]:
    parts = []
    for number, tags in enumerate(chain):
        parts.append(_packed(form, tags, position, is_last=number == len(chain) - 1))
        position += len(parts[-1])
    return parts


def _packed(form: TiffFormat, tags: Tags, position: int, is_last: bool) -> bytes:
    table, values = struct.pack(form.tagnoformat, len(tags)), bytearray()
    start = position + form.tagnosize + len(tags) * form.tagsize + form.offsetsize
    for tag, value in sorted(tags.items()):
        if not isinstance(value, Value):
            starts = []
            for part in _chained(form, value if isinstance(value, list) else [value], start + len(values)):
                starts.append(start + len(values))
                values += part
            value = offsets(form, starts)
        slot = value.content
        if len(slot) > form.offsetsize:
            slot = struct.pack(form.offsetformat, start + len(values))
            values += _even(value.content)
        table += struct.pack(form.tagheaderformat, tag, value.type, value.length, slot)
    return table + struct.pack(form.offsetformat, 0 if is_last else start + len(values)) + values


def _even(data: bytes) -> bytes:
    return data + bytes(len(data) % 2)
