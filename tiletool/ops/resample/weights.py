"""The table of normalised weights for one axis. Every filter and edge rule ends here, so no other kernel knows them."""

from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from tile_engine import SUM, Axis, Definition, Expr, Parameter, fold, minimum, where
from tiletool.ops.resample.filters import SHAPES
from tiletool.ops.resample.taps import Cells, Taps, Windows
from tiletool.tensor.sampling import Edge, Filter

AXIS = "axis"
_inputs, _outputs = Parameter("inputs", minimum=1), Parameter("outputs", minimum=1)


def table_numbers(taps: Taps, filter: Filter) -> dict[str, int]:
    ruler = taps.ruler
    sizes = {"inputs": ruler.inputs, "outputs": ruler.outputs} | (
        {} if filter == "area" else {"stretch": ruler.stretch}
    )
    return sizes | ruler.numbers(AXIS) | taps.numbers(AXIS)


def _raw_weight(filter: Filter, output: Expr, sample: Expr) -> Expr:
    if filter == "area":
        return Cells(AXIS).overlap(output, sample).astype(np.float64)
    radius, weight = SHAPES[filter]
    x = Cells(AXIS).distance(output, sample) / (2 * Parameter("stretch"))
    return where(x < radius, weight(x), 0)


@cache
def weight_table(filter: Filter, edge: Edge, windows: Windows, dtype: DTypeLike) -> Definition:
    bands, taps, band_size = windows.table_shape(_outputs)
    band, tap, member = Axis("band", bands), Axis("tap", taps), Axis("member", band_size)
    output, first = band * band_size + member, windows.start(band, _inputs)

    # The weight in the array, and under the other rules also that before it and that beyond it.
    side = Axis("side", 1 if edge == "renormalize" else 3)
    reached = Axis("reached", minimum(windows.span, _inputs) if edge == "renormalize" else windows.span)
    position = reached + (first if edge == "renormalize" else windows.unclipped_start(band))
    is_on_side = None if edge == "renormalize" else where(position < 0, 1, where(position < _inputs, 0, 2)).eq(side)
    mass = Definition(
        "mass", (side, band, member), fold(SUM, reached, _raw_weight(filter, output, position), where=is_on_side)
    )
    inside, *outside = (mass[number, band, member] for number in range(1 if edge == "renormalize" else 3))

    # An outside tap that stands for an inside sample gives that sample its weight.
    sample = first + tap
    weight = _raw_weight(filter, output, sample)
    if edge == "clamp":
        weight += where(sample.eq(0), outside[0], 0) + where(sample.eq(_inputs - 1), outside[1], 0)
    elif edge == "reflect":
        images = Axis("image", 2 * (windows.span // _inputs + 1) + 1)
        copy = images - images.extent // 2
        mirrored = copy * _inputs + where((copy % 2).eq(0), sample, _inputs - 1 - sample)
        weight = fold(SUM, images, _raw_weight(filter, output, mirrored))
    total = sum(outside, inside)
    return Definition(
        "weights", (band, tap, member), where((sample < _inputs) & total.ne(0), weight / total, 0).astype(dtype)
    )
