"""Writes a safetensors file, a run at a time."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from tiletool.errors import InputError
from tiletool.formats.checkpoints.entry_types import BY_NUMPY_NAME
from tiletool.formats.checkpoints.extents import check_name
from tiletool.formats.checkpoints.files import MAX_HEADER
from tiletool.runtime.raw import bytes_of
from tiletool.runtime.threads import in_turns
from tiletool.tensor.boxes import Runs
from tiletool.tensor.description import Description


class _Listed(NamedTuple):
    name: str
    description: Description
    runs: Runs


def write_named(file: BinaryIO, tensors: Iterable[tuple[str, Description, Runs]]) -> None:
    listed = [_Listed(*tensor) for tensor in tensors]
    # Openers map the file, so each tensor must start at a multiple of its type's size, and gaps are not allowed.
    # Those that would push a wider type out of line go last.
    widest = max((tensor.description.dtype.itemsize for tensor in listed), default=1)
    stored = sorted(listed, key=lambda tensor: -math.gcd(widest, tensor.description.nbytes))
    header = _header(listed, stored)
    # Writing takes as long as decoding does, so each run is written while the next is made.
    for _ in in_turns(file.write, _parts(header, stored), ahead=1):
        pass


def _parts(header: bytes, tensors: Sequence[_Listed]) -> Iterator[bytes | memoryview]:
    unsent = [header]
    for name, description, runs in tensors:
        size = 0
        for run in runs:
            while unsent:  # with the first run, so that an early failure sends nothing down a pipe
                yield unsent.pop()
            size += run.nbytes
            yield bytes_of(run)
        assert size == description.nbytes, f"{name} has {size} bytes, and the header says {description.nbytes}"
    yield from unsent


def _header(listed: Sequence[_Listed], stored: Sequence[_Listed]) -> bytes:
    entries: dict[str, Any] = {"__metadata__": {"format": "pt"}}  # transformers refuses a file without it
    for name, description, _ in listed:
        check_name(name)
        if name in entries:
            raise InputError(f"a .safetensors file cannot hold another entry named {name}. Write a folder of .npy.")
        entries[name] = {"dtype": BY_NUMPY_NAME[description.dtype.name], "shape": list(map(int, description.shape))}
    start = 0
    for name, description, _ in stored:
        entries[name]["data_offsets"] = [start, start := start + int(description.nbytes)]
    text = json.dumps(entries, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER:
        raise InputError(f"{len(listed):,} tensors are too many for one .safetensors file. Choose some with --tensor.")
    return len(text).to_bytes(8, "little") + text
