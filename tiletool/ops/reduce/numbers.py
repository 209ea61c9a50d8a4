"""How samples enter a kernel and results leave it."""

import numpy as np

from tile_engine import Expr, where
from tiletool.tensor.sample_types import FLOAT32, DType, is_float, loaded, rounded


def working_type(dtype: DType) -> DType:
    """The type in which a kernel compares such samples."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize == 2 else dtype


def widened(stored: Expr, dtype: DType) -> Expr:
    return loaded(stored, dtype).astype(working_type(dtype))


def converted(value: Expr, dtype: DType) -> Expr:
    """A float is rounded once. An integer is truncated, as in NumPy, and saturated."""
    if not is_float(dtype):
        return value.astype(dtype) if value.dtype.kind == "f" or dtype.kind == "b" else rounded(value, dtype)
    # Which NaN comes out of a sum depends on the order of its operands, and that is the compiler's choice.
    return rounded(where(value.ne(value), np.nan, value), dtype)
