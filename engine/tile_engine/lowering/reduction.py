"""The partitioned folds of a kernel: stepping their state, and merging it across lanes and threads."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from tile_engine.expr import Expr, Op, constant, counter, where
from tile_engine.folds import Fold, Recurrence, State
from tile_engine.functions import clip, minimum
from tile_engine.lowering.access import load
from tile_engine.lowering.leaf import Leaf
from tile_engine.lowering.program import Store
from tile_engine.lowering.shuffles import Lane, assemble, lane
from tile_engine.planning.block import Block, Cell, Lanes
from tile_engine.planning.memory import Buffer
from tile_engine.planning.merging import merged
from tile_engine.planning.schedule import Schedule
from tile_engine.planning.tiling import Digit, span
from tile_engine.simplify import TRUE, ceil_divide, simplify, static

States: TypeAlias = list[State]  # For each vector of a block, the states of all the folds, end to end.


class Reduction:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._block = schedule.tiling.block
        self._kept_block = self._block.only(schedule.kept)

    def start(self, leaf: Leaf) -> States:
        starts = self._schedule.starts
        if not self._schedule.resumes:
            return [starts] * self._block.vector_count
        return [tuple(map(leaf.evaluator(lanes), starts)) for lanes in self._kept_block.vectors()]

    def stepped(self, leaf: Leaf, states: States) -> States:
        """The states after the loops that one thread runs by itself."""
        return [
            self._each_fold(partial(_run, self._schedule.inner_loops, leaf, lanes), state)
            for lanes, state in zip(self._block.vectors(), states, strict=True)
        ]

    def merge(self, left: State, right: State) -> State:
        return self._each_fold(merged, left, right)

    def across_lanes(self, states: States) -> States:
        """From the states of the block's vectors to those of its kept cells."""
        if len(self._block.sizes) == len(self._kept_block.sizes):
            return states
        shares: dict[Cell, list[list[Lane]]] = {}
        for lanes, state in zip(self._block.vectors(), states, strict=True):
            for place, cell in enumerate(lanes):
                shares.setdefault(cell[: len(self._schedule.kept)], []).append([lane(item, place) for item in state])
        return [self._halved([shares[cell] for cell in lanes]) for lanes in self._kept_block.vectors()]

    def _halved(self, shares: list[list[list[Lane]]]) -> State:
        """Merges each cell's shares, the upper half into the lower until one is left, a full vector at a time."""
        cells, width = len(shares), self._block.width
        flat = [share for row in zip(*shares, strict=True) for share in row]
        while half := len(flat) // cells // 2 * cells:
            lower, upper, flat = flat[:half], flat[half : 2 * half], flat[2 * half :]
            for first in reversed(range(0, half, width)):
                piece = slice(first, first + width)
                state = self.merge(_assembled(lower[piece]), _assembled(upper[piece]))
                flat[:0] = [[lane(item, place) for item in state] for place in range(len(lower[piece]))]
        return _assembled(flat)

    def with_neighbour(self, buffers: Sequence[Buffer], distance: int, units: int) -> list[Store]:
        """Each unit merges in the state of the one `distance` further along its plane."""
        states = []
        for (offset, lanes), own in zip(_slots(self._kept_block), read(buffers, self._kept_block), strict=True):
            neighbour = tuple(
                Expr(Op.NEIGHBOUR, buffer.dtype, [offset], (buffer, distance, units, lanes)) for buffer in buffers
            )
            states.append(self.merge(own, neighbour))
        return write(buffers, self._kept_block, states)

    def across_planes(self, buffers: Sequence[Buffer], thread: Expr, planes: Sequence[tuple[int, int]]) -> States:
        """Merges the states that the `planes`, each a count and a distance in threads, have put in shared memory."""
        turn = counter("plane", math.prod(count for count, _ in planes))
        other, rest = thread, simplify(turn)
        for count, distance in planes:
            other, rest = other + rest % count * distance, rest // count
        threads = self._schedule.partitioning.threads
        firsts, others = (read(buffers, self._kept_block, index, threads) for index in (thread, other))
        return [
            Recurrence.over(turn, constant(1), turn.extent, first, partial(self.merge, right=next_one)).results()
            for first, next_one in zip(firsts, others, strict=True)
        ]

    def _each_fold(self, function: Callable[..., State], *states: State) -> State:
        result: list[Expr] = []
        for fold in self._schedule.folds:
            own = slice(len(result), len(result) + len(fold.state))
            result += function(fold, *(state[own] for state in states))
        return tuple(result)


def _assembled(shares: Sequence[Sequence[Lane]]) -> State:
    return tuple(assemble(lanes) for lanes in zip(*shares, strict=True))


def _run(digits: Sequence[Digit], leaf: Leaf, lanes: Lanes, fold: Fold, state: State) -> State:
    if not digits:
        return _step(fold, leaf, lanes, state)
    digit, *inner = digits
    axis, origin = digit.axis, leaf.origins[digit.axis]
    moved = replace(leaf, origins={**leaf.origins, axis: simplify(origin + digit.variable * digit.stride)})

    def loop(first: Expr, stop: Expr, place: Leaf, start: State) -> State:
        if static(simplify(stop - first)) == 0:
            return start
        return Recurrence.over(digit.variable, first, stop, start, partial(_run, inner, place, lanes, fold)).results()

    if axis not in leaf.overhanging:
        return loop(constant(0), digit.count, moved, state)
    # The steps that lie wholly in range run without checks; the one that straddles the end follows with them.
    remaining, reach = axis.extent - origin, span(leaf.block, inner, axis)
    begun = simplify(minimum(ceil_divide(remaining, digit.stride), digit.count))
    whole = begun if static(reach) == 1 else simplify(clip((remaining - reach) // digit.stride + 1, 0, digit.count))
    state = loop(constant(0), whole, replace(moved, overhanging=leaf.overhanging - {axis}), state)
    return loop(whole, begun, moved, state)


def _step(fold: Fold, leaf: Leaf, lanes: Lanes, state: State) -> State:
    stepped = map(leaf.evaluator(lanes, dict(zip(fold.state, state, strict=True))), fold.step)
    # A cell beyond the end leaves the state as it was, whatever an array's boundary would have given.
    counts = leaf.in_range(
        leaf.block.coordinates(leaf.origins, lanes), [axis for axis in leaf.origins if axis in fold.axes]
    )
    return tuple(simplify(where(counts, new, old)) for new, old in zip(stepped, state, strict=True))


def _slots(block: Block, index: Expr | int = 0, count: int = 1) -> Iterator[tuple[Expr, int]]:
    """The offset and lanes of each vector, for the `index`th of `count` blocks that lie vector by vector."""
    start = 0
    for lanes in block.vectors():
        yield simplify(start * count + index * len(lanes)), len(lanes)
        start += len(lanes)


def read(buffers: Sequence[Buffer], block: Block, index: Expr | int = 0, count: int = 1) -> States:
    return [tuple(load(buffer, *slot) for buffer in buffers) for slot in _slots(block, index, count)]


def write(
    buffers: Sequence[Buffer], block: Block, states: States, index: Expr | int = 0, count: int = 1
) -> list[Store]:
    return [
        Store(buffer, offset, item, TRUE, lanes)
        for (offset, lanes), state in zip(_slots(block, index, count), states, strict=True)
        for buffer, item in zip(buffers, state, strict=True)
    ]
