"""Gives the first stage its samples, as flat runs of the storage."""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, cycle, islice
from typing import Any, TypeAlias

import numpy as np

from tiletool.ops.sample_types import named_type, stored_as
from tiletool.ops.stored import Box, Stored, boxes_of, shape_of

Pieces: TypeAlias = Generator[Any, None, None]  # Each is valid until the next is asked for.


@dataclass(frozen=True)
class StoredView:
    """Any view of a NumPy array. Reading it absorbs its strides and its byte order."""

    array: np.ndarray[Any, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return named_type(self.array.dtype)

    def read_into(self, box: Box, out: np.ndarray[Any, Any]) -> None:
        np.copyto(out, self.array[box])


def storage_order(array: Any) -> tuple[int, ...]:
    """The axes from the slowest to the fastest."""
    if array.flags.c_contiguous:
        return tuple(range(array.ndim))
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]) or -math.inf))


def slices_of(array: Any, runs: Iterable[range]) -> Pieces:
    """Views of a C-ordered NumPy or CuPy array."""
    flat = array.reshape(-1).view(stored_as(array.dtype))
    return (flat[run.start : run.stop] for run in runs)


def read_ahead(source: Stored, runs: Iterator[range]) -> Pieces:
    """Reads in order, each run while the one before is in use."""
    buffers = _Buffer(source), _Buffer(source)
    first, *second = islice(runs, 2)
    piece = buffers[1].read(first)
    if second:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1, "tiletool-read") as reader:
            for buffer, run in zip(cycle(buffers), chain(second, runs)):
                coming = reader.submit(buffer.read, run)
                yield piece
                piece = coming.result()
    yield piece


class _Buffer:
    def __init__(self, source: Stored) -> None:
        self._source, self._memory = source, np.empty(0, source.dtype)

    def read(self, run: range) -> np.ndarray[Any, Any]:
        if len(self._memory) < len(run):
            self._memory = np.empty(len(run), self._source.dtype)
        filled = 0
        for box in boxes_of(self._source.shape, run.start, run.stop):
            size = math.prod(shape := shape_of(box))
            self._source.read_into(box, self._memory[filled : filled + size].reshape(shape))
            filled += size
        return self._memory[:filled].view(stored_as(self._memory.dtype))
