"""Brings any view of an array to the order in which it is stored, without moving a sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from tiletool.ops.resample.taps import Ruler

_BACKWARDS, _FORWARDS = slice(None, None, -1), slice(None)


class StorageOrder(NamedTuple):
    """How to transpose and flip a view so that its strides are positive and fall from first to last."""

    axes: tuple[int, ...]
    flipped: tuple[bool, ...]  # For each axis, before transposing.

    @classmethod
    def of(cls, array: Any, keeps_last: bool, may_flip: bool) -> Self:
        shape, strides = array.shape, array.strides
        movable = [axis for axis in range(array.ndim - keeps_last) if shape[axis] > 1]
        by_stride = iter(sorted(movable, key=lambda axis: -abs(strides[axis])))
        axes = tuple(next(by_stride) if axis in movable else axis for axis in range(array.ndim))
        return cls(axes, tuple(may_flip and axis in movable and strides[axis] < 0 for axis in range(array.ndim)))

    def view(self, array: Any) -> Any:
        return array[tuple(_BACKWARDS if flip else _FORWARDS for flip in self.flipped)].transpose(self.axes)

    def rulers(self, rulers: Sequence[Ruler | None]) -> tuple[Ruler | None, ...]:
        moved = [
            ruler.mirrored() if ruler and flip else ruler for ruler, flip in zip(rulers, self.flipped, strict=True)
        ]
        return tuple(moved[axis] for axis in self.axes)
