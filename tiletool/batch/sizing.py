"""From `--size`, `--scale`, `--shape`, `--spacing` or `--bin` to the size of each axis, in exact arithmetic."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypeVar

from tiletool.errors import InputError
from tiletool.formats.units import metres_in

if TYPE_CHECKING:
    from tiletool.formats.description import Spacing

T = TypeVar("T")
Axis: TypeAlias = str | int
ByAxis: TypeAlias = tuple[tuple[Axis, T], ...]
PLANE = "yx"  # in place of an axis: `y` and `x`, or the one of them that there is
Fit = Literal["inside", "outside", "cover", "pad", "stretch"]


class Placement(NamedTuple):
    """One axis is resized to `resized` samples, then cropped or padded about its centre to `final`."""

    resized: int
    final: int
    dropped: int = 0  # input samples at its end that are left out

    @property
    def kept(self) -> int:
        return min(self.resized, self.final)

    @property
    def cropped_before(self) -> int:
        return (self.resized - self.kept) // 2

    @property
    def padded_before(self) -> int:
        return (self.final - self.kept) // 2


@dataclass(frozen=True)
class Box:
    """A size for `x` and `y`. A side that is not given follows the picture's proportions."""

    width: int | None
    height: int | None
    fit: Fit = "inside"
    may_enlarge: bool = True

    def place(self, shape: tuple[int, ...], axes: str) -> tuple[Placement, ...]:
        y, x = axis_index("y", axes), axis_index("x", axes)
        sides = {axis: side for axis, side in ((y, self.height), (x, self.width)) if side is not None}
        factors = {axis: Fraction(side, shape[axis]) for axis, side in sides.items()}
        common = (max if self.fit in ("outside", "cover") else min)(factors.values())

        placements = [Placement(length, length) for length in shape]
        for axis in (y, x):
            factor = factors.get(axis, common) if self.fit == "stretch" else common
            resized = _scaled(shape[axis], factor, self.may_enlarge)
            side = sides.get(axis, resized)
            placements[axis] = Placement(resized, {"cover": min(side, resized), "pad": side}.get(self.fit, resized))
        return tuple(placements)


@dataclass(frozen=True)
class Scale:
    """A factor for each of some axes."""

    factors: ByAxis[Fraction]
    may_enlarge: bool = True

    def place(self, shape: tuple[int, ...], axes: str) -> tuple[Placement, ...]:
        factors = _by_index(self.factors, axes, "--scale")
        sizes = (_scaled(length, factors.get(axis, 1), self.may_enlarge) for axis, length in enumerate(shape))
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
class Spacings:
    """A spacing for each of some axes, in the file's units. None at all stands for the finest on `z`, `y` and `x`."""

    sizes: ByAxis[Fraction]
    may_enlarge: bool = True

    def as_scale(self, known: "Mapping[str, Spacing]", axes: str) -> Scale:
        wanted = _by_index(self.sizes, axes, "--spacing")
        indices = list(wanted) or [axes.index(name) for name in "zyx" if name in axes] or [axis_index("x", axes)]
        if missing := [axis_name(axis, axes) for axis in indices if axes[axis] not in known]:
            raise InputError(
                f"the file gives no spacing for {', '.join(missing)} (dots per inch are none). Use --scale or --shape."
            )
        present = {axis: known[axes[axis]] for axis in indices}
        if wanted:
            return Scale(tuple((axis, present[axis].size / wanted[axis]) for axis in indices), self.may_enlarge)
        sizes, units = {axis: size for axis, (size, _) in present.items()}, {unit for _, unit in present.values()}
        if len(units) > 1:
            sizes = {axis: size * (metres_in(unit) or 0) for axis, (size, unit) in present.items()}
            if not all(sizes.values()):
                raise InputError(f"the units {sorted(units)} cannot be compared. Give --spacing for each axis.")
        return Scale(tuple((axis, size / min(sizes.values())) for axis, size in sizes.items()), self.may_enlarge)


Sizing = Box | Scale | Shape | Bins


def axis_index(axis: Axis, axes: str) -> int:
    if isinstance(axis, int) and -len(axes) <= axis < len(axes):
        return axis % len(axes)
    if isinstance(axis, str) and axis in axes:
        return axes.index(axis)
    known = f"the axes are {axes}, or 0 to {len(axes) - 1}" if axes else "a single value has none"
    raise InputError(f"there is no axis {axis}; {known}. Name those that exist, or rename them with --axes.")


def axis_name(index: int, axes: str) -> str:
    return axes[index] if axes[index].isalpha() else str(index)


def _by_index(values: ByAxis[T], axes: str, option: str) -> dict[int, T]:
    if len(values) == 1 and values[0][0] == PLANE:
        values = tuple((name, values[0][1]) for name in [name for name in PLANE if name in axes] or "x")
    by_index = {axis_index(axis, axes): value for axis, value in values}
    if len(by_index) < len(values):
        raise InputError(f"{option} gives one axis twice, by different names; the axes are {axes}.")
    return by_index


def _scaled(length: int, factor: Fraction | int, may_enlarge: bool) -> int:
    """Rounded half up, and at least 1."""
    return max(1, math.floor(length * (factor if may_enlarge else min(factor, 1)) + Fraction(1, 2)))
