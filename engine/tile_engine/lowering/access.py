"""Turns reads and writes by index into loads and stores of whole vectors."""

import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from tile_engine.expr import BOOL, Axis, Expr, Op, constant, where
from tile_engine.linear import Linear
from tile_engine.lowering.program import Store
from tile_engine.lowering.shuffles import assemble, in_one_lane, lane, shuffle
from tile_engine.planning.block import Block, Cell, Lanes
from tile_engine.planning.memory import Buffer
from tile_engine.simplify import FALSE, TRUE, simplify, static, substitute

_WIDEST_SPREAD = 4  # Lanes within this many vectors of memory are loaded together and shuffled, not gathered.
_MOST_CHANNELS = 4
_SHORTEST_ROW = 4


@dataclass(frozen=True)
class View:
    """Where a source's elements are: at `base + sum((index - first) * stride)` in a buffer."""

    buffer: Buffer
    strides: tuple[Expr, ...]
    first: tuple[Expr, ...]
    base: Expr
    granules: tuple[int, ...]  # For each dimension, the elements that are there to be read together or not at all.
    has_holes: bool = False  # Between its rows there may be memory that was never written, and must not be loaded.

    def offset(self, indices: Sequence[Expr]) -> Expr:
        offset = Linear.of(simplify(self.base))
        for distance in map(_distance, indices, self.first, self.strides):
            offset = offset.plus(distance)
        return simplify(offset.node())

    def load(self, indices: Sequence[Expr], mask: Expr) -> Expr:
        """The elements at these indices, and 0 where `mask` is false."""
        if mask is FALSE:
            return constant(0, self.buffer.dtype)
        offset = self.offset(indices)
        linear = Linear.of(offset)
        lowest, highest = min(linear.offsets), max(linear.offsets)
        is_scattered = linear.base.lanes > 1 or highest - lowest >= _WIDEST_SPREAD * offset.lanes
        if linear.base.lanes > 1 and mask is TRUE and (rows := _rows_at(self.buffer, offset)) is not None:
            return rows
        if is_scattered or self._crosses_hole(indices, linear):
            return load(self.buffer, offset, mask=mask)
        if mask is TRUE:
            lowest, highest = self._widened(indices, lowest, highest, offset.lanes)
        start, count = simplify(linear.base + lowest), highest - lowest + 1
        places = [place - lowest for place in linear.offsets]
        if mask.lanes == 1 or places == list(range(mask.lanes)):
            return shuffle([load(self.buffer, start, count, mask)], places)
        loaded = load(self.buffer, start, count, _needed(mask, places, count))
        return where(mask, shuffle([loaded], places), constant(0, loaded.dtype))

    def _crosses_hole(self, indices: Sequence[Expr], offset: Linear) -> bool:
        if not self.has_holes or len(set(offset.offsets)) > max(offset.offsets) - min(offset.offsets):
            return False
        return any(index.lanes > 1 and static(stride) != 1 for index, stride in zip(indices, self.strides, strict=True))

    def _widened(self, indices: Sequence[Expr], lowest: int, highest: int, lanes: int) -> tuple[int, int]:
        """One channel of several pixels is best taken from the load of all their channels, which is made anyway."""
        for index, granule, stride in zip(indices, self.granules, self.strides, strict=True):
            linear = Linear.of(index)
            pixel = math.gcd(granule, *linear.terms.values())
            if static(stride) == 1 and pixel:
                before, after = min(linear.offsets) % pixel, -(max(linear.offsets) + 1) % pixel
                count = before + highest - lowest + 1 + after
                if count in ((lanes, 2 * lanes) if lanes > 1 else (min(pixel, _MOST_CHANNELS),)):
                    return lowest - before, highest + after
        return lowest, highest


@lru_cache(maxsize=256)  # Neighbouring vectors differ in one index.
def _distance(index: Expr, first: Expr, stride: Expr) -> Linear:
    return Linear.of(simplify((index - first) * stride))


def load(buffer: Buffer, offset: Expr, lanes: int = 1, mask: Expr = TRUE) -> Expr:
    return Expr(Op.LOAD, buffer.dtype, [offset, mask], (buffer, lanes))


def _rows_at(buffer: Buffer, offset: Expr) -> Expr | None:
    """A load for each run of lanes that takes one row of a table, if all do. That is faster than a gather."""
    offsets = Linear.of(offset).offsets
    length = next((place for place, each in enumerate(offsets) if each != offsets[0] + place), len(offsets))
    if length < _SHORTEST_ROW or offset.lanes % length:
        return None
    rows = []
    for first in range(0, offset.lanes, length):
        start = in_one_lane(offset, first)
        if any(in_one_lane(offset, first + step) is not simplify(start + step) for step in range(1, length)):
            return None
        rows.append(load(buffer, start, length))
    return assemble([(row, place) for row in rows for place in range(length)])


def _needed(mask: Expr, places: Sequence[int], count: int) -> Expr:
    """For each of `count` elements, whether a lane that takes it is enabled."""
    if count == 1:
        return Expr(Op.ANY_LANE, BOOL, [mask])
    takers = [[number for number, place in enumerate(places) if place == element] for element in range(count)]
    needed = FALSE
    for numbers in itertools.zip_longest(*takers, fillvalue=mask.lanes):
        needed = simplify(needed | shuffle([mask, FALSE], numbers))
    return needed


def stores(
    view: View,
    indices: Sequence[Expr],
    values: Sequence[Expr],
    block: Block,
    origins: Mapping[Axis, Expr],
    mask_at: Callable[[Mapping[Axis, Expr]], Expr],
) -> list[Store]:
    """Writes a block, given a value for each of its vectors. The lanes are regrouped to suit the destination."""
    offset = view.offset(indices)
    holders = {
        cell: lane(value, place)
        for lanes, value in zip(block.vectors(), values, strict=True)
        for place, cell in enumerate(lanes)
    }
    result = []
    for run in _runs(Linear.of(offset), block):
        start = substitute(offset, block.coordinates(origins, run[:1]))
        value = assemble([holders[cell] for cell in run])
        result.append(
            Store(view.buffer, start, value, mask_at(block.coordinates(origins, run)), len(run), tuple(values))
        )
    return result


def _runs(offset: Linear, block: Block) -> list[Lanes]:
    """The block's cells in groups that are neighbours in memory."""
    strides = [offset.terms.get(axis) for axis in block.sizes]

    are_unknown, known = [stride is None for stride in strides], [stride or 0 for stride in strides]

    @cache
    def address(cell: Cell) -> tuple[Cell, int]:
        return tuple(itertools.compress(cell, are_unknown)), sum(map(operator.mul, cell, known))

    def neighbours(cells: Sequence[Cell]) -> list[list[Cell]]:
        # Along a run, address minus position is constant.
        keyed = [((address(cell)[0], address(cell)[1] - position), cell) for position, cell in enumerate(cells)]
        return [[cell for _, cell in run] for _, run in itertools.groupby(keyed, key=lambda entry: entry[0])]

    vectors = block.vectors()
    if all(len(neighbours(lanes)) == 1 for lanes in vectors):
        return vectors
    runs = neighbours(sorted(itertools.chain(*vectors), key=address))
    pieces = [(first, run[first : first + block.width]) for run in runs for first in range(0, len(run), block.width)]
    # Pieces that come out of one transpose are written together, while they are in registers.
    return [tuple(piece) for _, piece in sorted(pieces, key=lambda entry: entry[0])]
