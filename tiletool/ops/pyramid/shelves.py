"""The latest rows of a level, which wait until they fill a row of chunks."""

import math

import numpy as np

from tiletool.runtime.raw import RawReader, bytes_of
from tiletool.runtime.temporary import CHUNK, blaming_temporary_folder, temporary_file
from tiletool.tensor.boxes import Box, Samples, shape_of
from tiletool.tensor.readers import ArrayReader, Reader, read_box, read_flat
from tiletool.tensor.sample_types import DType


class Shelf:
    """Rows are entries of the first axis, and keep their numbers. They come front to back."""

    def __init__(self, shape: tuple[int, ...], dtype: DType, is_in_memory: bool) -> None:
        self.row, self._first, self._held = math.prod(shape[1:]), 0, 0
        self._array = np.empty(math.prod(shape), dtype) if is_in_memory else None
        if self._array is None:
            self._file = temporary_file(self)
            self._reader: Reader = RawReader(self._file.fileno(), 0, shape, dtype)
        else:
            self._reader = ArrayReader(self._array.reshape(shape))

    @property
    def filled(self) -> int:
        """The samples so far, counted from row 0."""
        return self._first * self.row + self._held

    def append(self, samples: Samples) -> None:
        if self._array is not None:
            self._array[self._held : self._held + samples.size] = samples
        else:
            with blaming_temporary_folder():
                self._file.seek(self._held * samples.itemsize)
                self._file.write(bytes_of(samples))
                self._file.flush()
        self._held += samples.size

    def read(self, box: Box) -> Samples:
        """Maybe a view. A kernel's window can reach rows to which it gives no weight, and those that are gone are 0."""
        start, stop = (min(max(end, self._first), self.filled // self.row) for end in (box[0].start, box[0].stop))
        samples = read_box(self._reader, (slice(start - self._first, stop - self._first), *box[1:]))
        if slice(start, stop) == box[0]:
            return samples
        whole = np.zeros(shape_of(box), samples.dtype)
        whole[start - box[0].start :][: len(samples)] = samples
        return whole

    def drop_before(self, row: int) -> None:
        start, stop = (row - self._first) * self.row, self._held
        self._first, self._held = row, 0
        for at in range(start, stop, CHUNK):
            self.append(read_flat(self._reader, slice(at, min(at + CHUNK, stop))))

    def clear(self) -> None:
        self._first = self._held = 0
