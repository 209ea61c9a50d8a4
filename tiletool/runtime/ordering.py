"""Putting a result's pieces in the order in which they are written, whatever the order in which they come."""

import functools
import itertools
import math
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import numpy as np

from tiletool.runtime.raw import bytes_of, read_at
from tiletool.runtime.temporary import blaming_temporary_folder, temporary_file
from tiletool.tensor.boxes import Box, Samples, box_within, boxes_of, overlap, shape_of, whole_box
from tiletool.tensor.sample_types import DType

_MIN_SLAB = 256 << 10
_NO_BLOCK = -1


class Sorter:
    """Takes boxes of an array in any order, and then gives the array front to back, a slab at a time.

    An array of several slabs waits in a temporary file. Each box is cut along the slabs as it arrives, so the file is
    written once and read once, in large blocks, even when the array is being transposed.
    """

    def __init__(self, shape: tuple[int, ...], dtype: DType, slab_size: int, padding: Samples | None) -> None:
        """`padding` is broadcast over what no box covers."""
        self._shape, self._dtype = shape, dtype
        self._padding = padding
        room = max(slab_size, _MIN_SLAB) // dtype.itemsize
        self._slab = tuple(
            max(1, min(length, room // max(1, math.prod(shape[axis + 1 :])))) for axis, length in enumerate(shape)
        )
        self._is_one_slab, self._passed = math.prod(shape) <= room, 0
        # A list of the blocks could outgrow memory, so each starts with its box and the position of its slab's last.
        self._heading = struct.Struct(f"{1 + 2 * len(shape)}q")
        self._latest: dict[tuple[int, ...], int] = {}  # by slab
        self._size = 0

    def passes(self, box: Box) -> bool:
        """Whether this box comes next in the array. If so, the caller hands it on, and `runs` leaves it out."""
        size = math.prod(shape_of(box))
        if is_next := box == next(boxes_of(self._shape, self._passed, self._passed + size), None):
            self._passed += size
        return is_next

    def add(self, box: Box, samples: Samples) -> None:
        if self._is_one_slab:
            self._whole[box] = samples
            return
        touched = (range(p.start // size, -(-p.stop // size)) for p, size in zip(box, self._slab, strict=True))
        with blaming_temporary_folder():
            for place in itertools.product(*touched):
                both = overlap(box, slab := self._box_of(place))
                ends = (end for part in box_within(both, slab) for end in (part.start, part.stop))
                heading = self._heading.pack(self._latest.get(place, _NO_BLOCK), *ends)
                self._latest[place] = self._size
                self._size += self._file.write(heading)
                self._size += self._file.write(bytes_of(np.ascontiguousarray(samples[box_within(both, box)])))
            self._file.flush()

    def runs(self) -> Iterator[Samples]:
        if self._passed == math.prod(self._shape):
            return
        counts = (range(-(-length // size)) for length, size in zip(self._shape, self._slab, strict=True))
        for place in itertools.product(*counts):
            size = math.prod(shape_of(self._box_of(place)))
            if self._passed < size:
                yield self._filled(place).reshape(-1)[self._passed :]
            self._passed = max(0, self._passed - size)

    @functools.cached_property
    def _file(self) -> BinaryIO:
        return temporary_file(self)

    @functools.cached_property
    def _whole(self) -> Samples:
        return self._blank(whole_box(self._shape))

    def _filled(self, place: tuple[int, ...]) -> Samples:
        slab = self._whole if self._is_one_slab else self._blank(self._box_of(place))
        position = self._latest.pop(place, _NO_BLOCK)
        while position != _NO_BLOCK:
            position = self._read_block(position, slab)
        return slab

    def _read_block(self, position: int, slab: Samples) -> int:
        """Returns the position of the slab's block before this one."""
        read_at(self._file.fileno(), position, heading := memoryview(bytearray(self._heading.size)))
        previous, *ends = self._heading.unpack(heading)
        target = slab[tuple(map(slice, ends[::2], ends[1::2]))]
        block = target if target.flags.c_contiguous else np.empty(target.shape, self._dtype)
        read_at(self._file.fileno(), position + len(heading), bytes_of(block))
        if block is not target:
            target[...] = block
        return int(previous)

    def _box_of(self, place: Sequence[int]) -> Box:
        sizes = zip(place, self._slab, self._shape, strict=True)
        return tuple(slice(index * size, min((index + 1) * size, length)) for index, size, length in sizes)

    def _blank(self, box: Box) -> Samples:
        return (
            np.empty(shape_of(box), self._dtype)
            if self._padding is None
            else np.broadcast_to(self._padding, self._shape)[box].copy()
        )
