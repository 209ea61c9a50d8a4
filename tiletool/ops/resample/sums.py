"""Long sums, which would drift in plain float32."""

import numpy as np

from tile_engine import SUM, Axis, Expr, Monoid, State, fold, where


def _two_sum(state: State, value: Expr) -> State:
    """Knuth's: the rounded total, and with the earlier errors exactly what this rounding lost."""
    before, error = state
    total = before + value
    taken = total - before
    return total, error + ((before - (total - taken)) + (value - taken))


_COMPENSATED = Monoid(
    start=lambda dtype: [dtype.type(0)] * 2,
    step=_two_sum,
    merge=lambda left, right: _two_sum((left[0], left[1] + right[1]), right[0]),
    finish=lambda state: where(abs(state[0]) < np.inf, state[0] + state[1], state[0]),
)


def tap_sum(axis: Axis, value: Expr, is_compensated: bool, counts: Expr | None = None) -> Expr:
    """Compensation takes seven operations for one. Most GPUs take 32 or 64 times as long over a float64."""
    return fold(_COMPENSATED if is_compensated else SUM, axis, value, where=counts)
