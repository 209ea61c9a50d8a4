"""The tables that differ from a preset's table in one number."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from tile_engine import vectors_in

NumberPath: TypeAlias = tuple[str | int, ...]  # The keys that lead to a number.

_FIXED = ("level", "padding", "align", "stage_bytes")  # They hold a structure in place, or state a limit.


def places_in(entry: Any, place: NumberPath = ()) -> Iterator[NumberPath]:
    if isinstance(entry, Mapping | list):
        for key, inner in entry.items() if isinstance(entry, Mapping) else enumerate(entry):
            yield from () if key in _FIXED else places_in(inner, (*place, key))
    elif isinstance(entry, int) or vectors_in(entry):
        yield place


def stepped(entry: Mapping[str, Any], place: NumberPath, is_up: bool) -> dict[str, Any] | None:
    """With that number doubled or halved, or with one vector more or fewer. None if there is no smaller."""
    changed: Any = copy.deepcopy(entry)
    holder = changed
    for key in place[:-1]:
        holder = holder[key]
    value = holder[place[-1]]
    if isinstance(value, int):
        holder[place[-1]] = count = value * 2 if is_up else value // 2
    else:
        count = (vectors_in(value) or 1) + (1 if is_up else -1)
        holder[place[-1]] = f"{count} vector{'s' * (count > 1)}"
    return changed if count else None
