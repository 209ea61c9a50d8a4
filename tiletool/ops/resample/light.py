"""The sRGB curve in both directions, on a scale where white is 1. Past either end it goes on by the same formulas.

The powers are made of products and square roots, since `exp` and `log` would cost a library call for every lane.
"""

import numpy as np

from tile_engine import Expr, sqrt, where

_SLOPE, _OFFSET, _CODED_KNEE, _LINEAR_KNEE = 12.92, 0.055, 0.04045, 0.0031308
_DROPPED_BITS = 16  # of a float's bits, so that multiplying the rest can stand in for a division


def to_linear(coded: Expr) -> Expr:
    is_curved = coded > _CODED_KNEE
    base = where(is_curved, (coded + _OFFSET) * (1 / (1 + _OFFSET)), 1)
    four_fifths = base * _inverse_root(base, 5)
    return where(is_curved, four_fifths * four_fifths * four_fifths, coded * (1 / _SLOPE))


def from_linear(light: Expr) -> Expr:
    is_curved = light > _LINEAR_KNEE
    base = where(is_curved, light, 1)
    inverse = _inverse_root(base, 3)
    third = base * inverse * inverse
    return where(is_curved, third * sqrt(sqrt(third)) * (1 + _OFFSET) - _OFFSET, light * _SLOPE)  # 1/3 + 1/12 = 1/2.4


def _inverse_root(base: Expr, degree: int) -> Expr:
    """`base ** (-1 / degree)` for a positive base, to the precision of its type.

    A float's bits are nearly its logarithm, which gives a guess within 4%. Each of Newton's steps doubles its digits.
    """
    info, word = np.finfo(base.dtype), np.dtype(f"u{base.dtype.itemsize}")
    multiplier = round(2**_DROPPED_BITS / degree)
    bits_of_one = (info.maxexp - 1.05) * 2**info.nmant  # lowered, to centre the guess's error
    origin = round(bits_of_one * (1 + multiplier / 2**_DROPPED_BITS))
    root: Expr = (origin - (base.view(word) >> _DROPPED_BITS) * multiplier).view(base.dtype)
    for _ in range(3 if base.dtype.itemsize == 4 else 4):
        square = root * root
        product = base * root * (square if degree == 3 else square * square)
        root += root * (1 / degree) * (1 - product)
    return root
