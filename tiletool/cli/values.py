"""The small languages of option values."""

import re
from fractions import Fraction
from typing import Literal

from tiletool.batch.jobs import Shard
from tiletool.errors import UsageError
from tiletool.ops.reduce.reduction import checked_ops
from tiletool.tensor.axes import Axis, Choice

AXIS = r"[a-z]|-?[0-9]+"
_INDEX = r"-?[0-9]{1,18}"
_LEAST_MEMORY = 1 << 10


def axis_of(text: str) -> Axis:
    return text if text.isalpha() else int(text)


def parse_axis_list(text: str) -> tuple[Axis, ...]:
    parts = [part.strip() for part in text.lower().split(",")]
    if not all(re.fullmatch(AXIS, part) for part in parts):
        raise UsageError(f"--axis {text} is not a list of axes. Use letters or numbers, such as z, y,x or 0,-1.")
    axes = tuple(map(axis_of, parts))
    if len(set(axes)) < len(axes):
        raise UsageError(f"--axis {text} gives an axis twice.")
    return axes


def parse_selection(texts: list[str] | None) -> tuple[tuple[Axis, Choice], ...]:
    choices: dict[Axis, Choice] = {}
    for part in re.split(rf",(?=\s*(?:{AXIS})\s*=)", ",".join(texts), flags=re.IGNORECASE) if texts else ():
        match = re.fullmatch(rf"\s*({AXIS})\s*=\s*(.*\S)\s*", part, re.IGNORECASE)
        if match is None or (axis := axis_of(match[1].lower())) in choices:
            raise UsageError(f"--select {part}: give each axis once, with its indices, as in z=10:40,c=1,t=::2.")
        if bounds := re.fullmatch(rf"({_INDEX})?:({_INDEX})?(?::({_INDEX})?)?", match[2]):
            choices[axis] = slice(*(None if each is None else int(each) for each in bounds.groups()))
            if int(bounds[3] or 1) < 1:
                raise UsageError(f"--select {part}: a step is at least 1.")
        else:
            choices[axis] = int(match[2]) if re.fullmatch(_INDEX, match[2]) else match[2]
    return tuple(choices.items())


def parse_axes(text: str | None) -> str | None:
    names = text and text.lower().replace(",", "")
    if names is not None and not (re.fullmatch("[a-z]+", names) and len(set(names)) == len(names)):
        raise UsageError(f"--axes {text} does not name axes. Use a different letter for each, such as zyx.")
    return names


def parse_ops(text: str) -> tuple[str, ...]:
    return checked_ops([name.strip() for name in text.lower().split(",")])


def parse_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        lowest, highest = map(float, text.split(":"))
    except ValueError:
        raise UsageError(f"--range {text} is not a range. Use LO:HI, such as 0:4096.") from None
    return lowest, highest


def parse_nodata(text: str | None) -> float | Literal["tag"] | None:
    if text is None:
        return "tag"
    if text.lower() == "none":
        return None
    try:
        return int(text) if re.fullmatch("-?[0-9]{1,20}", text) else float(text)  # a float cannot hold every int64
    except ValueError:
        raise UsageError(f"--nodata {text} is not a value. Use a number, nan or none.") from None


def parse_memory(text: str) -> int:
    match = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+) ?(?:([KMGT])I?)?B?", text.upper())
    size = match and int(Fraction(match[1]) * 1024 ** " KMGT".index(match[2] or " "))
    if not size or size < _LEAST_MEMORY:
        raise UsageError(f"--memory {text} is not a usable size. Give a number and a unit, such as 256M or 4G.")
    return size


def parse_pyramid(text: str | None) -> int | Literal["auto"] | None:
    if text is not None and not re.fullmatch("auto|[0-9]{1,2}", text):
        raise UsageError(f"--pyramid {text} is not a number of levels. Use auto, or such as 4.")
    return None if text is None else "auto" if text == "auto" else int(text)


def parse_tile(text: str | None) -> tuple[tuple[str, int], ...]:
    if text is None:
        return ()
    parts = (text if "=" in text else f"y={text},x={text}").lower().replace(" ", "").split(",")
    sides = {match[1]: int(match[2]) for part in parts if (match := re.fullmatch("([a-z])=0*([1-9][0-9]{0,8})", part))}
    if len(sides) < len(parts):
        raise UsageError(
            f"--tile {text} is not a size. Use one for y and x, such as 512, or by axis: z=64,y=128,x=128."
        )
    return tuple(sides.items())


def parse_shard(text: str) -> Shard:
    match = re.fullmatch("([0-9]+)/([0-9]+)", text)
    if match is None or int(match[1]) >= int(match[2]):
        raise UsageError(f"--shard {text} is not a share. Use I/N, with I from 0 to N - 1, such as 3/16.")
    return Shard(int(match[1]), int(match[2]))
