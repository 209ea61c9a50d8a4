"""The running states from which every op's result follows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tile_engine import MAX, MIN, PRODUCT, SUM, Expr, Monoid, State, as_expr, constant, fma, maximum, where
from tiletool.tensor.sample_types import BOOL, FLOAT64, INDEX, DType

# The index of a state that has seen no sample. It loses every tie, and an offset can be added to it without overflow.
NOWHERE = 1 << 62


class Accumulator(NamedTuple):
    start: State
    step: Callable[[State, Expr, Expr], Sequence[Expr]]  # Takes a sample and its index. Indices only rise.
    merge: Callable[[State, State], Sequence[Expr]]
    moved: Callable[[State, Expr], State] = lambda state, offset: state  # For samples that lie further on.


def _of_terms(monoid: Monoid[Expr], dtype: DType, term: Callable[[Expr], Expr]) -> Accumulator:
    start = tuple(map(as_expr, monoid.start(dtype)))
    return Accumulator(start, lambda state, sample, index: monoid.step(state, term(sample)), monoid.merge)


def total(term: DType, dtype: DType) -> Accumulator:
    return _of_terms(SUM, dtype, lambda sample: sample.astype(term).astype(dtype))


def product(term: DType, dtype: DType) -> Accumulator:
    return _of_terms(PRODUCT, dtype, lambda sample: sample.astype(term).astype(dtype))


def squares() -> Accumulator:
    return _of_terms(SUM, FLOAT64, lambda sample: sample.astype(FLOAT64) * sample.astype(FLOAT64))


def count() -> Accumulator:
    return _of_terms(SUM, INDEX, lambda sample: constant(1, INDEX))


def extreme(dtype: DType, highest: bool) -> Accumulator:
    return _of_terms(MAX if highest else MIN, dtype, lambda sample: sample.astype(dtype))


def magnitude_type(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else dtype


def largest_magnitude(dtype: DType) -> Accumulator:
    if dtype.kind == "f":
        # Magnitudes are ordered as their bits are, with NaN on top, and integers compare in one instruction.
        def larger(state: State, value: Expr) -> State:
            return (maximum(*(each.view(f"i{dtype.itemsize}") for each in (state[0], value))).view(dtype),)

        return Accumulator(
            (constant(0, dtype),),
            lambda state, sample, index: larger(state, abs(sample)),
            lambda left, right: larger(left, right[0]),
        )
    # The most negative integer is its own absolute value, and has the right bits for the unsigned type.
    unsigned = magnitude_type(dtype)
    return _of_terms(MAX, unsigned, lambda sample: abs(sample).astype(unsigned))


def position(dtype: DType, highest: bool) -> Accumulator:
    """The extreme and its index. As in NumPy, NaN beats every number, and a tie goes to the lower index."""

    def beats(value: Expr, best: Expr) -> Expr:
        is_no_better = value <= best if highest else value >= best
        return ~is_no_better & best.eq(best) if dtype.kind == "f" else ~is_no_better

    def step(state: State, sample: Expr, index: Expr) -> State:
        best, at = state
        wins = beats(sample, best) | (at >= NOWHERE)
        return where(wins, sample, best), where(wins, index, at)

    def merge(left: State, right: State) -> State:
        (best, at), (value, index) = left, right
        wins = beats(value, best) | (~beats(best, value) & (index < at))
        return where(wins, value, best), where(wins, index, at)

    start = *extreme(dtype, highest).start, constant(NOWHERE, INDEX)
    return Accumulator(start, step, merge, lambda state, offset: (state[0], state[1] + offset))


def spread(is_precise: bool) -> Accumulator:
    """The count, an origin, and the sums of the samples' distances from it and of their squares.

    The origin is the first sample, which keeps the digits that a huge mean would take. Each merge moves it to the mean,
    so little cancels when that sample is an outlier. With `is_precise` each step does too, at the cost of a division.
    """

    def step(state: State, sample: Expr, index: Expr) -> State:
        seen, origin, distances, squares = state
        origin = where(seen.eq(0), sample.astype(FLOAT64), origin)
        distance = sample - origin
        if not is_precise:
            return seen + 1, origin, distances + distance, fma(distance, distance, squares)
        # With a reciprocal, the slow division is off the chain that leads from one origin to the next.
        mean = fma(distances + distance, 1 / (seen + 1), origin)
        distances, squares = _measured_from(mean, (seen, origin, distances, squares))
        return seen + 1, mean, distances + (sample - mean), fma(sample - mean, sample - mean, squares)

    def merge(left: State, right: State) -> State:
        (seen, origin, distances, _), (more, other_origin, other_distances, _) = left, right
        origin = where(seen.eq(0), other_origin, origin)
        from_origin = fma(more, other_origin - origin, distances + other_distances)
        mean = origin + from_origin / maximum(seen + more, 1)
        ours, theirs = _measured_from(mean, left), _measured_from(mean, right)
        return seen + more, mean, ours[0] + theirs[0], ours[1] + theirs[1]

    return Accumulator((constant(0, FLOAT64 if is_precise else INDEX), *[constant(0, FLOAT64)] * 3), step, merge)


def _measured_from(new_origin: Expr, state: State) -> tuple[Expr, Expr]:
    seen, origin, distances, squares = state
    shift = origin - new_origin
    moved = fma(seen, shift, distances)
    return moved, fma(shift, moved, fma(shift, distances, squares))  # What cancels is rounded only after it has.


def squared_deviations(state: State) -> Expr:
    """Their sum, about the mean, from the state of `spread`."""
    seen, origin, distances, _ = state
    distances, squares = _measured_from(origin + distances / maximum(seen, 1), state)
    return maximum(fma(-distances, distances / maximum(seen, 1), squares), 0)


def nonzero() -> Accumulator:
    return total(BOOL, INDEX)


def together(parts: Sequence[Accumulator]) -> Accumulator:
    """One state for all of them, end to end, so that a sample is loaded once."""

    def step(state: State, sample: Expr, index: Expr) -> list[Expr]:
        owned = zip(parts, apart(parts, state), strict=True)
        return [item for part, own in owned for item in part.step(own, sample, index)]

    def merge(left: State, right: State) -> list[Expr]:
        pairs = zip(parts, apart(parts, left), apart(parts, right), strict=True)
        return [item for part, own, other in pairs for item in part.merge(own, other)]

    def moved(state: State, offset: Expr) -> State:
        owned = zip(parts, apart(parts, state), strict=True)
        return tuple(item for part, own in owned for item in part.moved(own, offset))

    return Accumulator(tuple(item for part in parts for item in part.start), step, merge, moved)


def apart(parts: Sequence[Accumulator], state: State) -> list[State]:
    items = iter(state)
    return [tuple(next(items) for _ in part.start) for part in parts]
