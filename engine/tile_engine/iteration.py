"""Loops whose length depends on the data."""

from collections.abc import Callable, Sequence

from tile_engine.expr import Axis, Expr, Value, as_expr, constant, where
from tile_engine.folds import Monoid, State, fold

ITERATION = "an iteration"  # The name of its axis. The first item of its state is whether it still runs.


def iterate(
    start: Sequence[Value], step: Callable[..., Sequence[Expr]], *, until: Callable[..., Expr], at_most: Value
) -> State:
    """Replace the state by `step(*state)` until `until(*state)` holds, or `at_most` times. `step` may hold folds."""
    first = tuple(map(as_expr, start))

    def advance(state: State) -> State:
        is_running, *values = state
        stepped = [where(is_running, new, old) for new, old in zip(step(*values), values, strict=True)]
        return is_running & ~until(*stepped), *stepped

    resume = (~until(*first), *first)
    monoid = Monoid(
        start=lambda: [constant(0, item.dtype) for item in resume],
        step=advance,
        merge=lambda left, right: left,  # Never used: a fold that resumes is not shared.
        finish=lambda state: state[1:],
    )
    return fold(monoid, Axis(ITERATION, at_most), resume=resume)
