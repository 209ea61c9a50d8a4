"""The filters, as functions of the distance from an output's centre, in its own type."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tile_engine import Expr, exp, fma, where

_TERMS = 30


class FilterShape(NamedTuple):
    radius: int
    weight: Callable[[Expr], Expr]  # For distances from 0 up to the radius.


def _polynomial(coefficients: Sequence[float], x: Expr) -> Expr:
    """The lowest power comes first. The even and the odd powers make two short chains in place of a long one."""
    even, odd = (reduce(lambda rest, own: fma(rest, x * x, own), coefficients[first::2][::-1]) for first in (0, 1))  # type: ignore[arg-type, return-value]
    return fma(odd, x, even)


def _series(power: int, scale: float = 1) -> Any:
    """In falling powers of x squared: of cos(pi x / scale), or with a `power` of 1, of its sinc."""
    return np.array([(-((math.pi / scale) ** 2)) ** k / math.factorial(2 * k + power) for k in range(_TERMS)][::-1])


def _divided(series: Sequence[float], root: float) -> list[float]:
    """The quotient by `u - root`, and then the remainder."""
    return list(accumulate(series, lambda carried, own: carried * root + own))


def _with_zeros(zeros: Sequence[int], whole: Any, x: Expr) -> Expr:
    """A series up to its last zero, in vectors and alike on every target. The zeros are factored out, to be exact."""
    series, middle, needed = whole[-_TERMS:].tolist(), zeros[-1] ** 2 / 2, list[float]()
    for zero in zeros:
        *series, _ = _divided(series, zero * zero)
    while not needed or abs(needed[-1] / needed[0]) * middle ** (len(needed) - 1) > 16 * np.finfo(x.dtype).eps:
        *series, coefficient = _divided(series, middle)  # About the middle, it takes fewest terms.
        needed.append(coefficient)
    return _polynomial(needed, x * x - middle) * reduce(Expr.__mul__, (x * x - zero * zero for zero in zeros))


def _lanczos(lobes: int, x: Expr) -> Expr:
    return _with_zeros([*range(1, lobes + 1), lobes], np.convolve(_series(1), _series(1, lobes)), x)


def _hamming(x: Expr) -> Expr:
    return _with_zeros([1], 0.46 * np.convolve(_series(1), _series(0))[-_TERMS:] + 0.54 * _series(1), x)


def _cubic(b: Fraction, c: Fraction, x: Expr) -> Expr:
    """The Mitchell-Netravali family."""
    near = (12 - 9 * b - 6 * c, -18 + 12 * b + 6 * c, 0, 6 - 2 * b)
    far = (-b - 6 * c, 6 * b + 30 * c, -12 * b - 48 * c, 8 * b + 24 * c)
    pieces = [((float(k3) * x + float(k2)) * x + float(k1)) * x + float(k0) for k3, k2, k1, k0 in (near, far)]
    return where(x < 1, *pieces) / 6


SHAPES = {
    "lanczos": FilterShape(3, partial(_lanczos, 3)),
    "lanczos2": FilterShape(2, partial(_lanczos, 2)),
    "bicubic": FilterShape(2, partial(_cubic, Fraction(0), Fraction(1, 2))),
    "mitchell": FilterShape(2, partial(_cubic, Fraction(1, 3), Fraction(1, 3))),
    "bilinear": FilterShape(1, lambda x: 1 - x),
    "hamming": FilterShape(1, _hamming),
    "gaussian": FilterShape(2, lambda x: exp(-2 * x * x)),
}
