"""Groups the axes of a resampling into passes, from shapes alone."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tiletool.ops.resample.taps import Ruler
from tiletool.runtime.presets import Preset, Table
from tiletool.tensor.sample_types import DType
from tiletool.tensor.sampling import Method

# The inputs under one output of a fused pass. Beyond it, the smallest piece of a stream would be too large.
_LARGEST_FUSED_CELL = 1 << 14
_MOST_HALVED_CHANNELS = 4  # Shuffling more out of pairs of pixels takes longer than a `plane` pass.
_WIDE_HANDICAP = 4  # A `wide` pass loads a sample at a time, and an `outer` one a vector.


class Resize(NamedTuple):
    """A resampling of a C-ordered array. An axis that is left alone has no ruler."""

    shape: tuple[int, ...]
    dtype: DType
    rulers: tuple[Ruler | None, ...]
    method: Method
    preset: Preset
    device: str
    may_fuse: bool = True

    @property
    def out_shape(self) -> tuple[int, ...]:
        return tuple(ruler.outputs if ruler else size for size, ruler in zip(self.shape, self.rulers, strict=True))

    @property
    def changed(self) -> list[int]:
        return [axis for axis, ruler in enumerate(self.rulers) if ruler]

    @property
    def most_channels(self) -> int:
        """More than these are an axis like any other, along which vectors can run."""
        return 8 if self.device == "cpu" else 4

    @property
    def fewest_rows(self) -> int:
        """Fewer than these leave too many lanes idle for vectors to run across them."""
        return 6 if self.device == "cpu" else 4

    def is_halved(self, axis: int) -> bool:
        """Whether each output is the plain mean of two inputs, and the device has a kernel for that."""
        ruler = self.rulers[axis] if axis >= 0 else None
        return ruler is not None and ruler.halves and self.method.filter == "area" and self.device == "cpu"

    def table(self, layout: str) -> Table:
        return self.preset.tables["resample", layout, self.device.partition(":")[0]]


class Group(NamedTuple):
    """The axes that one pass changes, and the preset's table that partitions it."""

    layout: Literal["plane", "halves", "outer", "wide", "inner", "nearest", "mode"]
    axes: tuple[int, ...] = ()

    def as_y_and_x(self) -> dict[str, int]:
        """The axes, by their names in a separable kernel."""
        return dict(zip("y" if self.layout == "outer" else "yx"[-len(self.axes) :], self.axes[-2:], strict=False))

    def viewed(self, shape: Sequence[int], channels: int) -> tuple[int, int, int]:
        """An array of this shape as a separable kernel sees it: batch, y and x."""
        axes = self.as_y_and_x()
        if "y" in axes:
            return math.prod(shape[: axes["y"]]), shape[axes["y"]], math.prod(shape[axes["y"] + 1 :]) // channels
        if "x" in axes:
            return 1, math.prod(shape[: axes["x"]]), shape[axes["x"]]
        return 1, 1, math.prod(shape) // channels


POINTWISE = Group("outer")


def filter_groups(job: Resize, fuse: bool = True, transpose: bool = True) -> list[Group]:
    """Those that shrink most go first, since every later one then has less to do."""
    ratios = {axis: ruler.outputs / ruler.inputs for axis, ruler in enumerate(job.rulers) if ruler}
    *outer, x = ratios
    channels = math.prod(job.shape[x + 1 :])
    if channels > job.most_channels or (job.method.tells_channels_apart and channels != job.shape[-1]):
        last = Group("outer", (x,))
    elif fuse and channels <= _MOST_HALVED_CHANNELS and job.is_halved(x) and job.is_halved(x - 1):
        last = Group("halves", tuple(range(x - 1 - job.is_halved(x - 2), x + 1)))
    elif fuse and x - 1 in outer and _fuses_well(ratios[x - 1], ratios[x]):
        last = Group("plane", (x - 1, x))
    elif transpose and min(math.prod(shape[:x]) for shape in (job.shape, job.out_shape)) >= job.fewest_rows:
        last = Group("plane" if fuse or job.device == "cpu" else "wide", (x,))
    else:
        last = Group("inner", (x,))
    groups = [*(Group("outer", (axis,)) for axis in outer if axis not in last.axes), last]
    ratios[x] *= _WIDE_HANDICAP if last.layout == "wide" else 1
    return sorted(groups, key=lambda group: math.prod(ratios[axis] for axis in group.axes))


def _fuses_well(y_ratio: float, x_ratio: float) -> bool:
    # y is filtered first, at the full width, which is a waste if y grows much while x shrinks.
    return not (y_ratio > 2 and x_ratio < 1) and y_ratio * x_ratio * _LARGEST_FUSED_CELL >= 1


def label_groups(job: Resize) -> list[Group]:
    """A mode is of the whole cell. Nearest takes each axis that changes together with the one before it."""
    changed = job.changed
    if job.method.filter == "mode":
        return [Group("mode", tuple(range(changed[0], changed[-1] + 1)))]
    groups: list[Group] = []
    for x in reversed(changed):
        if not (groups and x in groups[-1].axes):
            groups.append(Group("nearest", (x - 1, x) if x else (x,)))
    return groups
