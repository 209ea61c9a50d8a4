"""Reading a slide smaller from one of its reduced levels, as a JPEG is decoded smaller."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tifffile import TiffPageSeries

from tiletool.tensor.boxes import Box, Samples, shape_of
from tiletool.tensor.readers import Reader, read_box
from tiletool.tensor.sample_types import DType
from tiletool.tensor.tensor import Reading, Tensor, shrunk_shape


def with_levels(full: Tensor, levels: Sequence[TiffPageSeries], read: Callable[[TiffPageSeries], Tensor]) -> Tensor:
    """A level serves if it divides both sides by one whole number, whichever way the scanner has rounded."""
    if not full.description.axes.startswith("yx") or not full.is_in_stored_order:
        return full
    sides, by_shrink = full.description.shape[:2], {}
    for level in (
        each for each in levels if (each.shape[2:], each.dtype) == (full.description.shape[2:], full.description.dtype)
    ):
        shrink = round(max(sides) / max(level.shape[:2]))
        if shrink > 1 and all(abs(side - own * shrink) < shrink for side, own in zip(sides, level.shape, strict=False)):
            by_shrink[shrink] = level

    def open(reading: Reading) -> Reader:
        if reading.shrink == 1:
            return full.open(reading)
        level = read(by_shrink[reading.shrink]).open_as_described(reading._replace(shrink=1))
        return _Extended(level, shrunk_shape(full.description, reading.shrink), level.dtype)

    return replace(full, open=open, shrinks=tuple(by_shrink))


class _Extended(NamedTuple):
    """The last row and column stand for the partly covered ones, which a level may lack."""

    level: Reader
    shape: tuple[int, ...]
    dtype: DType

    def read_into(self, box: Box, out: Samples) -> None:
        held = tuple(
            slice(min(part.start, end - 1), min(part.stop, end))
            for part, end in zip(box, self.level.shape, strict=True)
        )
        lacking = [(0, wanted - own) for wanted, own in zip(shape_of(box), shape_of(held), strict=True)]
        out[...] = np.pad(read_box(self.level, held), lacking, "edge")
