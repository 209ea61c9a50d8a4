"""How samples enter a kernel and results leave it."""

from typing import Any

import numpy as np

from tile_engine import Expr, where
from tile_engine.expr import FLOAT32, FLOAT64, DType
from tiletool.ops.sample_types import is_bfloat16, is_float, limits_of, loaded, rounded


def named_type(name: Any) -> DType:
    """NumPy knows the name "bfloat16" only once ml_dtypes is loaded."""
    if isinstance(name, str) and name == "bfloat16":
        import ml_dtypes

        name = ml_dtypes.bfloat16
    dtype: DType = np.dtype(name)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_supported(dtype: DType) -> bool:
    # By the scalar type, since some of the 8-bit floats of ml_dtypes have the kind of NumPy's own.
    return is_bfloat16(dtype) or ((dtype.kind in "biu" or issubclass(dtype.type, np.floating)) and dtype.itemsize <= 8)


def working_type(dtype: DType) -> DType:
    """The type in which a kernel compares such samples."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize == 2 else dtype


def widened(stored: Expr, dtype: DType) -> Expr:
    return loaded(stored, dtype).astype(working_type(dtype))


def converted(value: Expr, dtype: DType) -> Expr:
    """A float is rounded once. An integer is truncated, as in NumPy, and saturated."""
    if not is_float(dtype):
        return value.astype(dtype) if value.dtype.kind == "f" or dtype.kind == "b" else rounded(value, dtype)
    is_rounded_twice = dtype.itemsize == 2 and value.dtype != FLOAT32
    value = _rounded_to_odd(value.astype(FLOAT64)) if is_rounded_twice else value.astype(working_type(dtype))
    # Which NaN comes out of a sum depends on the order of its operands, and that is the compiler's choice.
    return rounded(where(value.ne(value), np.nan, value), dtype)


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
    lowest, highest = limits_of(dtype)
    return int(number) if lowest <= number <= highest and number == int(number) else None
