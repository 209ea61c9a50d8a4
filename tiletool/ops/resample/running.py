"""Runs a resampling's launches, one after the other."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

from tile_engine import CapacityError
from tiletool.errors import UsageError, warn
from tiletool.runtime.device import Device, on_host
from tiletool.runtime.launch import Launch
from tiletool.tensor.sample_types import DType

# In weights. Making a small table takes as long as the pass that reads it, and a large one little beside that.
_SMALL_TABLE, _LARGEST_TABLE_KEPT = 1 << 13, 1 << 18
ROW_MULTIPLE = 32  # On a GPU, rows of any type then start on a 32-byte sector.


def run_launches(launches: Sequence[Launch], source: Any, out: Any, dtype: DType, device: Device, jobs: int) -> None:
    """They take any views, and make samples of `dtype` in the end. With no `source`, the first decodes its own."""
    with device.active(), device.filling(out) as result:
        if source is not None:
            source = device.upload(source.reshape(launches[0].source_shape), ROW_MULTIPLE)
        queue = device.queue
        for launch in launches:
            if launch is not launches[0]:
                source = source.reshape(launch.source_shape)
            given = {} if source is None else {"source": source}
            arguments = {**launch.arguments, **given}
            for name, table in launch.weights.items():
                arguments[name] = _maker_of(table)(table, queue)
            if launch is launches[-1]:
                arguments["out"] = result.reshape(launch.out.shape)
            try:
                source = (
                    launch.runner(arguments, device, jobs) if launch.runner else launch.kernel.run(arguments, jobs=jobs)
                )
            except CapacityError as error:
                raise UsageError(f"{launch.table.origin} {error}. Lower stage_bytes.") from error
            if (counting := launch.saturation) and on_host(
                counting.kernel.run({**counting.arguments, **given}, jobs=jobs)
            ):
                warn(f"some values are beyond what {dtype} holds, and were saturated.")


def _maker_of(table: Launch) -> Callable[[Launch, Hashable], Any]:
    size = math.prod(table.out.shape)
    return _small_table if size <= _SMALL_TABLE else _kept_table if size <= _LARGEST_TABLE_KEPT else _table


def _table(launch: Launch, _queue: Hashable) -> Any:
    """Each queue has its own, so that nothing need wait for it."""
    return launch.kernel.run(launch.arguments, jobs=1)


# No budget counts these, and every worker has its own.
_small_table, _kept_table = lru_cache(maxsize=256)(_table), lru_cache(maxsize=8)(_table)
