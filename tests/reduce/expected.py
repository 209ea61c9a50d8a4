"""What a reduction should give, worked out by NumPy in wider types, and inputs to try it on."""

import math
import warnings
from typing import get_args

import ml_dtypes
import numpy as np

from tiletool.ops.reduce.reduction import Op

OPS = get_args(Op)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32), np.dtype(np.float64)]
TYPES = [np.dtype(bool), *INTEGERS, *FLOATS]


def samples(rng, shape, dtype, special=0.0):
    """Few distinct values, so that there are ties. A share of them are the type's extremes, NaN or infinite."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < rng.choice([0.1, 0.9]))
    if dtype in FLOATS:
        values, rare = rng.normal(1, 0.3, 9) * rng.choice([-1, 1], 9), [np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        values, rare = np.arange(0, 9) - 4 * (dtype.kind == "i"), [np.iinfo(dtype).min, np.iinfo(dtype).max]
    usual = rng.choice(values.astype(dtype), shape)
    return np.where(rng.random(shape) < special, rng.choice(np.array(rare, dtype), shape), usual).astype(dtype)


def as_rows(array, axes):
    """The reduced axes as one, which is the last."""
    kept = [axis for axis in range(array.ndim) if axis not in axes]
    count = math.prod(array.shape[axis] for axis in axes)
    return array.transpose(*kept, *sorted(axes)).reshape(*(array.shape[axis] for axis in kept), count)


def expected(array, op, axes, ddof=0):
    """Floats are float64, unrounded."""
    rows = as_rows(array, axes)
    is_float = array.dtype.newbyteorder("=") in FLOATS
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        wide = rows.astype(np.float64)
        exact = wide if is_float else rows
        if op in ("var", "std"):
            return getattr(np, op)(wide, -1, ddof=ddof)
        if op == "mean":
            return wide.mean(-1)
        if op == "norm":
            return np.linalg.norm(wide, axis=-1)
        if op == "rms":
            return np.sqrt((wide * wide).mean(-1))
        if op == "count":
            return np.full(rows.shape[:-1], rows.shape[-1])
        if op == "absmax":
            return np.abs(exact.astype(object) if rows.dtype.kind == "i" else exact).max(-1)
        return getattr(np, op)(exact, axis=-1)


def expected_type(op, dtype):
    one = np.ones(1, dtype.newbyteorder("="))
    if op == "absmax":
        return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else one.dtype
    return np.asarray(
        getattr(np, {"norm": "std", "rms": "std", "count": "count_nonzero"}.get(op, op))(one, axis=0)
    ).dtype


def assert_matches(result, wanted, slack=0.0, context=""):
    """Integers are equal. A float is `wanted` rounded once, give or take the `slack` of float64 accumulation."""
    result, wanted = np.asarray(result), np.asarray(wanted)
    assert result.shape == wanted.shape, context
    if result.dtype not in FLOATS:
        assert result.tolist() == wanted.tolist(), context
        return
    with np.errstate(all="ignore"):
        margin = np.where(np.isfinite(wanted), 1e-12 * np.abs(wanted) + slack, 0) + 1e-300
        low, high = ((wanted + side * margin).astype(result.dtype).astype(np.float64) for side in (-1, 1))
    got = result.astype(np.float64)
    is_right = np.where(np.isnan(wanted), np.isnan(got), (low <= got) & (got <= high))
    assert is_right.all(), f"{context}: {got[~is_right][:3]} for {wanted[~is_right][:3]}"


def assert_reduced(results, array, axes, ddof=0):
    for op, result in results.items():
        context = f"{op} of {array.dtype} {array.shape} with strides {array.strides} over {axes}"
        assert result.dtype == expected_type(op, array.dtype), context
        slack = 0.0
        if op in ("sum", "mean") and array.size:  # Terms may cancel.
            slack = 1e-14 * expected(np.abs(array.astype(np.float64)), op, axes)
        assert_matches(result, expected(array, op, axes, ddof), slack, context)


class Recorded:
    """An array as a stored tensor, which notes the flat range of each read."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.reads = array, array.shape, array.dtype, []

    def read_into(self, box, out):
        assert out.flags.c_contiguous and out.shape == self.array[box].shape
        first, last = (np.ravel_multi_index(corner, self.shape) for corner in _corners(box))
        self.reads.append((int(first), int(last) + 1, out.size))
        out[...] = self.array[box]

    @property
    def was_read_front_to_back(self):
        starts, stops, sizes = zip(*self.reads, strict=True)
        return (*starts, self.array.size) == (0, *stops) and sum(sizes) == self.array.size


def _corners(box):
    return [part.start for part in box], [part.stop - 1 for part in box]


def joined(pieces):
    pieces = list(pieces)
    return {op: np.concatenate([piece[op] for piece in pieces]) for op in pieces[0]}


def as_bytes(results):
    return {op: np.asarray(result).tobytes() for op, result in results.items()}
