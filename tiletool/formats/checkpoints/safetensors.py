"""safetensors: one file with the config beside it, or a model's folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from tiletool.formats.checkpoints.conventions import readers_of
from tiletool.formats.checkpoints.files import File
from tiletool.formats.checkpoints.sets import CONFIGS
from tiletool.formats.checkpoints.shards import Shards
from tiletool.formats.checkpoints.sources import Openers


def read_named(file: BinaryIO) -> Openers:
    named = File.behind(file)
    return readers_of(Shards.of_file(named), _configs_in(named.path.parent) if named.path else ())


def read_folder(folder: Path, names: Sequence[str]) -> Openers:
    """`names` are the model's files. The caller must not change the result."""
    return readers_of(Shards.of_folder(folder, names), _configs_in(folder))


def _configs_in(folder: Path) -> tuple[File, ...]:
    return tuple(file for name in CONFIGS if (file := File.at(folder / name)))
