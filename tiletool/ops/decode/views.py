"""Stands for an array of floats in another operation's launch, while the values stay packed."""

import math

import numpy as np

from tiletool.ops.decode.packed import Packed, flat_index, strides_of
from tiletool.ops.decode.packing import Packing
from tiletool.ops.decode.pieces import PackedPiece, View
from tiletool.ops.decode.plain import elements
from tiletool.tensor.boxes import boxes_of, shape_of, whole_box
from tiletool.tensor.readers import read_run

TOLERABLE_SURPLUS = 1 << 26  # Values that are read, packed, only because they lie between wanted ones.


def view_of_run(packed: Packed, run: range) -> View:
    """Of consecutive values in C order."""
    if packed.is_flat:
        return View(*packed.flat_piece(run), (len(run),), (1,))
    boxes = list(boxes_of(packed.shape, run.start, run.stop))
    by_axis = zip(*boxes, strict=True)
    around = packed.aligned(tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in by_axis))
    if math.prod(shape_of(around)) > len(run) + TOLERABLE_SURPLUS:
        values = read_run(packed, run.start, np.empty(len(run), packed.dtype))
        piece = PackedPiece(Packing(elements, (), (("codes", values.dtype),)), values.shape, {"codes": values}, {})
        return View(piece, 0, values.shape, (1,))
    first = [own.start - outer.start for own, outer in zip(boxes[0], around, strict=True)]
    return View(packed.piece(around), flat_index(first, strides_of(shape_of(around))), (len(run),), (1,))


def sketched(packed: Packed, shape: tuple[int, ...]) -> View:
    """For a plan: the whole tensor in another shape, without its data."""
    return View(packed.piece(whole_box(packed.grid), reads=False).flattened(), 0, shape, strides_of(shape))
