"""The filters, as functions of the distance from an output's centre, in float64."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from tile_engine import Expr, exp, floor, fma, rint, where


class FilterShape(NamedTuple):
    radius: int
    weight: Callable[[Expr], Expr]  # For distances from 0 up to the radius.


def _sin_pi(x: Expr) -> Expr:
    """sin(pi x). A series runs in vectors, rounds alike on every target, and is exactly 0 at whole numbers."""
    whole = rint(x)
    rest = x - whole
    first, *others = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in reversed(range(11))]
    series = rest * 0 + first
    for coefficient in others:
        series = fma(series, rest * rest, coefficient)
    return where(floor(whole / 2).eq(whole / 2), series, -series) * rest


def _sinc(x: Expr) -> Expr:
    return where(x > 0, _sin_pi(x) / (math.pi * x), 1)


def _lanczos(lobes: int, x: Expr) -> Expr:
    return _sinc(x) * _sinc(x * (1 / lobes))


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
    "hamming": FilterShape(1, lambda x: _sinc(x) * (0.54 + 0.46 * _sin_pi(x + 0.5))),
    "gaussian": FilterShape(2, lambda x: exp(-2 * x * x)),
}
