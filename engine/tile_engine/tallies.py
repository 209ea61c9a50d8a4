"""Folds whose state is an array, of which each value updates one entry."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tile_engine.definition import Definition
from tile_engine.errors import EngineError
from tile_engine.expr import Axis, Expr, Op, Value, as_expr, constant
from tile_engine.folds import MAX, MIN, SUM, Monoid, fold
from tile_engine.simplify import TRUE

# On integers these give one result in any order, so threads may update a bin as they come.
MONOIDS = {Op.ADD: SUM, Op.MINIMUM: MIN, Op.MAXIMUM: MAX}
_ONE = constant(1, np.int32)


@dataclass(frozen=True, init=False)
class Tally(Definition):
    """`name[*kept, bin] = fold(monoid, over, term, where=where & at.eq(bin))`, in one step for each term.

    The last of its axes is that of the bins. A term whose `at` is none of them is left out.
    """

    over: tuple[Axis, ...]
    at: Expr
    term: Expr
    where: Expr
    combine: Op

    def __init__(
        self,
        name: str,
        axes: Sequence[Axis],
        over: Axis | Sequence[Axis],
        at: Expr,
        term: Value = _ONE,
        *,
        monoid: Monoid[Expr] = SUM,
        where: Expr = TRUE,
    ) -> None:
        over, term = (over,) if isinstance(over, Axis) else tuple(over), as_expr(term)
        combine = next((op for op, known in MONOIDS.items() if known is monoid), None)
        if combine is None or term.dtype.kind not in "iu" or term.dtype.itemsize < 4:
            raise EngineError(f"{name} must tally integers of 32 or 64 bits, by SUM, MIN or MAX.")
        if (
            not axes
            or not over
            or at.dtype.kind not in "iu"
            or any(axes[-1] in each.free for each in (at, term, where))
        ):
            raise EngineError(
                f"{name} needs an axis to fold, and a last axis of bins that only an integer `at` chooses among."
            )
        super().__init__(name, axes, fold(monoid, over, term, where=where & at.astype(np.int64).eq(axes[-1])))
        vars(self).update(over=over, at=at, term=term, where=where, combine=combine)

    @property
    def monoid(self) -> Monoid[Expr]:
        return MONOIDS[self.combine]
