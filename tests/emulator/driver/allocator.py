"""CuPy's own pool, with the memory that it hands out marked as never written."""

import weakref

import cupy

from ..execution import ArrayArgument
from .memory import storage_at
from .modules import allocations, call
from .streams import stream_at

pool = cupy.get_default_memory_pool()


def allocate(size):
    pointer = pool.malloc(size)
    if size and not call.is_dropped:
        address, storage = pointer.ptr, storage_at(pointer.ptr)
        own = slice(address - storage.address, address - storage.address + size)
        allocations[address] = ArrayArgument(storage, storage.bytes[own])
        pointer.mem.token = set()  # The memory itself cannot be watched.
        weakref.finalize(pointer.mem.token, allocations.pop, address, None)
        # In the stream's order, so that whoever still uses the memory from another stream finds it spoilt.
        written = storage.written[own]
        stream_at(cupy.cuda.get_current_stream().ptr).submit(lambda: written.any() and written.fill(False))
    return pointer
