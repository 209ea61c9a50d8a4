"""Stands for an array of floats in another operation's launch, while the values stay packed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tiletool.ops.decoding.packed import Packed, Piece
from tiletool.ops.decoding.packing import Packing
from tiletool.ops.decoding.plain import elements
from tiletool.ops.stored import Box, boxes_of, read_run, shape_of, whole_box

_TOLERABLE_SURPLUS = 1 << 26  # Values that are read, packed, only because they lie between wanted ones.


@dataclass(frozen=True)
class View:
    """Its offset and strides count the values of the piece in C order."""

    piece: Piece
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


def strides_of(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def view_of_box(packed: Packed, box: Box) -> View:
    if packed.grid != packed.shape:
        strides = strides_of(packed.shape)
        first = _flat_index([part.start for part in box], strides)
        piece, offset = packed.flat_piece(range(first, _flat_index([part.stop - 1 for part in box], strides) + 1))
        return View(piece, offset, shape_of(box), strides)
    around = packed.aligned(box)
    strides = strides_of(shape_of(around))
    offset = _flat_index([own.start - outer.start for own, outer in zip(box, around, strict=True)], strides)
    return View(packed.piece(around).flattened(), offset, shape_of(box), strides)


def view_of_run(packed: Packed, run: range) -> View:
    """Of consecutive values in C order."""
    if packed.is_flat:
        return View(*packed.flat_piece(run), (len(run),), (1,))
    boxes = list(boxes_of(packed.shape, run.start, run.stop))
    by_axis = zip(*boxes, strict=True)
    around = packed.aligned(tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in by_axis))
    if math.prod(shape_of(around)) > len(run) + _TOLERABLE_SURPLUS:
        values = read_run(packed, run.start, np.empty(len(run), packed.dtype))
        piece = Piece(Packing(elements, (), (("codes", values.dtype),)), values.shape, {"codes": values}, {})
        return View(piece, 0, values.shape, (1,))
    first = [own.start - outer.start for own, outer in zip(boxes[0], around, strict=True)]
    return View(packed.piece(around), _flat_index(first, strides_of(shape_of(around))), (len(run),), (1,))


def sketched(packed: Packed, shape: tuple[int, ...]) -> View:
    """For a plan: the whole tensor in another shape, without its data."""
    return View(packed.piece(whole_box(packed.grid), reads=False).flattened(), 0, shape, strides_of(shape))


def _flat_index(indices: Sequence[int], strides: Sequence[int]) -> int:
    return sum(index * stride for index, stride in zip(indices, strides, strict=True))
