"""Values computed from coordinates. They are plain functions of expressions, as a user's own are."""

import math

from numpy.typing import DTypeLike

from tile_engine.errors import EngineError
from tile_engine.expr import Axis, Expr, Value, as_index, where
from tile_engine.folds import SUM, fold


def normalized(
    weight: Expr, over: Axis, *, support: Expr | None = None, epsilon: float = 0.0, fallback: float = 0.0
) -> Expr:
    """`weight` times the reciprocal of its sum over an axis, counting the taps at which `support` holds.

    Where the sum is NaN or within `epsilon` of 0, `fallback` stands for the reciprocal.
    """
    if not (0 <= epsilon < math.inf and math.isfinite(fallback)):
        raise EngineError(f"epsilon must be finite and at least 0, and fallback finite, not {epsilon} and {fallback}.")
    total = fold(SUM, over, weight, where=support)
    return weight * where(abs(total) > epsilon, 1 / total, fallback)


def phase(numerator: Value, divisor: Value, dtype: DTypeLike = "float32") -> Expr:
    """The fractional part of `numerator / divisor`, from 0 up to 1. The remainder is exact, however large they are."""
    return (as_index(numerator) % divisor).astype(dtype) / as_index(divisor).astype(dtype)
