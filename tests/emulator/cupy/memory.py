"""Device and pinned memory, with the lifetimes that CuPy's pools give them."""

import ctypes
import threading
import weakref

import numpy as np

from ..storage import Storage
from .devices import PROPERTIES, current_device
from .errors import INVALID_VALUE, LAUNCH_FAILURE, CUDARuntimeError, OutOfMemoryError
from .streams import get_current_stream

_GRANULE = 512


class MemoryPool:
    """Like CuPy's, it answers for the current device. A limit of 0 is none."""

    def __init__(self):
        self._limits = [0] * len(PROPERTIES)
        self._used = [0] * len(PROPERTIES)
        self._lock = threading.RLock()

    def set_limit(self, size):
        self._limits[current_device()] = size

    def get_limit(self):
        return self._limits[current_device()]

    def used_bytes(self):
        return self._used[current_device()]

    def free_all_blocks(self):
        """There is never a spare block to free."""

    def _charge(self, device, size):
        with self._lock:
            if size > 0 and 0 < self._limits[device] < self._used[device] + size:
                raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes (limit: {self._limits[device]:,})")
            self._used[device] += size


pool = MemoryPool()


class Memory:
    """An allocation, freed when the last array lets go of it. Queued work holds only the storage."""

    def __init__(self, size):
        self.device_id = current_device()
        charge = -(-size // _GRANULE) * _GRANULE
        pool._charge(self.device_id, charge)
        weakref.finalize(self, pool._charge, self.device_id, -charge)
        self.storage = Storage(size)
        self.ptr = self.storage.address
        self.home = get_current_stream()


def submit(stream, memories, work):
    """Queue `work`, which uses `memories`. It may not refer to them, or they could never be freed too early."""
    for memory in memories:
        if memory.device_id != current_device():
            message = f"the array is on device {memory.device_id}, and device {current_device()} is current"
            raise CUDARuntimeError(INVALID_VALUE, message)
    # The pool reuses freed memory on its home stream, in order with that stream's work and no other's.
    borrowed = [weakref.ref(memory) for memory in memories if memory.home is not stream]

    def checked_work():
        if any(memory() is None for memory in borrowed):
            raise CUDARuntimeError(LAUNCH_FAILURE, "an array was freed while another stream still had work for it")
        work()

    stream.submit(checked_work)


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem = mem
        self.ptr = mem.ptr + offset

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)

    def copy_from_host_async(self, mem, size, stream=None):
        storage, device, host = self.mem.storage, self._span(size), _pinned_span(mem, size)
        submit(stream or get_current_stream(), [self.mem], lambda: storage.write(device, host))

    def copy_to_host_async(self, mem, size, stream=None):
        storage, device, host = self.mem.storage, self._span(size), _pinned_span(mem, size)
        submit(stream or get_current_stream(), [self.mem], lambda: np.copyto(host, storage.read(device)))

    def _span(self, size):
        start = self.ptr - self.mem.ptr
        if not 0 <= start <= self.mem.storage.bytes.size - size:
            raise CUDARuntimeError(INVALID_VALUE, "the copy runs outside the device allocation")
        return self.mem.storage.bytes[start : start + size]


_pinned_blocks = {}


def alloc_pinned_memory(size):
    block = np.zeros(size, np.uint8)
    address = block.ctypes.data
    _pinned_blocks[address] = block
    handle = (ctypes.c_uint8 * size).from_address(address)
    # The pool's next customer would overwrite it, under any copy that is still queued.
    weakref.finalize(handle, lambda: _pinned_blocks.pop(address).fill(0xA5)).atexit = False
    return handle


def pinned_bytes():
    return sum(block.size for block in _pinned_blocks.copy().values())


def _pinned_span(address, size):
    for start, block in _pinned_blocks.copy().items():
        if start <= address <= start + block.size - size:
            return block[address - start :][:size]
    raise CUDARuntimeError(INVALID_VALUE, "an asynchronous copy needs pinned host memory")
