"""The shapes of a pyramid's levels, their blocks of whole chunks, and how one level is made of the one before."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tiletool.ops.resample.checking import request_of
from tiletool.ops.resample.streaming import Cutter
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Box, Samples, boxes_in_order
from tiletool.tensor.description import Description
from tiletool.tensor.sample_types import DType, as_stored
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tensor.units import convert

Lengths = tuple[int, ...]


class LevelBlock(NamedTuple):
    """Whole chunks of one level."""

    level: int
    box: Box
    samples: Samples


@dataclass(frozen=True)
class Pyramid:
    """The axes before `lead` are neither halved nor chunked, so each of their entries is a pyramid of its own.

    A box is within one such entry, unless it is called whole.
    """

    shapes: tuple[Lengths, ...]  # the full level's first
    chunk: Lengths
    dtype: DType
    method: Method

    @property
    def lead(self) -> int:
        rows = zip(self.chunk, self.shapes[0], self.shapes[-1], strict=True)
        return next((axis for axis, (side, full, least) in enumerate(rows) if side > 1 or full > least), 0)

    def inner_shape(self, level: int) -> Lengths:
        return self.shapes[level][self.lead :]

    def boxes(self, level: int, most_bytes: int, rows: range | None = None) -> Iterator[Box]:
        """Of whole chunks, in C order. `rows` are of the lead axis, and start where a chunk does."""
        shape, chunk = self.inner_shape(level), self.chunk[self.lead :]
        starts, stops = (rows.start, rows.stop) if rows else (0, shape[0])
        corner, ends = (starts, *[0] * (len(shape) - 1)), (stops, *shape[1:])
        grid = [-(-(end - first) // side) for first, end, side in zip(corner, ends, chunk, strict=True)]
        for cells in boxes_in_order(grid, max(1, most_bytes // (math.prod(chunk) * self.dtype.itemsize))):
            yield tuple(
                slice(first + cell.start * side, min(first + cell.stop * side, end))
                for cell, side, first, end in zip(cells, chunk, corner, ends, strict=True)
            )

    def halving(self, level: int, read: Callable[[Box], Samples], execution: Execution) -> Callable[[Box], Samples]:
        """Gives any box of `level`, from boxes of the one before. The samples do not depend on the boxes."""
        before = self.inner_shape(level - 1)
        grid = tuple(map(Sampling.spanning, before, self.inner_shape(level)))
        _, job, shape, dtype = request_of(before, self.dtype, grid, self.method, execution.preset)
        cutter = Cutter(job, (shape, dtype), lambda box: as_stored(read(box)), execution.memory, execution.jobs)
        return lambda box: cutter.piece(box)[1]


def level_shapes(full: Description, wanted: int | None, tile: tuple[int, int], halves_z: bool) -> tuple[Lengths, ...]:
    """So many reduced levels, or else as many as bring `y` and `x` within a tile. None is smaller than one pixel."""
    spacing, depth = full.metadata.spacing, None
    if {"z", "y", "x"} <= spacing.keys():
        sides = [convert(spacing[axis].size, spacing[axis].unit, spacing["z"].unit) for axis in "yx"]
        # A slice's depth in pixels. Files round their spacings, and an odd length stretches a pixel, so neither counts.
        depth = float(spacing["z"].size / min(filter(None, sides), default=spacing["z"].size)) * (1 - 1e-6)
    shapes, least = [full.shape], tile if wanted is None else (1, 1)
    y, x = map(full.axes.index, "yx")
    while len(shapes) - 1 != wanted and (shapes[-1][y] > least[0] or shapes[-1][x] > least[1]):
        depth = depth and depth / 2
        halved = "zyx" if halves_z and (depth is None or depth <= 1) else "yx"
        depth = depth and depth * (2 if "z" in halved else 1)
        shapes.append(tuple(-(-n // 2) if name in halved else n for n, name in zip(shapes[-1], full.axes, strict=True)))
    return tuple(shapes)
