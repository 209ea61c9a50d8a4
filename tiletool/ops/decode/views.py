"""Stands for an array of floats in another operation's launch, while the values stay packed."""

import math

import numpy as np

from tiletool.ops.decode.packed import Packed, strides_of
from tiletool.ops.decode.pieces import View
from tiletool.ops.decode.plain import as_packed
from tiletool.tensor.boxes import box_within, boxes_of, first_index, shape_of, whole_box
from tiletool.tensor.readers import ArrayReader, read_run

TOLERABLE_SURPLUS = 1 << 26  # Values that are read, packed, only because they lie between wanted ones.


def view_of_run(packed: Packed, run: range) -> View:
    """Of consecutive values in C order."""
    boxes = [(slice(run.start, run.stop),)] if packed.is_flat else list(boxes_of(packed.shape, run.start, run.stop))
    by_axis = zip(*boxes, strict=True)
    around = packed.aligned(tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in by_axis))
    if math.prod(shape_of(around)) > len(run) + TOLERABLE_SURPLUS:
        values = read_run(packed, run.start, np.empty(len(run), packed.dtype))
        return view_of_run(as_packed(ArrayReader(values)), range(len(run)))
    return View(packed.piece(around), first_index(box_within(boxes[0], around), shape_of(around)), (len(run),), (1,))


def sketched(packed: Packed, shape: tuple[int, ...]) -> View:
    """For a plan: the whole tensor in another shape, without its data."""
    return View(packed.piece(whole_box(packed.grid), reads=False).flattened(), 0, shape, strides_of(shape))
