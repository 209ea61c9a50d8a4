"""The shapes of a pyramid's levels, their blocks of whole chunks, and how one level is made of the one before."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tiletool.ops.resample.checking import request_of
from tiletool.ops.resample.streaming import Cutter
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Box, Samples, boxes_in_order, shape_of, whole_box
from tiletool.tensor.description import Description
from tiletool.tensor.sample_types import DType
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

    def entries(self) -> Iterator[Box]:
        """On the axes before `lead`."""
        return (tuple(slice(at, at + 1) for at in entry) for entry in np.ndindex(self.shapes[0][: self.lead]))

    def boxes(self, level: int, most_bytes: int, within: Box = ()) -> Iterator[Box]:
        """Of whole chunks, in C order. `within` starts where a chunk does, and may leave out trailing axes."""
        chunk, within = self.chunk[self.lead :], (*within, *whole_box(self.inner_shape(level))[len(within) :])
        grid = [-(-length // side) for length, side in zip(shape_of(within), chunk, strict=True)]
        for cells in boxes_in_order(grid, max(1, most_bytes // (math.prod(chunk) * self.dtype.itemsize))):
            yield tuple(
                slice(part.start + cell.start * side, min(part.start + cell.stop * side, part.stop))
                for cell, side, part in zip(cells, chunk, within, strict=True)
            )

    def halved(self, level: int, box: Box) -> Box:
        """The part of the next level that ends within `box`, which may leave out trailing axes."""
        lengths = zip(box, self.inner_shape(level), self.inner_shape(level + 1), strict=False)
        return tuple(slice(part.start * new // old, part.stop * new // old) for part, old, new in lengths)

    def halving(self, level: int, execution: Execution) -> Cutter:
        """Makes any box of `level`, from boxes of the one before. The samples do not depend on the boxes."""
        before = self.inner_shape(level - 1)
        grid = tuple(map(Sampling.spanning, before, self.inner_shape(level)))
        _, job, shape, dtype = request_of(before, self.dtype, grid, self.method, execution.preset)
        return Cutter(job, (shape, dtype), execution.memory, execution.jobs)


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
