"""`tiletool.reduce`."""

import numbers
import operator
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tiletool.api import is_cupy, is_lazy
from tiletool.api.interchange import plain_type, with_arrays
from tiletool.errors import UsageError
from tiletool.ops.reduce.arrays import reduce_array
from tiletool.ops.reduce.formulas import requested_type
from tiletool.ops.reduce.reduction import Op, Reduction, ResultKey
from tiletool.runtime.execution import Execution
from tiletool.tuning.choice import choose_execution


def reduce(
    a: Any,
    op: Op | Sequence[Op],
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    *,
    ddof: float = 0,
    dtype: DTypeLike | None = None,
    skip_nan: bool = False,
    nodata: float | None = None,
    device: str = "auto",
    jobs: int | None = None,
    preset: str | Path | None = None,
) -> Any:
    """Reduce an array of any library, or a lazy one, over some of its axes, or by default all of them.

    The name of an op gives an array, or a NumPy scalar. A sequence of names gives a dict of those, computed in one
    pass. The other arguments are the options of `tiletool reduce`. A wrong argument raises ValueError.
    """
    if isinstance(a, np.ma.MaskedArray):
        raise UsageError("a masked array's mask would be lost. Fill it first, with `filled`, and give that as nodata.")
    ops = [op] if isinstance(op, str) or not isinstance(op, Iterable) else list(op)

    def reduced(source: Any, _out: None) -> Any:
        source = source if is_cupy(source) or is_lazy(source) else np.asarray(source)
        reduction = Reduction(
            tuple(ops),
            axes := _axes(axis, source.ndim),
            _number("ddof", ddof),
            None if dtype is None else requested_type(plain_type(dtype)),
            bool(skip_nan),
            None if nodata is None else _number("nodata", nodata),
        )
        results = (_streamed if is_lazy(a) else reduce_array)(source, reduction, choose_execution(device, jobs, preset))
        if keepdims:
            shape = tuple(1 if each in axes else size for each, size in enumerate(source.shape))
            results = {name: result.reshape(shape) for name, result in results.items()}
        elif len(axes) == source.ndim:
            results = {name: result[()] for name, result in results.items()}
        return results[ops[0]] if isinstance(op, str) else results

    return with_arrays([a], reduced)


def _streamed(source: Any, reduction: Reduction, execution: Execution) -> dict[ResultKey, Any]:
    from tiletool.ops.reduce.operation import Reducing
    from tiletool.runtime.executor import Executor

    with source.file.being_read():
        results = Reducing(source.tensor, reduction, execution).tensors()
        return {op: Executor().array(each, execution) for op, each in results.items()}


def _axes(axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    try:
        given = list(map(operator.index, axis if np.iterable(axis) else [axis]))
    except TypeError:
        raise UsageError(f"axis must be a whole number, a sequence of them or None, not {axis!r}.") from None
    for each in given:
        if not -rank <= each < rank:
            raise UsageError(f"there is no axis {each}: the array has {rank} {'axis' if rank == 1 else 'axes'}.")
    axes = sorted({each % rank for each in given})
    if len(axes) < len(given):
        raise UsageError(f"axis names the same axis twice, in {tuple(given)}.")
    return tuple(axes)


def _number(name: str, value: Any) -> float:
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, numbers.Real):
        raise UsageError(f"{name} must be a number, not {value!r}.")
    return plain if isinstance(plain, int) else float(plain)
