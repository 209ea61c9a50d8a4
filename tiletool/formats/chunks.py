"""Reading an array whose chunks are decoded whole, so that boxes in C order decode each about once."""

import itertools
import math
import threading
from collections.abc import Callable
from functools import partial

from tiletool.formats.caches import cache_for
from tiletool.runtime.threads import in_turns
from tiletool.tensor.boxes import Box, Samples, box_within, overlap
from tiletool.tensor.description import Description
from tiletool.tensor.sample_types import DType
from tiletool.tensor.tensor import Reading, Tensor

_LEAST_CELL = 256 << 10  # bytes; smaller chunks are read several at a time


def chunked(description: Description, opened: Callable[[int], Callable[[Box], Samples]]) -> Tensor:
    """`opened` takes a number of jobs, and gives a function that reads a box of whole chunks, on any thread."""
    shape, chunk, dtype = description.shape, description.storage.chunk, description.dtype
    segment = (math.prod(chunk[:-1]), math.prod(chunk[-1:]))
    return Tensor(
        description, lambda reading: ChunkReader(opened(reading.jobs), shape, chunk, dtype, reading), segment=segment
    )


class ChunkReader:
    def __init__(
        self,
        read: Callable[[Box], Samples],
        shape: tuple[int, ...],
        chunk: tuple[int, ...],
        dtype: DType,
        reading: Reading,
    ) -> None:
        self.shape, self.dtype, self._read, self._jobs = shape, dtype, read, reading.jobs
        self._cell = cell = [max(1, min(pair)) for pair in zip(chunk, shape, strict=True)]
        for axis in reversed(range(len(cell))):
            times = max(1, _LEAST_CELL // (math.prod(cell) * dtype.itemsize))
            cell[axis] = max(1, min(shape[axis], cell[axis] * times))
        lead = next((axis for axis, side in enumerate(cell) if side > 1), 0)
        in_a_slab = math.prod(
            -(-length // side) for length, side in zip(shape[lead + 1 :], cell[lead + 1 :], strict=True)
        )
        # A filter's window lies across two slabs.
        self._cells = cache_for(math.prod(cell) * dtype.itemsize, (1 + reading.revisits) * in_a_slab, reading.memory)
        self._turn = threading.Lock()  # or two boxes in one slab would each decode all of it

    def read_into(self, box: Box, out: Samples) -> None:
        touched = (range(part.start // side, -(-part.stop // side)) for part, side in zip(box, self._cell, strict=True))
        places = itertools.product(*touched) if out.size else ()
        with self._turn:
            lacking = [place for place in places if not self._copied(box, out, place)]
            for _ in in_turns(partial(self._decode, box, out), lacking, self._jobs):
                pass

    def _copied(self, box: Box, out: Samples, place: tuple[int, ...]) -> bool:
        both = overlap(box, cell := self._box_of(place))
        if (samples := self._cells.get(place, box_within(both, cell))) is not None:
            out[box_within(both, box)] = samples
        return samples is not None

    def _decode(self, box: Box, out: Samples, place: tuple[int, ...]) -> None:
        both, samples = overlap(box, cell := self._box_of(place)), self._read(cell)
        out[box_within(both, box)] = samples[box_within(both, cell)]
        if both != cell:
            self._cells.put(place, samples)

    def _box_of(self, place: tuple[int, ...]) -> Box:
        sides = zip(place, self._cell, self.shape, strict=True)
        return tuple(slice(index * side, min((index + 1) * side, length)) for index, side, length in sides)
