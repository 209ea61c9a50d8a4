"""A reduction's results as strict JSON."""

import math
from collections.abc import Mapping
from typing import Any

from tiletool.batch.reduce_plan import Reducing
from tiletool.errors import InputError
from tiletool.formats.description import Runs, Warn
from tiletool.ops.reduction import Op, Overflow, ResultKey

_MAX_PRINTED = 10_000


def check_printable(shape: tuple[int, ...]) -> None:
    if (count := math.prod(shape)) > _MAX_PRINTED:
        raise InputError(f"the result has {count:,} values, and at most {_MAX_PRINTED:,} are printed. Give -o.")


def printed_values(results: Mapping[ResultKey, Runs], plan: Reducing, warn: Warn) -> dict[str, Any]:
    """A value that its type cannot hold is printed as a float64, unless that type was asked for."""
    flat = {
        key: [value for run in runs for value in plan.unmarked(key, run, None).ravel().tolist()]
        for key, runs in results.items()
    }
    values: dict[str, Any] = {}
    for op in plan.reduction.ops:
        true = flat.get(Overflow(op), [0] * len(flat[op]))
        if any(true) if plan.has_chosen_type else any(map(math.isinf, true)):
            warn(overflow_warning(op, plan.types[op] if plan.has_chosen_type else "float64"))
        mended = flat[op] if plan.has_chosen_type else [wide or own for own, wide in zip(flat[op], true, strict=True)]
        values[op] = _nested(mended, plan.shape)
    return values


def overflow_warning(op: Op, dtype: object) -> str:
    return f"some values of the {op} are beyond what {dtype} holds, and are wrong. A wider --dtype may hold them."


def _nested(flat: list[Any], shape: tuple[int, ...]) -> Any:
    """Strict JSON has no NaN and no infinity, so those are the strings "nan", "inf" and "-inf"."""
    if not shape:
        return flat[0] if math.isfinite(flat[0]) else str(flat[0])
    size = math.prod(shape[1:])
    return [_nested(flat[index * size : (index + 1) * size], shape[1:]) for index in range(shape[0])]
