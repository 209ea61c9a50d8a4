"""From samples to the measurements that they stand for, and the difference of two. The last axis is the channels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tile_engine import Array, Expr, Parameter, exp, log, maximum, minimum, where
from tiletool.ops.convert.pixelwise import Pixel, map_pixels
from tiletool.tensor.sample_types import FLOAT32, FLOAT64, DType, is_float

TERMS = 5
Calibration = Callable[..., Expr]  # of a sample and its band's terms


def line(x: Expr, a: Expr, b: Expr, *_: Expr) -> Expr:
    return x * b + a


def _polynomial(x: Expr, a: Expr, b: Expr, c: Expr, d: Expr, e: Expr) -> Expr:
    return a + x * (b + x * (c + x * (d + x * e)))


# By the number that ImageJ gives each kind of calibration function.
IMAGEJ_CURVES: dict[int, Calibration] = {
    0: line,
    **dict.fromkeys((1, 2, 3), _polynomial),
    4: lambda x, a, b, *_: a * exp(b * x),
    5: lambda x, a, b, *_: where(x.eq(0), 0, a * exp(b * log(x))),
    6: lambda x, a, b, *_: where(x.eq(0), -1000 * a, a * log(b * x)),
    7: lambda x, a, b, c, d, *_: d + (a - d) / (1 + exp(b * log(x / c))),  # Rodbard's
    21: lambda x, a, *_: a + log(255 / (255 - minimum(x, 254.5))) / math.log(10),  # optical density, whose `a` is 0
}


def measured(
    samples: NDArray[Any],
    curve: Calibration,
    terms: Sequence[Sequence[float]],
    start: float,
    least: float,
    nodata: float | None,
    dtype: DType,
) -> NDArray[Any]:
    """`curve` of `start` plus each sample, at least `least`, and NaN for `nodata`. `terms` has a row for each band."""
    numbers = {"terms": np.array(terms, FLOAT64).T.copy(), "start": start, "least": least}
    numbers |= {} if nodata is None or nodata != nodata else {"nodata": nodata}
    return map_pixels(_measured, [samples], samples.shape[-1], curve, "nodata" in numbers, dtype, **numbers)


def _measured(channel: Expr, pixel: Pixel, curve: Calibration, has_nodata: bool, dtype: DType) -> Expr:
    terms, sample = Array("terms", FLOAT64, (TERMS, pixel.channels)), pixel.own
    value = curve(
        sample.astype(FLOAT64) + Parameter("start", FLOAT64), *(terms[each, channel] for each in range(TERMS))
    )
    value = maximum(value, Parameter("least", FLOAT64))
    return (where(sample.eq(Parameter("nodata", sample.dtype)), np.nan, value) if has_nodata else value).astype(dtype)


def difference_type(left: DType, right: DType) -> DType:
    """One in which it cannot wrap."""
    widest = max(left.itemsize, right.itemsize)
    if is_float(left) or is_float(right):
        return FLOAT32 if all(each.itemsize <= (4 if is_float(each) else 2) for each in (left, right)) else FLOAT64
    return FLOAT64 if widest == 8 else np.dtype(f"i{2 * widest}")


def difference(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    return map_pixels(_difference, [left, right], left.shape[-1])


def _difference(_channel: Expr, left: Pixel, right: Pixel) -> Expr:
    dtype = difference_type(left.dtype, right.dtype)
    if dtype != FLOAT64 or is_float(left.dtype) or is_float(right.dtype):
        return left.own.astype(dtype) - right.own.astype(dtype)
    # By halves, since a float64 would lose the low bits of each before they cancel.
    wide = [each.own if each.dtype.itemsize == 8 else each.own.astype(np.int64) for each in (left, right)]
    high, low = [(each >> 32).astype(FLOAT64) for each in wide], [(each & 0xFFFF_FFFF).astype(FLOAT64) for each in wide]
    return (high[0] - high[1]) * 2.0**32 + (low[0] - low[1])
