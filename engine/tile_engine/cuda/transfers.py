"""Copies between host and GPU, chunk by chunk through pinned memory.

Only pinned memory copies asynchronously. While one chunk crosses the bus the host packs or unpacks its neighbour, and
that step also absorbs any strides and byte order.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tile_engine.cuda.streams import DeviceArray, Event, Streams

CHUNK_BYTES = 4 << 20
_CHUNKS_IN_FLIGHT = 2


def copy_to_device(cupy: Any, streams: Streams, source: NDArray[Any], target: DeviceArray) -> None:
    """Fill the C-ordered `target`, whose rows may be longer than the source's.

    On return `source` has been read, though the last chunks may be on their way.
    """
    row, pitch = (source.shape[-1], target.shape[-1]) if source.shape != target.shape else (1, 1)
    in_flight: deque[Event] = deque()
    with streams.current() as stream:
        for offset, chunk in _chunks(source):
            if len(in_flight) == _CHUNKS_IN_FLIGHT:
                in_flight.popleft().synchronize()
            pinned = _pinned_array(cupy, chunk.shape if row == pitch else (*chunk.shape[:-1], pitch), target.dtype)
            np.copyto(pinned if row == pitch else pinned[..., :row], chunk)
            (target.data + offset // row * pitch).copy_from_host_async(pinned.ctypes.data, pinned.nbytes, stream)
            in_flight.append(streams.mark(stream, holding=pinned))


def copy_to_host(cupy: Any, streams: Streams, source: DeviceArray, target: NDArray[Any]) -> None:
    """Fill `target` from the C-ordered `source`, and wait for it."""
    in_flight: deque[tuple[Event, NDArray[Any], NDArray[Any]]] = deque()

    def unpack_oldest() -> None:
        arrival, pinned, chunk = in_flight.popleft()
        arrival.synchronize()
        np.copyto(chunk, pinned)

    with streams.current() as stream:
        for offset, chunk in _chunks(target):
            if len(in_flight) == _CHUNKS_IN_FLIGHT:
                unpack_oldest()
            pinned = _pinned_array(cupy, chunk.shape, source.dtype)
            (source.data + offset).copy_to_host_async(pinned.ctypes.data, pinned.nbytes, stream)
            in_flight.append((streams.mark(stream, holding=pinned), pinned, chunk))
        while in_flight:
            unpack_oldest()
        streams.release_finished()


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


def _pinned_array(cupy: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    # Pinning is slow, but CuPy pools the blocks by powers of two.
    return np.ndarray(shape, dtype, buffer=cupy.cuda.alloc_pinned_memory(math.prod(shape) * dtype.itemsize))
