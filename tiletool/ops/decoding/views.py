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

TOLERABLE_SURPLUS = 1 << 26  # Values that are read, packed, only because they lie between wanted ones.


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


def values_around(packed: Packed, box: Box) -> int:
    """About how many values the piece behind a view of this box has."""
    return len(_run_over(packed, box)) if packed.grid != packed.shape else math.prod(shape_of(packed.aligned(box)))


def view_of_box(packed: Packed, box: Box) -> View:
    if packed.grid != packed.shape:
        return View(*packed.flat_piece(_run_over(packed, box)), shape_of(box), _strides_of(packed.shape))
    around = packed.aligned(box)
    strides = _strides_of(shape_of(around))
    offset = _flat_index([own.start - outer.start for own, outer in zip(box, around, strict=True)], strides)
    return View(packed.piece(around).flattened(), offset, shape_of(box), strides)


def view_of_run(packed: Packed, run: range) -> View:
    """Of consecutive values in C order."""
    if packed.is_flat:
        return View(*packed.flat_piece(run), (len(run),), (1,))
    boxes = list(boxes_of(packed.shape, run.start, run.stop))
    by_axis = zip(*boxes, strict=True)
    around = packed.aligned(tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in by_axis))
    if math.prod(shape_of(around)) > len(run) + TOLERABLE_SURPLUS:
        values = read_run(packed, run.start, np.empty(len(run), packed.dtype))
        piece = Piece(Packing(elements, (), (("codes", values.dtype),)), values.shape, {"codes": values}, {})
        return View(piece, 0, values.shape, (1,))
    first = [own.start - outer.start for own, outer in zip(boxes[0], around, strict=True)]
    return View(packed.piece(around), _flat_index(first, _strides_of(shape_of(around))), (len(run),), (1,))


def sketched(packed: Packed, shape: tuple[int, ...]) -> View:
    """For a plan: the whole tensor in another shape, without its data."""
    return View(packed.piece(whole_box(packed.grid), reads=False).flattened(), 0, shape, _strides_of(shape))


def _run_over(packed: Packed, box: Box) -> range:
    strides = _strides_of(packed.shape)
    first, last = [part.start for part in box], [part.stop - 1 for part in box]
    return range(_flat_index(first, strides), _flat_index(last, strides) + 1)


def _strides_of(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _flat_index(indices: Sequence[int], strides: Sequence[int]) -> int:
    return sum(index * stride for index, stride in zip(indices, strides, strict=True))
