"""The second kernel of a fold that several blocks share: it merges their states in order, then finishes."""

from collections.abc import Sequence

from tile_engine.definition import Definition
from tile_engine.expr import Axis, Expr
from tile_engine.folds import Fold, Monoid, State, fold
from tile_engine.partitioning import UNITS_IN_A_PLANE, Partitioning
from tile_engine.planning.schedule import Schedule
from tile_engine.planning.tallying import TallySchedule
from tile_engine.simplify import Substitution, product, static
from tile_engine.target import Target


def merged(parts: Fold, left: State, right: Sequence[Expr]) -> State:
    return tuple(map(Substitution(dict(zip(parts.state + parts.other, (*left, *right), strict=True))), parts.merge))


def merging_kernel(schedule: Schedule, names: Sequence[str]) -> tuple[list[Definition], Partitioning]:
    partials = [output.array for output in schedule.outputs]
    share = Axis("share of the fold", partials[0].shape[0])
    if isinstance(schedule, TallySchedule):
        axes = schedule.tally.axes
        total = fold(schedule.tally.monoid, share, partials[0].read(share, *axes))
        return [Definition(names[0], axes, total)], _partitioning(axes, share, schedule.target)
    states = iter(partial.read(share, *schedule.kept) for partial in partials)
    results = [
        result
        for parts in schedule.folds
        for result in fold(_merging(parts), share, *(next(states) for _ in parts.state))
    ]
    finish = Substitution(dict(zip(schedule.results, results, strict=True)))
    values = zip(names, schedule.epilogues, strict=True)
    definitions = [Definition(name, schedule.kept, finish(value)) for name, value in values]
    return definitions, _partitioning(schedule.kept, share, schedule.target)


def _merging(parts: Fold) -> Monoid[State]:
    return Monoid(
        start=lambda *dtypes: parts.start,
        step=lambda state, *other: merged(parts, state, other),
        merge=lambda left, right: merged(parts, left, right),
        finish=lambda state: state,
    )


def _partitioning(axes: Sequence[Axis], share: Axis, target: Target) -> Partitioning:
    kept = [axis.name for axis in reversed(axes)]
    outputs = static(product(axis.extent for axis in axes))
    if outputs is not None and outputs < UNITS_IN_A_PLANE:  # Too few to occupy a plane, which takes the shares instead.
        return Partitioning().units(**{share.name: UNITS_IN_A_PLANE}).walk_every(share.name).cubes(*kept)
    if target.name == "cuda":
        return Partitioning().units(**{kept[0]: UNITS_IN_A_PLANE}).planes(**{kept[0]: 4}).cubes(*kept)
    return Partitioning().leaf(**{kept[0]: "1 vector"}).vector(kept[0]).cubes(*kept)
