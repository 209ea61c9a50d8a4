"""The header of a GGUF file: where its tensors lie, and the few keys that say how to read them."""

import math
import struct
from typing import NamedTuple

from tiletool.errors import InputError, truncated
from tiletool.formats.checkpoints.entry_types import TYPES
from tiletool.formats.checkpoints.extents import MAX_NAME, MAX_RANK, check_extents, check_name, checked_shape
from tiletool.formats.checkpoints.files import MAX_HEADER, Entry, File
from tiletool.ops.decode.ggml import BY_TYPE_ID
from tiletool.runtime.temporary import CHUNK

MAX_TENSORS = 100_000
MAX_KEYS = 100_000  # An array inside an array counts as one.
MAX_STRINGS = 5_000_000
MAX_NESTING = 8

PLAIN_TYPES = {0: "F32", 1: "F16", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 30: "BF16"}

_STRING, _ARRAY = 8, 9
_INTEGER_SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 10: 8, 11: 8}
_VALUE_SIZES = _INTEGER_SIZES | {6: 4, 7: 1, 12: 8}
_WANTED_KEYS = (b"general.alignment", b"split.no", b"split.count")
_LENGTH = struct.Struct("<Q")


class Header(NamedTuple):
    tensors: dict[str, Entry]
    split_number: int | None  # From 0.
    split_count: int


class _Cursor:
    """Walks through a header, holding a window of it."""

    def __init__(self, file: File) -> None:
        self.position = 0
        self._file = file
        self._window, self._window_start = b"", 0
        self._left = {"keys": MAX_KEYS, "strings": MAX_STRINGS}

    def take(self, size: int) -> bytes:
        offset = self._hold(size)
        self.position += size
        return self._window[offset : offset + size]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def name(self) -> bytes:
        if (length := self.integer(8)) > MAX_NAME:
            raise InputError(f"a name in the header has {length:,} bytes, over the limit of {MAX_NAME:,}.")
        return self.take(length)

    def spend(self, count: int, what: str) -> None:
        self._left[what] -= count
        if self._left[what] < 0:
            limit = MAX_KEYS if what == "keys" else MAX_STRINGS
            raise InputError(f"the header has more {what} than the limit of {limit:,}.")

    def skip_values(self, kind: int, count: int, depth: int = 0) -> None:
        if kind in _VALUE_SIZES:
            self._check_room(count * _VALUE_SIZES[kind])
            self.position += count * _VALUE_SIZES[kind]
        elif kind == _STRING:
            self._skip_strings(count)
        elif kind != _ARRAY:
            raise InputError(f"the header is damaged: it has a value of the unknown type {kind}.")
        elif depth == MAX_NESTING:
            raise InputError(f"the header nests arrays deeper than the limit of {MAX_NESTING}.")
        else:
            self.spend(count if depth else 0, "keys")
            for _ in range(count):
                self.skip_values(self.integer(4), self.integer(8), depth + 1)

    def _skip_strings(self, count: int) -> None:
        self.spend(count, "strings")
        length_at = _LENGTH.unpack_from
        while count:
            offset, window, left = self._hold(_LENGTH.size), self._window, count
            # A vocabulary is most of a header, so this loop tests nothing. It ends by falling off the window.
            try:
                for left in range(count, 0, -1):  # noqa: B007
                    offset += length_at(window, offset)[0] + 8
                count = 0
            except (struct.error, OverflowError):
                count = left
            self.position = self._window_start + offset
        self._check_room(0)

    def _hold(self, size: int) -> int:
        """Where in the window the next bytes are."""
        if self.position + size > self._window_start + len(self._window):
            self._check_room(size)
            room = min(self._file.size, MAX_HEADER) - self.position
            self._window, self._window_start = bytes(self._file.read(self.position, min(CHUNK, room))), self.position
        return self.position - self._window_start

    def _check_room(self, size: int) -> None:
        if self.position + size > self._file.size:
            raise truncated(self._file.size, "its header")
        if self.position + size > MAX_HEADER:
            raise InputError(f"the header is longer than the limit of {MAX_HEADER:,} bytes.")


def read_header(file: File) -> Header:
    cursor = _Cursor(file)
    if cursor.take(4) != b"GGUF":
        raise InputError("the content is not GGUF.")
    _check_version(cursor.take(4))
    tensor_count, key_count = cursor.integer(8), cursor.integer(8)
    if tensor_count > MAX_TENSORS:
        raise InputError(f"the header lists {tensor_count:,} tensors, over the limit of {MAX_TENSORS:,}.")
    keys = _read_keys(cursor, key_count)
    alignment = keys.get("general.alignment", 32)
    if alignment.bit_count() != 1:
        raise InputError(f"the header is damaged: general.alignment is {alignment:,}, and must be a power of two.")
    records = [_read_record(cursor) for _ in range(tensor_count)]
    data_start = cursor.position + -cursor.position % alignment
    tensors: dict[str, Entry] = {}
    for name, type_id, shape, offset in records:
        if name in tensors:
            raise InputError(f"the header lists tensor {name} twice.")
        if offset % alignment:
            raise InputError(f"the offset of tensor {name} is not a multiple of the alignment, {alignment:,}.")
        type_name, size = _type_and_size(name, type_id, shape)
        tensors[name] = Entry(file, type_name, shape, data_start + offset, size)
    check_extents(tensors, file.size)
    return Header(tensors, keys.get("split.no"), keys.get("split.count", 0))


def _check_version(stored: bytes) -> None:
    if int.from_bytes(stored, "big") in (2, 3):
        raise InputError("big-endian GGUF is not supported. Convert it with llama.cpp's gguf-convert-endian.")
    if (version := int.from_bytes(stored, "little")) not in (2, 3):
        raise InputError(f"this is GGUF version {version}, and versions 2 and 3 can be read.")


def _read_keys(cursor: _Cursor, count: int) -> dict[str, int]:
    cursor.spend(count, "keys")
    keys = {}
    for _ in range(count):
        key, kind = cursor.name(), cursor.integer(4)
        if key not in _WANTED_KEYS:
            cursor.skip_values(kind, 1)
        elif kind in _INTEGER_SIZES:
            keys[key.decode()] = cursor.integer(_INTEGER_SIZES[kind])
        else:
            raise InputError(f"the header is damaged: {key.decode()} is not an integer.")
    return keys


def _read_record(cursor: _Cursor) -> tuple[str, int, tuple[int, ...], int]:
    check_name(name := cursor.name().decode(errors="surrogateescape"))
    if (rank := cursor.integer(4)) > MAX_RANK:
        raise InputError(f"tensor {name} has {rank:,} axes, over the limit of {MAX_RANK}.")
    *sizes, type_id, offset = struct.unpack(f"<{rank}QIQ", cursor.take(8 * rank + 12))
    return name, type_id, checked_shape(sizes[::-1], f"tensor {name}"), offset


def _type_and_size(name: str, type_id: int, shape: tuple[int, ...]) -> tuple[str, int]:
    """The size is in bytes. A tensor of an unknown type is never read, and counts as empty."""
    if plain := PLAIN_TYPES.get(type_id):
        return plain, math.prod(shape) * TYPES[plain][1]
    if (block := BY_TYPE_ID.get(type_id)) is None:
        return f"GGUF type {type_id}", 0
    if (row := shape[-1] if shape else 1) % block.values:
        raise InputError(f"tensor {name} has rows of {row:,} values, and {block.name} has blocks of {block.values}.")
    return block.name, math.prod(shape) // block.values * block.size
