"""The values of `--size`, `--scale`, `--shape`, `--spacing` and `--bin`."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import TypeVar

from tiletool.cli.values import AXIS, axis_of
from tiletool.commands.resample.sizing import (
    COUNT,
    PLANE,
    SAME_SIZE,
    Bins,
    ByAxis,
    Fit,
    Scale,
    Shape,
    Sizing,
    Spacings,
    Within,
    sides_of,
)
from tiletool.errors import UsageError
from tiletool.tensor.axes import Axis
from tiletool.tensor.units import is_known

T = TypeVar("T")

_DECIMAL = r"((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?)"
_ADVICE = {
    "scale": "is not a scale. Use a factor above 0, such as 0.5, 50% or z=2,x=0.5.",
    "shape": "is not a shape. Use whole sizes from 1 up, such as 64,128,128 or z=64,x=128.",
    "spacing": "is not a spacing. Use iso, or distances above 0, such as 30, 30m or z=1um,y=500nm,x=500nm.",
    "bin": "is not a block's size. Use whole sizes from 1 up, such as 2 or z=1,y=2,x=2.",
}


def parse_sizes(values: Mapping[str, str | None], fit: Fit | None, may_enlarge: bool) -> dict[str, Sizing | Spacings]:
    """By what was typed. `values` has each of the five options that is given, by its name."""
    given = {option: text for option, text in values.items() if text is not None}
    if len(given) > 1:
        raise UsageError("give at most one of --size, --scale, --shape, --spacing and --bin, such as --size 1024.")
    if "size" in given:
        return {
            text: Within(*sides_of(text, "--size"), fit or "inside", may_enlarge) for text in given["size"].split(",")
        }
    if fit is not None:
        raise UsageError("--fit says how to fill a --size, and there is none. Leave it out.")
    return {text: _sizing(option, text, may_enlarge) for option, text in given.items()} or {"": SAME_SIZE}


def _sizing(option: str, text: str, may_enlarge: bool) -> Sizing | Spacings:
    if option == "scale":
        return Scale(_by_axis(option, text, _factor), may_enlarge)
    if option == "bin":
        return Bins(_by_axis(option, text, _count))
    if option == "shape":
        return Shape(_by_axis(option, text, _count), "=" not in text, may_enlarge)
    return Spacings(() if text.lower() == "iso" else _by_axis(option, text, _spacing), may_enlarge)


def _by_axis(option: str, text: str, parse: Callable[[str], T | None]) -> ByAxis[T]:
    pairs: list[tuple[Axis, str]] = []
    if "=" not in text:
        pairs += enumerate(text.split(",")) if option == "shape" else [(PLANE, text)]
    for part in text.lower().split(",") if "=" in text else ():
        if (match := re.fullmatch(rf"\s*({AXIS})\s*=(.*)", part)) is None:
            raise UsageError(f"--{option} {text} {_ADVICE[option]}")
        pairs.append((axis_of(match[1]), match[2]))
    values: dict[Axis, T] = {}
    for axis, number in pairs:
        if axis in values:
            raise UsageError(f"--{option} {text} gives axis {axis} twice.")
        if not (value := parse(number.strip().lower())):
            raise UsageError(f"--{option} {text} {_ADVICE[option]}")
        values[axis] = value
    return tuple(values.items())


def _count(text: str) -> int | None:
    return int(text) if re.fullmatch(COUNT, text) else None


def _distance(text: str) -> Fraction | None:
    return Fraction(text) if re.fullmatch(_DECIMAL, text) else None


def _spacing(text: str) -> tuple[Fraction, str] | None:
    match = re.fullmatch(rf"{_DECIMAL}\s*(.*)", text)
    return (
        (Fraction(match[1]), match[2])
        if match and Fraction(match[1]) and (not match[2] or is_known(match[2]))
        else None
    )


def _factor(text: str) -> Fraction | None:
    number = _distance(text.removesuffix("%"))
    return number and number / (100 if text.endswith("%") else 1)
