"""Tables small enough to stay in registers, where a read by index would gather."""

from collections.abc import Sequence

import numpy as np

from tile_engine.expr import FLOAT32, Expr, Op, where

LONGEST_LOOKUP = 16


def lookup(index: Expr, entries: Sequence[Expr]) -> Expr:
    """`index` is in range, and there is a power of two of entries."""
    if len(entries) == 1:
        return entries[0]
    return Expr(Op.LOOKUP, FLOAT32, [index.astype(np.int32), *entries])


def halved(node: Expr) -> Expr:
    """A choice between two lookups of half the size."""
    index, *entries = node.args
    half = len(entries) // 2
    low = index & half - 1
    return where((index & half).ne(0), lookup(low, entries[half:]), lookup(low, entries[:half]))


def by_selects(node: Expr) -> Expr:
    index, *entries = node.args
    bit = 1
    while len(entries) > 1:
        is_set = (index & bit).ne(0)
        entries = [where(is_set, odd, even) for even, odd in zip(entries[::2], entries[1::2], strict=True)]
        bit *= 2
    return entries[0]
