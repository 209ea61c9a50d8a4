"""Loading and launching kernels, with the refusals of the driver and those that it leaves out."""

import ctypes
import re
import threading
from dataclasses import dataclass

import numpy as np
from cupy_backends.cuda.api.driver import CUDADriverError

from ..execution import ArrayArgument, Grid, Kernel
from ..storage import Storage
from . import devices, memory
from .bindings import failure, replaces
from .devices import INVALID_HANDLE, INVALID_IMAGE, INVALID_VALUE, NOT_FOUND, Device
from .streams import handles, on_current_device

_SHARED_CEILING, _SHARED_WITHOUT_OPT_IN = 8, 48 << 10

images = {}
"""A real cubin, which no CPU can run: its architecture, and the same source as built by g++."""

allocations = {}
"""The bytes that were asked of the pool, by the address of each allocation in use."""

recordings = []
"""Every list in here is given a LaunchRecord for each launch."""


class _Call(threading.local):
    """What the driver is not told of the launch that a thread is making."""

    values = ()
    is_dropped = False


call = _Call()


@dataclass
class Function:
    name: str
    device: Device
    kernel: Kernel | None  # None for one of CuPy's own.
    source: str
    shared_ceiling: int = _SHARED_WITHOUT_OPT_IN


_modules, _functions = {}, {}


@replaces("moduleLoadData")
def load_module(image):
    device, (architecture, library) = devices.current(), images.get(image, (None, None))
    if library and architecture != f"sm_{device.capability}":
        raise failure(INVALID_IMAGE, f"device {device.index} cannot run code for {architecture}", CUDADriverError)
    _modules[handle := next(handles)] = device, library, library.source if library else image.decode()
    return handle


@replaces("moduleUnload")
def unload_module(handle):
    del _modules[handle]


@replaces("moduleGetFunction")
def get_function(module, name):
    device, library, source = _modules[module]
    if library and name not in library.declarations:
        raise failure(NOT_FOUND, f"CUDA_ERROR_NOT_FOUND: the module has no kernel {name}", CUDADriverError)
    _functions[handle := next(handles)] = Function(name, device, library and Kernel(library, name), source)
    return handle


@replaces("funcSetAttribute")
def set_attribute(handle, attribute, value):
    if attribute != _SHARED_CEILING or not 0 <= value <= _functions[handle].device.shared_limit:
        raise failure(INVALID_VALUE, f"CUDA_ERROR_INVALID_VALUE: attribute {attribute} is {value}", CUDADriverError)
    _functions[handle].shared_ceiling = value


@replaces("launchKernel")
def launch(handle, blocks, grid_y, grid_z, threads, block_y, block_z, shared_bytes, stream_handle, parameters):
    if call.is_dropped:
        return
    function, stream = _functions[handle], on_current_device(stream_handle)
    assert grid_y == grid_z == block_y == block_z == 1
    _check(function, grid := Grid(stream.device.index, blocks, threads, shared_bytes))
    addresses = ctypes.cast(parameters, ctypes.POINTER(ctypes.c_void_p))
    stream.submit(_emulation(function.kernel, grid, addresses) if function.kernel else _copy(function, addresses))


def _check(function, grid):
    if function.device.index != grid.device:
        message = f"the kernel was loaded on device {function.device.index}, and device {grid.device} is current"
        raise failure(INVALID_HANDLE, message, CUDADriverError)
    limits = (
        ("blocks", grid.blocks, 2**31 - 1),
        ("threads", grid.threads, min(function.kernel.declaration.max_threads if function.kernel else 1024, 1024)),
        ("shared bytes", grid.shared_bytes, function.shared_ceiling),
    )
    for quantity, value, limit in limits:
        if not 0 <= value <= limit:
            raise failure(INVALID_VALUE, f"CUDA_ERROR_INVALID_VALUE: {value} {quantity}, of {limit}", CUDADriverError)


def _emulation(kernel, grid, addresses):
    """Queued work holds storage and not CuPy's arrays, or freeing one too early would go unseen."""
    arguments = [_as_passed(value, addresses[place]) for place, value in enumerate(call.values)]
    kernel.check_arguments(arguments)
    listeners, in_use = list(recordings), allocations.copy()

    def pointed_at(table):
        """A launch's table holds addresses among its numbers. Their views are not known, so all of each is allowed."""
        words = table.view
        return [each for start, each in in_use.items() if ((start <= words) & (words < start + each.view.size)).any()]

    def run():
        tables = (
            each for name, each in zip(kernel.declaration.parameter_names, arguments, strict=True) if name == "table"
        )
        record = kernel.run(grid, arguments, [each for table in tables for each in pointed_at(table)], bool(listeners))
        for records in listeners:
            records.append(record)

    return run


def _as_passed(value, address):
    if hasattr(value, "__cuda_array_interface__"):
        return _array(_read(address, np.uint64).item(), value.shape, value.strides, value.dtype)
    return _read(address, np.asarray(value).dtype)[0]


def _read(address, dtype, count=1):
    return np.frombuffer(ctypes.string_at(address, count * np.dtype(dtype).itemsize), dtype)


def _array(address, shape, strides, dtype):
    if 0 in shape:
        return ArrayArgument(Storage(0), np.empty(shape, dtype))
    if (device := memory.device_of(storage := memory.storage_at(address))) is not devices.current():
        message = f"the array is on device {device.index}, and device {devices.current().index} is current"
        raise failure(INVALID_VALUE, message)
    return ArrayArgument(storage, np.ndarray(shape, dtype, storage.bytes, address - storage.address, strides))


def _copy(function, addresses):
    """Of CuPy's own kernels, only the one that copies or fills is emulated. Its name ends in the two types."""
    kind, _, types = function.name.partition("__")
    if kind not in ("cupy_copy", "cupy_fill"):
        raise NotImplementedError(f"the emulator does not run CuPy's {function.name}")
    declared = re.search(rf"{function.name}\((.*?)\) *{{", function.source, re.DOTALL)[1]
    ranks = re.findall(r"CArray<[^,]+, *(\d+)", declared)
    source_type, target_type = types.split("_")

    def array(place, rank, dtype):
        """A CArray is an address and a size, then a shape and strides."""
        address, _, *sizes = _read(addresses[place], np.int64, 2 + 2 * int(rank)).tolist()
        return _array(address, sizes[: int(rank)], sizes[int(rank) :], dtype)

    target = array(1, ranks[-1], target_type)
    if len(ranks) == 1:
        value = _read(addresses[0], target_type)[0]
        return lambda: target.storage.write(target.view, value)
    source = array(0, ranks[0], source_type)
    return lambda: target.storage.copy(target.view, source.storage, source.view)
