"""One pass over an array, or over a piece of one, and the launch that makes it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tile_engine import CapacityError, Placeholder, Stage
from tiletool.ops.resample.grouping import Group, Resize
from tiletool.ops.resample.labels import axis_names, mode, nearest
from tiletool.ops.resample.launches import kernel_of, weights_launch
from tiletool.ops.resample.separable import Separable, saturated, separable
from tiletool.ops.resample.taps import Ruler, Taps
from tiletool.ops.resample.weights import filter_numbers
from tiletool.runtime.launch import Launch
from tiletool.runtime.presets import Table
from tiletool.tensor.boxes import Box, shape_of
from tiletool.tensor.sample_types import stored_as

_MOST_COUNTED_IN_TURN = 64  # taps of a cell


class PartialPass(NamedTuple):
    part: "Pass"
    reads: Box
    makes: Box  # What was asked for, and perhaps a little around it.


@dataclass(frozen=True)
class Pass:
    job: Resize  # With the shape that this pass reads, and the rulers of its own axes alone.
    group: Group
    spec: Separable | None = None  # None for the filters of labels.
    taps: tuple[tuple[int, Taps], ...] = ()  # By axis.

    @property
    def source_bytes(self) -> int:
        if self.spec is None:
            return math.prod(self.job.shape) * self.job.dtype.itemsize
        dtype, values = self.spec.source
        return math.prod(self.job.shape) // self.spec.channels * values * dtype.itemsize

    @property
    def table_bytes(self) -> int:
        """Of its weights, at most. On a long axis they outweigh the samples."""
        if self.group.layout == "inner":
            return 0
        return sum(8 * math.prod(taps.table_shape) for _, taps in self.taps)

    @property
    def read_bytes(self) -> int:
        return self.source_bytes + self.table_bytes

    def piece(self, box: Box) -> PartialPass:
        """The same pass for a box of its result. The box may leave out trailing axes, which are then whole."""
        reads, makes, rulers, taps = list(box), list(box), list(self.job.rulers), dict(self.taps)
        for axis, outputs in enumerate(box):
            if axis in taps:
                taps[axis], reads[axis], makes[axis] = taps[axis].piece(outputs)
                rulers[axis] = taps[axis].ruler
            elif ruler := rulers[axis]:
                reads[axis] = ruler.covered(outputs)
                rulers[axis] = ruler.between(reads[axis], outputs)
        job = self.job._replace(shape=shape_of(tuple(reads)) + self.job.shape[len(box) :], rulers=tuple(rulers))
        return PartialPass(replace(self, job=job, taps=tuple(taps.items())), tuple(reads), tuple(makes))

    @cached_property
    def launch(self) -> Launch:
        return self._label_launch() if self.spec is None else self._filter_launch(self.spec)

    def _filter_launch(self, spec: Separable) -> Launch:
        job, table, method = self.job, self._table(spec), self.job.method
        before, after = (self.group.viewed(shape, spec.channels) for shape in (job.shape, job.out_shape))
        arguments = spec.pixels.arguments(method, spec.is_first, spec.is_last)
        arguments |= zip(("batch", "y", "x"), after, strict=True)
        arguments["source"] = Placeholder((*before[:2], before[2] * spec.source[1]), spec.source[0])
        precision = np.dtype(np.float32 if spec.avoids_float64 and spec.pixels.are_bytes else np.float64)
        weights = {}
        for name, (_, taps) in zip(self.group.as_y_and_x(), self.taps, strict=not spec.halved):
            arguments |= taps.numbers(name) | {f"{name}.inputs": taps.ruler.inputs}
            if spec.untabled:
                arguments |= filter_numbers(name, taps, method.filter)
                if method.edge != "renormalize":
                    del arguments[f"{name}.chunk"]
                continue
            weights[f"{name}_weights"] = weights_launch(
                taps, method.filter, method.edge, (spec.arithmetic, precision), job.table("weights"), job.device
            )
        kernel = kernel_of(separable(spec), table, job.device, frozenset({"y_weights", "x_weights"} - set(weights)))
        out = Placeholder((*after, spec.out[1]), spec.out[0])
        launch = Launch(kernel, table, arguments, out, weights, self._saturation_launch(spec, arguments))
        try:
            kernel.plan(launch.placeholders)
        except CapacityError:
            if self.group.layout == "plane":  # It is built around its stage; the others only gain by theirs.
                raise
            stages = frozenset(stage.source for stage in table.partitioning.stages)
            return replace(launch, kernel=kernel_of(separable(spec), table, job.device, stages))
        return launch

    def _table(self, spec: Separable) -> Table:
        job, layout = self.job, self.group.layout
        if job.device == "cpu":
            return job.table(layout)
        table = job.table("plane4" if layout == "plane" and spec.channels * spec.pixels.parts == 4 else layout)
        if layout == "plane" and any(taps.chunks > 1 for _, taps in self.taps):
            return _for_chunks(table)
        return _with_two_lanes(table) if layout == "outer" and spec.arithmetic.itemsize == 8 else table

    def _saturation_launch(self, spec: Separable, arguments: dict[str, object]) -> Launch | None:
        if not (spec.is_last and spec.pixels.may_saturate):
            return None
        table = self.job.table("saturation")
        own = {name: value for name, value in arguments.items() if not name.startswith("nodata.")}
        return Launch(kernel_of(saturated(spec), table, self.job.device), table, own)

    def _label_launch(self) -> Launch:
        job, axes, table = self.job, self.group.axes, self.job.table(self.group.layout)
        rulers = [job.rulers[axis] or Ruler.unchanged(job.shape[axis]) for axis in axes]
        batch, channels = math.prod(job.shape[: axes[0]]), math.prod(job.shape[axes[-1] + 1 :])
        if len(rulers) == 1:  # The rows before it stand in for y.
            batch, rulers = 1, [Ruler.unchanged(batch), *rulers]
        fixed_channels = channels if channels <= job.most_channels else None
        *outer, width = (ruler.inputs for ruler in rulers)
        arguments: dict[str, object] = {"source": Placeholder((batch, *outer, width * channels), stored_as(job.dtype))}
        arguments |= {} if fixed_channels else {"c": channels}
        for name, ruler in zip(axis_names(len(rulers)), rulers, strict=True):
            arguments |= ruler.numbers(name) | {name: ruler.outputs, f"{name}.inputs": ruler.inputs}
        out = Placeholder((batch, *(ruler.outputs for ruler in rulers), channels), stored_as(job.dtype))
        if self.group.layout == "nearest":
            return Launch(kernel_of(nearest(job.dtype, fixed_channels), table, job.device), table, arguments, out)
        if has_nodata := job.method.nodata is not None:
            arguments["nodata.bits"] = np.array(job.method.nodata, job.dtype).view(f"u{job.dtype.itemsize}").item()
        form = job.dtype, len(rulers), fixed_channels, has_nodata
        if math.prod(ruler.inputs / max(1, ruler.outputs) for ruler in rulers) > _MOST_COUNTED_IN_TURN:
            from tiletool.ops.resample.election import Election

            return Election(*form, (table, job.table("votes")), job.device).launch(arguments, out)
        return Launch(kernel_of(mode(*form), table, job.device), table, arguments, out)


@lru_cache
def _with_two_lanes(table: Table) -> Table:
    """A GPU's widest access holds two float64s. Were a thread to take four, each access would skip half its bytes."""
    tile = table.partitioning.tile
    return replace(table, partitioning=table.partitioning.vector(*tile.vector, width=tile.width or 2))


@lru_cache
def _for_chunks(table: Table) -> Table:
    """Sums in chunks take three times the registers, so a thread makes at most two across, a step at a time."""

    def narrowed(stage: Stage) -> Stage:
        sizes = tuple((axis, 2 if axis == "sample" and size != 1 else size) for axis, size in stage.tile.sizes)
        return replace(stage, tile=replace(stage.tile, sizes=sizes))

    stages = tuple(map(narrowed, table.partitioning.stages))
    return replace(table, partitioning=replace(table.partitioning, stages=stages).unroll(1))
