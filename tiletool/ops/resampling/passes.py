"""Divides a resampling into passes over one or two axes, from shapes alone."""

import math
from collections.abc import Container, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tiletool.ops.presets import Preset, Table
from tiletool.ops.resampling.taps import Ruler
from tiletool.ops.sampling import Method

MOST_CHANNELS = 4  # More than these are an axis like any other, along which vectors can run.
_FEWEST_ROWS_TO_TRANSPOSE = 4


class Job(NamedTuple):
    """A resampling of a C-ordered array. An axis that is left alone has no ruler."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    rulers: tuple[Ruler | None, ...]
    method: Method
    preset: Preset
    device: str

    def shape_after(self, shape: Sequence[int], axes: Container[int | None]) -> tuple[int, ...]:
        sizes = enumerate(zip(shape, self.rulers, strict=True))
        return tuple(ruler.outputs if ruler and axis in axes else size for axis, (size, ruler) in sizes)

    def table(self, layout: str) -> Table:
        return self.preset.tables["resample", layout, self.device.partition(":")[0]]


class Pass(NamedTuple):
    """The axes that one launch takes as `y` and `x`, and the preset's table that partitions it."""

    layout: Literal["plane", "outer", "inner", "nearest"]
    y: int | None = None
    x: int | None = None

    def viewed(self, shape: Sequence[int], channels: int) -> tuple[int, int, int]:
        """An array of this shape as the kernel sees it: batch, y and x."""
        if self.y is not None:
            return math.prod(shape[: self.y]), shape[self.y], math.prod(shape[self.y + 1 :]) // channels
        if self.x is not None:
            return 1, math.prod(shape[: self.x]), shape[self.x]
        return 1, 1, math.prod(shape) // channels


def filter_passes(job: Job, fuse: bool = True, transpose: bool = True) -> list[Pass]:
    """Those that shrink most go first, since every later one then has less to do."""
    ratios = {axis: ruler.outputs / ruler.inputs for axis, ruler in enumerate(job.rulers) if ruler}
    if not ratios:
        return [Pass("outer")]
    *outer, x = ratios
    channels = math.prod(job.shape[x + 1 :])
    if channels > MOST_CHANNELS or (job.method.alpha != "none" and channels != job.shape[-1]):
        last = Pass("outer", y=x)
    # A fused pass filters y first, at the full width, which is a waste if y grows much while x shrinks.
    elif fuse and x - 1 in outer and not (ratios[x - 1] > 2 and ratios[x] < 1):
        last = Pass("plane", outer.pop(), x)
    elif transpose and math.prod(job.shape_after(job.shape, outer)[:x]) >= _FEWEST_ROWS_TO_TRANSPOSE:
        last = Pass("plane", x=x)
    else:
        last = Pass("inner", x=x)
    passes = [*(Pass("outer", y=axis) for axis in outer), last]
    return sorted(passes, key=lambda each: math.prod(ratios.get(axis, 1) for axis in each[1:] if axis is not None))


def nearest_passes(job: Job) -> list[Pass]:
    """Each takes an axis that changes, and the one before it."""
    passes: list[Pass] = []
    for x in reversed(range(len(job.shape))):
        if job.rulers[x] and not (passes and passes[-1].y == x):
            passes.append(Pass("nearest", x - 1 if x else None, x))
    return passes
