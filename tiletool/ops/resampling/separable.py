"""Separable resampling: one definition that filters `y`, `x`, both or neither of `[batch, y, x, c]`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from tile_engine import SUM, Array, Axis, Definition, Expr, Parameter, fold, minimum, rint, where
from tiletool.ops.resampling.taps import Windows
from tiletool.ops.sampling import Alpha


@dataclass(frozen=True)
class Separable:
    """All that is compiled into one pass. The sizes, the filter and the edge rule are not."""

    source: np.dtype[Any]
    work: np.dtype[Any]
    out: np.dtype[Any]
    channels: int
    may_be_nan: bool
    y: Windows | None = None
    x: Windows | None = None
    premultiplies: bool = False
    restores: Alpha = "none"  # How the first pass found the colour that this one, the last, makes straight.
    flattens: bool = False


@cache
def separable(spec: Separable) -> Definition:
    batch, y, x = Axis("batch"), Axis("y"), Axis("x")
    height = Parameter("height", minimum=1) if spec.y else y.extent
    width = Parameter("width", minimum=1) if spec.x else x.extent
    # Down a column, pixels and their channels are one run of samples.
    channels, alpha = spec.channels, spec.channels - 1
    c, sample = Axis("c", channels), Axis("sample", width * channels)
    source = Array("source", spec.source, (batch, height, sample))

    def read(row: Expr) -> Expr:
        value = source[batch, row, sample].astype(spec.work)
        if not spec.premultiplies:
            return value
        opacity = source[batch, row, sample // channels * channels + alpha].astype(spec.work)
        return value * where((sample % channels).eq(alpha), 1, opacity)

    columns = Definition("columns", (batch, y, sample), _filtered(spec, spec.y, y, height, read))
    across = _filtered(spec, spec.x, x, width, lambda column: columns[batch, y, column * channels + c])
    filtered = Definition("filtered", (batch, y, x, c), across)

    shown = Axis("c", channels - spec.flattens)
    value = filtered[batch, y, x, shown]
    if spec.restores != "none":
        value = _without_premultiplying(spec, shown, value, filtered[batch, y, x, alpha])
    return Definition("out", (batch, y, x, shown), (value if spec.out.kind == "f" else rint(value)).astype(spec.out))


def _filtered(
    spec: Separable, windows: Windows | None, output: Axis, inputs: Expr, read: Callable[[Expr], Expr]
) -> Expr:
    """The weighted sum along one axis, where `read` gives the sample at a position on it."""
    if windows is None:
        return read(output)
    weights = Array(f"{windows.name}_weights", spec.work, windows.table_shape(output.extent))
    band, member = output // windows.band, output % windows.band
    first, tap = windows.start(band, inputs), Axis("tap", windows.chunk)

    def weighted_sum(taken: Expr, position: Expr) -> Expr:
        weight = weights[band, taken, member]
        # Zero weights pad the window, and 0 * NaN would carry a NaN further than the filter reaches.
        return fold(SUM, tap, weight * read(position), where=weight.ne(0) if spec.may_be_nan else None)

    if not windows.is_chunked:
        return weighted_sum(tap, first + tap)
    chunk = Axis("chunk", windows.chunks)
    taken = chunk * windows.chunk + tap
    part = weighted_sum(taken, minimum(first + taken, inputs - 1))
    return fold(SUM, chunk, part.astype(np.float64)).astype(spec.work)


def _without_premultiplying(spec: Separable, c: Axis, value: Expr, opacity: Expr) -> Expr:
    opaque = 1 if spec.out.kind == "f" else int(np.iinfo(spec.out).max)
    # We multiply by alpha as it is stored; a file that has premultiplied did so by its share of `opaque`.
    scale = opaque if spec.restores == "straight" else 1
    if spec.flattens:
        return value / scale + Array("background", spec.work, (c,))[c] * (1 - opacity / opaque)
    return where(c.eq(spec.channels - 1), value, value * where(opacity <= 0, 0, opaque / scale / opacity))
