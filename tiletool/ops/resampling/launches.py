"""Turns passes into kernels and their arguments. Nothing here needs data or a device."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from tile_engine import Definition, Kernel
from tile_engine.errors import CapacityError
from tile_engine.signature import Placeholder
from tiletool.ops.presets import Preset, Table
from tiletool.ops.resampling.nearest import nearest, nearest_numbers
from tiletool.ops.resampling.passes import MOST_CHANNELS, Job, Pass, filter_passes, nearest_passes
from tiletool.ops.resampling.separable import Separable, separable
from tiletool.ops.resampling.taps import Ruler, Taps, Windows
from tiletool.ops.resampling.weights import AXIS, table_numbers, weight_table
from tiletool.ops.sampling import Edge, Filter, Method

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    table: Table
    numbers: Mapping[str, int]
    out: Placeholder
    arrays: Mapping[str, Any] = field(default_factory=dict)  # The source as a placeholder, and any small constant.
    weights: Mapping[str, "Launch"] = field(default_factory=dict)  # The launches that make its tables.

    @property
    def placeholders(self) -> dict[str, Any]:
        """Its arguments, for a plan or the generated source."""
        return {**self.numbers, **self.arrays, **{name: launch.out for name, launch in self.weights.items()}}


@lru_cache(maxsize=256)
def plan_launches(job: Job) -> list[Launch]:
    """Each launch reads the result of the one before. There are none if nothing changes."""
    converts = job.method.alpha == "premultiplied" or job.method.background is not None
    launches = []
    if job.method.filter == "nearest":
        launches = list(_nearest_launches(job))
        job = job._replace(shape=job.shape_after(job.shape, range(len(job.shape))), rulers=(None,) * len(job.shape))
    if not converts and not any(job.rulers):
        return launches
    # A window that is too large to stage gives its producer a pass of its own; if still too large, it is not staged.
    for options in ({}, {"fuse": False}):
        try:
            return launches + filter_launches(job, filter_passes(job, **options))
        except CapacityError:
            continue
    return launches + filter_launches(job, filter_passes(job, fuse=False, transpose=False))


def filter_launches(job: Job, passes: Sequence[Pass]) -> list[Launch]:
    method, shape, dtype = job.method, job.shape, job.dtype
    work = _FLOAT32 if dtype.itemsize < 4 or dtype == _FLOAT32 else _FLOAT64
    launches = []
    for each in passes:
        is_first, is_last = each is passes[0], each is passes[-1]
        premultiplies, restores = is_first and method.alpha == "straight", method.alpha if is_last else "none"
        channels = shape[-1] if premultiplies or restores != "none" else 1
        spec = Separable(
            source=dtype if is_first else work,
            # An inner pass sums across lanes, over windows of any length, so float64 takes the place of chunks.
            work=_FLOAT64 if each.layout == "inner" else work,
            out=dtype if is_last else work,
            channels=channels if each.x is None else math.prod(shape[each.x + 1 :]),
            may_be_nan=dtype.kind == "f",
            premultiplies=premultiplies,
            restores=restores,
            flattens=is_last and method.background is not None,
        )
        launches.append(_filter_launch(job, each, shape, spec))
        shape = job.shape_after(shape, (each.y, each.x))
    return launches


def _filter_launch(job: Job, each: Pass, shape: Sequence[int], spec: Separable) -> Launch:
    table, method = job.table(each.layout), job.method
    # Summed in float32, more terms than these can drift past the tolerance of the type.
    longest_sum = None if spec.work == _FLOAT64 else 256 if job.dtype.itemsize == 1 else 32
    before, after = (each.viewed(size, spec.channels) for size in (shape, job.shape_after(shape, (each.y, each.x))))
    numbers, weights, windows = {"y": after[1], "x": after[2]}, {}, {}
    for name, axis in (("y", each.y), ("x", each.x)):
        if axis is not None and (ruler := job.rulers[axis]):
            taps = Taps.of(ruler, method.filter, table.band.get(name, 1), longest_sum)
            windows[name] = Windows(name, taps.band, taps.chunks > 1)
            numbers |= taps.numbers(name) | {"height" if name == "y" else "width": ruler.inputs}
            weights[f"{name}_weights"] = _weights_launch(
                taps, method.filter, method.edge, spec.work, job.table("weights"), job.device
            )
    definition = separable(replace(spec, y=windows.get("y"), x=windows.get("x")))
    arrays: dict[str, Any] = {"source": Placeholder((*before[:2], before[2] * spec.channels), spec.source)}
    if spec.flattens:
        arrays["background"] = np.array(method.background, spec.work)
    out = Placeholder((*after, spec.channels - spec.flattens), spec.out)
    unread = frozenset({"y_weights", "x_weights"} - set(weights))
    launch = Launch(_kernel(definition, table, job.device, unread), table, numbers, out, arrays, weights)
    try:
        launch.kernel.plan(launch.placeholders)
    except CapacityError:
        if each.layout == "plane":
            raise
        every_stage = frozenset(stage.source for stage in table.partitioning.stages)
        return replace(launch, kernel=_kernel(definition, table, job.device, every_stage))
    return launch


@lru_cache(maxsize=512)
def _weights_launch(taps: Taps, filter: Filter, edge: Edge, dtype: np.dtype[Any], table: Table, device: str) -> Launch:
    definition = weight_table(filter, edge, Windows(AXIS, taps.band, taps.chunks > 1), dtype)
    return Launch(_kernel(definition, table, device), table, table_numbers(taps), Placeholder(taps.table_shape, dtype))


def _nearest_launches(job: Job) -> Iterator[Launch]:
    table, shape = job.table("nearest"), job.shape
    for each in nearest_passes(job):
        assert each.x is not None
        channels = math.prod(shape[each.x + 1 :])
        batch, height, width = each.viewed(shape, channels)
        shape = job.shape_after(shape, (each.y, each.x))
        _, y, x = each.viewed(shape, channels)
        numbers = {"y": y, "x": x, "width": width} | ({"c": channels} if channels > MOST_CHANNELS else {})
        for name, axis, size in (("y", each.y, height), ("x", each.x, width)):
            unchanged = Ruler(size, size, unit=1, step=1, start=0)
            numbers |= nearest_numbers(name, (axis is not None and job.rulers[axis]) or unchanged)
        kernel = _kernel(nearest(job.dtype, None if channels > MOST_CHANNELS else channels), table, job.device)
        source = Placeholder((batch, height, width * channels), job.dtype)
        yield Launch(kernel, table, numbers, Placeholder((batch, y, x, channels), job.dtype), {"source": source})


@lru_cache(maxsize=256)
def _kernel(definition: Definition, table: Table, device: str, unstaged: frozenset[str] = frozenset()) -> Kernel:
    stages = tuple(stage for stage in table.partitioning.stages if stage.source not in unstaged)
    with table.blamed():
        return Kernel(definition, replace(table.partitioning, stages=stages), device)


def check_table(preset: Preset, layout: str, target: str) -> None:
    """Plans a large, ragged job that barely changes size with one table, so that a wrong one is refused at once."""
    size = 100_003
    ruler = Ruler(size, size - 1, unit=size - 1, step=size, start=0)
    method = Method("nearest" if layout == "nearest" else "lanczos")
    job = Job((size, size, size, 3), np.dtype(np.uint8), (None, ruler, ruler, None), method, preset, target)
    if layout == "nearest":
        launch = next(_nearest_launches(job))
    else:
        each = {"plane": Pass("plane", 1, 2), "inner": Pass("inner", x=2)}.get(layout, Pass("outer", y=1))
        (launch,) = filter_launches(job, [each])
    launch = launch.weights["y_weights"] if layout == "weights" else launch
    launch.kernel.plan(launch.placeholders)
