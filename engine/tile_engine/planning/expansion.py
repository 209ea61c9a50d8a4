"""Flattens definitions into single expressions, and settles the order of the folds that no level cuts."""

from collections.abc import Container, Sequence

from tile_engine.definition import Definition
from tile_engine.errors import EngineError
from tile_engine.expr import Counter, Expr, Op, constant, counter, where
from tile_engine.folds import Fold, Recurrence, State
from tile_engine.functions import clip
from tile_engine.linear import Linear
from tile_engine.products import adds_narrow_product, two_steps
from tile_engine.simplify import Substitution, simplify, substitute

_HEIGHT_MARK = "#"


def inline(value: Expr, staged: Container[str] = ()) -> Expr:
    """`value` with each read of a definition replaced by what it computes, unless the definition is staged."""

    def rewrite(node: Expr, args: list[Expr]) -> Expr | None:
        if node.op is Op.FOLD:
            return _with_own_counters(Fold.of(Expr(node.op, node.dtype, args, node.data)))
        if node.op is not Op.READ:
            return None
        source, boundary = node.data
        if not all(isinstance(free, Counter) for index in args for free in index.free):
            raise EngineError(f"{source.name} is read at an index that depends on the state of a running fold.")
        if not isinstance(source, Definition) or source.name in staged:
            return None
        clamped = [clip(index, 0, extent - 1) for index, extent in zip(args, source.shape, strict=True)]
        indices = args if boundary is None else map(simplify, clamped)
        computed = substitute(inline(source.value, staged), dict(zip(source.axes, indices, strict=True)))
        if boundary != "zero":
            return computed
        return simplify(where(source.contains(*args), computed, constant(0, source.dtype)))

    return Substitution({}, rewrite)(value)


def _with_own_counters(fold: Fold) -> Expr:
    """The fold over counters that no enclosing fold shares, so that an index put into it keeps its meaning."""
    own = {axis: counter(f"{axis_name(axis)}{_HEIGHT_MARK}{fold.height}", axis.extent) for axis in fold.axes}
    step = tuple(map(Substitution(own), fold.step))
    return fold._replace(axes=tuple(own.values()), step=step).results()[0].args[0]


def axis_name(axis: Counter) -> str:
    """The name that the definition gave a fold's axis."""
    return axis.name.partition(_HEIGHT_MARK)[0]


def sequential(value: Expr) -> Expr:
    """`value` with each fold turned into loops over the whole of its axes."""

    def rewrite(node: Expr, args: list[Expr]) -> Expr | None:
        if node.op is not Op.ITEM or args[0].op is not Op.FOLD:
            return None
        fold = Fold.of(args[0])
        result: Expr = _loops(fold, fold.axes, fold.start)[node.data]
        return result

    return Substitution({}, rewrite)(value)


def _loops(fold: Fold, axes: Sequence[Counter], state: State) -> State:
    if not axes:
        return tuple(map(Substitution(dict(zip(fold.state, state, strict=True))), fold.step))
    outer, *inner = axes
    is_even = Linear.of(simplify(outer.extent)).common_factor % 2 == 0
    if is_even and not inner and all(map(adds_narrow_product, fold.step, fold.state)):
        return _in_pairs(fold, outer, state)
    loop = Recurrence.over(outer, constant(0), simplify(outer.extent), state, lambda now: _loops(fold, inner, now))
    return loop.results()


def _in_pairs(fold: Fold, axis: Counter, state: State) -> State:
    pair = counter(axis.name, simplify(axis.extent // 2))
    first, second = (Substitution({axis: simplify(2 * pair + place)}) for place in (0, 1))

    def stepped(totals: State) -> State:
        return tuple(two_steps(step, total, first, second) for step, total in zip(fold.step, totals, strict=True))

    return Recurrence.over(pair, constant(0), pair.extent, state, stepped).results()
