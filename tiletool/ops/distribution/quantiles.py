"""Medians and percentiles as NumPy's linear method has them: between the two samples whose ranks lie around one."""

from typing import Any, NamedTuple

import numpy as np

from tile_engine import Array, Axis, Expr, Parameter, floor, maximum, minimum, where
from tiletool.ops.distribution.columns import value_of
from tiletool.ops.reduce.numbers import converted
from tiletool.ops.reduce.reduction import MEDIAN, fraction_of
from tiletool.tensor.sample_types import BOOL, FLOAT64, DType, is_float, is_saturated, limits_of

QUANTILE = Axis("quantile")


class Quantiles(NamedTuple):
    ops: tuple[str, ...]
    dtype: DType  # of the results
    empty: float  # the result of a column that has no valid sample

    @property
    def arguments(self) -> dict[str, Any]:
        fractions, are_medians = [fraction_of(op) for op in self.ops], [op == MEDIAN for op in self.ops]
        return {"fractions": np.array(fractions), "are_medians": np.array(are_medians), "empty": self.empty}


def ranks_among(count: Expr) -> tuple[Expr, Expr]:
    """Those of the lower and the upper sample, counted from 0."""
    lower = floor(_position(count)).astype(np.int64)
    return lower, minimum(lower + 1, maximum(count.astype(np.int64) - 1, 0))


def results_of(keys: tuple[Expr, Expr], count: Expr, has_nan: Expr, sample: DType, result: DType) -> dict[str, Expr]:
    """From the keys of those two samples: the values, and if the type can fail to hold them, where it does."""
    lower, upper = (value_of(key, sample) for key in keys)
    along, gap, total = _position(count) - floor(_position(count)), upper - lower, lower + upper
    value = where(along < 0.5, lower + gap * along, upper - gap * (1 - along))
    value = where(Array("are_medians", BOOL, [QUANTILE])[QUANTILE], total * 0.5, value)
    if is_float(sample):  # Where a step overflows or meets an infinity, NumPy gives NaN. This gives the limit.
        value = where(abs(value) < np.inf, value, lower * (1 - along) + upper * along)
    value = where(has_nan, np.nan, where(along.eq(0) | lower.eq(upper), lower, value))
    results = {"values": converted(where(count > 0, value, Parameter("empty", FLOAT64)), result)}
    (least, most), (lowest, highest) = limits_of(sample), limits_of(result)
    if result != BOOL and (least < lowest or most > highest):
        truncated = value if is_float(result) else where(value < 0, -floor(-value), floor(value))
        results["overflows"] = (count > 0) & is_saturated(truncated, result)
    return results


def _position(count: Expr) -> Expr:
    return maximum(count.astype(FLOAT64) - 1, 0) * Array("fractions", FLOAT64, [QUANTILE])[QUANTILE]
