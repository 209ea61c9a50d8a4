"""Loading and launching kernels, with the refusals of the driver and those that CuPy leaves out."""

import weakref

import numpy as np

from ..execution import ArrayArgument, Grid, Kernel, KernelFault
from .arrays import ndarray
from .devices import PROPERTIES, current_device
from .errors import (
    INVALID_HANDLE,
    INVALID_IMAGE,
    INVALID_VALUE,
    LAUNCH_FAILURE,
    NOT_FOUND,
    CUDADriverError,
    CUDARuntimeError,
)
from .memory import submit
from .streams import get_current_stream

CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
_SHARED_WITHOUT_OPT_IN = 48 * 1024

recordings = []
"""Every list in here is given a LaunchRecord for each launch."""

_functions = weakref.WeakValueDictionary()


class EmulatedCubin(bytes):
    """A real cubin, which no CPU can run, carrying the same source as built by g++."""

    def __new__(cls, image, architecture, library):
        self = super().__new__(cls, image)
        self.architecture, self.library = architecture, library
        return self


class Module:
    def load(self, cubin):
        self.device_id = current_device()
        if cubin.architecture != "sm_{major}{minor}".format(**PROPERTIES[self.device_id]):
            raise CUDADriverError(INVALID_IMAGE, f"device {self.device_id} cannot run code for {cubin.architecture}")
        self._library = cubin.library

    def get_function(self, name):
        if name not in self._library.declarations:
            raise CUDADriverError(NOT_FOUND, f"CUDA_ERROR_NOT_FOUND: the module has no kernel {name}")
        return Function(Kernel(self._library, name), self.device_id)


class Function:
    def __init__(self, kernel, device):
        self._kernel = kernel
        self.device_id = device
        self.shared_ceiling = _SHARED_WITHOUT_OPT_IN
        self.ptr = id(self)
        _functions[self.ptr] = self

    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        (blocks,), (threads,) = grid, block
        # CuPy does raise a size of 0 to 1.
        shape = Grid(self.device_id, max(blocks, 1), max(threads, 1), shared_mem)
        self._check(shape)
        arguments = [_as_cupy_passes(value) for value in args]
        self._kernel.check_arguments(arguments)
        kernel, listeners = self._kernel, list(recordings)

        def run():
            try:
                record = kernel.run(shape, arguments, counts_traffic=bool(listeners))
            except KernelFault as fault:
                raise CUDARuntimeError(LAUNCH_FAILURE, str(fault)) from None
            for records in listeners:
                records.append(record)

        memories = [value.memory for value in args if isinstance(value, ndarray) and value.size]
        submit(stream or get_current_stream(), memories, run)

    def _check(self, shape):
        if self.device_id != current_device():
            message = f"the kernel was loaded on device {self.device_id}, and device {current_device()} is current"
            raise CUDADriverError(INVALID_HANDLE, message)
        limits = (
            ("blocks", shape.blocks, 2**31 - 1),
            ("threads", shape.threads, min(self._kernel.declaration.max_threads, 1024)),
            ("shared bytes", shape.shared_bytes, self.shared_ceiling),
        )
        for quantity, value, limit in limits:
            if not 0 <= value <= limit:
                raise CUDADriverError(INVALID_VALUE, f"CUDA_ERROR_INVALID_VALUE: {value} {quantity}, of {limit}")


def funcSetAttribute(f, attribute, value):
    function = _functions[f]
    limit = PROPERTIES[function.device_id]["sharedMemPerBlockOptin"]
    if attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES or not 0 <= value <= limit:
        raise CUDADriverError(INVALID_VALUE, f"CUDA_ERROR_INVALID_VALUE: attribute {attribute} cannot be {value}")
    function.shared_ceiling = value


def _as_cupy_passes(value):
    if isinstance(value, ndarray):
        return ArrayArgument(value.memory.storage, value.elements)
    if isinstance(value, np.generic):
        return value
    return {bool: np.bool_, int: np.int64, float: np.float64}[type(value)](value)
