"""Every level's chunks from one pass over the full level's samples, each as soon as its rows are there."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from tiletool.ops.pyramid.levels import LevelBlock, Pyramid
from tiletool.ops.pyramid.shelves import Shelf
from tiletool.ops.resample.streaming import Cutter
from tiletool.runtime.execution import Execution
from tiletool.runtime.threads import in_turns
from tiletool.tensor.boxes import Runs, Samples, boxes_in_order, part_of, shape_of, whole_box

R = TypeVar("R")

_LEAST_SLAB, _LARGEST_BLOCK, _HALVED_AT_ONCE = 1 << 20, 4 << 20, 2 << 20  # bytes


def map_blocks(function: Callable[[LevelBlock], R], pyramid: Pyramid, runs: Runs, execution: Execution) -> Iterator[R]:
    """Calls it on every core. The chunks' order depends on the pyramid alone, though their grouping does not."""
    block_bytes = min(_LARGEST_BLOCK, execution.memory // (16 * _ahead(execution)))
    return in_turns(function, _blocks(pyramid, runs, block_bytes, execution), _ahead(execution))


def _ahead(execution: Execution) -> int:
    """The most blocks that are in use at once."""
    return execution.jobs + 1


def _blocks(pyramid: Pyramid, runs: Runs, block_bytes: int, execution: Execution) -> Iterator[LevelBlock]:
    if 0 in pyramid.shapes[0]:
        return
    stage, room = None, execution.memory * 5 // 8
    for level in reversed(range(len(pyramid.shapes))):
        stage = _LevelFeed(pyramid, level, stage, block_bytes, room, replace(execution, memory=execution.memory // 4))
        room -= stage.memory
    assert stage is not None
    for run in runs:
        yield from stage.add(run.reshape(-1))
        del run  # or two runs would be alive at once


class _LevelFeed:
    """Gathers one level into slabs of whole chunks. It hands on each slab's blocks, and feeds the next level."""

    def __init__(
        self,
        pyramid: Pyramid,
        level: int,
        below: "_LevelFeed | None",
        block_bytes: int,
        room: int,
        execution: Execution,
    ) -> None:
        self._pyramid, self._level, self._below = pyramid, level, below
        self._block_bytes, self._execution = block_bytes, execution
        self._extent, *row_shape = pyramid.inner_shape(level)
        row_bytes, side = math.prod(row_shape) * pyramid.dtype.itemsize, pyramid.chunk[pyramid.lead]
        side *= 2 if side % 2 and below else 1
        self._slab = side * -(-_LEAST_SLAB // (side * row_bytes))
        # On an odd length, a row of the next level may start in the last two rows of the slab before.
        rows = min(self._extent, self._slab + 2 * (self._extent % 2 and below is not None))
        self.memory = rows * row_bytes if rows * row_bytes <= max(room, 2 * _LEAST_SLAB) else 0
        self._shelf = Shelf((rows, *row_shape), pyramid.dtype, is_in_memory=bool(self.memory))
        self._entries = pyramid.entries()
        self._start = 0

    def add(self, run: Samples) -> Iterator[LevelBlock]:
        while len(run):
            rows = slice(self._start, min(self._start + self._slab, self._extent))
            lacking = rows.stop * self._shelf.row - self._shelf.filled
            self._shelf.append(run[:lacking])
            if len(run) >= lacking:
                yield from self._emptied(rows)
            run = run[lacking:]

    def _emptied(self, rows: slice) -> Iterator[LevelBlock]:
        if not rows.start:
            self._entry = next(self._entries)
        boxes = list(self._pyramid.boxes(self._level, self._block_bytes, (rows,)))
        for number, box in enumerate(boxes):
            samples = self._shelf.read(box)
            if self.memory and len(boxes) - number <= _ahead(self._execution):
                samples = samples.copy()  # It may still be in use when the shelf is filled again.
            yield LevelBlock(self._level, (*self._entry, *box), samples[(None,) * len(self._entry)])
        needed = rows.stop
        if self._below is not None:
            count, *rest = self._pyramid.inner_shape(self._level + 1)
            halved = (*self._pyramid.halved(self._level, (rows,)), *whole_box(rest))
            for box in boxes_in_order(shape_of(halved), _HALVED_AT_ONCE // self._pyramid.dtype.itemsize):
                _, samples = self._halving.piece(part_of(halved, box), self._shelf.read)
                yield from self._below.add(samples.reshape(-1))
            needed = halved[0].stop * self._extent // count
        self._shelf.drop_before(needed)
        self._start = rows.stop
        if rows.stop == self._extent:
            self._shelf.clear()
            self._start = 0

    @cached_property
    def _halving(self) -> Cutter:
        return self._pyramid.halving(self._level + 1, self._execution)
