"""Fills a stage: the block's threads share out the tiles of its window."""

import math
from collections.abc import Mapping
from dataclasses import replace

from tile_engine.expr import Axis, Counter, Expr, constant, counter
from tile_engine.linear import Linear
from tile_engine.lowering.access import View
from tile_engine.lowering.leaf import Leaf, interior_or_edge
from tile_engine.lowering.program import Body, If, Loop
from tile_engine.lowering.sequencing import Sequencer
from tile_engine.partitioning import UNITS_IN_A_PLANE
from tile_engine.planning.memory import Buffer
from tile_engine.planning.windows import Window
from tile_engine.simplify import Substitution, ceil_divide, product, simplify, static


def at_step(window: Window, variable: Counter, step: Expr) -> Window:
    """The window at another step of the loop that it is filled in."""
    moved = Substitution({variable: simplify(step)})
    first, tiles = ({axis: moved(value) for axis, value in part.items()} for part in (window.first, window.tiles))
    return replace(window, first=first, tiles=tiles)


def stage_view(window: Window, buffer: Buffer, step: Expr) -> View:
    strides = tuple(window.strides[axis] for axis in window.first)
    granules = tuple(
        math.gcd(window.block.sizes[axis], Linear.of(first).common_factor) for axis, first in window.first.items()
    )
    slot = simplify(step % window.depth * window.slot_size)
    return View(buffer, strides, tuple(window.first.values()), slot, granules, window.has_holes)


def fill(window: Window, stage: View, sources: Mapping[str, View], thread: Counter, sequencer: Sequencer) -> Body:
    block = window.block

    def lower(leaf: Leaf) -> Body:
        values = [leaf.evaluator(lanes)(window.value) for lanes in block.vectors()]
        # The stage holds whole blocks, so cells beyond the producer's end are written too.
        return sequencer.statements(replace(leaf, overhanging=frozenset()).write(stage, list(block.sizes), values))

    def tile(steps: Mapping[Axis, Expr]) -> Body:
        origins = {axis: simplify(window.first[axis] + steps[axis] * size) for axis, size in block.sizes.items()}
        leaf = Leaf(block, origins, sources, overhanging=frozenset(origins))
        return interior_or_edge(leaf, block.sizes, [window.value], lower, kept=origins)

    # One thread takes the tiles in plain loops. Several deal them out in order, so that neighbours read neighbours.
    # That costs a division for each axis, which only a constant makes cheap: of the axes of unknown length the last
    # is dealt a plane's worth at a time, and the others stay loops.
    threads = int(thread.extent.data)
    unknown = [axis for axis, count in window.tiles.items() if static(count) is None]
    looped = list(window.tiles) if threads == 1 else unknown[:-1]
    steps: dict[Axis, Expr] = {axis: counter(f"{axis.name}.fill", window.tiles[axis]) for axis in looped}
    if threads == 1:
        body = tile(steps)
    else:
        radices = {
            axis: static(count) or UNITS_IN_A_PLANE for axis, count in window.tiles.items() if axis not in looped
        }
        rounds = [ceil_divide(window.tiles[axis], UNITS_IN_A_PLANE) for axis in unknown[-1:]]
        dealt = counter("tile", product([*radices.values(), *rounds]))
        rest = simplify(dealt)
        for axis, radix in reversed(radices.items()):
            steps[axis], rest = simplify(rest % radix), rest // radix
        for axis in unknown[-1:]:
            steps[axis] = simplify(steps[axis] + rest * UNITS_IN_A_PLANE)
        body = tile(steps)
        for axis in unknown[-1:]:
            body = (If(simplify(steps[axis] < window.tiles[axis]), body),)
        body = (Loop(dealt, thread, dealt.extent, body, step=threads),)
    for axis in reversed(looped):
        body = (Loop(counter(f"{axis.name}.fill", window.tiles[axis]), constant(0), window.tiles[axis], body),)
    return body
