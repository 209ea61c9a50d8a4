"""Runs launches, one after the other, on arrays that are where the kernels run."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from tiletool.ops.resampling.launches import Launch

Counter: TypeAlias = Callable[[int], None] | None  # Is told how many results were saturated.

# In weights. Making a small table takes as long as the pass that reads it, and a large one little beside that.
_SMALL_TABLE, _LARGEST_TABLE_KEPT = 1 << 13, 1 << 18


def run_launches(
    launches: Sequence[Launch],
    source: Any,
    out: Any,
    jobs: int,
    count: Counter,
    settle: Callable[[], None] | None = None,
) -> Any:
    """The last launch's result, which is `out` if one is given.

    There is no `source` if the first launch decodes its own.
    On a GPU, `settle` waits for a new table, which other threads' streams may then read.
    """
    for launch in launches:
        given = {} if source is None else {"source": source.reshape(launch.source_shape)}
        arguments = {**launch.arguments, **given}
        for name, table in launch.weights.items():
            size = math.prod(table.out.shape)
            make = _small_table if size <= _SMALL_TABLE else _kept_table if size <= _LARGEST_TABLE_KEPT else _table
            arguments[name] = make(table, settle)
        if launch is launches[-1] and out is not None:
            arguments["out"] = out.reshape(launch.out.shape)
        result = launch.kernel.run(arguments, jobs=jobs)
        if count and (counting := launch.saturation):
            saturated = counting.kernel.run({**counting.arguments, **given}, jobs=jobs)
            count(int(saturated if isinstance(saturated, np.ndarray) else saturated.get()))
        source = result
    return source


def run_on_cpu(launches: Sequence[Launch], source: Any, out: Any, jobs: int, count: Counter) -> None:
    """Takes any views. Samples with gaps between them are copied first, which beats gathering them."""
    rows = None if source is None else _dense_rows(source.reshape(launches[0].source_shape))
    in_place = out.flags.c_contiguous and out.flags.aligned and out.dtype.isnative
    result = run_launches(launches, rows, out if in_place else None, jobs, count)
    if not in_place:
        out[...] = result.reshape(out.shape)


def _dense_rows(rows: Any) -> Any:
    is_dense = rows.strides[-1] == rows.itemsize and rows.dtype.isnative and rows.flags.aligned
    return rows if is_dense else rows.astype(rows.dtype.newbyteorder("="), order="C")


def _table(launch: Launch, settle: Callable[[], None] | None) -> Any:
    table = launch.kernel.run(launch.arguments, jobs=1)
    if settle:
        settle()
    return table


_small_table, _kept_table = lru_cache(maxsize=1024)(_table), lru_cache(maxsize=32)(_table)
