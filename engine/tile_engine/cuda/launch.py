"""The two ways to start a kernel. CuPy checks no number and no limit, so that is done here."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from tile_engine.cuda.activation import DeviceArray
from tile_engine.cuda.gpu import Gpu
from tile_engine.errors import CapacityError, EngineError
from tile_engine.launch import Launch, record_of
from tile_engine.ranges import type_range

MAX_BLOCKS = 2**31 - 1
MAX_THREADS = 1024


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class CudaKernel:
    name: str
    source: str
    numbers: tuple[Parameter, ...]  # They follow the arrays.
    threads: int


def prepare_launch(
    gpu: Gpu, kernel: CudaKernel, blocks: int, shared_bytes: int, numbers: Sequence[Any]
) -> Callable[[Sequence[DeviceArray]], None]:
    """A function that queues `kernel` on some arrays, each of which goes as the address of its first element."""
    _check_limits(gpu, kernel, blocks, shared_bytes)
    scalars, function = _typed_scalars(kernel, numbers), gpu.function(kernel.name, kernel.source)

    def launch(arrays: Sequence[DeviceArray]) -> None:
        if blocks:  # CuPy would raise an empty grid to one block.
            gpu.enqueue(function, blocks, kernel.threads, shared_bytes, (*arrays, *scalars))

    return launch


def launch_table(gpu: Gpu, kernel: CudaKernel, rows: Sequence[tuple[Launch, Sequence[DeviceArray]]]) -> None:
    """Queue one launch for many sets of arguments, of a kernel that was printed to take them from a table.

    A row is its first block, the addresses of its arrays and its numbers, each at the start of 8 bytes.
    """
    *firsts, blocks = itertools.accumulate((launch.blocks for launch, _ in rows), initial=0)
    _check_limits(gpu, kernel, blocks, shared_bytes := max(launch.shared_bytes for launch, _ in rows))
    pairs = zip(firsts, rows, strict=True)
    entries = [(first, *(array.data.ptr for array in arrays), *launch.numbers) for first, (launch, arrays) in pairs]
    record = record_of([np.dtype(np.int64)] * (1 + len(rows[0][1])) + [number.dtype for number in kernel.numbers])
    table = np.zeros(len(rows), record)
    with np.errstate(over="ignore"):
        table[:] = entries
    values = gpu.upload(table.view(np.int64)), np.int32(len(rows))
    gpu.enqueue(gpu.function(kernel.name, kernel.source), blocks, kernel.threads, shared_bytes, values)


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


def _typed_scalars(kernel: CudaKernel, numbers: Sequence[Any]) -> list[Any]:
    pairs = zip(kernel.numbers, numbers, strict=True)
    return [_typed_scalar(f"argument {each.name} of {kernel.name}", each.dtype, value) for each, value in pairs]


def _typed_scalar(label: str, dtype: np.dtype[Any], value: Any) -> Any:
    """CuPy passes a Python int as 64 bits and a float as a double, whatever the kernel declares."""
    if dtype.kind == "f":
        if not isinstance(value, Real):
            raise EngineError(f"{label} must be a real number, not {type(value).__name__}")
        with np.errstate(over="ignore"):
            return dtype.type(value)
    if not isinstance(value, Integral | np.bool_):
        raise EngineError(f"{label} must be an integer, not {type(value).__name__}")
    lowest, highest = type_range(dtype)
    if not lowest <= int(value) <= highest:
        raise EngineError(f"{label} is {int(value):,}, which does not fit {dtype}")
    return dtype.type(value)
