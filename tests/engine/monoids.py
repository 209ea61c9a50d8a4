"""Folds over tuples, as a user would write them."""

import numpy as np

from tile_engine import Monoid, where


def _better(left, right):
    """NaN beats every number, and a tie goes to the lower index, as in NumPy."""
    (best, at), (value, index) = left, right
    is_tie = value.eq(best) | (value.ne(value) & best.ne(best))
    wins = where(is_tie, index < at, (value > best) | value.ne(value))
    return where(wins, value, best), where(wins, index, at)


ARGMAX = Monoid(
    start=lambda dtype, index: [dtype.type(-np.inf), np.int64(np.iinfo(np.int64).max)],
    step=lambda state, *candidate: _better(state, candidate),
    merge=_better,
    finish=lambda state: state,
)
