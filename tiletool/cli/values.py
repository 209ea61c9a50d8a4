"""The small languages of option values."""

import contextlib
import re
from fractions import Fraction
from typing import TYPE_CHECKING

from tiletool.batch.sizing import Box, Fit, Scale, Sizing
from tiletool.errors import UsageError

if TYPE_CHECKING:
    from tiletool.batch.background import Background

_SIDE = r"(0*[1-9][0-9]*)"
_FACTOR = re.compile(r"((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?)(%?)")


def parse_sizing(size: str | None, scale: str | None, fit: Fit | None, may_enlarge: bool) -> Sizing:
    if size is not None and scale is None:
        return Box(*_sides(size), fit or "inside", may_enlarge)
    if scale is not None and size is None:
        if fit is not None:
            raise UsageError("--fit says how to fill a --size, and --scale has none. Leave it out.")
        return Scale(_factors(scale), may_enlarge)
    raise UsageError("give exactly one of --size and --scale, such as --size 1024 or --scale 50%.")


def _sides(text: str) -> tuple[int | None, int | None]:
    if re.fullmatch(_SIDE, text):
        return int(text), int(text)
    match = re.fullmatch(f"{_SIDE}?[xX]{_SIDE}?", text)
    if match is None or not any(match.groups()):
        raise UsageError(f"--size {text} is not a size. Use WxH, Wx, xH or N, in whole pixels from 1 up.")
    width, height = (side and int(side) for side in match.groups())
    return width or None, height or None


def _factors(text: str) -> tuple[tuple[str | int, Fraction], ...]:
    if "=" not in text:
        return ("y", _factor(text, text)), ("x", _factor(text, text))
    factors: dict[str | int, Fraction] = {}
    for part in text.split(","):
        match = re.fullmatch(r"\s*(?:([a-z])|(-?[0-9]+))\s*=(.*)", part.lower())
        if match is None:
            raise UsageError(f"--scale {text}: write each axis as a letter or number and a factor, as in z=2,x=0.5.")
        axis = match[1] or int(match[2])
        if axis in factors:
            raise UsageError(f"--scale {text} gives axis {axis} twice.")
        factors[axis] = _factor(match[3], text)
    return tuple(factors.items())


def _factor(text: str, whole: str) -> Fraction:
    match = _FACTOR.fullmatch(text.strip().lower())
    if match is None or not Fraction(match[1]):
        raise UsageError(f"--scale {whole} is not a scale. Use a factor above 0, such as 0.5, 50% or z=2,x=0.5.")
    return Fraction(match[1]) / (100 if match[2] else 1)


def parse_background(text: str | None) -> "Background | None":
    from tiletool.batch.background import Paint

    if text is None:
        return None
    with contextlib.suppress(ValueError):
        return float(text)
    from PIL import ImageColor

    try:
        return Paint(*ImageColor.getrgb("#0000" if text.lower() == "transparent" else text))
    except ValueError:
        raise UsageError(f"--background {text} is neither a number nor a colour such as white or '#336699'.") from None
