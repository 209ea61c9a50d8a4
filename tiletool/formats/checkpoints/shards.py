"""Finding a model's tensors among its safetensors files."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from tiletool.errors import InputError, blaming, warn
from tiletool.formats.checkpoints.extents import check_name
from tiletool.formats.checkpoints.files import File
from tiletool.formats.checkpoints.json_text import read_object
from tiletool.formats.checkpoints.safetensors_header import Entry, read_header
from tiletool.formats.checkpoints.sets import INDEX_ENDING

_USUAL_INDEX = f"model{INDEX_ENDING}"
_SHARD = re.compile(r"(?P<stem>.*?)(?:\.safetensors)?-\d+-of-(?P<count>\d+)\.safetensors", re.S)


class ShardIndex(NamedTuple):
    folder: Path
    shard_of: Mapping[str, str]  # By tensor.
    shards: Mapping[str, str]  # With one of the tensors of each.


@dataclass(frozen=True)
class Shards:
    """The files whose tensors are listed. The index finds those that lie in others."""

    files: tuple[File, ...]
    index: File | None
    is_folder: bool

    @classmethod
    def of_file(cls, file: File) -> Self:
        if file.path is None:
            return cls((file,), None, False)
        numbered = _SHARD.fullmatch(file.name)
        for name in [numbered["stem"] + INDEX_ENDING, _USUAL_INDEX] if numbered else [_USUAL_INDEX]:
            if (index := File.at(file.path.parent / name)) and file.name in _read_index(index).shards:
                return cls((file,), index, False)
        return cls((file,), None, False)

    @classmethod
    def of_folder(cls, folder: Path, names: Sequence[str]) -> Self:
        """`names` are the model's files."""
        weights = [name for name in names if name.lower().endswith(".safetensors")]
        indexes = sorted((name for name in names if name.endswith(INDEX_ENDING)), key=lambda name: name != _USUAL_INDEX)
        if not indexes:
            _check_numbering(weights)
            return cls(tuple(_present(folder / name) for name in weights), None, True)
        shards = _read_index(index := _present(folder / indexes[0])).shards
        files = tuple(_present(folder / name, tensor) for name, tensor in shards.items())
        if others := [name for name in weights if name not in shards]:
            more = f" and {len(others) - 1:,} more" if others[1:] else ""
            warn(f"not read, since {index.name} leaves them out: {others[0]}{more}. Name a file to read it.")
        return cls(files, index, True)


class Tensors:
    """Those that are `listed`, and the others of the same model."""

    def __init__(self, shards: Shards) -> None:
        self.listed = _merged(shards.files) if shards.is_folder else read_header(shards.files[0])
        self._index = _read_index(shards.index) if shards.index else None
        self.names: Collection[str] = self.listed
        if self._index and not shards.is_folder:
            self.names = {**self._index.shard_of, **self.listed}
        elif self._index and (absent := self._index.shard_of.keys() - self.listed.keys()):
            raise _not_in_shard(min(absent), self._index)

    def __getitem__(self, name: str) -> Entry:
        if name in self.listed:
            return self.listed[name]
        assert self._index is not None
        file = _present(self._index.folder / self._index.shard_of[name], name)
        with blaming(file.name):
            entries = read_header(file)
        if name not in entries:
            raise _not_in_shard(name, self._index)
        return entries[name]


def _merged(files: Sequence[File]) -> dict[str, Entry]:
    merged: dict[str, Entry] = {}
    for file in files:
        with blaming(file.name):
            entries = read_header(file)
        if twice := entries.keys() & merged.keys():
            name = min(twice)
            raise InputError(
                f"tensor {name} is in both {merged[name].file.name} and {file.name}. Name one of the files."
            )
        merged |= entries
    return merged


@lru_cache(maxsize=4)
def _read_index(file: File) -> ShardIndex:
    shard_of = read_object(file, 0, file.size, file.name, has_unique_keys=True).get("weight_map")
    if not isinstance(shard_of, dict) or not all(isinstance(shard, str) for shard in shard_of.values()):
        raise InputError(f"{file.name} has no weight_map from tensors to the names of files.")
    shards = {shard: tensor for tensor, shard in reversed(shard_of.items())}
    with blaming(file.name):
        for tensor in shard_of:
            check_name(tensor)
    for shard, tensor in shards.items():
        if shard in ("", ".", "..") or os.sep in shard or not shard.isprintable():
            raise InputError(f"{file.name} puts tensor {tensor} in {shard[:200]!r}, which is not a file of its folder.")
    assert file.path is not None
    return ShardIndex(file.path.parent, shard_of, dict(sorted(shards.items())))


def _present(path: Path, tensor: str | None = None) -> File:
    if (file := File.at(path)) is None:
        holding = f", which holds tensor {tensor}," if tensor else ""
        raise InputError(f"{path.name}{holding} is missing. Put all of the model's files in one folder.")
    return file


def _not_in_shard(name: str, index: ShardIndex) -> InputError:
    return InputError(f"the index puts tensor {name} in {index.shard_of[name]}, which does not have it.")


def _check_numbering(names: Sequence[str]) -> None:
    """Without an index, only the names tell how many shards there should be."""
    found = Counter((shard["stem"], int(shard["count"])) for name in names if (shard := _SHARD.fullmatch(name)))
    for (stem, count), present in found.items():
        if present < count:
            raise InputError(f"{stem} has {count:,} shards, and {count - present:,} are missing from the folder.")
