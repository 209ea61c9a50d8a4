"""From `--size`, `--scale`, `--shape`, `--spacing` or `--bin` to the size of each axis, in exact arithmetic."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypeVar

from tiletool.errors import InputError, UsageError
from tiletool.tensor import units
from tiletool.tensor.axes import Axis, axis_index, axis_name, by_number

if TYPE_CHECKING:
    from tiletool.tensor.units import Spacing

T = TypeVar("T")
ByAxis: TypeAlias = tuple[tuple[Axis, T], ...]
PLANE = "yx"  # in place of an axis: `y` and `x`, or the one of them that there is
COUNT = r"(0*[1-9][0-9]*)"
_SAME_SPACING = Fraction(1, 10**6)  # files store a spacing in six or seven digits
Fit = Literal["inside", "outside", "cover", "pad", "stretch"]
Gravity = Literal["center", "top", "bottom", "left", "right", "top-left", "top-right", "bottom-left", "bottom-right"]
Sides = tuple[int | None, int | None]  # a width and a height, either of which may be left out


class Placement(NamedTuple):
    """One axis is resized to `resized` samples, then cropped or padded to `final`."""

    resized: int
    final: int
    dropped: int = 0  # input samples at its end that are left out
    step: Fraction | None = None  # the input samples to one of the result's, if the extent is not what decides it
    start: int = 0  # of the resized samples among the final ones; below 0 if they are cropped

    @property
    def kept(self) -> int:
        return min(self.resized + self.start, self.final) - self.padded_before

    @property
    def cropped_before(self) -> int:
        return max(0, -self.start)

    @property
    def padded_before(self) -> int:
        return max(0, self.start)


class Framing(NamedTuple):
    """Where the resized picture lies in the result."""

    crop: Sides = (None, None)
    gravity: Gravity = "center"

    def applied(self, placements: tuple[Placement, ...], axes: str) -> tuple[Placement, ...]:
        framed = list(placements)
        for name, side, ends in zip("xy", self.crop, (("left", "right"), ("top", "bottom")), strict=True):
            if name not in axes and side is None:
                continue
            own = framed[axis := axis_index(name, axes)]
            if (final := side or own.final) > own.final:
                raise InputError(
                    f"--crop takes {final:,} on {name}, and the result has {own.final:,}. Resize it to more."
                )
            halves = 0 if ends[0] in self.gravity else 2 if ends[1] in self.gravity else 1
            start = int((own.final - own.resized) * halves / 2) - (own.final - final) * halves // 2
            framed[axis] = own._replace(final=final, start=min(max(start, 1 - own.resized), final - 1))
        return tuple(framed)


@dataclass(frozen=True)
class Within:
    """A size for `x` and `y`. A side that is not given follows the picture's proportions."""

    width: int | None
    height: int | None
    fit: Fit = "inside"
    may_enlarge: bool = True
    aspect: Fraction = Fraction(1)  # a pixel's height over its width, which the result's pixels are to be rid of

    def place(self, shape: tuple[int, ...], axes: str) -> tuple[Placement, ...]:
        y, x = axis_index("y", axes), axis_index("x", axes)
        sides = {axis: side for axis, side in ((y, self.height), (x, self.width)) if side is not None}
        shown = {axis: _shown(shape[axis], axes[axis], self.aspect) for axis in (y, x)}
        factors = {axis: Fraction(side, shown[axis]) for axis, side in sides.items()}
        common = (max if self.fit in ("outside", "cover") else min)(factors.values())

        placements = [Placement(length, length) for length in shape]
        for axis in (y, x):
            factor = factors.get(axis, common) if self.fit == "stretch" else common
            resized = _scaled(shown[axis], factor, self.may_enlarge)
            side = sides.get(axis, resized)
            placements[axis] = Placement(resized, {"cover": min(side, resized), "pad": side}.get(self.fit, resized))
        return tuple(placements)


@dataclass(frozen=True)
class Scale:
    """A factor for each of some axes."""

    factors: ByAxis[Fraction]
    may_enlarge: bool = True
    aspect: Fraction = Fraction(1)  # as a `Within`'s

    def place(self, shape: tuple[int, ...], axes: str) -> tuple[Placement, ...]:
        factors = _by_index(self.factors, axes, "--scale")
        shown = (_shown(length, name, self.aspect) for length, name in zip(shape, axes, strict=True))
        sizes = (_scaled(length, factors.get(axis, 1), self.may_enlarge) for axis, length in enumerate(shown))
        return tuple(Placement(size, size) for size in sizes)


@dataclass(frozen=True)
class Shape:
    """A size for each of some axes, or for all of them."""

    sizes: ByAxis[int]
    is_complete: bool
    may_enlarge: bool = True

    def place(self, shape: tuple[int, ...], axes: str) -> tuple[Placement, ...]:
        if self.is_complete and len(self.sizes) != len(shape):
            raise InputError(
                f"--shape gives {len(self.sizes)} sizes, and the axes are {axes} {shape}. "
                "Give one for each, or name them, as in --shape y=128,x=128."
            )
        sizes = _by_index(self.sizes, axes, "--shape")
        factors = tuple((axis, Fraction(size, shape[axis])) for axis, size in sizes.items())
        return Scale(factors, self.may_enlarge).place(shape, axes)


