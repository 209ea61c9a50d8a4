"""Nearest-neighbour resampling, which copies samples and computes none."""

from functools import cache

from numpy.typing import DTypeLike

from tile_engine import Array, Axis, Definition, Expr, Parameter, maximum, minimum
from tiletool.ops.resampling.taps import Ruler


@cache
def nearest(dtype: DTypeLike, channels: int | None) -> Definition:
    """Resamples `y` and `x` of `[batch, y, x, c]`. None stands for any number of channels."""
    batch, y, x, c = Axis("batch"), Axis("y"), Axis("x"), Axis("c", channels)
    height, width = Parameter("height", minimum=1), Parameter("width", minimum=1)
    source = Array("source", dtype, (batch, height, width * c.extent))
    column = Definition("column", (x,), _sample_under("x", x))
    within = maximum(minimum(column[x], width - 1), 0)
    row = maximum(minimum(_sample_under("y", y), height - 1), 0)
    return Definition("out", (batch, y, x, c), source[batch, row, within * c.extent + c])


def _sample_under(name: str, output: Expr) -> Expr:
    unit, step = (Parameter(f"{name}.{key}", minimum=1) for key in ("unit", "step"))
    return (Parameter(f"{name}.start") + (2 * output + 1) * step) // (2 * unit)


def nearest_numbers(name: str, ruler: Ruler) -> dict[str, int]:
    return {f"{name}.{key}": getattr(ruler, key) for key in ("unit", "step", "start")}
