"""Putting a result's pieces in the order in which they are written, whatever the order in which they come."""

import itertools
import math
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from tiletool.formats.description import Samples
from tiletool.formats.raw import bytes_of, read_at
from tiletool.formats.temporary import blaming_temporary_folder, discard, temporary_file
from tiletool.ops.sample_types import DType
from tiletool.ops.stored import Box, shape_of

_MIN_SLAB = 256 << 10


class Sorter:
    """Takes boxes of an array in any order, and then gives the array front to back, a slab at a time.

    An array of several slabs waits in a temporary file. Each box is cut along the slabs as it arrives, so the file is
    written once and read once, in large blocks, even when the array is being transposed.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DType, slab_size: int, padding: Sequence[float] = ()) -> None:
        """`padding` has a value for each entry of the last axis, or one for all. It fills what no box covers."""
        self._shape, self._dtype = shape, dtype
        self._padding = np.broadcast_to(np.array(padding, dtype), shape) if padding else None
        room = max(slab_size, _MIN_SLAB) // dtype.itemsize
        self._slab = tuple(
            max(1, min(length, room // max(1, math.prod(shape[axis + 1 :])))) for axis, length in enumerate(shape)
        )
        self._whole = self._blank(tuple(slice(0, length) for length in shape)) if math.prod(shape) <= room else None
        self._blocks: defaultdict[tuple[int, ...], list[tuple[int, Box]]] = defaultdict(list)  # by slab
        self._file: BinaryIO | None = None

    def add(self, box: Box, samples: Samples) -> None:
        if self._whole is not None:
            self._whole[box] = samples
            return
        if self._file is None:
            self._file = temporary_file()
            weakref.finalize(self, discard, self._file)
        touched = (range(p.start // size, -(-p.stop // size)) for p, size in zip(box, self._slab, strict=True))
        for place in itertools.product(*touched):
            slab = self._box_of(place)
            common = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, slab, strict=True))
            self._blocks[place].append((self._file.tell(), _within(common, slab)))
            with blaming_temporary_folder():
                self._file.write(bytes_of(np.ascontiguousarray(samples[_within(common, box)])))
                self._file.flush()

    def runs(self) -> Iterator[Samples]:
        if self._whole is not None:
            yield self._whole
            return
        counts = (range(-(-length // size)) for length, size in zip(self._shape, self._slab, strict=True))
        for place in itertools.product(*counts):
            slab = self._blank(self._box_of(place))
            for position, box in self._blocks.pop(place, ()):
                assert self._file is not None
                block = slab[box] if slab[box].flags.c_contiguous else np.empty(shape_of(box), self._dtype)
                read_at(self._file.fileno(), position, bytes_of(block))
                if block.base is None:
                    slab[box] = block
            yield slab

    def _box_of(self, place: Sequence[int]) -> Box:
        sizes = zip(place, self._slab, self._shape, strict=True)
        return tuple(slice(index * size, min((index + 1) * size, length)) for index, size, length in sizes)

    def _blank(self, box: Box) -> Samples:
        return np.empty(shape_of(box), self._dtype) if self._padding is None else self._padding[box].copy()


def _within(inner: Box, outer: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))
