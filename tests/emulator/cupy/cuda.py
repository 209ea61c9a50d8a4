"""The stand-in's `cupy.cuda`."""

from types import SimpleNamespace

from . import errors, modules
from .devices import PROPERTIES, Device, current_device
from .memory import MemoryPointer, alloc_pinned_memory
from .modules import Function, Module
from .streams import Event, Stream, get_current_stream

compiler = SimpleNamespace(CompileException=errors.CompileException)
driver = SimpleNamespace(
    CUDADriverError=errors.CUDADriverError,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=modules.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    funcSetAttribute=modules.funcSetAttribute,
)
runtime = SimpleNamespace(
    CUDARuntimeError=errors.CUDARuntimeError,
    getDevice=current_device,
    getDeviceProperties=lambda device: dict(PROPERTIES[device]),
)

__all__ = [
    "Device",
    "Event",
    "Function",
    "MemoryPointer",
    "Module",
    "Stream",
    "alloc_pinned_memory",
    "compiler",
    "driver",
    "get_current_stream",
    "runtime",
]
