"""A tensor that is read a box at a time, because it may be larger than memory."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

Box: TypeAlias = tuple[slice, ...]  # A slice for each axis, with a start and a stop, and no step.


class Stored(Protocol):
    """Its axes are in the order of storage, the slowest first."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]:
        """In the machine's byte order."""

    def read_into(self, box: Box, out: np.ndarray[Any, Any]) -> None:
        """Fill `out`, which is C-ordered and has the box's shape. Several threads may read at once."""


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def boxes_of(shape: Sequence[int], start: int, stop: int) -> Iterator[Box]:
    """The fewest boxes that cover a run of flat indices, in order."""
    if not shape:
        yield ()
        return
    row = math.prod(shape[1:])
    while start < stop:
        index, offset = divmod(start, row)
        if not offset and (rows := (stop - start) // row):
            yield slice(index, index + rows), *(slice(0, size) for size in shape[1:])
            start += rows * row
        else:
            end = min(row, offset + stop - start)
            yield from ((slice(index, index + 1), *box) for box in boxes_of(shape[1:], offset, end))
            start += end - offset
