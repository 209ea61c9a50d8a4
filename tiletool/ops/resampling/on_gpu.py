"""Runs launches on a GPU, on arrays that are there already or on the host's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tile_engine.cuda.gpu import Gpu, open_gpu
from tile_engine.errors import CapacityError
from tiletool.errors import UsageError
from tiletool.ops.execution import gpu_index
from tiletool.ops.resampling.launches import Launch
from tiletool.ops.resampling.running import Counter, run_launches

_ROW_MULTIPLE = 32  # Rows of any type then start on a 32-byte sector.


def run_on_device_arrays(launches: Sequence[Launch], source: Any, out: Any, device: str, count: Counter) -> None:
    """The work is queued on the caller's stream."""
    in_place = out.flags.c_contiguous
    result = _run(launches, source, out if in_place else None, open_gpu(gpu_index(device)), count)
    if not in_place:
        out[...] = result.reshape(out.shape)


def run_on_host_arrays(launches: Sequence[Launch], source: Any, out: Any, device: str, count: Counter) -> None:
    gpu = open_gpu(gpu_index(device))
    with gpu.own_stream():
        rows = None if source is None else gpu.upload(source.reshape(launches[0].source_shape), _ROW_MULTIPLE)
        result = gpu.empty(launches[-1].out.shape, np.dtype(launches[-1].out.dtype))
        gpu.download(_run(launches, rows, result, gpu, count).reshape(out.shape), out)


def _run(launches: Sequence[Launch], source: Any, out: Any, gpu: Gpu, count: Counter) -> Any:
    with gpu.following_caller():
        try:
            return run_launches(launches, source, out, 1, count, gpu.synchronize)
        except CapacityError as error:
            greediest = max(launches, key=lambda launch: launch.kernel.plan(launch.placeholders)[0].stage_bytes)
            raise UsageError(f"{greediest.table.origin} {error}. Lower stage_bytes.") from error
