"""Cuts each axis into digits: a coordinate is the sum of digit times stride, plus an offset in the block."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from tile_engine.errors import EngineError
from tile_engine.expr import Axis, Counter, Expr, constant, counter
from tile_engine.partitioning import Level, Partitioning, Size
from tile_engine.planning.block import Block, find_axes, in_elements, register_block
from tile_engine.simplify import ceil_divide, simplify, static, total
from tile_engine.target import Target

WITHIN_THE_LEAF = -2  # The level of the loops that the partitioning leaves unsaid.


@dataclass(frozen=True)
class Digit:
    level: int
    kind: Literal["walk", "units", "planes", "cubes"]
    axis: Axis
    count: Expr
    stride: Expr

    @property
    def variable(self) -> Counter:
        return counter(f"{self.axis.name}.{self.kind}{self.level}", self.count)


def origin(axis: Axis, digits: Iterable[Digit]) -> Expr:
    return total(digit.variable * digit.stride for digit in digits if digit.axis is axis)


def span(block: Block, digits: Sequence[Digit], axis: Axis) -> Expr:
    """How far a block reaches along an axis while these digits run."""
    return total(
        [block.sizes.get(axis, 1), *((digit.count - 1) * digit.stride for digit in digits if digit.axis is axis)]
    )


class Tiling(NamedTuple):
    block: Block
    digits: tuple[Digit, ...]  # Outermost first.
    ragged: frozenset[Axis]  # The axes on which a tile may pass the end.
    reach: dict[Axis, Expr]  # For each axis that only counts cut, the extent that they cover.

    def of_kind(self, *kinds: str) -> list[Digit]:
        return [digit for digit in self.digits if digit.kind in kinds]


def tile(kept: Sequence[Axis], reduced: Sequence[Axis], partitioning: Partitioning, target: Target) -> Tiling:
    axes = [*kept, *reduced]
    levels = [(level, find_axes(level.axes, axes, level.kind)) for level in partitioning.levels]
    cut = {axis for _, named in levels for axis in named}
    leaf = _leaf(axes, cut, partitioning, target)
    # Reduced axes are stepped through, except along the lanes.
    unrolled = leaf.only([*kept, *leaf.vector])
    block = register_block(unrolled, partitioning.register_budget or target.registers)

    inner_first: list[Digit] = []
    covered = {axis: constant(size) for axis, size in leaf.sizes.items()}
    for axis in reversed(axes):
        step = block.sizes.get(axis, 1)
        count = ceil_divide(covered[axis] if axis in cut else axis.extent, step)
        inner_first.append(Digit(WITHIN_THE_LEAF, "walk", axis, count, constant(step)))
    closed = {axis for axis in axes if axis not in cut}
    for position, (level, named) in enumerate(levels):
        # The first axis of the grid is the fastest; on other levels the last is.
        for axis in named if level.kind == "cubes" else reversed(named):
            _add_digit(inner_first, position, level, axis, covered, closed)

    digits = tuple(digit for digit in reversed(inner_first) if static(digit.count) != 1)
    ragged = frozenset(axis for axis in axes if static(simplify(span(block, digits, axis) - axis.extent)) != 0)
    return Tiling(block, digits, ragged, {axis: covered[axis] for axis in axes if axis not in closed})


def _leaf(axes: Sequence[Axis], cut: set[Axis], partitioning: Partitioning, target: Target) -> Block:
    tile = partitioning.tile
    vector = find_axes(tile.vector, axes, "vector")
    given = dict(zip(find_axes([name for name, _ in tile.sizes], axes, "leaf"), dict(tile.sizes).values(), strict=True))
    sizes: dict[Axis, Size] = {}
    for axis in axes:
        extent = static(simplify(axis.extent))
        if axis in cut:
            sizes[axis] = given.get(axis, 1)
        elif axis in given and given[axis] != extent:
            raise EngineError(f"leaf.{axis.name} is {given[axis]}, and no level cuts {axis.name}. Add it to a level.")
        else:
            sizes[axis] = extent or ("1 vector" if axis in vector else 1)
    width = tile.width or target.lanes
    return Block(in_elements(sizes, vector, width), vector, width)


def _add_digit(
    inner_first: list[Digit], position: int, level: Level, axis: Axis, covered: dict[Axis, Expr], closed: set[Axis]
) -> None:
    stated = dict(level.counts)[axis.name]
    if level.kind == "cubes" and stated is not None:
        if axis not in closed:
            inner_first.append(Digit(position, "walk", axis, ceil_divide(axis.extent, covered[axis]), covered[axis]))
        # The walk over every tile becomes a walk over one block's share.
        place, every = _last_digit(inner_first, axis)
        inner_first[place] = replace(every, count=ceil_divide(every.count, stated))
        covered[axis] = simplify(inner_first[place].count * every.stride)
    count = ceil_divide(axis.extent, covered[axis]) if stated is None else constant(stated)
    digit = Digit(position, "walk" if level.kind == "walk_every" else level.kind, axis, count, covered[axis])
    place, beneath = _last_digit(inner_first, axis)
    if axis.name in level.interleaved and beneath.kind == "walk" and beneath.level != WITHIN_THE_LEAF:
        digit = replace(digit, stride=beneath.stride)
        inner_first[place] = replace(beneath, stride=simplify(beneath.stride * count))
    inner_first.append(digit)
    covered[axis] = simplify(covered[axis] * count)
    if stated is None or level.kind == "cubes":
        closed.add(axis)


def _last_digit(digits: Sequence[Digit], axis: Axis) -> tuple[int, Digit]:
    return next((place, digit) for place, digit in reversed(list(enumerate(digits))) if digit.axis is axis)
