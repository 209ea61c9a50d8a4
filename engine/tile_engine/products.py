"""Sums of products of narrow integers, which processors take two terms at a time.

PAIRED_PRODUCTS is `total + a * c + b * d` in int32, of the arguments (total, a, b, c, d). Every factor fits int16.
"""

from collections.abc import Callable

import numpy as np

from tile_engine.expr import DType, Expr, Op
from tile_engine.ranges import fits

INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
UINT8: DType = np.dtype(np.uint8)


def adds_narrow_product(step: Expr, total: Expr) -> bool:
    if step.op is not Op.ADD or step.dtype != INT32 or step.args[0] is not total:
        return False
    term = step.args[1]
    return term.op is Op.MULTIPLY and total not in term.free and all(fits(factor, INT16) for factor in term.args)


def two_steps(step: Expr, total: Expr, first: Callable[[Expr], Expr], second: Callable[[Expr], Expr]) -> Expr:
    """`first` and `second` give a factor's value in each."""
    return Expr(Op.PAIRED_PRODUCTS, INT32, [total, *(at(each) for each in step.args[1].args for at in (first, second))])


def one_by_one(node: Expr) -> Expr:
    total, a, b, c, d = node.args
    return total + a * c + b * d


def in_one_word(low: Expr, high: Expr, bits: int = 16) -> Expr:
    """Halves that were cut from one int32 are that again."""
    word = _before_narrowing(low)
    if bits == 16 and word is not None and _before_narrowing(high) is word >> 16:
        return word
    return (low & (1 << bits) - 1) | (high << bits)


def _before_narrowing(half: Expr) -> Expr | None:
    if half.op is Op.CAST and (narrow := half.args[0]).op is Op.CAST and narrow.dtype == INT16:
        return narrow.args[0] if narrow.args[0].dtype == INT32 else None
    return None
