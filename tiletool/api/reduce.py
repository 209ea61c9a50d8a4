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
from tiletool.api.keywords import public
from tiletool.errors import UsageError
from tiletool.ops.reduce.arrays import reduce_array
from tiletool.ops.reduce.formulas import requested_type
from tiletool.ops.reduce.reduction import COUNTS, Reduction, ResultKey, check_bins, checked_ops, keys_of
from tiletool.runtime.execution import Execution
from tiletool.tuning.choice import choose_execution


@public
def reduce(
    a: Any,
    op: str | Sequence[str],
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    *,
    ddof: float = 0,
    dtype: DTypeLike | None = None,
    skip_nan: bool = False,
    nodata: float | None = None,
    bins: int = 256,
    range: tuple[float, float] | None = None,
    device: str = "auto",
    jobs: int | None = None,
    preset: str | Path | None = None,
) -> Any:
    """Reduce an array of any library, or a lazy one, over some of its axes, or by default all of them.

    The name of an op gives an array or a NumPy scalar, and `histogram` and `unique` a dict of their two parts.
    A sequence of names gives a dict of those. The other arguments are the options of `tiletool reduce`. A wrong one
    raises ValueError.
    """
    if isinstance(a, np.ma.MaskedArray):
        raise UsageError("a masked array's mask would be lost. Fill it first, with `filled`, and give that as nodata.")
    ops = checked_ops([op] if isinstance(op, str) or not isinstance(op, Iterable) else list(op))
    check_bins(bins := _whole_number("bins", bins), ends := _ends(range))

    def reduced(source: Any, _out: None) -> Any:
        source = source if is_cupy(source) or is_lazy(source) else np.asarray(source)
        reduction = Reduction(
            ops,
            axes := _axes(axis, source.ndim),
            _number("ddof", ddof),
            None if dtype is None else requested_type(plain_type(dtype)),
            bool(skip_nan),
            None if nodata is None else _number("nodata", nodata),
            bins=bins,
            range=ends,
        )
        flat = (_streamed if is_lazy(a) else _in_memory)(source, reduction, choose_execution(device, jobs, preset))
        kept = tuple(1 if each in axes else size for each, size in enumerate(source.shape))
        results: dict[str, Any] = {}
        for key in keys_of(ops):
            name, _, part = key.partition("/")
            if part:
                results.setdefault(name, {})[part] = (
                    flat[key].reshape(*kept, bins) if keepdims and key == COUNTS else flat[key]
                )
            else:
                results[name] = flat[key].reshape(kept) if keepdims else flat[key] if flat[key].ndim else flat[key][()]
        return results[op] if isinstance(op, str) else results

    return with_arrays([a], reduced)


def _in_memory(array: Any, reduction: Reduction, execution: Execution) -> dict[ResultKey, Any]:
    results = reduce_array(array, reduction, execution) if reduction.folds else {}
    if len(reduction.folds) == len(reduction.ops):
        return results
    from tiletool.ops.distribution.arrays import survey_array

    return results | survey_array(array, reduction, execution)


def _streamed(source: Any, reduction: Reduction, execution: Execution) -> dict[ResultKey, Any]:
    from tiletool.ops.distribution.arrays import survey_tensor
    from tiletool.ops.reduce.operation import Reducing
    from tiletool.runtime.executor import Executor

    with source.file.being_read():
        folded = Reducing(source.tensor, reduction, execution).tensors() if reduction.folds else {}
        results = {op: Executor().array(each, execution) for op, each in folded.items()}
        return results | survey_tensor(source.tensor, reduction, execution)


def _ends(given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    if len(ends := list(given) if np.iterable(given) else []) != 2:
        raise UsageError(f"range must be two numbers, the lowest and the highest, not {given!r}.")
    return _number("range", ends[0]), _number("range", ends[1])


def _whole_number(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral):
        raise UsageError(f"{name} must be a whole number, not {value!r}.")
    return int(value)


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
