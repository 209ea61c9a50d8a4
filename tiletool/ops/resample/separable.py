"""Separable resampling: one definition that filters `y`, `x`, both or neither of `[batch, y, x, c]`."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from tile_engine import SUM, Array, Axis, Definition, Expr, Parameter, fold, minimum
from tiletool.ops.resample.pixels import Pixels
from tiletool.ops.resample.taps import Windows
from tiletool.tensor.sample_types import DType, is_float, is_saturated, stored_as


class Separable(NamedTuple):
    """All that is compiled into one pass. The sizes, the filter and the edge rule are not."""

    pixels: Pixels
    channels: int
    arithmetic: DType
    is_first: bool  # It reads the samples themselves, and not an earlier pass's sums.
    is_last: bool
    y: Windows | None = None
    x: Windows | None = None

    @property
    def source(self) -> tuple[DType, int]:
        """The type that it reads, and how many values make a pixel."""
        return (stored_as(self.pixels.source), self.channels) if self.is_first else self._sums

    @property
    def out(self) -> tuple[DType, int]:
        return (stored_as(self.pixels.out), self.channels - self.pixels.flattens) if self.is_last else self._sums

    @property
    def _sums(self) -> tuple[DType, int]:
        return self.pixels.work, self.channels * self.pixels.parts


@cache
def separable(spec: Separable) -> Definition:
    sums, c = _sums(spec), Axis("c", spec.out[1])
    *place, _ = sums.axes

    def read(part: Expr | int) -> Expr:
        return sums.read(*place, part)

    value = spec.pixels.stored(read, c) if spec.is_last else read(c).astype(spec.out[0])
    return Definition("out", (*place, c), value)


@cache
def saturated(spec: Separable) -> Definition:
    """How many results of this last pass are beyond the range of their type."""
    sums, c = _sums(spec), Axis("c", spec.out[1])
    *place, _ = sums.axes
    value, is_missing = spec.pixels.result(lambda part: sums.read(*place, part), c)
    is_lost = is_saturated(value, spec.pixels.out)
    count = fold(SUM, (*place, c), is_lost.astype(np.int64), where=None if is_missing is None else ~is_missing)
    return Definition("saturated", (), count)


def _sums(spec: Separable) -> Definition:
    batch, y, x = Axis("batch"), Axis("y"), Axis("x")
    height = Parameter("y.inputs", minimum=1) if spec.y else y.extent
    width = Parameter("x.inputs", minimum=1) if spec.x else x.extent
    # Down a column, pixels and their parts are one run of samples.
    parts = spec.channels * spec.pixels.parts
    part, sample = Axis("part", parts), Axis("sample", width * parts)
    source = Array("source", spec.source[0], (batch, height, width * spec.source[1]))

    def read(row: Expr) -> Expr:
        if not spec.is_first:
            return source[batch, row, sample].astype(spec.arithmetic)
        return spec.pixels.summand(lambda at: source[batch, row, at], sample, spec.channels, spec.arithmetic)

    columns = Definition("columns", (batch, y, sample), _filtered(spec, spec.y, y, height, read))
    across = _filtered(spec, spec.x, x, width, lambda column: columns[batch, y, column * parts + part])
    return Definition("sums", (batch, y, x, part), across)


def _filtered(
    spec: Separable, windows: Windows | None, output: Axis, inputs: Expr, read: Callable[[Expr], Expr]
) -> Expr:
    """The weighted sum along one axis, where `read` gives the sample at a position on it."""
    if windows is None:
        return read(output)
    weights = Array(f"{windows.name}_weights", spec.arithmetic, windows.table_shape(output.extent))
    band, member = output // windows.band, output % windows.band
    first, tap = windows.start(band, inputs), Axis("tap", windows.chunk)

    def weighted_sum(taken: Expr, position: Expr) -> Expr:
        weight = weights[band, taken, member]
        # Zero weights pad the window, and 0 * NaN would carry a NaN further than the filter reaches.
        return fold(SUM, tap, weight * read(position), where=weight.ne(0) if is_float(spec.pixels.source) else None)

    if not windows.is_chunked:
        return weighted_sum(tap, first + tap)
    chunk = Axis("chunk", windows.chunks)
    taken = chunk * windows.chunk + tap
    total = fold(SUM, chunk, weighted_sum(taken, minimum(first + taken, inputs - 1)).astype(np.float64))
    return total.astype(spec.arithmetic)
