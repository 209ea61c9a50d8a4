"""A tensor that is read a box at a time, because it may be larger than memory."""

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
