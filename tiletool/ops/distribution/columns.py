"""Samples in memory as columns, one for each result, and one such sample as a kernel sees it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from tile_engine import Array, Axis, Expr, Parameter, constant, where
from tiletool.ops.reduce.numbers import widened, working_type
from tiletool.tensor.sample_types import BOOL, DType, as_stored, is_float, stored_as


class ColumnTypes(NamedTuple):
    """All that a kernel is compiled for."""

    stored: DType
    dtype: DType  # Of the valid samples. Masked integers are stored wider, to have a value to spare.
    skips_nan: bool = False
    skips_nodata: bool = False
    weight: DType | None = None


@dataclass(frozen=True)
class Columns:
    """The arrays are `[outer, reduced, inner]`, of NumPy or CuPy, with any strides."""

    types: ColumnTypes
    samples: Any
    nodata: float | None = None
    weights: Any = None  # how many times each sample counts

    @property
    def arguments(self) -> dict[str, Any]:
        return {"source": as_stored(self.samples), "weights": self.weights, "nodata": self.nodata}

    def view(self, change: Any) -> Self:
        """With `change` made to both arrays."""
        weights = None if self.weights is None else change(self.weights)
        return replace(self, samples=change(self.samples), weights=weights)


def split_shape(shape: Sequence[int], axes: Sequence[int]) -> tuple[int, int, int]:
    """`[outer, reduced, inner]`, where the inner axes are those after the last that is reduced."""
    last = max(axes, default=-1)
    outer = math.prod(length for axis, length in enumerate(shape[: last + 1]) if axis not in axes)
    return outer, math.prod(shape[axis] for axis in axes), math.prod(shape[last + 1 :])


def as_columns(samples: Any, axes: Sequence[int]) -> Any:
    """A view, unless a kept axis lies between reduced ones."""
    last = max(axes, default=-1)
    order = *(axis for axis in range(last) if axis not in axes), *axes, *range(last + 1, samples.ndim)
    return samples.transpose(order).reshape(split_shape(samples.shape, axes))


class Sample:
    def __init__(self, types: ColumnTypes, axes: Sequence[Axis]) -> None:
        stored, dtype = Array("source", stored_as(types.stored), axes)[tuple(axes)], types.dtype
        self.stored = stored.astype(stored_as(dtype))
        self.value = widened(self.stored, dtype)
        self.bits = self.stored.astype(np.uint8) if dtype == BOOL else self.stored.view(key_type(dtype))
        self.is_nan = self.value.ne(self.value) if is_float(dtype) else constant(False)
        self.is_present = ~self.is_nan if types.skips_nan else constant(True)
        if types.skips_nodata:
            nodata = Parameter("nodata", np.uint8 if types.stored == BOOL else working_type(types.stored))
            self.is_present &= widened(stored, types.stored).ne(nodata)
        self.weight = constant(1, np.int32)
        if types.weight is not None:
            self.weight = Array("weights", types.weight, axes)[tuple(axes)].astype(np.int64)
            self.is_present &= self.weight > 0
        sign = _sign_bit(dtype)
        # An unsigned integer in the same order as the values.
        self.key = where(self.bits >= sign, ~self.bits, self.bits ^ sign) if is_float(dtype) else self.bits ^ sign


def key_type(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def value_of(key: Expr, dtype: DType) -> Expr:
    """The sample that has this key, as a float64."""
    key, sign = key.astype(key_type(dtype)), _sign_bit(dtype)
    bits = where(key >= sign, key ^ sign, ~key) if is_float(dtype) else key ^ sign
    return (bits if dtype == BOOL else widened(bits.view(stored_as(dtype)), dtype)).astype(np.float64)


def _sign_bit(dtype: DType) -> Expr:
    return constant(0 if dtype.kind in "ub" else 1 << 8 * dtype.itemsize - 1, key_type(dtype))
