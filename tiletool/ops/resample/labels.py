"""The filters for labels, which choose among samples and compute none."""

import math
from collections.abc import Sequence
from functools import cache, reduce
from typing import Literal

import numpy as np

from tile_engine import (
    MIN,
    SUM,
    Array,
    Axis,
    Definition,
    Expr,
    Monoid,
    Parameter,
    constant,
    fold,
    iterate,
    maximum,
    minimum,
    where,
)
from tiletool.ops.resample.taps import Cells
from tiletool.tensor.sample_types import DType, is_float, limits_of, loaded, stored_as


def axis_names(rank: int) -> list[str]:
    return [*(f"z{number}" for number in range(rank - 2)), "y", "x"]


class LabelGrid:
    """A source of `[batch, ..., y, x, c]`, stored with x and c as one run, and the axes of its result.

    With `flat`, the place in the result is that index in C order, and not the axes themselves.
    """

    def __init__(self, dtype: DType, rank: int, channels: int | None, flat: Expr | None = None) -> None:
        names = axis_names(rank)
        self.dtype, self.axes = dtype, (Axis("batch"), *map(Axis, names), Axis("c", channels))
        self.sizes = [Parameter(f"{name}.inputs", minimum=1) for name in names]
        self.cells = list(map(Cells, names))
        self._source = Array(
            "source", stored_as(dtype), (self.axes[0], *self.sizes[:-1], self.sizes[-1] * self.axes[-1].extent)
        )
        place: list[Expr] = list(self.axes)
        for number in reversed(range(len(place))) if flat is not None else ():
            assert flat is not None
            flat, place[number] = flat // self.axes[number].extent, flat % self.axes[number].extent
        self._batch, *self.outputs, self._c = place
        self._boundary: Literal["zero"] | None = None if flat is None else "zero"

    def read(self, samples: Sequence[Expr], boundary: Literal["zero"] | None = None) -> Expr:
        *outer, x = samples
        return self._source.read(
            self._batch, *outer, x * self.axes[-1].extent + self._c, boundary=boundary or self._boundary
        )

    def under_the_centre(self) -> list[Expr]:
        return [cells.sample_at(cells.centre(output)) for cells, output in zip(self.cells, self.outputs, strict=True)]

    def read_nearest(self, samples: Sequence[Expr]) -> Expr:
        return self.read([maximum(minimum(at, size - 1), 0) for at, size in zip(samples, self.sizes, strict=True)])

    def result(self, value: Expr, name: str = "out") -> Definition:
        return Definition(name, self.axes, value)


class Ballot:
    """The samples of an output's cell, each of which votes for its value with the area that it covers."""

    def __init__(self, grid: LabelGrid, has_nodata: bool) -> None:
        self.dtype = dtype = grid.dtype
        self.taps = [Axis(f"{cells.name}_tap", (cells.step - 1) // cells.unit + 2) for cells in grid.cells]
        samples, shares = [], []
        for cells, output, tap, size in zip(grid.cells, grid.outputs, self.taps, grid.sizes, strict=True):
            samples.append(sample := cells.sample_at(cells.centre(output) - cells.step) + tap)
            shares.append(where(sample < size, cells.overlap(output, sample), 0))
        self.area, stored = reduce(Expr.__mul__, shares), grid.read(samples, "zero")
        self.key, self.near = _ordered(stored, dtype), _ordered(grid.read_nearest(grid.under_the_centre()), dtype)
        self.counts, self._nodata = self.area > 0, None
        if has_nodata:
            self._nodata = Parameter("nodata.bits", f"u{dtype.itemsize}").view(stored.dtype)
            value, missing = loaded(stored, dtype), loaded(self._nodata, dtype)
            self.counts &= value.ne(missing) & (value.eq(value) | missing.eq(missing))

    def area_of(self, candidate: Expr | None = None) -> Expr:
        """By default, of every valid sample."""
        return fold(
            SUM, self.taps, self.area, where=self.counts if candidate is None else self.counts & self.key.eq(candidate)
        )

    @property
    def is_missing(self) -> Expr:
        return constant(False) if self._nodata is None else 2 * self.area_of() < fold(SUM, self.taps, self.area)

    def stored(self, key: Expr) -> Expr:
        return _ordered(key, self.dtype).view(stored_as(self.dtype)) if is_float(self.dtype) else key

    def outcome(self, key: Expr) -> Expr:
        return self.stored(key) if self._nodata is None else where(self.is_missing, self._nodata, self.stored(key))


@cache
def nearest(dtype: DType, channels: int | None) -> Definition:
    """None stands for any number of channels."""
    grid = LabelGrid(dtype, 2, channels)
    (row, column), x = grid.under_the_centre(), grid.axes[-2]
    return grid.result(grid.read_nearest([row, Definition("column", (x,), column)[x]]))


def _vote(state: Sequence[Expr], value: Expr, weight: Expr) -> list[Expr]:
    leader, lead = state
    lead = where(value.eq(leader), lead + weight, lead - weight)
    return [where(lead < 0, value, leader), abs(lead)]


# Votes for different values cancel, so a value that has over half of them is the one left. This is Boyer and Moore's.
_MAJORITY = Monoid(
    start=lambda value, weight: [value.type(0), weight.type(0)],
    step=_vote,
    merge=lambda left, right: _vote(left, *right),
    finish=lambda state: state[0],
)


@cache
def mode(dtype: DType, rank: int, channels: int | None, has_nodata: bool) -> Definition:
    """The value that covers most of each output's cell. A tie goes to the nearest sample, or else to the smallest.

    It may count each value of a cell in turn, so it is for small cells.
    """
    ballot = Ballot(grid := LabelGrid(dtype, rank, channels), has_nodata)
    taps, key, near, area, counts, area_of = (
        ballot.taps,
        ballot.key,
        ballot.near,
        ballot.area,
        ballot.counts,
        ballot.area_of,
    )

    def consider(candidate: Expr, best: Expr, most: Expr, unseen: Expr) -> tuple[Expr, ...]:
        own = where(candidate.eq(near), 0, area_of(candidate))
        following = fold(MIN, taps, key, where=counts & (key > candidate))
        return following, where(own > most, candidate, best), maximum(own, most), unseen - own

    def elect(best: Expr, most: Expr) -> tuple[Expr, Expr]:
        own = area_of(leader := fold(_MAJORITY, taps, key, area, where=counts & key.ne(best)))
        return where(2 * own > valid, leader, best), where(2 * own > valid, own, most)

    # The nearest sample usually covers most of the cell, or else another value does. If not, all are visited in order.
    valid, near_area = area_of(), area_of(near)
    best, most = iterate((near, near_area), elect, until=lambda _, most: 2 * most >= valid, at_most=1)
    _, best, _, _ = iterate(
        (key.dtype.type(limits_of(key.dtype)[0]), best, most, valid - most),
        consider,
        until=lambda candidate, best, most, unseen: unseen <= most,
        at_most=math.prod(tap.extent for tap in taps) + 1,
    )
    # This changes nothing, but a sum that stands outside the loop can be partitioned, and so run in vectors.
    best = where(2 * near_area >= valid, near, best)
    return grid.result(ballot.outcome(best))


def _ordered(stored: Expr, dtype: DType) -> Expr:
    """Floats as integers in the same order, so that NaN too is a label. Done twice, it gives the bits back."""
    if not is_float(dtype):
        return stored
    bits = stored.view(f"i{dtype.itemsize}")
    return where(bits < 0, bits ^ limits_of(np.dtype(bits.dtype))[1], bits)
