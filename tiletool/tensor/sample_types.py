"""The types of samples. The engine knows all but bfloat16, which kernels read and write as its bits."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from tile_engine import Expr, maximum, minimum, rint, where

DType: TypeAlias = np.dtype[Any]
BOOL, FLOAT32, FLOAT64, INDEX = map(np.dtype, ("bool", "float32", "float64", "int64"))
LUMA = (0.299, 0.587, 0.114)  # of BT.601, which is also what a JPEG stores as grey


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"  # `dtype.name` is slow


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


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


def stored_as(dtype: DType) -> DType:
    return np.dtype(np.uint16) if is_bfloat16(dtype) else dtype


def as_stored(array: Any) -> Any:
    """A view that kernels can take."""
    return array.view(stored_as(array.dtype)) if is_bfloat16(array.dtype) else array


@cache
def limits_of(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest finite value."""
    if not is_float(dtype):
        return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    highest = float(np.nextafter(dtype.type(np.inf), dtype.type(0)))
    return -highest, highest


def full_scale(dtype: DType) -> Any:
    """The value of white, and of alpha where it is opaque."""
    return 1 if is_float(dtype) else limits_of(dtype)[1]


def as_sample(number: float, dtype: DType) -> float | None:
    """The value that `number` has when it is stored in this type, or None if no sample can equal it."""
    if is_float(dtype):
        with np.errstate(over="ignore"):
            stored = float(np.float64(number).astype(dtype))
        return stored if np.isfinite(stored) or stored == number else None
    lowest, highest = limits_of(dtype)
    return int(number) if lowest <= number <= highest and number == int(number) else None


def can_hold(dtype: DType, number: float) -> bool:
    return is_float(dtype) if number != number else as_sample(number, dtype) is not None


def loaded(stored: Expr, dtype: DType) -> Expr:
    """The value of a stored sample of this type."""
    return (stored.astype(np.uint32) << 16).view(np.float32) if is_bfloat16(dtype) else stored


def rounded(value: Expr, dtype: DType) -> Expr:
    """`value` as a stored sample of this type: the nearest one, and for integers the nearest in range."""
    if is_float(dtype) and dtype.itemsize == 2 and value.dtype != FLOAT32:
        value = _rounded_to_odd(value.astype(np.float64))
    if is_bfloat16(dtype):
        bits = value.view(np.uint32)
        return where(value.ne(value), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
    if dtype.kind == "f":
        return value.astype(dtype)
    if value.dtype.kind == "f":
        return rint(value).astype(dtype)
    (lowest, highest), (least, most) = limits_of(dtype), limits_of(value.dtype)
    return (
        value if value.dtype.kind == "b" else maximum(minimum(value, min(highest, most)), max(lowest, least))
    ).astype(dtype)


def _rounded_to_odd(value: Expr) -> Expr:
    """A float32 whose last bit records any remainder, so that rounding it further is rounding `value` once."""
    nearest = value.astype(FLOAT32)
    bits = nearest.view(np.uint32)
    truncated = where(abs(nearest) > abs(value), bits - 1, bits)
    return where(nearest.eq(value), bits, truncated | 1).view(FLOAT32)


def is_saturated(value: Expr, dtype: DType) -> Expr:
    """Whether `rounded` cannot keep `value`."""
    lowest, highest = limits_of(dtype)
    if is_float(dtype):
        magnitude = abs(value if value.dtype == FLOAT32 else value.astype(np.float64))
        return (magnitude < np.inf) & abs(loaded(rounded(value, dtype), dtype)).eq(np.inf)
    if value.dtype.kind == "f":
        return ~((rint(value) >= float(lowest)) & (rint(value) < float(highest + 1)))
    least, most = limits_of(value.dtype)
    return (value < int(max(lowest, least))) | (value > int(min(highest, most)))


def word_type(dtype: DType) -> DType:
    """The unsigned type of 32 or 64 bits that holds its bits."""
    return np.dtype(np.uint64 if dtype.itemsize == 8 else np.uint32)
