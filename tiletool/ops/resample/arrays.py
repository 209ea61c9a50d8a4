"""Resampling an array that is in memory."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tile_engine import may_overlap
from tiletool.errors import UsageError
from tiletool.ops.resample.checking import on_chosen_device, passes_of, request_of
from tiletool.ops.resample.grouping import Resize
from tiletool.ops.resample.running import run_launches
from tiletool.ops.resample.storage import StorageOrder
from tiletool.runtime.device import device_named, room_on
from tiletool.runtime.execution import Execution
from tiletool.runtime.launch import Launch, with_helpers
from tiletool.tensor.sample_types import as_stored
from tiletool.tensor.sampling import Method, Sampling


def resample_grid(source: Any, grid: Sequence[Sampling], method: Method, execution: Execution, out: Any = None) -> Any:
    """`source` is any view of a NumPy or a CuPy array, and the result is of the same kind."""
    is_resident = not isinstance(source, np.ndarray)
    crop, job, shape, dtype = request_of(source.shape, source.dtype, tuple(grid), method, execution.preset)
    if out is None:
        out = device_named(execution.home_of(source) if is_resident else "cpu", is_resident).empty(shape, dtype)
    elif out.shape != shape or (out.dtype != dtype and out.dtype.newbyteorder("=") != dtype):
        raise UsageError(f"out must be {dtype} {shape}, not {out.dtype} {out.shape}.")
    elif may_overlap(source, out):
        source = source.copy()

    source, target = as_stored(source if job.shape == source.shape else source[(*crop, ...)]), as_stored(out)
    if not source.flags.c_contiguous:
        # Which of two samples is nearest, in a tie, depends on the direction.
        order = StorageOrder.of(source, keeps_last=method.tells_channels_apart, may_flip=not method.keeps_labels)
        source, target = order.view(source), order.view(target)
        job = job._replace(shape=source.shape, rulers=order.rulers(job.rulers))
    job, launches = _planned(job, execution.home_of(source) if is_resident else on_chosen_device(job, execution).device)
    if not launches:
        target[...] = source if target.size else 0
        return out
    if job.device != "cpu" and not is_resident:
        needed = _bytes_for(launches, source)
        if (room := room_on(job.device, needed)) < needed:
            from tiletool.ops.resample.streaming import Cutter

            cutter = Cutter(job, (target.shape, dtype), room, execution.jobs)
            for box, samples in (cutter.piece(each, source.__getitem__) for each in cutter.boxes()):
                target[box] = as_stored(samples)
            return out
    run_launches(launches, source, target, dtype, device_named(job.device, is_resident), execution.jobs)
    return out


@lru_cache(maxsize=256)
def _planned(job: Resize, device: str) -> tuple[Resize, list[Launch]]:
    return (job := job._replace(device=device)), [each.launch for each in passes_of(job)]


def _bytes_for(launches: Sequence[Launch], source: Any) -> int:
    """The source counts twice, since its rows are padded."""
    made = (math.prod(each.out.shape) * np.dtype(each.out.dtype).itemsize for each in with_helpers(launches))
    return int(2 * source.nbytes + sum(made))
