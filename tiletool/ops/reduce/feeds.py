"""Gives the first stage its samples, as flat runs of the storage."""

import math
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import cycle
from typing import Any, TypeAlias

import numpy as np

from tiletool.ops.decode.packed import Packed
from tiletool.ops.decode.views import view_of_run
from tiletool.runtime.threads import in_turns
from tiletool.tensor.readers import Reader, read_run
from tiletool.tensor.sample_types import stored_as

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


def read_ahead(source: Reader, runs: Iterator[range]) -> Pieces:
    """Reads in order, each run while the one before is in use."""
    if isinstance(source, Packed) and 0 not in source.shape:
        return in_turns(partial(view_of_run, source), runs, ahead=1)
    turns = zip(cycle([_ReusedMemory(source), _ReusedMemory(source)]), runs)
    return in_turns(lambda turn: turn[0].read(turn[1]), turns, ahead=1)


class _ReusedMemory:
    def __init__(self, source: Reader) -> None:
        self._source, self._memory = source, np.empty(0, source.dtype)

    def read(self, run: range) -> np.ndarray[Any, Any]:
        if len(self._memory) < len(run):
            self._memory = np.empty(len(run), self._source.dtype)
        return read_run(self._source, run.start, self._memory[: len(run)]).view(stored_as(self._memory.dtype))
