"""The types of samples. The engine knows all but bfloat16, which kernels read and write as its bits."""

from typing import Any, TypeAlias

import numpy as np

from tile_engine import Expr, maximum, minimum, rint, where

DType: TypeAlias = np.dtype[Any]


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V" and dtype.name == "bfloat16"


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def stored_as(dtype: DType) -> DType:
    return np.dtype(np.uint16) if is_bfloat16(dtype) else dtype


def limits_of(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest finite value."""
    if not is_float(dtype):
        return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    highest = float(np.nextafter(dtype.type(np.inf), dtype.type(0)))
    return -highest, highest


def loaded(stored: Expr, dtype: DType) -> Expr:
    """The value of a stored sample of this type."""
    return (stored.astype(np.uint32) << 16).view(np.float32) if is_bfloat16(dtype) else stored


def rounded(value: Expr, dtype: DType) -> Expr:
    """`value` as a stored sample of this type: the nearest one, and for integers the nearest in range."""
    if is_bfloat16(dtype):
        single = value.astype(np.float32)
        bits = single.view(np.uint32)
        return where(single.ne(single), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)
    if dtype.kind == "f":
        return value.astype(dtype)
    if value.dtype.kind == "f":
        return rint(value).astype(dtype)
    (lowest, highest), (least, most) = limits_of(dtype), limits_of(value.dtype)
    return (
        value if value.dtype.kind == "b" else maximum(minimum(value, min(highest, most)), max(lowest, least))
    ).astype(dtype)


def is_saturated(value: Expr, dtype: DType) -> Expr:
    """Whether `rounded` cannot keep `value`."""
    lowest, highest = limits_of(dtype)
    if is_float(dtype):
        return (abs(value.astype(np.float64)) < np.inf) & abs(loaded(rounded(value, dtype), dtype)).eq(np.inf)
    if value.dtype.kind == "f":
        return ~((rint(value) >= float(lowest)) & (rint(value) < float(highest + 1)))
    least, most = limits_of(value.dtype)
    return (value < int(max(lowest, least))) | (value > int(min(highest, most)))
