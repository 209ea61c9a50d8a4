"""Folds: how many values become one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from tile_engine.definition import Definition
from tile_engine.errors import EngineError
from tile_engine.expr import (
    BOOL,
    Axis,
    Counter,
    DType,
    Expr,
    Op,
    Value,
    as_expr,
    constant,
    promoted,
    variable,
    walk,
)
from tile_engine.expr import where as select
from tile_engine.functions import fma, maximum, minimum

State: TypeAlias = tuple[Expr, ...]
Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class Monoid(Generic[Result]):
    """A fold's arithmetic, over a state that is a tuple of any types.

    `start(*dtypes)` is the state of no values, as NumPy scalars; `step(state, *values)` takes one more in;
    `merge(a, b)` joins two states, in either order; `finish(state)` gives the result.
    """

    start: Callable[..., Sequence[Value]]
    step: Callable[..., Sequence[Expr]]
    merge: Callable[[State, State], Sequence[Expr]]
    finish: Callable[[State], Result]


def fold(
    monoid: Monoid[Result],
    axes: Axis | Sequence[Axis],
    *values: Value,
    where: Expr | None = None,
    resume: Sequence[Expr] | None = None,
) -> Result:
    """Fold `values` over `axes`, leaving out the positions at which `where` is false.

    To `resume` from an unfinished state is to step on from it, so a fold that is cut in pieces rounds as a whole one.
    """
    axes = (axes,) if isinstance(axes, Expr) else tuple(axes)
    if not all(isinstance(axis, Axis) for axis in axes) or len({axis.name for axis in axes}) < len(axes):
        raise EngineError("a fold runs over axes with different names.")
    inputs = [promoted(value)[0] for value in values]
    start = tuple(map(as_expr, monoid.start(*(value.dtype for value in inputs))))
    if resume is not None:
        if _type_names(tuple(resume)) != _type_names(start) or any(not item.free.isdisjoint(axes) for item in resume):
            raise EngineError(f"the state to resume from is ({_type_names(start)}), and apart from the fold's axes.")
        start = tuple(resume)
    height = 1 + _height([*inputs, *start, *([] if where is None else [where])])
    while True:
        state, other = (
            tuple(variable(f"{side}{height}.{position}", item.dtype) for position, item in enumerate(start))
            for side in ("state", "other" if resume is None else "resumed")
        )
        step, merge = tuple(monoid.step(state, *inputs)), tuple(monoid.merge(state, other))
        if (inner := _height(step + merge)) < height:
            break
        height = inner + 1  # The monoid has folds of its own, which have taken these names.
    for name, result in (("step", step), ("merge", merge)):
        if (types := _type_names(result)) != _type_names(start):
            raise EngineError(f"the monoid starts with ({_type_names(start)}), and its {name} gives ({types}).")
    if where is not None:
        # Select, not multiply: 0 * NaN is NaN.
        step = tuple(select(where, new, old) for new, old in zip(step, state, strict=True))
    return monoid.finish(Fold(axes, state, other, start, step, merge).results())


def _type_names(state: State) -> str:
    return ", ".join(str(item.dtype) for item in state)


def _height(values: Sequence[Expr]) -> int:
    """How deeply folds nest in these values. Variables are named by it, so an inner fold captures no outer one."""
    heights = [0]
    for node in walk(values, enter=lambda node: node.op is not Op.FOLD):
        if node.op is Op.FOLD:
            heights.append(Fold.of(node).height)
        elif node.op is Op.READ and isinstance(node.data[0], Definition):
            heights.append(_height([node.data[0].value]))
    return max(heights)


def _items(node: Expr, state: State) -> State:
    return tuple(Expr(Op.ITEM, item.dtype, [node], position) for position, item in enumerate(state))


class Fold(NamedTuple):
    """The parts of a FOLD node. `step` is written in terms of `state`, and `merge` of `state` and `other`."""

    axes: tuple[Counter, ...]
    state: State
    other: State
    start: State
    step: State
    merge: State

    @classmethod
    def of(cls, node: Expr) -> Self:
        axes, state, other = node.data
        size = len(state)
        return cls(axes, state, other, node.args[:size], node.args[size:-size], node.args[-size:])

    @property
    def height(self) -> int:
        return int(self.state[0].data[0].removeprefix("state").partition(".")[0])

    @property
    def resumes(self) -> bool:
        """Whether `start` holds values already, and so must be counted only once."""
        return bool(self.other[0].data[0].startswith("resumed"))

    def results(self) -> State:
        return _items(Expr(Op.FOLD, BOOL, self.start + self.step + self.merge, self[:3]), self.state)


class Recurrence(NamedTuple):
    """The parts of a LOOP node: a fold whose order is settled. `step` is written in terms of `variable` and `state`."""

    variable: Counter
    state: State
    first: Expr
    stop: Expr
    start: State
    step: State

    @classmethod
    def of(cls, node: Expr) -> Self:
        (index,), state = node.data
        return cls(index, state, node.args[0], node.args[1], node.args[2 : -len(state)], node.args[-len(state) :])

    @classmethod
    def over(cls, index: Counter, first: Expr, stop: Expr, start: State, step: Callable[[State], State]) -> Self:
        state = tuple(variable(f"{index.name}/{position}", item.dtype) for position, item in enumerate(start))
        return cls(index, state, first, stop, start, step(state))

    def results(self) -> State:
        args = (self.first, self.stop, *self.start, *self.step)
        return _items(Expr(Op.LOOP, BOOL, args, ((self.variable,), self.state)), self.state)


def _simple(identity: Callable[[DType], Any], combine: Callable[[Expr, Expr], Expr]) -> Monoid[Expr]:
    return Monoid(
        start=lambda dtype: [constant(identity(dtype), dtype)],
        step=lambda state, value: [combine(state[0], value)],
        merge=lambda left, right: [combine(left[0], right[0])],
        finish=lambda state: state[0],
    )


def _add(total: Expr, value: Expr) -> Expr:
    if value.op is Op.MULTIPLY and value.dtype.kind == "f":
        return fma(value.args[0], value.args[1], total)
    return total + value


def _extreme(dtype: DType, highest: bool) -> Any:
    if dtype.kind == "f":
        return np.inf if highest else -np.inf
    if dtype == BOOL:
        return highest
    return np.iinfo(dtype).max if highest else np.iinfo(dtype).min


# Each keeps the type of its values: widen them first where a sum could overflow.
SUM = _simple(lambda dtype: 0, _add)
PRODUCT = _simple(lambda dtype: 1, lambda left, right: left * right)
MIN = _simple(lambda dtype: _extreme(dtype, highest=True), minimum)
MAX = _simple(lambda dtype: _extreme(dtype, highest=False), maximum)
