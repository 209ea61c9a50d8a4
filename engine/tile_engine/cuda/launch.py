"""The one way to start a kernel. CuPy checks no argument and no limit, so all of that is here."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tile_engine.cuda.gpu import Gpu, is_device_array
from tile_engine.cuda.streams import DeviceArray
from tile_engine.errors import CapacityError, EngineError

MAX_BLOCKS = 2**31 - 1
MAX_THREADS = 1024


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: np.dtype[Any]
    is_array: bool


@dataclass(frozen=True)
class CudaKernel:
    name: str
    source: str
    parameters: tuple[Parameter, ...]
    threads: int


def launch(gpu: Gpu, kernel: CudaKernel, blocks: int, shared_bytes: int, arguments: Sequence[Any]) -> None:
    """Queue `kernel` on this thread's stream, without waiting for it.

    An array goes as the address of its first element, whatever its strides. A number takes its parameter's type.
    """
    _check_limits(gpu, kernel, blocks, shared_bytes)
    if len(arguments) != len(kernel.parameters):
        names = ", ".join(parameter.name for parameter in kernel.parameters)
        raise EngineError(f"{kernel.name} takes {len(kernel.parameters)} arguments ({names}), not {len(arguments)}")
    values = []
    for parameter, argument in zip(kernel.parameters, arguments, strict=True):
        label = f"argument {parameter.name} of {kernel.name}"
        if parameter.is_array:
            values.append(_checked_array(label, parameter.dtype, argument, gpu))
        else:
            values.append(_typed_scalar(label, parameter.dtype, argument))
    # CuPy would raise an empty grid to one block.
    if blocks:
        gpu.enqueue(kernel.name, kernel.source, blocks, kernel.threads, shared_bytes, values)


def _check_limits(gpu: Gpu, kernel: CudaKernel, blocks: int, shared_bytes: int) -> None:
    if not 1 <= kernel.threads <= MAX_THREADS:
        raise EngineError(f"{kernel.name} has {kernel.threads:,} threads per block; CUDA allows 1 to {MAX_THREADS:,}")
    if not 0 <= blocks <= MAX_BLOCKS:
        raise EngineError(f"{kernel.name} has {blocks:,} blocks; CUDA allows 0 to {MAX_BLOCKS:,}")
    if shared_bytes < 0:
        raise EngineError(f"{kernel.name} asks for {shared_bytes:,} bytes of shared memory")
    if shared_bytes > gpu.shared_limit:
        raise CapacityError(
            f"{kernel.name} stages {shared_bytes:,} bytes per block, and {gpu.name} has {gpu.shared_limit:,}"
        )


def _checked_array(label: str, dtype: np.dtype[Any], array: DeviceArray, gpu: Gpu) -> DeviceArray:
    if not is_device_array(array):
        raise EngineError(f"{label} must be a CuPy array, not {type(array).__module__}.{type(array).__name__}")
    if array.dtype != dtype:
        raise EngineError(f"{label} must hold {dtype}, not {array.dtype}")
    if array.size and array.device.id != gpu.index:
        raise EngineError(f"{label} is on cuda:{array.device.id}, and the kernel runs on cuda:{gpu.index}")
    # A misaligned access would ruin the CUDA context for the rest of the process.
    if array.data.ptr % dtype.itemsize:
        raise EngineError(f"{label} is not aligned to its {dtype.itemsize}-byte elements")
    return array


def _typed_scalar(label: str, dtype: np.dtype[Any], value: Any) -> Any:
    """CuPy passes a Python int as 64 bits and a float as a double, whatever the kernel declares."""
    if dtype.kind == "f":
        if not isinstance(value, numbers.Real):
            raise EngineError(f"{label} must be a real number, not {type(value).__name__}")
        with np.errstate(over="ignore"):
            return dtype.type(value)
    if not isinstance(value, numbers.Integral | np.bool_):
        raise EngineError(f"{label} must be an integer, not {type(value).__name__}")
    lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not lowest <= int(value) <= highest:
        raise EngineError(f"{label} is {int(value):,}, which does not fit {dtype}")
    return dtype.type(value)
