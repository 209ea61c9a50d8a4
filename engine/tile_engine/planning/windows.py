"""Stages: which part of a producer a block needs at one step, and how it lies in fast memory."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tile_engine.bounds import Interval, interval, union
from tile_engine.definition import Definition, Source, reads_in
from tile_engine.errors import EngineError
from tile_engine.expr import Axis, Expr, constant, counter
from tile_engine.functions import clip, maximum, minimum
from tile_engine.linear import Linear
from tile_engine.partitioning import Size, Stage
from tile_engine.planning.block import Block, find_axes, in_elements
from tile_engine.planning.expansion import inline, sequential
from tile_engine.simplify import ceil_divide, simplify, static, substitute
from tile_engine.target import Target

_MOST_VECTORS = 256


@dataclass(frozen=True)
class Window:
    source: Source
    value: Expr  # The producer, over the axes of `block`.
    block: Block
    position: int  # How many of the schedule's loops enclose the fill.
    depth: int
    first: Mapping[Axis, Expr]
    tiles: Mapping[Axis, Expr]  # How many blocks fill this step's window, along each axis.
    sizes: Mapping[Axis, Expr]  # In any step's window; whole blocks.
    strides: Mapping[Axis, Expr]
    slot_size: Expr
    upstream: frozenset[str]  # The stages that `value` reads.
    has_holes: bool  # Padding and skipped tiles are never written. A CPU's scratch memory can be loaded regardless.

    @property
    def coordinates(self) -> dict[Axis, Expr]:
        return {
            axis: simplify(first + counter(f"{axis.name}.window", self.sizes[axis]))
            for axis, first in self.first.items()
        }


class Use(NamedTuple):
    """A read of a stage, and what its axes are in terms of the kernel's variables."""

    read: Expr
    coordinates: Mapping[Axis, Expr]


def _producer_of(source: Source) -> Definition:
    """What fills the stage of a source. For an array that is a copy."""
    if isinstance(source, Definition):
        return source
    axes = [Axis(str(dimension), extent) for dimension, extent in enumerate(source.shape)]
    return Definition(source.name, axes, source.read(*axes))


def window(
    stage: Stage,
    uses: Sequence[Use],
    visible: Mapping[str, int],
    fixed: Collection[Expr],
    position: int,
    target: Target,
) -> Window:
    """The window that covers these uses while every variable but the `fixed` ones runs.

    Its producer may read the `visible` stages, which are given with their positions.
    """
    source = uses[0].read.data[0]
    producer = _producer_of(source)
    block = _fill_block(stage, producer.axes, target)
    first, tiles, sizes = {}, {}, {}
    for dimension, axis in enumerate(producer.axes):
        needed = union(interval(substitute(_index(read, dimension), at), fixed) for read, at in uses)
        last, step = simplify(axis.extent - 1), block.sizes[axis]
        align = math.lcm(stage.align, step if target.alignment > 1 else 1) if axis in block.vector[:1] else 1
        first[axis], tiles[axis], sizes[axis] = _cover(needed or Interval(constant(0), last, last), axis, step, align)

    named = find_axes(stage.order, producer.axes, f"stages.{stage.source}.order")
    strides, size = {}, constant(1)
    for place, axis in enumerate(reversed([*(axis for axis in producer.axes if axis not in named), *named])):
        strides[axis] = size
        size = simplify(size * (sizes[axis] + (stage.padding if place == 0 else 0)))
    value = sequential(inline(producer.value, visible))
    upstream = frozenset(visible).intersection(read.data[0].name for read in reads_in([value]))
    # Outside every loop there is no next window, and a stage of the same loop holds only this step's part of it.
    depth = stage.depth if position > max((visible[name] for name in upstream), default=0) else 1
    return Window(
        source, value, block, position, depth, first, tiles, sizes, strides, size, upstream, target.name != "cpu"
    )


def _index(read: Expr, dimension: int) -> Expr:
    source, boundary = read.data
    index = read.args[dimension]
    return clip(index, 0, source.shape[dimension] - 1) if boundary == "clamp" else index


def _cover(needed: Interval, axis: Axis, step: int, align: int) -> tuple[Expr, Expr, Expr]:
    """Where the window starts, how many steps fill it, and its greatest size."""
    first, size = simplify(maximum(needed.lowest, 0)), needed.span + 1
    if Linear.of(first).common_factor % align:
        first, size = simplify(first // align * align), size + align - 1
    size, extent = simplify(size), simplify(axis.extent)
    if static(size) is None or static(extent) is not None:
        size = minimum(size, extent)
    most = ceil_divide(size, step)
    # A constant count suits the compilers; tiles beyond the array's end are skipped as they come.
    now = ceil_divide(minimum(needed.highest + 1, extent) - first, step)
    return first, now if static(most) is None else most, simplify(ceil_divide(most * step, align) * align)


def _fill_block(stage: Stage, axes: Sequence[Axis], target: Target) -> Block:
    key, tile = f"stages.{stage.source}", stage.tile
    vector = find_axes(tile.vector, axes, f"{key}.vector")
    sizes: dict[Axis, Size] = dict.fromkeys(axes, 1)
    sizes |= {axis: static(simplify(axis.extent)) or 1 for axis in vector[1:]}
    sizes |= dict.fromkeys(vector[:1], "1 vector")
    sizes |= zip(find_axes(list(dict(tile.sizes)), axes, f"{key}.leaf"), dict(tile.sizes).values(), strict=True)
    width = tile.width or target.lanes
    block = Block(in_elements(sizes, vector, width), vector, width)
    if block.vector_count > _MOST_VECTORS:
        raise EngineError(f"{key}.leaf is {block.vector_count:,} vectors, and at most {_MOST_VECTORS} are unrolled.")
    return block
