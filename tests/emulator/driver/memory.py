"""Device memory, pinned memory, and copies between them."""

import ctypes

import numpy as np
from cupy_backends.cuda.api import runtime

from ..storage import Storage
from . import devices
from .bindings import failure, replaces
from .devices import INVALID_VALUE, OUT_OF_MEMORY
from .streams import finish_all_work, on_current_device, stream_at

_UNREGISTERED, _PINNED, _DEVICE = 0, 1, 2

_on_devices, _pinned = {}, {}
_owners = {}


def storage_at(address, among=_on_devices):
    return next((each for each in among.copy().values() if 0 <= address - each.address < each.bytes.size), None)


def device_of(storage):
    return _owners[storage.address]


@replaces("malloc")
def allocate(size):
    (device := devices.current()).require_health()
    if size > device.spare_bytes:
        raise failure(OUT_OF_MEMORY, "cudaErrorMemoryAllocation: out of memory")
    device.spare_bytes -= size
    storage = Storage(size)
    _on_devices[storage.address], _owners[storage.address] = storage, device
    return storage.address


@replaces("free")
def free(address):
    """It waits, as CUDA's does."""
    if not _owners[address].fault:
        finish_all_work()
    _owners.pop(address).spare_bytes += _on_devices.pop(address).bytes.size


@replaces("hostAlloc")
def allocate_pinned(size):
    devices.current()
    storage = Storage(size)
    _pinned[storage.address] = storage
    return storage.address


@replaces("freeHost")
def free_pinned(address):
    finish_all_work()
    del _pinned[address]


@replaces("pointerGetMemoryType")
def memory_type(address):
    return _DEVICE if storage_at(address) else _PINNED if storage_at(address, _pinned) else _UNREGISTERED


@replaces("memcpyAsync")
def copy(target_address, source_address, size, kind, handle):
    (target_storage, target), (source_storage, source) = _span(target_address, size), _span(source_address, size)
    # Only pinned memory is used later. Other memory is read at once, and written by a call that waits.
    if memory_type(source_address) == _UNREGISTERED:
        source = source.copy()

    def work():
        if source_storage and target_storage:
            target_storage.copy(target, source_storage, source)
        elif target_storage:
            target_storage.write(target, source)
        else:
            target[...] = source_storage.read(source) if source_storage else source

    stream_at(handle).submit(work)
    if memory_type(target_address) == _UNREGISTERED:
        runtime.streamSynchronize(handle)


@replaces("memsetAsync")
def fill(address, byte, size, handle):
    storage, target = _span(address, size)
    on_current_device(handle).submit(lambda: storage.write(target, byte))


def _span(address, size):
    """The device's storage, if the bytes are on one, and the bytes."""
    if (storage := storage_at(address)) is None:
        return None, np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))
    if address + size > storage.address + storage.bytes.size:
        raise failure(INVALID_VALUE, "the copy runs outside the device allocation")
    return storage, storage.bytes[address - storage.address :][:size]
