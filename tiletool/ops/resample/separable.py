"""Separable resampling: one definition that filters `y`, `x`, both or neither of `[batch, y, x, c]`."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from tile_engine import SUM, Array, Axis, Definition, Expr, Parameter, fold, maximum, minimum, where
from tiletool.ops.resample.pixels import Pixels
from tiletool.ops.resample.sums import tap_sum
from tiletool.ops.resample.taps import Cells, Windows
from tiletool.ops.resample.weights import weight_at
from tiletool.tensor.sample_types import DType, is_float, is_saturated, stored_as
from tiletool.tensor.sampling import Edge, Filter


class Separable(NamedTuple):
    """All that is compiled into one pass. The sizes are not, nor what a table of weights stands for."""

    pixels: Pixels
    channels: int
    arithmetic: DType
    is_first: bool  # It reads the samples themselves, and not an earlier pass's sums.
    is_last: bool
    y: Windows | None = None
    x: Windows | None = None
    untabled: tuple[Filter, Edge] | None = None  # Too few rows share x's weights for a table to pay.
    avoids_float64: bool = False
    is_compensated: bool = False  # Its sum over x is long, and is shared among threads in place of being chunked.
    halved: int = 0  # The last so many of `batch`, `y` and `x` have means of pairs in place of windows.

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
    return _means(spec) if spec.halved else _weighted_sums(spec)


def _means(spec: Separable) -> Definition:
    parts, depth = spec.channels * spec.pixels.parts, 2 ** (spec.halved - 2)
    batch, y, x, part = Axis("batch"), Axis("y"), Axis("x"), Axis("part", parts)
    source = Array("source", spec.source[0], (depth * batch.extent, 2 * y.extent, 2 * x.extent * spec.source[1]))
    plane, row = Axis("plane", depth), Axis("row", 2)

    def share(column: Expr) -> Expr:
        """Scaled before it is added, since a sum could overflow."""
        return _summand(spec, source, depth * batch + plane, 2 * y + row, column * parts + part) * 2.0**-spec.halved

    return Definition("sums", (batch, y, x, part), fold(SUM, (plane, row), share(2 * x) + share(2 * x + 1)))


def _summand(spec: Separable, source: Array, batch: Expr, row: Expr, sample: Expr) -> Expr:
    if not spec.is_first:
        return source[batch, row, sample].astype(spec.arithmetic)
    return spec.pixels.summand(lambda at: source[batch, row, at], sample, spec.channels, spec.arithmetic)


def _weighted_sums(spec: Separable) -> Definition:
    batch, y, x = Axis("batch"), Axis("y"), Axis("x")
    height = Parameter("y.inputs", minimum=1) if spec.y else y.extent
    width = Parameter("x.inputs", minimum=1) if spec.x else x.extent
    # Down a column, pixels and their parts are one run of samples.
    parts = spec.channels * spec.pixels.parts
    part, sample = Axis("part", parts), Axis("sample", width * parts)
    source = Array("source", spec.source[0], (batch, height, width * spec.source[1]))
    if spec.y and spec.y.is_paired:
        down = _filtered_in_integers(spec.y, y, height, lambda row: source[batch, row, sample])
    else:
        down = _filtered(spec, spec.y, y, height, lambda row: _summand(spec, source, batch, row, sample))
    columns = Definition("columns", (batch, y, sample), down)
    filtered = _filtered_untabled if spec.untabled else _filtered
    across = filtered(spec, spec.x, x, width, lambda column: columns[batch, y, column * parts + part])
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
        counts = weight.ne(0) if is_float(spec.pixels.source) else None
        return tap_sum(tap, weight * read(position), spec.is_compensated, counts)

    if not windows.is_chunked:
        return weighted_sum(tap, first + tap)
    chunk = Axis("chunk", windows.chunks)
    taken = chunk * windows.chunk + tap
    part = weighted_sum(taken, minimum(first + taken, inputs - 1))
    return tap_sum(chunk, part if spec.avoids_float64 else part.astype(np.float64), spec.avoids_float64).astype(
        part.dtype
    )


def _filtered_in_integers(windows: Windows, output: Axis, inputs: Expr, read: Callable[[Expr], Expr]) -> Expr:
    table = Array(f"{windows.name}_weights", np.int32, windows.table_shape(output.extent))
    band, member, tap = output // windows.band, output % windows.band, Axis("tap", windows.span)
    weight = (table[band, tap // 2, member] >> (tap % 2 * 16).astype(np.int32)).astype(np.int16)
    total = fold(SUM, tap, weight.astype(np.int32) * read(windows.start(band, inputs) + tap).astype(np.int32))
    return total.astype(np.float32) * table[band, windows.pairs, member].view(np.float32)


def _filtered_untabled(
    spec: Separable, windows: Windows | None, output: Axis, inputs: Expr, read: Callable[[Expr], Expr]
) -> Expr:
    """Each weight is worked out where it is used."""
    assert windows and spec.untabled
    (filter, edge), cells = spec.untabled, Cells(windows.name)
    if edge == "renormalize":
        first, tap = windows.start(output, inputs), Axis("tap", windows.chunk)
    else:
        first, tap = windows.unclipped_start(output), Axis("tap", windows.span)
    taps = tap.astype(np.int32) if spec.arithmetic == np.float32 else tap  # which few processors convert in vectors
    offset = cells.offset(output, first).astype(np.float64) + taps.astype(np.float64) * (2 * cells.unit)
    offset = cells.offset(output, first + tap) if spec.avoids_float64 else offset
    weight, position = weight_at(cells, filter, offset, spec.pixels.work).astype(spec.arithmetic), first + tap
    counts = weight.ne(0) if is_float(spec.pixels.source) else None
    if edge == "zero":
        counts = weight.ne(0) & (position >= 0) & (position < inputs)
    elif edge == "reflect":
        position = minimum(position % (2 * inputs), 2 * inputs - 1 - position % (2 * inputs))
    sample = read(position if edge == "renormalize" else maximum(minimum(position, inputs - 1), 0))
    total, mass = tap_sum(tap, weight * sample, spec.is_compensated, counts), tap_sum(tap, weight, spec.is_compensated)
    return where(mass.ne(0), total / mass, 0)
