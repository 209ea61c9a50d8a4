"""Axes as users name them: by a letter or by a number."""

import re
from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from tiletool.errors import InputError, UsageError

T = TypeVar("T")
Axis: TypeAlias = str | int
# Some of an axis. Text is a channel's name, or names and numbers joined by `+`.
Choice: TypeAlias = int | slice | str


def parse_order(text: str) -> tuple[Axis, ...]:
    parts = text.lower().replace(" ", "").split(",") if "," in text else list(text.lower())
    if not (
        parts and len(set(parts)) == len(parts) and all(re.fullmatch("[a-z]|-?[0-9]{1,2}", part) for part in parts)
    ):
        raise UsageError(f"--transpose {text} is not an order of axes. Name each once, as in cyx or 2,0,1.")
    return tuple(part if part.isalpha() else int(part) for part in parts)


def axis_index(axis: Axis, axes: str) -> int:
    if isinstance(axis, int) and -len(axes) <= axis < len(axes):
        return axis % len(axes)
    if isinstance(axis, str) and axis in axes:
        return axes.index(axis)
    known = f"the axes are {axes}, or 0 to {len(axes) - 1}" if axes else "a single value has none"
    raise InputError(f"there is no axis {axis}; {known}. Name those that exist, or rename them with --axes.")


def axis_name(index: int, axes: str) -> str:
    return axes[index] if axes[index].isalpha() else str(index)


def by_number(values: Sequence[tuple[Axis, T]], axes: str, option: str) -> dict[int, T]:
    numbered = {axis_index(axis, axes): value for axis, value in values}
    if len(numbered) < len(values):
        raise InputError(f"{option} gives one axis twice, by different names; the axes are {axes}.")
    return numbered
