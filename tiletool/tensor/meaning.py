"""Whether the samples of several tensors mean the same, so that they can be taken together."""

import math
import zlib
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from tiletool.errors import InputError
from tiletool.tensor import calibration, units
from tiletool.tensor.description import STATED_OFFSET, Description

_SAME_SPACING = 1e-6  # files store one in six or seven digits
_SAME_PLACE = 1e-3  # of a pixel
_SAME_VOXEL, _SAME_DIRECTION = 0.02, 1e-4  # NIfTI has float32s, and its two forms round differently
_COLORS = {"gray": "grey or RGB", "rgb": "grey or RGB", "cmyk": "CMYK", "lab": "Lab"}
_BY_COLOR, _BY_HAND = "Give --color", "Convert them to one scale, as `reduce --unscale` does"
_BY_INDEX = (
    "Give --color for colours. For labels, use `resample --filter nearest --dtype int32` or `reduce --color index`"
)
_ON_ONE_GRID = "Put them on one grid"


class Aspect(NamedTuple):
    """One thing that a tensor says of its samples."""

    shown: str
    way_out: str
    value: object = None  # that must be equal; default: what is shown
    numbers: tuple[float, ...] = ()
    tolerance: float = 0

    def matches(self, other: "Aspect") -> bool:
        if self.numbers:
            pairs = zip(self.numbers, other.numbers, strict=False)
            return self.value == other.value and all(abs(own - theirs) <= self.tolerance for own, theirs in pairs)
        return (self.value or self.shown) == (other.value or other.shown)


class Meaning:
    """What the tensors so far have said. One that is silent on an aspect agrees with any."""

    def __init__(self) -> None:
        self._known: dict[str, Aspect] = {}

    def agree(self, aspects: Mapping[str, Aspect]) -> None:
        for subject, aspect in aspects.items():
            if not (first := self._known.setdefault(subject, aspect)).matches(aspect):
                before = "another" if first.shown == aspect.shown else first.shown
                raise InputError(
                    f"it differs from the inputs before it in its {subject}: {aspect.shown}, not {before}. "
                    f"{aspect.way_out}, or take the inputs one by one."
                )


def aspects_of(description: Description, kept_axes: str) -> dict[str, Aspect]:
    return dict(
        (*_of_values(description, kept_axes), *_of_grid(description, kept_axes), *_of_place(description, kept_axes))
    )


def aspects_of_layout(description: Description) -> dict[str, Aspect]:
    """What only the members of a stack have to share."""
    color = "gray" if description.color == "palette" else description.color
    return {
        "axes": Aspect(description.axes, "Stack files of one kind", description.axes.replace("c", "")),
        "shape": Aspect(f"{description.axes} {description.shape}", "Resample them to one size and --color"),
        "type": Aspect(description.dtype.name, "Resample them to one --dtype"),
        "channels": Aspect(color + " with alpha" * (description.alpha != "none"), _BY_COLOR),
        "nodata": Aspect(str(description.metadata.nodata).lower(), "Give --nodata"),
    }


def _of_values(description: Description, kept_axes: str) -> Iterator[tuple[str, Aspect]]:
    metadata = description.metadata
    yield "samples", Aspect("indices into a palette" if description.color == "palette" else "values", _BY_INDEX)
    if description.color != "palette":
        yield "colours", Aspect(_COLORS[description.color], _BY_COLOR)
    if description.palette is not None:  # Writers pad a palette with black to any length.
        entries = (description.palette[:, :3] >> 8).tobytes().rstrip(b"\0")
        yield "palette", Aspect("this one", _BY_INDEX, zlib.crc32(entries))
    if not description.holds_measurements:
        white = "0" if description.is_inverted else str(description.white or "the largest value")
        yield "value of white", Aspect(white, _BY_COLOR)
    yield "scale or offset", Aspect(", ".join(calibration.value_terms(description)) or "none", _BY_HAND)
    if value_units := calibration.by_band(metadata, "unittype"):
        yield "unit", Aspect(", ".join(dict.fromkeys(map(units.symbol_of, value_units.values()))), _BY_HAND)
    if description.color in ("gray", "rgb") and "c" not in kept_axes:  # Otherwise the shapes tell.
        yield "alpha", Aspect("none" if description.alpha == "none" else "a channel", _BY_COLOR)
    names = calibration.channel_names(description)
    if "c" in kept_axes and all(names) and names:  # Other names may be other files' names for the same channels.
        yield f"order of {', '.join(sorted(names))}", Aspect(", ".join(names), "Put them in one order")


def _of_grid(description: Description, kept_axes: str) -> Iterator[tuple[str, Aspect]]:
    for axis, (size, unit) in calibration.spacing_of(description).items():
        if axis in kept_axes:
            base = next((base for base in ("m", "s") if units.convert(Fraction(1), unit, base)), unit)
            numbers = (math.log(abs(units.convert(size, unit, base) or size)),)
            yield (
                f"spacing on {axis}",
                Aspect(f"{float(size):.9g} {unit}".strip(), _ON_ONE_GRID, base, numbers, _SAME_SPACING),
            )
    if (geo := description.metadata.geo) is None or not {"y", "x"} & set(kept_axes):
        return
    if geo.system:
        yield (
            "coordinate system",
            Aspect(f"EPSG:{geo.system}" if isinstance(geo.system, int) else "this one", _ON_ONE_GRID, geo.system),
        )
    if (transform := geo.transform) is None:
        yield "control points", Aspect("this set", _ON_ONE_GRID, (geo.tie_points, geo.rpc))
        return
    for axis, (first, by_column, by_row) in (("x", transform[:3]), ("y", transform[3:])):
        if axis in kept_axes:
            ends = (first + by_column * description.length("x"), first + by_row * description.length("y"))
            tolerance = _SAME_PLACE * math.hypot(by_column, by_row)
            shown = f"{first:.12g} to {sum(ends) - first:.12g}"
            yield f"bounds on {axis}", Aspect(shown, _ON_ONE_GRID, None, (first, *ends), tolerance)


def _of_place(description: Description, kept_axes: str) -> Iterator[tuple[str, Aspect]]:
    metadata = description.metadata
    scanner, is_stated = metadata.scanner, any(extra.key == STATED_OFFSET for extra in metadata.extras)
    for axis in (axis for axis in "zyx" if axis in kept_axes):
        if scanner and (direction := scanner.directions.get(axis)):
            shown = ", ".join(f"{round(each, 4) + 0:g}" for each in direction)
            yield f"direction of {axis}", Aspect(shown, _ON_ONE_GRID, None, direction, _SAME_DIRECTION)
        elif not is_stated:
            continue
        size, unit = metadata.spacing.get(axis, (Fraction(1), ""))
        start = float(metadata.origin.get(axis, 0)) + (scanner.starts[axis] if scanner else 0)
        yield (
            f"offset on {axis}",
            Aspect(f"{start:.7g} {unit}".strip(), _ON_ONE_GRID, None, (start / size,), _SAME_VOXEL),
        )
