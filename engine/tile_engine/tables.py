"""Partitionings as TOML writes them. docs/presets.md lists the keys."""

from collections.abc import Collection, Mapping
from typing import Any, get_args

from tile_engine.errors import EngineError, unknown_name
from tile_engine.partitioning import Level, LevelKind, Partitioning, Stage, Tile

_TILE_KEYS = ("leaf", "vector", "width")
_STAGE_NUMBERS = ("depth", "padding", "align")
_TYPE_NAMES = {dict: "a table", list: "a list", int: "a whole number"}


def partitioning_from(table: Mapping[str, Any], other_keys: Collection[str] = ()) -> Partitioning:
    """`other_keys` are the caller's own, which the table may hold too."""
    check_keys(table, [*_TILE_KEYS, "levels", "stages", "registers", "stage_bytes", "prefetch", "unroll", *other_keys])
    entries = typed(table, "levels", list)
    levels = tuple(_level(entry, f"levels[{place}]") for place, entry in enumerate(entries))
    stages = typed(table, "stages", dict)
    return Partitioning(
        _tile(table, ""),
        levels,
        tuple(_stage(name, typed(stages, name, dict, "stages."), len(levels) - 1) for name in stages),
        table.get("registers"),
        table.get("stage_bytes"),
        tuple(typed(table, "prefetch", dict).items()),
        table.get("unroll", 1),
    )


def check_keys(table: Mapping[str, Any], known: Collection[str], prefix: str = "") -> None:
    for key in table:
        if key not in known:
            raise EngineError(prefix + unknown_name("key", key, known))


def typed(table: Mapping[str, Any], key: str, kind: type, prefix: str = "") -> Any:
    """The value of a key that must be of this kind, or an empty one."""
    if type(value := table.get(key, kind())) is not kind:
        raise EngineError(f"{prefix}{key} must be {_TYPE_NAMES[kind]}, not {value!r}.")
    return value


def _tile(table: Mapping[str, Any], prefix: str) -> Tile:
    sizes, vector = typed(table, "leaf", dict, prefix), typed(table, "vector", list, prefix)
    try:
        return Tile(tuple(sizes.items()), tuple(vector), table.get("width"))
    except EngineError as error:
        raise EngineError(f"{prefix}{error}") from None


def _level(entry: Any, key: str) -> Level:
    entry = typed({key: entry}, key, dict)
    check_keys(entry, [*get_args(LevelKind), "across", "interleaved"], f"{key}: ")
    kinds = [kind for kind in get_args(LevelKind) if kind in entry]
    if len(kinds) != 1 or ("across" in entry and kinds != ["cubes"]):
        raise EngineError(f"{key} must have one of {', '.join(get_args(LevelKind))}, and across only with cubes.")
    (kind,), prefix = kinds, f"{key}."
    if kind in ("walk_every", "cubes"):
        counts = [
            *((axis, None) for axis in typed(entry, kind, list, prefix)),
            *typed(entry, "across", dict, prefix).items(),
        ]
    else:
        counts = list(typed(entry, kind, dict, prefix).items())
    return Level(kind, tuple(counts), tuple(typed(entry, "interleaved", list, prefix)))


def _stage(name: str, table: Mapping[str, Any], outermost: int) -> Stage:
    prefix = f"stages.{name}."
    check_keys(table, [*_TILE_KEYS, *_STAGE_NUMBERS, "level", "order"], f"stages.{name}: ")
    level = typed(table, "level", int, prefix) if "level" in table else outermost
    numbers = {key: table[key] for key in _STAGE_NUMBERS if key in table}
    return Stage(name, level, order=tuple(typed(table, "order", list, prefix)), tile=_tile(table, prefix), **numbers)
