"""Presets: TOML files of partitionings, by kernel, layout and target. docs/presets.md describes the format."""

import importlib
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from tile_engine import EngineError, Partitioning, Tile, check_keys, partitioning_from, typed, unknown_name
from tiletool.errors import UsageError

VERSION = 1
DEFAULT = "default"
_FOLDER = Path(importlib.import_module("tiletool.presets").__path__[0])
_LARGEST_FILE = 1 << 20
_WIDEST_BAND = 16

Key: TypeAlias = tuple[str, str, str]  # The operation, the layout and the target.


@dataclass(frozen=True, eq=False)
class Table:
    """One partitioning of a preset, which knows where it came from."""

    origin: str  # its file and heading
    partitioning: Partitioning
    band: Mapping[str, int]  # For each axis, how many outputs share a window of taps.
    entry: Mapping[str, Any]  # As the TOML has it.

    def blamed(self) -> AbstractContextManager[None]:
        """Inside, the engine's refusals name this table."""
        return _blaming(self.origin)


def with_widths(partitioning: Partitioning, lanes: int, staged_lanes: int) -> Partitioning:
    """A table serves every sample type, so it may leave the `width` of its tile and its stages to the kernel."""

    def widened(tile: Tile, width: int) -> Tile:
        return replace(tile, width=tile.width or width)

    stages = tuple(replace(stage, tile=widened(stage.tile, staged_lanes)) for stage in partitioning.stages)
    return replace(partitioning, tile=widened(partitioning.tile, lanes), stages=stages)


@dataclass(frozen=True, eq=False)
class Preset:
    description: str
    tables: Mapping[Key, Table]
    source: tuple[str, str] | None = None  # its file's name and text

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Kernels are remembered by their preset's identity, so one that comes from another process is looked up."""
        return (_parsed, self.source) if self.source else super().__reduce_ex__(protocol)


def shipped_presets() -> dict[str, str]:
    """Each one's description, by name."""
    return {name: load_preset(name).description for name in _shipped_names()}


@cache
def preset_text(name: str) -> str:
    if name not in _shipped_names():
        raise UsageError(unknown_name("preset", name, _shipped_names()))
    return (_FOLDER / f"{name}.toml").read_text(encoding="utf-8")


def load_preset(name_or_path: str | Path) -> Preset:
    """A shipped preset by name, or a file. The tables that it lacks are the default's."""
    name = str(name_or_path)
    if name in _shipped_names():
        return _parsed(f"{name}.toml", preset_text(name))
    path = Path(name)
    if not path.exists() and path.name == name and not path.suffix:
        raise UsageError(unknown_name("preset", name, _shipped_names()))
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text. Save it as UTF-8"
        raise UsageError(f"{name}: cannot read the preset: {cause}.") from None
    if len(text) > _LARGEST_FILE:
        raise UsageError(f"{name}: a preset has at most {_LARGEST_FILE:,} characters.")
    return _parsed(name, text)


def with_table(preset: Preset, key: Key, entry: Mapping[str, Any]) -> Preset:
    return Preset(preset.description, {**preset.tables, key: _table(f"[{'.'.join(key)}]", entry)})


def text_of(preset: Preset, keys: Collection[Key], description: str) -> str:
    """TOML with these tables, and any other that is not the default's."""
    import tomlkit

    document: dict[str, Any] = {"version": VERSION, "description": description}
    for key, table in preset.tables.items():
        if key in keys or table is not load_preset(DEFAULT).tables[key]:
            (inline := tomlkit.inline_table()).update(table.entry)  # Each key then takes a line.
            document.setdefault(key[0], {}).setdefault(key[1], {})[key[2]] = dict(inline)
    return tomlkit.dumps(document)


@cache
def _shipped_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


@cache
def _parsed(file: str, text: str) -> Preset:
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{file}: this is not TOML: {error}") from None
    if type(version := document.pop("version", None)) is not int or version != VERSION:
        found = "has no version" if version is None else f"has version {version!r}"
        raise UsageError(f"{file}: the preset {found}, and this tiletool reads `version = {VERSION}`.")
    description = str(document.pop("description", ""))
    is_default = text == preset_text(DEFAULT)
    inherited = {} if is_default else load_preset(DEFAULT).tables
    with _blaming(f"{file}:"):
        entries = list(_entries(document, (), None if is_default else list(inherited)))
    tables = {key: _table(f"{file}: [{'.'.join(key)}]", entry) for key, entry in entries}
    return Preset(description, {**inherited, **tables}, (file, text))


def _entries(
    document: Mapping[str, Any], path: tuple[str, ...], known: list[Key] | None
) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """The tables three levels down, each with its key."""
    if len(path) == 3:
        yield path, document
        return
    prefix = "".join(f"{part}." for part in path)
    if known is not None:
        names = {key[len(path)] for key in known if key[: len(path)] == path}
        check_keys(document, names if path else {*names, "version", "description"}, prefix and f"[{prefix[:-1]}] ")
    for name in document:
        yield from _entries(typed(document, name, dict, prefix), (*path, name), known)


def _table(origin: str, entry: Mapping[str, Any]) -> Table:
    with _blaming(origin):
        band = typed(entry, "band", dict)
        check_keys(band, ["y", "x"], "band: ")
        for axis in band:
            if not 1 <= typed(band, axis, int, "band.") <= _WIDEST_BAND:
                raise EngineError(f"band.{axis} is {band[axis]}, and must be from 1 to {_WIDEST_BAND}.")
        return Table(origin, partitioning_from(entry, other_keys=["band"]), band, entry)


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        raise UsageError(f"{origin} {error}") from error
