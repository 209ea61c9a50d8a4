"""Uncompressed C-ordered samples in a file or a pipe, read a box at a time.

They are read and never mapped: a map's pages count as resident memory, and a file that shrinks under one kills the run.
"""

import contextlib
import fcntl
import io
import math
import os
import sys
import threading
from typing import IO, Any, NamedTuple

import numpy as np

from tiletool.errors import InputError, truncated
from tiletool.runtime.temporary import CHUNK, blaming_temporary_folder, temporary_file
from tiletool.runtime.threads import on_every_thread
from tiletool.tensor.boxes import Box, Samples, first_index

# Up to this many bytes, reading a row's unwanted part costs less than a system call for each wanted part.
_SHORT_ROW = 32 << 10
LEAST_FOR_A_THREAD = 4 << 20


def bytes_of(samples: Samples) -> memoryview:
    """The memory of a C-contiguous array, of whatever type and rank."""
    return samples.reshape(-1).view(np.uint8).data


def read_at(descriptor: int, position: int, buffer: memoryview, jobs: int = 1) -> None:
    """Fill `buffer`, without moving the file's position. One core cannot copy as fast as the page cache gives."""
    if (threads := min(jobs, buffer.nbytes // LEAST_FOR_A_THREAD)) > 1:
        parts = [(position + at, buffer[at : at + CHUNK]) for at in range(0, buffer.nbytes, CHUNK)]
        on_every_thread(lambda part: read_at(descriptor, *part), parts, threads)
        return
    while buffer.nbytes:
        try:
            count = os.preadv(descriptor, [buffer], position)
        except OSError as error:  # named here, since a writer may be the one who asked
            raise InputError(f"cannot read it: {error.strerror}.") from None
        if not count:
            raise truncated(os.fstat(descriptor).st_size, "its samples")
        position, buffer = position + count, buffer[count:]


def widen_pipe(descriptor: int) -> None:
    """With the usual 64 KB, the two ends of a pipe spend most of their time waking each other."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # it is no pipe, or the user's allowance is spent
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, CHUNK)


def _is_run(box: Box, shape: tuple[int, ...]) -> bool:
    """Whether the box's samples lie side by side."""
    wide = next((axis for axis, part in enumerate(box) if part.stop - part.start > 1), len(box))
    return all(part.stop - part.start == size for part, size in zip(box[wide + 1 :], shape[wide + 1 :], strict=True))


class RawReader(NamedTuple):
    descriptor: int
    start: int
    shape: tuple[int, ...]
    stored_type: np.dtype[Any]
    jobs: int = 1

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored_type if self.stored_type.isnative else self.stored_type.newbyteorder("=")

    def read_into(self, box: Box, out: Samples) -> None:
        if out.size:
            self._read(self.start, self.shape, box, out)
        if not self.stored_type.isnative:
            out.byteswap(inplace=True)

    def _read(self, start: int, shape: tuple[int, ...], box: Box, out: Samples) -> None:
        if _is_run(box, shape):
            read_at(self.descriptor, start + first_index(box, shape) * out.itemsize, bytes_of(out), self.jobs)
            return
        row_size = math.prod(shape[1:]) * out.itemsize
        start += box[0].start * row_size
        if row_size <= _SHORT_ROW:
            rows = np.empty((min(len(out), CHUNK // row_size), *shape[1:]), out.dtype)
            for first in range(0, len(out), len(rows)):
                wanted = rows[: len(out) - first]
                read_at(self.descriptor, start + first * row_size, bytes_of(wanted))
                out[first : first + len(wanted)] = wanted[:, *box[1:]]
        elif _is_run(box[1:], shape[1:]):
            start += first_index(box[1:], shape[1:]) * out.itemsize
            memory, size = bytes_of(out), out[0].nbytes
            for index in range(len(out)):
                read_at(self.descriptor, start + index * row_size, memory[index * size : (index + 1) * size])
        else:
            for index, part in enumerate(out):
                self._read(start + index * row_size, shape[1:], box[1:], part)


class PipeReader:
    """Samples that come once, front to back. At the first box out of turn, the rest moves to a temporary file."""

    def __init__(self, file: IO[bytes], shape: tuple[int, ...], stored_type: np.dtype[Any], header_size: int) -> None:
        self.shape = shape
        self.dtype = RawReader(-1, 0, shape, stored_type).dtype
        self._file, self._stored_type, self._header_size = file, stored_type, header_size
        self._consumed = 0  # bytes
        self._lost = 0  # of those, the ones from before the temporary file
        self._spooled: RawReader | None = None
        self._lock = threading.Lock()

    def read_into(self, box: Box, out: Samples) -> None:
        if not out.size:
            return
        start = first_index(box, self.shape) * out.itemsize
        with self._lock:
            if self._spooled is None and start == self._consumed and _is_run(box, self.shape):
                self._fill(bytes_of(out))
                if not self._stored_type.isnative:
                    out.byteswap(inplace=True)
                return
            spooled = self.spool()
        assert start >= self._lost, "a pipe's samples were asked for twice"
        spooled.read_into(box, out)

    def spool(self) -> RawReader:
        """Make what has not been read yet available in any order, any number of times."""
        if self._spooled is None:
            self._lost, size = self._consumed, math.prod(self.shape) * self.dtype.itemsize
            chunk, file = memoryview(bytearray(CHUNK)), temporary_file(self)
            with blaming_temporary_folder():
                file.seek(self._lost)  # which leaves a hole, and takes no room
                while part := chunk[: size - self._consumed]:
                    self._fill(part)
                    file.write(part)
                file.flush()
            self._spooled = RawReader(file.fileno(), 0, self.shape, self._stored_type)
        return self._spooled

    def _fill(self, buffer: memoryview) -> None:
        assert isinstance(self._file, io.RawIOBase | io.BufferedIOBase)
        while buffer.nbytes:
            # In chunks, because a decompressor makes a copy of all that it is asked for.
            count = self._file.readinto(buffer[:CHUNK])
            if not count:
                raise truncated(self._header_size + self._consumed, f"an array of {math.prod(self.shape):,} samples")
            self._consumed += count
            buffer = buffer[count:]
