"""Lowers expressions on one register block, once without checks for the interior and once with them for the edge."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tile_engine.bounds import interval
from tile_engine.definition import reads_in
from tile_engine.expr import Axis, Expr, Op, counter
from tile_engine.functions import clip
from tile_engine.lowering.access import View, stores
from tile_engine.lowering.program import Body, If, Store
from tile_engine.planning.block import Block, Lanes
from tile_engine.simplify import FALSE, TRUE, Substitution, all_of, simplify


@dataclass(frozen=True)
class Leaf:
    """A block at a place, and what is in doubt there."""

    block: Block
    origins: Mapping[Axis, Expr]
    views: Mapping[str, View]
    overhanging: frozenset[Axis] = frozenset()  # Axes on which some cells may be out of range.
    inside: frozenset[Expr] = frozenset()  # Reads whose boundary is known not to be met.

    def evaluator(self, lanes: Lanes, known: Mapping[Expr, Expr] | None = None) -> Substitution:
        """Gives an expression's value in these cells. What it gives in a cell out of range is harmless, not useful."""
        coordinates: dict[Expr, Expr] = dict(self.block.coordinates(self.origins, lanes).items())
        return Substitution(coordinates | dict(known or {}), self._load)

    def in_range(self, coordinates: Mapping[Axis, Expr], axes: Iterable[Axis]) -> Expr:
        return all_of(
            (coordinates[axis] >= 0) & (coordinates[axis] < axis.extent) for axis in axes if axis in self.overhanging
        )

    def write(self, view: View, indices: Sequence[Expr], values: Sequence[Expr]) -> list[Store]:
        """Stores for one value for each vector, in the cells that are in range."""
        axes = self.block.sizes
        return stores(view, indices, values, self.block, self.origins, lambda cells: self.in_range(cells, axes))

    def _load(self, read: Expr, indices: list[Expr]) -> Expr | None:
        if read.op is not Op.READ:
            return None
        source, boundary = read.data
        if read in self.inside:
            boundary = None
        checks = []
        for dimension, extent in enumerate(source.shape):
            if boundary == "clamp":
                indices[dimension] = simplify(clip(indices[dimension], 0, extent - 1))
            elif boundary == "zero" or not self.overhanging.isdisjoint(read.args[dimension].free):
                # The index is tested, not the cell, so that cells which share an element still share its load.
                checks.append((indices[dimension] >= 0) & (indices[dimension] < extent))
        return self.views[source.name].load(indices, all_of(checks))


def interior_or_edge(
    leaf: Leaf,
    spans: Mapping[Axis, Expr | int],
    values: Sequence[Expr],
    lower: Callable[[Leaf], Body],
    kept: Collection[Axis],
    unbounded: Collection[Axis] = (),
) -> Body:
    """Chooses between two lowerings, by whether the tile of these `spans` meets an end or a boundary.

    A tile beyond the end of a `kept` axis is skipped. It may run along the whole of an `unbounded` axis, whose end
    `lower` has to find for itself.
    """
    origins = leaf.origins
    tested = [axis for axis in origins if axis in leaf.overhanging and axis not in unbounded]
    conditions = [origins[axis] + spans[axis] <= axis.extent for axis in tested]
    fixed = frozenset[Expr]().union(*(origin.free for origin in origins.values()))
    across = Substitution(
        {
            axis: simplify(origins[axis] + counter(f"{axis.name}.span", spans[axis]))
            for axis in origins
            if axis not in unbounded
        }
    )
    inside = set()
    for read in reads_in(values):
        source, boundary = read.data
        reaches = [reach for index in read.args if boundary and (reach := interval(across(index), fixed))]
        if boundary and len(reaches) == len(read.args):
            ends = [source.contains(*(reach[end] for reach in reaches)) for end in (0, 1)]
            if all_of(ends) is not FALSE:
                conditions += ends
                inside.add(read)
    is_interior = all_of(conditions)
    interior = replace(leaf, overhanging=leaf.overhanging.difference(tested), inside=frozenset(inside))
    if is_interior is TRUE:
        return lower(interior)
    edge = _when(all_of(origins[axis] < axis.extent for axis in tested if axis in kept), lower(leaf))
    return edge if is_interior is FALSE else (If(is_interior, lower(interior), edge),)


def _when(condition: Expr, body: Body) -> Body:
    return body if condition is TRUE else (If(condition, body),)
