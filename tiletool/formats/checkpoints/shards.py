"""Finding a model's tensors among its safetensors files."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from tiletool.errors import InputError, blaming, warn
from tiletool.formats.checkpoints.extents import check_name, merged
from tiletool.formats.checkpoints.files import Entry, File
from tiletool.formats.checkpoints.json_text import read_object
from tiletool.formats.checkpoints.safetensors_header import read_header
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

    @cached_property
    def listed(self) -> dict[str, Entry]:
        if not self.is_folder:
            return read_header(self.files[0])
        entries = merged(map(_header_of_shard, self.files), " Name one of the files.")
        if self.index and (absent := (index := _read_index(self.index)).shard_of.keys() - entries.keys()):
            raise _not_in_shard(min(absent), index)
        return entries

    @cached_property
    def names(self) -> Collection[str]:
        """Of the tensors that are listed, and of the others of the same model."""
        return {**_read_index(self.index).shard_of, **self.listed} if self.index and not self.is_folder else self.listed

    def __getitem__(self, name: str) -> Entry:
        if name in self.listed:
            return self.listed[name]
        assert self.index is not None
        index = _read_index(self.index)
        entries = _header_of_shard(_present(index.folder / index.shard_of[name], name))
        if name not in entries:
            raise _not_in_shard(name, index)
        return entries[name]


def _header_of_shard(file: File) -> dict[str, Entry]:
    with blaming(file.name):
        return read_header(file)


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
