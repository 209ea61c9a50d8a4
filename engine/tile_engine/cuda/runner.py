"""Generates a kernel for CUDA and runs it on CuPy arrays. Only running needs a GPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tile_engine.cache import cached
from tile_engine.cuda.gpu import is_device_array, open_gpu
from tile_engine.cuda.launch import CudaKernel, Parameter, launch_table, prepare_launch
from tile_engine.cuda.printer import entry_name, print_cuda
from tile_engine.errors import EngineError
from tile_engine.expr import DType
from tile_engine.launch import Arguments, Launch, Run, Variant
from tile_engine.target import CUDA


class CudaRunner:
    target = CUDA

    def __init__(self, index: int) -> None:
        self.index = index

    def source(self, variant: Variant) -> str:
        return print_cuda(variant.program(), variant.is_tabled)

    def on_device(self, items: Sequence[Arguments], outputs: Sequence[str], run: Run) -> list[list[Any]]:
        kinds = {kind for arguments in items for kind in set(map(type, arguments.values()))}
        if not any(issubclass(kind, np.ndarray) for kind in kinds):
            return run(items)
        gpu = open_gpu(self.index)
        on_host = [{name: value for name, value in each.items() if isinstance(value, np.ndarray)} for each in items]
        uploaded = [{name: gpu.upload(array) for name, array in own.items()} for own in on_host]
        all_results = run([{**arguments, **arrays} for arguments, arrays in zip(items, uploaded, strict=True)])
        for arguments, own, results in zip(items, on_host, all_results, strict=True):
            gives_numpy = own and not any(map(is_device_array, arguments.values()))
            for place, (name, result) in enumerate(zip(outputs, results, strict=True)):
                if name in own or gives_numpy:
                    results[place] = own[name] if name in own else np.empty(result.shape, result.dtype)
                    gpu.download(result, results[place])
        return all_results

    def empty(self, shape: Sequence[int], dtype: DType) -> Any:
        return open_gpu(self.index).empty(shape, dtype)

    def address(self, name: str, array: Any) -> int:
        if not is_device_array(array):
            raise EngineError(f"{name} must be a CuPy or NumPy array to run on a GPU, not {type(array).__name__}.")
        if (memory := array.data).device_id != self.index and array.size:
            raise EngineError(f"{name} is on cuda:{memory.device_id}, and the kernel runs on cuda:{self.index}.")
        if memory.ptr % array.itemsize:  # Such an access would ruin the context for the rest of the process.
            raise EngineError(f"{name} is not aligned to its {array.itemsize}-byte elements. Copy it first.")
        return int(memory.ptr)

    def compile(self, variant: Variant) -> CudaKernel:
        source = cached(variant.key, lambda: self.source(variant).encode()).decode()
        numbers = tuple(Parameter(parameter.name, parameter.dtype) for parameter in variant.parameters)
        return CudaKernel(entry_name(variant.name), source, numbers, variant.threads)

    def prepare(self, function: Any, sizes: Launch) -> Callable[[Sequence[Any], Sequence[int], int | None], None]:
        launch = prepare_launch(open_gpu(self.index), function, sizes.blocks, sizes.shared_bytes, sizes.numbers)
        return lambda arrays, addresses, jobs: launch(arrays)

    def run_table(self, function: Any, rows: Sequence[tuple[Launch, Sequence[Any]]]) -> None:
        launch_table(open_gpu(self.index), function, rows)
