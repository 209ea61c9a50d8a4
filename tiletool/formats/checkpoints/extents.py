"""Checks of what a header says about its tensors' shapes and places."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tiletool.errors import InputError, truncated
from tiletool.formats.checkpoints.files import Entry

MAX_RANK = 32
MAX_NAME = 4096
_MAX_VALUES = 1 << 48
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")  # Controls, and what was not UTF-8.


def checked_shape(shape: Any, owner: str) -> tuple[int, ...]:
    if type(shape) is not list or not all(type(size) is int and size >= 0 for size in shape):
        raise InputError(f"the shape of {owner} is not a list of sizes.")
    if len(shape) > MAX_RANK:
        raise InputError(f"{owner} has {len(shape):,} axes, over the limit of {MAX_RANK}.")
    # Zeros are left out, since an empty tensor takes no room in the file whatever its other sizes are.
    if math.prod(filter(None, shape)) > _MAX_VALUES:
        raise InputError(f"the shape of {owner} is damaged: it has more than 2^48 values.")
    return tuple(shape)


def check_name(name: str) -> None:
    if len(name) > MAX_NAME:
        raise InputError(f"a tensor's name has {len(name):,} characters, over the limit of {MAX_NAME:,}.")
    if _UNPRINTABLE.search(name):
        raise InputError(f"the tensor name {name!r} is not printable text.")


def check_extents(entries: Mapping[str, Entry], file_size: int) -> None:
    end, previous = 0, ""
    for start, stop, name in sorted((entry.start, entry.start + entry.size, name) for name, entry in entries.items()):
        if start > file_size:
            raise InputError(f"the file ends after {file_size:,} bytes, and tensor {name} starts at byte {start:,}.")
        if stop > file_size:
            raise truncated(file_size, f"tensor {name}")
        if start < stop:
            if start < end:
                raise InputError(f"the header is damaged: tensors {previous} and {name} overlap.")
            end, previous = stop, name


def merged(headers: Iterable[Mapping[str, Entry]], way_out: str = "") -> dict[str, Entry]:
    """The tensors of a model's several files, of which no two may share a name."""
    entries: dict[str, Entry] = {}
    for header in headers:
        for name, entry in header.items():
            if name in entries:
                raise InputError(f"tensor {name} is in both {entries[name].file.name} and {entry.file.name}.{way_out}")
            entries[name] = entry
    return entries
