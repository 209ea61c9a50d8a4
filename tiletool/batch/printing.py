"""A reduction's results as strict JSON."""

import math
from collections.abc import Mapping
from typing import Any

from tiletool.errors import InputError
from tiletool.formats.description import Runs
from tiletool.ops.reduction import Op

_MAX_PRINTED = 10_000


def check_printable(shape: tuple[int, ...]) -> None:
    if (count := math.prod(shape)) > _MAX_PRINTED:
        raise InputError(f"the result has {count:,} values, and at most {_MAX_PRINTED:,} are printed. Give -o.")


def printed_values(results: Mapping[Op, Runs], shape: tuple[int, ...]) -> dict[str, Any]:
    return {
        op: _nested([value for run in runs for value in run.ravel().tolist()], shape) for op, runs in results.items()
    }


def _nested(flat: list[Any], shape: tuple[int, ...]) -> Any:
    """Strict JSON has no NaN and no infinity, so those are the strings "nan", "inf" and "-inf"."""
    if not shape:
        return flat[0] if math.isfinite(flat[0]) else str(flat[0])
    size = math.prod(shape[1:])
    return [_nested(flat[index * size : (index + 1) * size], shape[1:]) for index in range(shape[0])]
