"""From `--size` or `--scale` to the size of each axis. All arithmetic is exact."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from tiletool.errors import InputError

Fit = Literal["inside", "outside", "cover", "pad", "stretch"]


@dataclass(frozen=True)
class Placement:
    """One axis is resized to `resized` samples, then cropped or padded about its centre to `final`."""

    resized: int
    final: int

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
    """A factor for each of some axes, given by name or number."""

    factors: tuple[tuple[str | int, Fraction], ...]
    may_enlarge: bool = True

    def place(self, shape: tuple[int, ...], axes: str) -> tuple[Placement, ...]:
        by_index = {axis_index(axis, axes): factor for axis, factor in self.factors}
        if len(by_index) < len(self.factors):
            raise InputError(f"--scale gives one axis twice, by different names; the axes are {axes}.")
        sizes = (_scaled(length, by_index.get(axis, 1), self.may_enlarge) for axis, length in enumerate(shape))
        return tuple(Placement(size, size) for size in sizes)


Sizing = Box | Scale


def axis_index(axis: str | int, axes: str) -> int:
    if isinstance(axis, int) and -len(axes) <= axis < len(axes):
        return axis % len(axes)
    if isinstance(axis, str) and axis in axes:
        return axes.index(axis)
    raise InputError(f"there is no axis {axis}; the axes are {axes}. Name those that exist, as in --scale x=0.5.")


def _scaled(length: int, factor: Fraction | int, may_enlarge: bool) -> int:
    """Rounded half up, and at least 1."""
    return max(1, math.floor(length * (factor if may_enlarge else min(factor, 1)) + Fraction(1, 2)))
