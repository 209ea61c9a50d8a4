"""The register block: the cells that straight-line code computes together, and the vectors they lie in."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from tile_engine.errors import EngineError, unknown_name
from tile_engine.expr import Axis, Expr
from tile_engine.linear import lane_constant
from tile_engine.partitioning import Size, vectors_in
from tile_engine.simplify import simplify

Cell: TypeAlias = tuple[int, ...]  # An offset on each of the block's axes.
Lanes: TypeAlias = tuple[Cell, ...]

# A transpose needs as many vectors at once as one has lanes, so a block may be this many times the register budget.
UNROLLED_BUDGETS = 4


class Block(NamedTuple):
    sizes: Mapping[Axis, int]
    vector: tuple[Axis, ...]
    width: int

    def only(self, axes: Collection[Axis]) -> "Block":
        sizes = {axis: size for axis, size in self.sizes.items() if axis in axes}
        return Block(sizes, tuple(axis for axis in self.vector if axis in axes), self.width)

    @property
    def vector_count(self) -> int:
        across = math.prod(self.sizes[axis] for axis in self.vector)
        return math.prod(self.sizes.values()) // across * -(-across // self.width)

    def vectors(self) -> list[Lanes]:
        order = [*(axis for axis in self.sizes if axis not in self.vector), *self.vector]
        places, across = tuple(map(order.index, self.sizes)), math.prod(self.sizes[axis] for axis in self.vector)
        return _vectors(tuple(self.sizes[axis] for axis in order), places, across, self.width)

    def coordinates(self, origins: Mapping[Axis, Expr], lanes: Lanes) -> dict[Axis, Expr]:
        offsets = zip(self.sizes, zip(*lanes, strict=True), strict=True)
        return {**origins, **{axis: simplify(origins[axis] + lane_constant(own)) for axis, own in offsets}}


@lru_cache(maxsize=64)
def _vectors(sizes: tuple[int, ...], places: tuple[int, ...], across: int, width: int) -> list[Lanes]:
    cells = [tuple(map(offset.__getitem__, places)) for offset in itertools.product(*map(range, sizes))]
    return [
        tuple(cells[row + first : row + min(first + width, across)])
        for row in range(0, len(cells), across)
        for first in range(0, across, width)
    ]


def find_axes(names: Sequence[str], axes: Collection[Axis], key: str) -> tuple[Axis, ...]:
    by_name = {axis.name: axis for axis in axes}
    for name in names:
        if name not in by_name:
            raise EngineError(f"{key}: {unknown_name('axis', name, by_name)}")
    return tuple(by_name[name] for name in names)


def in_elements(sizes: Mapping[Axis, Size], vector: Sequence[Axis], width: int) -> dict[Axis, int]:
    """Sizes in elements. A count of vectors is met as nearly as it can be with whole vectors, inner axes included."""
    resolved = {
        axis: size if isinstance(size, int) else width * (vectors_in(size) or 1) for axis, size in sizes.items()
    }
    inner = 1
    for axis in reversed(vector):
        if count := vectors_in(sizes[axis]):
            shared = math.gcd(width, inner)
            resolved[axis] = width // shared * max(1, count * shared // inner)
        inner *= resolved[axis]
    return resolved


def register_block(leaf: Block, registers: int) -> Block:
    """The leaf, if it is small enough to unroll; otherwise the largest part that divides it and fits the budget."""
    if leaf.vector_count <= UNROLLED_BUDGETS * registers:
        return leaf
    sizes = dict.fromkeys(leaf.sizes, 1)
    for axis in dict.fromkeys([*reversed(leaf.vector), *reversed(list(leaf.sizes))]):
        whole = leaf.sizes[axis]
        sizes[axis] = max(
            size
            for size in range(1, min(whole, registers * leaf.width) + 1)
            if whole % size == 0 and Block({**sizes, axis: size}, leaf.vector, leaf.width).vector_count <= registers
        )
    return Block(sizes, leaf.vector, leaf.width)
