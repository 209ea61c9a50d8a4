"""Runs a job on a GPU: on arrays that are there already, or on the host's, in pieces if memory is short."""

from typing import Any

import numpy as np

from tile_engine.cuda.gpu import open_gpu
from tile_engine.errors import CapacityError
from tiletool.errors import InputError, UsageError
from tiletool.ops.execution import gpu_index
from tiletool.ops.resampling.launches import Launch, plan_launches
from tiletool.ops.resampling.passes import Job
from tiletool.ops.resampling.running import run_launches

_ROW_MULTIPLE = 32  # Rows of any type then start on a 32-byte sector.


def resample_device_array(job: Job, source: Any, out: Any) -> None:
    """The work is queued on the caller's stream."""
    result = _run(job, source, out if out.flags.c_contiguous else None)
    if not out.flags.c_contiguous:
        out[...] = result.reshape(out.shape)


def resample_host_array(job: Job, source: np.ndarray[Any, Any], out: np.ndarray[Any, Any]) -> None:
    try:
        _through_the_gpu(job, source, out)
    except MemoryError:
        pass
    else:
        return
    # Outside the handler, whose traceback would keep the failed attempt's arrays alive.
    axis = max(range(out.ndim - (job.method.alpha != "none")), key=lambda axis: out.shape[axis], default=None)
    if axis is None or out.shape[axis] == 1:
        raise InputError(f"{job.device} has too little free memory for even one output. Use the CPU, or free some.")
    middle, before = out.shape[axis] // 2, (slice(None),) * axis
    for outputs in (slice(0, middle), slice(middle, out.shape[axis])):
        ruler, inputs = job.rulers[axis], outputs
        if ruler is not None:
            ruler, inputs = ruler.piece(outputs, job.method.filter)
        piece = source[(*before, inputs)]
        rulers = (*job.rulers[:axis], ruler, *job.rulers[axis + 1 :])
        resample_host_array(job._replace(shape=piece.shape, rulers=rulers), piece, out[(*before, outputs)])


def _through_the_gpu(job: Job, source: np.ndarray[Any, Any], out: np.ndarray[Any, Any]) -> None:
    gpu = open_gpu(gpu_index(job.device))
    with gpu.own_stream():
        rows = gpu.upload(source.reshape(plan_launches(job)[0].arrays["source"].shape), _ROW_MULTIPLE)
        gpu.download(_run(job, rows, None).reshape(out.shape), out)


def _run(job: Job, source: Any, out: Any) -> Any:
    gpu, launches = open_gpu(gpu_index(job.device)), plan_launches(job)
    with gpu.following_caller():
        try:
            return run_launches(launches, source, out, 1, gpu.synchronize)
        except CapacityError as error:
            raise UsageError(f"{_greediest(launches).table.origin} {error}. Lower stage_bytes.") from error


def _greediest(launches: list[Launch]) -> Launch:
    return max(launches, key=lambda launch: launch.kernel.plan(launch.placeholders)[0].stage_bytes)
