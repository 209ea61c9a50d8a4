"""The header of a safetensors file: each tensor's type, shape and place."""

import math
from functools import lru_cache
from typing import Any

from tiletool.errors import InputError, truncated
from tiletool.formats.checkpoints.entry_types import TYPES
from tiletool.formats.checkpoints.extents import check_extents, check_name, checked_shape
from tiletool.formats.checkpoints.files import Entry, File
from tiletool.formats.checkpoints.json_text import read_object

_LENGTH_SIZE = 8
_MAX_TYPE_NAME = 32


@lru_cache(maxsize=8)
def read_header(file: File) -> dict[str, Entry]:
    if file.size < _LENGTH_SIZE:
        raise truncated(file.size, "its header")
    length = int.from_bytes(file.read(0, _LENGTH_SIZE), "little")
    if (data_start := _LENGTH_SIZE + length) > file.size:
        raise truncated(file.size, f"a header of {length:,} bytes")
    listed = read_object(file, _LENGTH_SIZE, length, "the header", has_unique_keys=True)
    listed.pop("__metadata__", None)
    entries = {name: _entry(file, data_start, name, fields) for name, fields in listed.items()}
    check_extents(entries, file.size)
    return entries


def _entry(file: File, data_start: int, name: str, fields: Any) -> Entry:
    check_name(name)
    match fields:
        case {"dtype": str(code), "shape": sizes, "data_offsets": [int(start), int(stop)]} if (
            0 <= start <= stop < 1 << 64 and code.isidentifier() and len(code) <= _MAX_TYPE_NAME
        ):
            shape = checked_shape(sizes, f"tensor {name}")
        case _:
            raise InputError(f"the header is damaged: tensor {name} needs a dtype, a shape and two rising offsets.")
    if code in TYPES and (needed := math.prod(shape) * TYPES[code][1]) != stop - start:
        raise InputError(f"tensor {name} has {stop - start:,} bytes, and {code} of shape {shape} takes {needed:,}.")
    return Entry(file, code, shape, data_start + start, stop - start)
