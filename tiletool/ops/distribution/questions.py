"""What one pass over the samples can find out. Each piece gives an answer, and answers merge exactly in any order."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np

from tile_engine import SUM, Array, Axis, Definition, Expr, Kernel, Partitioning, Tally, fold
from tiletool.errors import InputError
from tiletool.ops.convert.pixelwise import Pixel, map_pixels
from tiletool.ops.distribution.columns import Columns, ColumnTypes, Sample
from tiletool.ops.distribution.launching import kernel_under, table_for
from tiletool.ops.reduce.arrays import reduce_array
from tiletool.ops.reduce.reduction import Reduction
from tiletool.runtime.device import device_named, on_host
from tiletool.runtime.execution import Execution
from tiletool.runtime.launch import Launch, taken_by
from tiletool.runtime.presets import Table
from tiletool.tensor.boxes import Samples
from tiletool.tensor.sample_types import BOOL, as_stored

A = TypeVar("A")
Binning = Callable[[Sample, Sequence[Axis]], Expr]  # gives the bin of a sample, which is in the column at these axes

_WIDE = 16  # From this many columns side by side, lanes run across them.
_GPU_BLOCKS, _MOST_STAGED_BINS, _SHORTEST_SHARE = 1024, 8192, 16384


class Question(ABC, Generic[A]):
    """It can be pickled, as its answers can."""

    @abstractmethod
    def answer(self, columns: Columns, execution: Execution) -> A: ...

    @abstractmethod
    def merged(self, left: A, right: A) -> A:
        """`left` may be changed."""


class Extremes(Question[list[Any]]):
    """The least and the greatest valid sample of all the columns, or nothing."""

    def answer(self, columns: Columns, execution: Execution) -> list[Any]:
        samples = columns.samples if columns.weights is None else columns.samples[columns.weights.astype(BOOL)]
        if not samples.size:
            return []
        axes, skips_nan = tuple(range(samples.ndim)), columns.types.skips_nan
        reduction = Reduction(("min", "max", "count"), axes, skip_nan=skips_nan, nodata=columns.nodata)
        *ends, count = (on_host(each).item() for each in reduce_array(samples, reduction, execution).values())
        if count and not all(map(math.isfinite, ends)):
            way_out = "Give a range" if ends[0] == ends[0] else "Give a range, or skip NaN"
            raise InputError(f"its samples run from {ends[0]} to {ends[1]}, which no bins can span. {way_out}.")
        return ends if count else []

    def merged(self, left: list[Any], right: list[Any]) -> list[Any]:
        return [min(both), max(both)] if (both := left + right) else []


class Gathering(Question[list[Columns]]):
    """The columns themselves, on the host. Weights mark the valid samples, since files mark them in different ways."""

    def answer(self, columns: Columns, execution: Execution) -> list[Columns]:
        kernel, dtype = _gathering_kernel(columns.types), columns.types.dtype
        shape = 1, columns.samples.shape[1], columns.samples.shape[0] * columns.samples.shape[2]
        samples, weights = kernel.run(taken_by(kernel, columns.arguments), jobs=execution.jobs)
        types = ColumnTypes(dtype, dtype, weight=BOOL)
        return [Columns(types, samples.view(dtype).reshape(shape), weights=weights.reshape(shape))]

    def merged(self, left: list[Columns], right: list[Columns]) -> list[Columns]:
        left += right
        return left


@lru_cache(maxsize=64)
def _gathering_kernel(types: ColumnTypes) -> Kernel:
    outer, reduced, inner = axes = Axis("outer"), Axis("reduced"), Axis("inner")
    sample, order = Sample(types, axes), (reduced, outer, inner)
    return Kernel([Definition("samples", order, sample.stored), Definition("present", order, sample.is_present)])


@dataclass(frozen=True)
class Counts(Question[Samples]):
    """How many valid samples fall in each bin, as int64 `[column, bin]`."""

    binning: Binning
    bins: int
    arguments: Mapping[str, Any] = field(default_factory=dict)
    by_column: Mapping[str, Samples] = field(default_factory=dict)  # further ones, with a row for each column
    is_census: bool = False  # whether a sample is its own bin

    def answer(self, columns: Columns, execution: Execution) -> Samples:
        name, (outer, length, inner) = execution.one_pass_device, columns.samples.shape
        shares, totals = self._shares(columns.samples.shape, execution), list[Samples]()
        whole = length - length % shares
        with (device := device_named(name, not isinstance(columns.samples, np.ndarray))).active():
            if name != "cpu":
                columns = columns.view(lambda array: device.upload(as_stored(array)))
            parts = [columns.view(lambda array: array[:, :whole].reshape(outer, shares, whole // shares, inner))]
            parts += [columns.view(lambda array: array[:, None, whole:])] * (whole < length)
            for part in parts:
                launch = self.launch(part.types, part.arguments, execution)
                counts = launch.kernel.run(launch.arguments, jobs=execution.jobs)
                counts = counts.reshape(part.samples.shape[1], outer * inner * self.bins)
                counts = _summing_kernel(counts.dtype, name).run({"counts": counts}, jobs=execution.jobs)
                totals.append(on_host(device.download(counts)).reshape(-1, self.bins))
        return functools.reduce(added, totals)

    def merged(self, left: Samples, right: Samples) -> Samples:
        return added(left, right)

    def launch(self, types: ColumnTypes, arguments: Mapping[str, Any], execution: Execution) -> Launch:
        """The source is `[outer, share, reduced, inner]`."""
        outer, _, _, inner = arguments["source"].shape
        is_scalar = self.is_census and execution.one_pass_device == "cpu"
        table = table_for("tally_outer" if inner >= _WIDE else "census" if is_scalar else "tally_inner", execution)
        is_staged = self.bins * (1 if types.weight is None else 2) <= _MOST_STAGED_BINS
        kernel = _tally_kernel(self.binning, types, is_staged, table, execution.one_pass_device)
        rows = {name: array.reshape(outer, inner, array.shape[-1]) for name, array in self.by_column.items()}
        return Launch(kernel, table, taken_by(kernel, {**arguments, **self.arguments, **rows, "bin": self.bins}))

    def _shares(self, shape: tuple[int, int, int], execution: Execution) -> int:
        """Few columns are cut to occupy every worker, while each part has many more samples than bins."""
        outer, length, inner = shape
        workers = 2 * execution.jobs - 1 if execution.one_pass_device == "cpu" else _GPU_BLOCKS
        blocks = max(1, outer * (inner // _WIDE or inner))
        wanted = 1 << (workers // blocks).bit_length() if workers > 1 else 1  # which divides the usual lengths
        return max(1, min(wanted, length // max(4 * self.bins, _SHORTEST_SHARE)))


@lru_cache(maxsize=128)
def _tally_kernel(binning: Binning, types: ColumnTypes, is_staged: bool, table: Table, device: str) -> Kernel:
    outer, share, reduced, inner = axes = [Axis(name) for name in ("outer", "share", "reduced", "inner")]
    sample = Sample(types, axes)
    at = binning(sample, (outer, inner))
    tally = Tally("counts", (share, outer, inner, Axis("bin")), reduced, at, sample.weight, where=sample.is_present)
    if not is_staged:
        stages = tuple(each for each in table.partitioning.stages if each.source != tally.name)
        table = replace(table, partitioning=replace(table.partitioning, stages=stages))
    return kernel_under(table, [tally], device, lane_bytes=4)


@lru_cache(maxsize=16)
def _summing_kernel(dtype: np.dtype[Any], device: str) -> Kernel:
    share, cell = Axis("share"), Axis("cell")
    total = fold(SUM, share, Array("counts", dtype, (share, cell))[share, cell].astype(np.int64))
    on_cpu = Partitioning().leaf(cell="1 vector").vector("cell").walk(cell=4096)
    tiles = on_cpu if device == "cpu" else Partitioning().units(cell=32).planes(cell=4)
    return Kernel(Definition("total", (cell,), total), tiles.cubes("cell"), device)


def added(left: Samples, right: Samples) -> Samples:
    return map_pixels(_added, [left[..., None], right[..., None]], 1)[..., 0]


def _added(_channel: Expr, left: Pixel, right: Pixel) -> Expr:
    return left.own + right.own
