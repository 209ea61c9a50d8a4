"""The weights of one axis: as a table, which spares other kernels the filter and the edge rule, or one by one."""

from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from tile_engine import SUM, Axis, Definition, Expr, Parameter, fold, minimum, rint, where
from tiletool.ops.resample.filters import SHAPES
from tiletool.ops.resample.sums import tap_sum
from tiletool.ops.resample.taps import Cells, Taps, Windows
from tiletool.tensor.sampling import Edge, Filter

AXIS = "axis"
_inputs, _outputs = Parameter("inputs", minimum=1), Parameter("outputs", minimum=1)
_PEAK = -32768  # A filter's peak of 1 as an int16. Its sign leaves room for one more bit, and cancels in the end.


def filter_numbers(name: str, taps: Taps, filter: Filter) -> dict[str, int]:
    stretch = {} if filter == "area" else {f"{name}.stretch": taps.ruler.stretch}
    return taps.ruler.numbers(name) | taps.numbers(name) | stretch


def weight_at(cells: Cells, filter: Filter, offset: Expr, dtype: DTypeLike) -> Expr:
    """Not normalised, and at most 1. `offset` is a whole number on the cells' ruler, as an int64 or a float64."""

    def ratio(part: Expr, whole: Expr) -> Expr:
        # Whole distances must stay whole. Rounding a float64 to float32 sees to that, and spares the division.
        is_narrowed = part.dtype == np.float64 and dtype != np.float64
        return (part * (1 / whole)).astype(dtype) if is_narrowed else part.astype(dtype) / whole.astype(dtype)

    if filter == "area":
        longest = (2 * minimum(cells.step, cells.unit)).astype(offset.dtype)
        overlap = (cells.step + cells.unit).astype(offset.dtype) - abs(offset)
        return where(overlap < longest, where(overlap > 0, ratio(overlap, longest), 0), 1)
    (radius, weight), length = SHAPES[filter], (2 * Parameter(f"{cells.name}.stretch")).astype(offset.dtype)
    return where(abs(offset) < radius * length, weight(ratio(abs(offset), length)), 0)


def _raw_weight(filter: Filter, precision: DTypeLike, output: Expr, sample: Expr) -> Expr:
    offset = (cells := Cells(AXIS)).offset(output, sample)
    return weight_at(cells, filter, offset.astype(np.float64) if precision == np.float64 else offset, precision)


@cache
def paired_table(filter: Filter, windows: Windows, precision: DTypeLike) -> Definition:
    """Two int16 weights to a word, and in each band's last row the bits of the float32 that normalises their sum.

    Scaling afterwards lets every weight use all its bits, however many taps share the sum.
    """
    bands, rows, band_size = windows.table_shape(_outputs)
    band, row, member = Axis("band", bands), Axis("tap", rows), Axis("member", band_size)
    first, reached = windows.start(band, _inputs), Axis("reached", windows.span)

    def weight(tap: Expr) -> Expr:
        return rint(_PEAK * _raw_weight(filter, precision, band * band_size + member, first + tap))

    mass = Definition("mass", (Axis("side", 1), band, member), fold(SUM, reached, weight(reached)))[0, band, member]
    scale = where(mass.ne(0), 1 / mass, 0).astype(np.float32).view(np.int32)
    low, high = (weight(2 * row + place).astype(np.int32) for place in (0, 1))
    return Definition("weights", (band, row, member), where(row < windows.pairs, low & 0xFFFF | high << 16, scale))


@cache
def weight_table(filter: Filter, edge: Edge, windows: Windows, dtype: DTypeLike, precision: DTypeLike) -> Definition:
    """Weights of type `dtype`, which are worked out in the type `precision`."""
    bands, taps, band_size = windows.table_shape(_outputs)
    band, tap, member = Axis("band", bands), Axis("tap", taps), Axis("member", band_size)
    output, first = band * band_size + member, windows.start(band, _inputs)

    # The weight in the array, and under the other rules also that before it and that beyond it.
    side = Axis("side", 1 if edge == "renormalize" else 3)
    reached = Axis("reached", minimum(windows.span, _inputs) if edge == "renormalize" else windows.span)
    position = reached + (first if edge == "renormalize" else windows.unclipped_start(band))
    is_on_side = None if edge == "renormalize" else where(position < 0, 1, where(position < _inputs, 0, 2)).eq(side)
    raw = _raw_weight(filter, precision, output, position)
    mass = Definition("mass", (side, band, member), tap_sum(reached, raw, precision != np.float64, is_on_side))
    inside, *outside = (mass[number, band, member] for number in range(1 if edge == "renormalize" else 3))

    # An outside tap that stands for an inside sample gives that sample its weight.
    sample = first + tap
    weight = _raw_weight(filter, precision, output, sample)
    if edge == "clamp":
        weight += where(sample.eq(0), outside[0], 0) + where(sample.eq(_inputs - 1), outside[1], 0)
    elif edge == "reflect":
        images = Axis("image", 2 * (windows.span // _inputs + 1) + 1)
        copy = images - images.extent // 2
        mirrored = copy * _inputs + where((copy % 2).eq(0), sample, _inputs - 1 - sample)
        weight = fold(SUM, images, _raw_weight(filter, precision, output, mirrored))
    total = sum(outside, inside)
    return Definition(
        "weights", (band, tap, member), where((sample < _inputs) & total.ne(0), weight / total, 0).astype(dtype)
    )
