"""A piece of a quantized tensor in memory, still packed, and a view of it that stands for an array of floats."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tile_engine import Placeholder
from tiletool.ops.decode.packing import Packing


@dataclass(frozen=True)
class PackedPiece:
    """A small quantized tensor of its own. Its arrays are in memory, or are placeholders."""

    packing: Packing
    shape: tuple[int, ...]
    arrays: Mapping[str, Any]
    phases: Mapping[str, int]

    def flattened(self) -> Self:
        """With one axis if it can be, so that a kernel has no row to work out and no row's end to meet."""
        if any(self.phases.values()) or not self.packing.is_flat(self.shape):
            return self
        arrays = {name: _raveled(array) for name, array in self.arrays.items()}
        return replace(self, shape=(math.prod(self.shape),), arrays=arrays)


@dataclass(frozen=True)
class View:
    """Its offset and strides count the values of the piece in C order."""

    piece: PackedPiece
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def regrouped(self, shape: Sequence[int]) -> Self | None:
        """With neighbouring axes merged. None if a gap keeps two apart, or the last axis is not contiguous."""
        axes = [(size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if size > 1]
        strides = []
        for size in reversed(shape):
            covered, step = axes.pop() if size > 1 else (1, 0)
            while covered < size:
                length, stride = axes.pop()
                if stride != covered * step:
                    return None
                covered *= length
            strides.append(step)
        return replace(self, shape=tuple(shape), strides=tuple(strides[::-1])) if strides[0] <= 1 else None


def _raveled(array: Any) -> Any:
    size = math.prod(array.shape)
    return replace(array, shape=(size,)) if isinstance(array, Placeholder) else array.reshape(size)
