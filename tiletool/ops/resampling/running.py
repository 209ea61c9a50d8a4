"""Runs a job's launches on the CPU or a GPU."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tiletool.ops.resampling.launches import Launch

_LARGEST_TABLE_KEPT = 1 << 18  # In weights. A larger one costs little beside the pass that reads it.


def run_launches(
    launches: Sequence[Launch], source: Any, out: Any, jobs: int, settle: Callable[[], None] | None = None
) -> Any:
    """The last launch's result, which is `out` if one is given. Both are C-ordered, or `source` is already shaped.

    On a GPU, `settle` waits for a new table, which other threads' streams may then read.
    """
    for launch in launches:
        arguments = {**launch.numbers, **launch.arrays, "source": source.reshape(launch.arrays["source"].shape)}
        for name, table in launch.weights.items():
            make = _kept_table if math.prod(table.out.shape) <= _LARGEST_TABLE_KEPT else _table
            arguments[name] = make(table, settle)
        if launch is launches[-1] and out is not None:
            arguments["out"] = out.reshape(launch.out.shape)
        source = launch.kernel.run(arguments, jobs=jobs)
    return source


def with_dense_rows(source: np.ndarray[Any, Any], launch: Launch) -> np.ndarray[Any, Any]:
    """The source as the first launch reads it. Samples with gaps between them are copied: that beats gathering them."""
    rows = source.reshape(launch.arrays["source"].shape)
    is_dense = rows.strides[-1] == rows.itemsize and rows.dtype.isnative and rows.flags.aligned
    return rows if is_dense else rows.astype(rows.dtype.newbyteorder("="), order="C")


def _table(launch: Launch, settle: Callable[[], None] | None) -> Any:
    table = launch.kernel.run(launch.numbers, jobs=1)
    if settle:
        settle()
    return table


_kept_table = lru_cache(maxsize=64)(_table)
