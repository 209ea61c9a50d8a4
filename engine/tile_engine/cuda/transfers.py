"""Copies between host and GPU, chunk by chunk through pinned memory, on CuPy's current stream.

Only pinned memory copies asynchronously. While one chunk crosses the bus the host packs or unpacks its neighbour, and
that step also absorbs any strides and byte order.
"""

import math
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tile_engine.cuda.activation import DeviceArray

Event: TypeAlias = Any

CHUNK_BYTES = 16 << 20
_CHUNKS_IN_FLIGHT = 2
_NOT_READY = 600


class Transfers:
    def __init__(self, cuda: Any) -> None:
        self._cuda = cuda
        self._held: list[tuple[Event, NDArray[Any]]] = []
        self._held_lock = threading.Lock()

    def to_device(self, source: NDArray[Any], target: DeviceArray) -> None:
        """Fill the C-ordered `target`, whose rows may be longer than the source's.

        On return `source` has been read, though the last chunks may be on their way.
        """
        row, pitch = (source.shape[-1], target.shape[-1]) if source.shape != target.shape else (1, 1)
        in_flight: deque[Event] = deque()
        for offset, chunk in _chunks(source):
            if len(in_flight) == _CHUNKS_IN_FLIGHT:
                in_flight.popleft().synchronize()
            pinned = self._pinned(chunk.shape if row == pitch else (*chunk.shape[:-1], pitch), target.dtype)
            np.copyto(pinned if row == pitch else pinned[..., :row], chunk)
            (target.data + offset // row * pitch).copy_from_host_async(pinned.ctypes.data, pinned.nbytes)
            in_flight.append(self._hold(pinned))

    def to_host(self, source: DeviceArray, target: NDArray[Any]) -> None:
        """Fill `target` from the C-ordered `source`, and wait for it."""
        in_flight: deque[tuple[Event, NDArray[Any], NDArray[Any]]] = deque()

        def unpack_oldest() -> None:
            arrival, pinned, chunk = in_flight.popleft()
            arrival.synchronize()
            np.copyto(chunk, pinned)

        for offset, chunk in _chunks(target):
            if len(in_flight) == _CHUNKS_IN_FLIGHT:
                unpack_oldest()
            pinned = self._pinned(chunk.shape, source.dtype)
            (source.data + offset).copy_to_host_async(pinned.ctypes.data, pinned.nbytes)
            in_flight.append((self._hold(pinned), pinned, chunk))
        while in_flight:
            unpack_oldest()
        self.release_finished()

    def mark(self) -> Event:
        """An event after all that the stream has been given. It sleeps where the default spins, to spare a core."""
        (event := self._cuda.Event(block=True, disable_timing=True)).record()
        return event

    def release_finished(self) -> None:
        # Not by `Event.done`, which stays false for ever once a fault has ruined the context.
        with self._held_lock:
            self._held = [each for each in self._held if self._cuda.runtime.eventQuery(each[0].ptr) == _NOT_READY]

    def _hold(self, pinned: NDArray[Any]) -> Event:
        """Keep it from CuPy's pool until the copy that was just queued is done."""
        event = self.mark()
        self.release_finished()
        with self._held_lock:
            self._held.append((event, pinned))
        return event

    def _pinned(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        # Pinning is slow, but CuPy pools the blocks by powers of two.
        return np.ndarray(shape, dtype, buffer=self._cuda.alloc_pinned_memory(math.prod(shape) * dtype.itemsize))


def _chunks(array: NDArray[Any], offset: int = 0) -> Iterator[tuple[int, NDArray[Any]]]:
    """Views of at most CHUNK_BYTES that cover `array` in C order, each with its byte offset in that order."""
    if array.nbytes <= CHUNK_BYTES:
        if array.size:
            yield offset, array
        return
    row_bytes = array.nbytes // len(array)
    rows = CHUNK_BYTES // row_bytes
    for first in range(0, len(array), max(rows, 1)):
        yield from _chunks(array[first : first + rows] if rows else array[first], offset + first * row_bytes)
