"""Gives the first stage its samples, as flat runs of the storage."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, cycle, islice
from typing import Any, TypeAlias

import numpy as np

from tiletool.ops.sample_types import stored_as
from tiletool.ops.stored import Stored, read_run

Pieces: TypeAlias = Generator[Any, None, None]  # Each is valid until the next is asked for.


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
    yield from read_in_turns([_Buffer(source).read, _Buffer(source).read], runs)


def read_in_turns(reads: Sequence[Callable[[range], Any]], runs: Iterator[range]) -> Pieces:
    first, *second = islice(runs, 2)
    piece = reads[-1](first)
    if second:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1, "tiletool-read") as reader:
            for read, run in zip(cycle(reads), chain(second, runs)):
                coming = reader.submit(read, run)
                yield piece
                piece = coming.result()
    yield piece


class _Buffer:
    def __init__(self, source: Stored) -> None:
        self._source, self._memory = source, np.empty(0, source.dtype)

    def read(self, run: range) -> np.ndarray[Any, Any]:
        if len(self._memory) < len(run):
            self._memory = np.empty(len(run), self._source.dtype)
        return read_run(self._source, run.start, self._memory[: len(run)]).view(stored_as(self._memory.dtype))