@dataclass(frozen=True)
class Bins:
    """For each of some axes, how many samples make one."""

    sizes: ByAxis[int]

    def place(self, shape: tuple[int, ...], axes: str) -> tuple[Placement, ...]:
        sizes = _by_index(self.sizes, axes, "--bin")
        counts = [divmod(length, sizes.get(axis, 1)) for axis, length in enumerate(shape)]
        for axis, (count, _) in enumerate(counts):
            if not count:
                raise InputError(
                    f"axis {axis_name(axis, axes)} has {shape[axis]} samples, less than one bin of {sizes[axis]}. "
                    "Use a smaller --bin."
                )
        return tuple(Placement(count, count, remainder) for count, remainder in counts)


@dataclass(frozen=True)
class Steps:
    """For each of some axes, exactly how many samples make one. The far edge moves to suit."""

    steps: ByAxis[Fraction]

    def place(self, shape: tuple[int, ...], axes: str) -> tuple[Placement, ...]:
        steps = [dict(self.steps).get(axis, Fraction(1)) for axis in range(len(shape))]
        sizes = (_scaled(length, 1 / step, may_enlarge=True) for length, step in zip(shape, steps, strict=True))
        return tuple(Placement(size, size, step=step) for size, step in zip(sizes, steps, strict=True))


@dataclass(frozen=True)
class Spacings:
    """A spacing and its unit, if any, for each of some axes. None at all stands for the finest on `z`, `y` and `x`."""

    sizes: ByAxis[tuple[Fraction, str]]
    may_enlarge: bool = True

    def as_steps(self, known: "Mapping[str, Spacing]", axes: str) -> Steps:
        asked = _by_index(self.sizes, axes, "--spacing")
        indices = list(asked) or [axes.index(name) for name in "zyx" if name in axes] or [axis_index("x", axes)]
        if missing := [axis_name(axis, axes) for axis in indices if axes[axis] not in known]:
            raise InputError(
                f"the file gives no spacing for {', '.join(missing)} (dots per inch are none). Use --scale or --shape."
            )
        present = {axis: known[axes[axis]] for axis in indices}
        stated = ", ".join(f"{axes[axis]} in {unit or 'no unit'}" for axis, (_, unit) in present.items())
        if not asked:
            first = present[indices[0]].unit
            sizes = [units.convert(size, unit, first) for size, unit in present.values()]
            if None in sizes:
                raise InputError(f"the units cannot be compared: {stated}. Give --spacing for one axis at a time.")
            asked = dict.fromkeys(indices, (min(filter(None, sizes)), first))
        lengths = {units.symbol_of(present[axis].unit) for axis in indices if axes[axis] != "t"}
        steps = []
        for axis, (size, unit) in asked.items():
            if not unit and len(lengths) > 1 and axes[axis] != "t":
                raise InputError(f"the axes' units differ: {stated}. Give each --spacing a unit, as in 0.5um.")
            if (wanted := units.convert(size, unit or present[axis].unit, present[axis].unit)) is None:
                raise InputError(f"--spacing is in {unit}, and the file has {stated}. Give it in the file's unit.")
            step = wanted / present[axis].size
            is_untouched = abs(step - 1) <= _SAME_SPACING or (step < 1 and not self.may_enlarge)
            steps.append((axis, Fraction(1) if is_untouched else step))
        return Steps(tuple(steps))


Sizing = Within | Scale | Shape | Bins | Steps
SAME_SIZE = Scale(())


def sides_of(text: str, option: str) -> Sides:
    if re.fullmatch(COUNT, text):
        return int(text), int(text)
    match = re.fullmatch(f"{COUNT}?[xX]{COUNT}?", text)
    if match is None or not any(match.groups()):
        raise UsageError(f"{option} {text} is not a size. Use WxH, Wx, xH or N, in whole pixels from 1 up.")
    width, height = (side and int(side) for side in match.groups())
    return width or None, height or None


def leaves_alone(sizing: Sizing | Spacings, axis: str) -> bool:
    """Whether it is sure to, and means the same without that axis."""
    if isinstance(sizing, Within | Steps):
        return isinstance(sizing, Within)
    named = dict(sizing.factors if isinstance(sizing, Scale) else sizing.sizes)
    return (bool(named) or sizing == SAME_SIZE) and all(isinstance(each, str) and each != axis for each in named)


def _by_index(values: ByAxis[T], axes: str, option: str) -> dict[int, T]:
    if len(values) == 1 and values[0][0] == PLANE:
        values = tuple((name, values[0][1]) for name in [name for name in PLANE if name in axes] or "x")
    return by_number(values, axes, option)


def _shown(length: int, axis: str, aspect: Fraction) -> int | Fraction:
    """Oblong pixels are made square by stretching their longer side."""
    if aspect == 1 or axis not in PLANE:
        return length
    return length * max(aspect, Fraction(1)) if axis == "y" else length / min(aspect, Fraction(1))


def _scaled(length: Fraction | int, factor: Fraction | int, may_enlarge: bool) -> int:
    """Rounded half up, and at least 1."""
    top, bottom = (length * (factor if may_enlarge else min(factor, 1))).as_integer_ratio()
    return max(1, (2 * top + bottom) // (2 * bottom))
