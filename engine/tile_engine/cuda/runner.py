"""Generates a kernel for CUDA and runs it on CuPy arrays. Only running needs a GPU."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tile_engine.cache import cached
from tile_engine.cuda.gpu import is_device_array, open_gpu
from tile_engine.cuda.launch import CudaKernel, Parameter, launch
from tile_engine.cuda.printer import entry_name, print_cuda
from tile_engine.errors import EngineError
from tile_engine.expr import DType
from tile_engine.launch import Launch, Run, Variant
from tile_engine.target import CUDA


class CudaRunner:
    target = CUDA

    def __init__(self, index: int) -> None:
        self.index = index

    def source(self, variant: Variant) -> str:
        return print_cuda(variant.program())

    def on_device(self, arguments: Mapping[str, Any], outputs: Sequence[str], run: Run) -> list[Any]:
        gpu = open_gpu(self.index)
        on_host = {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}
        with gpu.following_caller():
            results = run({**arguments, **{name: gpu.upload(array) for name, array in on_host.items()}})
            gives_numpy = on_host and not any(map(is_device_array, arguments.values()))
            for place, (name, result) in enumerate(zip(outputs, results, strict=True)):
                if name in on_host or gives_numpy:
                    results[place] = on_host[name] if name in on_host else np.empty(result.shape, result.dtype)
                    gpu.download(result, results[place])
        return results

    def empty(self, shape: Sequence[int], dtype: DType) -> Any:
        return open_gpu(self.index).empty(shape, dtype)

    def address(self, name: str, array: Any) -> int:
        if not is_device_array(array):
            raise EngineError(f"{name} must be a CuPy or NumPy array to run on a GPU, not {type(array).__name__}.")
        return int(array.data.ptr)

    def compile(self, variant: Variant) -> CudaKernel:
        source = cached(variant.key, lambda: self.source(variant).encode()).decode()
        arrays = [Parameter(name, dtype, True) for name, dtype in zip(variant.layouts, variant.dtypes, strict=True)]
        numbers = [Parameter(parameter.name, parameter.dtype, False) for parameter in variant.parameters]
        return CudaKernel(entry_name(variant.name), source, (*arrays, *numbers), variant.threads)

    def prepare(self, function: Any, sizes: Launch) -> Callable[[Sequence[Any], Sequence[int], int | None], None]:
        def run(arrays: Sequence[Any], addresses: Sequence[int], jobs: int | None) -> None:
            launch(open_gpu(self.index), function, sizes.blocks, sizes.shared_bytes, [*arrays, *sizes.numbers])

        return run
