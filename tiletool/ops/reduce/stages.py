"""Divides a reduction into stages, from its shape alone, and a stage's work into cuts that change no rounding."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

Layout = Literal["short", "small", "inner", "channels", "narrow", "outer"]
MOST_CHANNELS = 8  # On any target.
_FEW_ROWS, _MOST_IN_A_SHORT_ROW = 4, 16
_SMALL_BELOW = 128  # Samples for the lanes to run along.


class _Sizes(NamedTuple):
    """A long fold with few results is cut in chunks, so that workers can share it and memory can hold a piece of it."""

    rows_for_lanes: int  # In a chunk whose lanes run along the reduced axis.
    samples: int | None  # In any other; None for as many as leave `enough_results`. It has at least `fewest_rows`.
    fewest_rows: int
    enough_results: int  # To occupy every worker without chunks.
    narrow_below: int
    most_channels: int  # An inner axis this short is compiled in.
    shortest: int  # So is a reduced one, if its row is short too.


_SIZES = {
    "cpu": _Sizes(
        rows_for_lanes=1 << 16,
        samples=1 << 16,
        fewest_rows=1024,
        enough_results=1 << 17,
        narrow_below=1024,
        most_channels=MOST_CHANNELS,
        shortest=_MOST_IN_A_SHORT_ROW,
    ),
    "cuda": _Sizes(
        rows_for_lanes=1 << 12,
        samples=None,
        fewest_rows=32,
        enough_results=1 << 20,
        narrow_below=128,
        most_channels=4,
        shortest=4,
    ),
}


class Cut(NamedTuple):
    """One run of a stage's input, as `[batch, rows, width]`. If `first` is above 0, it resumes a chunk at that row."""

    start: int
    batch: int
    rows: int
    width: int
    output: int
    first: int = 0

    @property
    def inputs(self) -> range:
        return range(self.start, self.start + self.batch * self.rows * self.width)


class Stage(NamedTuple):
    """Folds `[outer, reduced, inner]` into `[outer, chunks, inner]`. Both are addressed by flat, C-ordered indices."""

    layout: Layout
    outer: int
    reduced: int
    inner: int
    chunk: int  # In rows.
    weight: int  # What one row adds to the index of an argmin or argmax.

    @property
    def chunks(self) -> int:
        return max(1, -(-self.reduced // self.chunk))

    @property
    def outputs(self) -> int:
        return self.outer * self.chunks * self.inner

    @property
    def whole(self) -> Cut:
        return Cut(0, self.outer, self.reduced, self.inner, 0)

    @property
    def steps_by_rows(self) -> bool:
        """Whether each result takes its rows one after the other, so that the fold can stop after any."""
        return self.layout in ("narrow", "outer")

    def resumes(self, limit: int) -> bool:
        """Whether a chunk is taken in several cuts."""
        return self.steps_by_rows and self.chunk * self.inner > limit

    def cuts(self, outputs: range, limit: int) -> Iterator[Cut]:
        """The inputs of these outputs in order, `limit` at a time where that can be."""
        at, per_outer = outputs.start, self.chunks * self.inner
        while at < outputs.stop:
            outer, within = divmod(at, per_outer)
            chunk, column = divmod(within, self.inner)
            left, rows_left = outputs.stop - at, self.reduced - chunk * self.chunk
            start = (outer * self.reduced + chunk * self.chunk) * self.inner + column
            if column or left < self.inner or self.resumes(limit):
                width = min(left, self.inner - column)
                yield from self._resumed_cuts(Cut(start, 1, min(rows_left, self.chunk), width, at), limit)
                at += width
            elif not within and (batch := min(left // per_outer, limit // max(1, self.reduced * self.inner))):
                yield Cut(start, batch, self.reduced, self.inner, at)
                at += batch * per_outer
            else:
                count = min(left // self.inner, self.chunks - chunk, max(1, limit // (self.chunk * self.inner)))
                yield Cut(start, 1, min(rows_left, count * self.chunk), self.inner, at)
                at += count * self.inner

    def _resumed_cuts(self, part: Cut, limit: int) -> Iterator[Cut]:
        rows = max(1, limit // self.inner) if part.width == self.inner else 1
        for first in range(0, max(1, part.rows), rows):
            for column in range(0, part.width, limit):
                start, width = part.start + first * self.inner + column, min(limit, part.width - column)
                yield Cut(start, 1, min(rows, part.rows - first), width, part.output + column, first)


def plan_stages(shape: Sequence[int], weights: Mapping[int, int], target: str) -> tuple[Stage, ...]:
    """The first stage reads the samples, and each other the states of the one before. The innermost axis goes first.

    `weights` has an entry for each reduced axis. Neighbours whose indices count on into each other are one axis.
    """
    results = math.prod(size for axis, size in enumerate(shape) if axis not in weights)
    if 0 in shape:
        return (Stage("outer", 1, 0, results, 1, 0),)
    stages: list[Stage] = []
    inner, outer = 1, math.prod(shape)
    for size, weight in _groups_from_the_innermost(shape, weights):
        outer //= size
        if weight is None:
            inner *= size
            continue
        while size > 1:
            stages.append(stage := _stage(outer, size, inner, weight, _SIZES[target]))
            size, weight = stage.chunks, weight * stage.chunk
    return tuple(stages) or (Stage("short", results, 1, 1, 1, 0),)


def _groups_from_the_innermost(shape: Sequence[int], weights: Mapping[int, int]) -> list[tuple[int, int | None]]:
    groups: list[tuple[int, int | None]] = []
    for axis in reversed(range(len(shape))):
        size, weight = shape[axis], weights.get(axis)
        if groups and (below := groups[-1][1]) is not None and weight == below * groups[-1][0]:
            groups[-1] = groups[-1][0] * size, below
        elif size > 1:
            groups.append((size, weight))
    return groups


def _stage(outer: int, reduced: int, inner: int, weight: int, sizes: _Sizes) -> Stage:
    layout, rows = _layout(outer, reduced, inner, sizes), reduced
    if inner <= sizes.most_channels:
        rows = sizes.rows_for_lanes
    elif outer * inner < sizes.enough_results:
        filling = 1 << (reduced * outer * inner // sizes.enough_results).bit_length() >> 1  # A power of two.
        rows = max(sizes.fewest_rows, filling if sizes.samples is None else sizes.samples // inner)
    return Stage(layout, outer, reduced, inner, min(rows, reduced), weight)


def _layout(outer: int, reduced: int, inner: int, sizes: _Sizes) -> Layout:
    if inner > sizes.most_channels:
        return "narrow" if inner < sizes.narrow_below else "outer"
    # With so few rows nothing is gained by telling their lengths apart, and a folder of mixed sizes compiles once.
    if outer <= _FEW_ROWS or reduced * inner >= _SMALL_BELOW:
        return "inner" if inner == 1 else "channels"
    return "short" if reduced <= sizes.shortest and reduced * inner <= _MOST_IN_A_SHORT_ROW else "small"
