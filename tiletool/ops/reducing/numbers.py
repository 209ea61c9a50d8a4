"""How samples enter a kernel and results leave it. The engine has no bfloat16, which travels as its bits."""

from functools import cache
from typing import Any

import numpy as np

from tile_engine import Expr, where
from tile_engine.expr import FLOAT16, FLOAT32, FLOAT64, DType
from tile_engine.functions import clip


def named_type(name: Any) -> DType:
    """NumPy knows the name "bfloat16" only once ml_dtypes is loaded."""
    if isinstance(name, str) and name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    dtype: DType = np.dtype(name)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


@cache
def is_bfloat16(dtype: DType) -> bool:
    return dtype.name == "bfloat16"


def is_float(dtype: DType) -> bool:
    return is_bfloat16(dtype) or (dtype.kind == "f" and issubclass(dtype.type, np.floating))


def is_supported(dtype: DType) -> bool:
    return (dtype.kind in "biu" or is_float(dtype)) and dtype.itemsize <= 8


def engine_type(dtype: DType) -> DType:
    return np.dtype(np.uint16) if is_bfloat16(dtype) else dtype


def working_type(dtype: DType) -> DType:
    """The type in which a kernel compares such samples."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize == 2 else dtype


def widened(stored: Expr, dtype: DType) -> Expr:
    if is_bfloat16(dtype):
        return (stored.astype(np.uint32) << 16).view(FLOAT32)
    return stored.astype(working_type(dtype))


def converted(value: Expr, dtype: DType) -> Expr:
    """A float is rounded once. An integer is truncated and saturated."""
    if not is_float(dtype):
        if value.dtype.kind in "iu" and dtype.kind in "iu" and not np.can_cast(value.dtype, dtype):
            own, limits = np.iinfo(value.dtype), np.iinfo(dtype)
            value = clip(value, max(own.min, limits.min), min(own.max, limits.max))
        return value.astype(dtype)
    # Which NaN comes out of a sum depends on the order of its operands, and that is the compiler's choice.
    if dtype.itemsize > 2:
        value = value.astype(dtype)
        return where(value.ne(value), np.nan, value)
    single = value if value.dtype == FLOAT32 else _rounded_to_odd(value.astype(FLOAT64))
    single = where(single.ne(single), np.nan, single)
    if dtype == FLOAT16:
        return single.astype(FLOAT16)
    bits = single.view(np.uint32)
    return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)


def _rounded_to_odd(value: Expr) -> Expr:
    """A float32 whose last bit records any remainder, so that rounding it further is rounding `value` once."""
    nearest = value.astype(FLOAT32)
    bits = nearest.view(np.uint32)
    truncated = where(abs(nearest) > abs(value), bits - 1, bits)
    return where(nearest.eq(value), bits, truncated | 1).view(FLOAT32)


def as_sample(number: float, dtype: DType) -> float | None:
    """The value that `number` has when it is stored in this type, or None if no sample can equal it."""
    if is_float(dtype):
        with np.errstate(over="ignore"):
            stored = float(np.float64(number).astype(dtype))
        return stored if np.isfinite(stored) or stored == number else None
    lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return int(number) if lowest <= number <= highest and number == int(number) else None
