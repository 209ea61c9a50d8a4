"""The latest decoded strips, tiles or chunks of a file, since a box usually starts where the last one ended."""

import threading
from collections import OrderedDict
from typing import BinaryIO

import numpy as np

from tiletool.runtime.raw import RawReader, bytes_of
from tiletool.runtime.temporary import blaming_temporary_folder, temporary_file
from tiletool.tensor.boxes import Box, Samples, shape_of

SegmentKey = tuple[int, ...]

_ENTRY_SIZE = 512  # bytes that Python spends on a segment, which matter when it is tiny
_ROWS_ON_DISK = 3  # boxes overlap, and two are read at once


class InMemory:
    def __init__(self, count: int) -> None:
        self._count = count
        self._latest: OrderedDict[SegmentKey, Samples] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: SegmentKey, box: Box) -> Samples | None:
        with self._lock:
            if key not in self._latest:
                return None
            self._latest.move_to_end(key)
            return self._latest[key][box]

    def put(self, key: SegmentKey, segment: Samples) -> None:
        with self._lock:
            self._latest[key] = segment
            if len(self._latest) > self._count:
                self._latest.popitem(last=False)


class OnDisk:
    """Slots in a temporary file, from which a few rows of a segment are read without the rest."""

    def __init__(self, count: int, segment_size: int) -> None:
        self._free = [slot * segment_size for slot in reversed(range(count))]
        self._latest: OrderedDict[SegmentKey, RawReader] = OrderedDict()
        self._lock = threading.Lock()
        self._file: BinaryIO | None = None

    def get(self, key: SegmentKey, box: Box) -> Samples | None:
        with self._lock:
            if key not in self._latest:
                return None
            self._latest.move_to_end(key)
            self._latest[key].read_into(box, part := np.empty(shape_of(box), self._latest[key].dtype))
            return part

    def put(self, key: SegmentKey, segment: Samples) -> None:
        with self._lock, blaming_temporary_folder():
            if key in self._latest:
                return
            if self._file is None:
                self._file = temporary_file(self)
            start = self._file.seek(self._free.pop() if self._free else self._latest.popitem(last=False)[1].start)
            self._file.write(bytes_of(np.ascontiguousarray(segment)))
            self._file.flush()
            self._latest[key] = RawReader(self._file.fileno(), start, segment.shape, segment.dtype)


def cache_for(segment_size: int, in_a_row: int, memory: int) -> InMemory | OnDisk:
    """Without room for a whole row of segments, each would be decoded again for every few rows of pixels."""
    count = max(1, memory // (segment_size + _ENTRY_SIZE))
    # No memory at all stands for a single box, after which nothing is needed again.
    return InMemory(count) if count >= in_a_row or not memory else OnDisk(_ROWS_ON_DISK * in_a_row, segment_size)
