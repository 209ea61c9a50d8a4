"""Compiles a kernel for this processor and runs it on NumPy arrays."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tile_engine.cpu import workers
from tile_engine.cpu.loading import load
from tile_engine.cpu.processor import host
from tile_engine.errors import EngineError
from tile_engine.expr import DType
from tile_engine.launch import Arguments, Launch, Run, Variant, record_of

_ELEMENTS_FOR_A_WORKER = 150_000  # With fewer, waking a thread takes longer than the work.
_BATCHES_FOR_A_WORKER = 32


class CpuRunner:
    def __init__(self) -> None:
        self._processor = host()
        self.target = self._processor.target

    def source(self, variant: Variant) -> str:
        from tile_engine.cpu.printer import print_llvm

        return print_llvm(variant.program(), self._processor)

    def on_device(self, items: Sequence[Arguments], outputs: Sequence[str], run: Run) -> list[list[Any]]:
        return run(items)

    def empty(self, shape: Sequence[int], dtype: DType) -> Any:
        return np.empty(shape, dtype)

    def address(self, name: str, array: Any) -> int:
        if not isinstance(array, np.ndarray):
            raise EngineError(f"{name} must be a NumPy array to run on the CPU, not {type(array).__name__}.")
        return array.ctypes.data

    def compile(self, variant: Variant) -> tuple[Callable[..., None], DType]:
        """With the record in which it takes its numbers."""
        record = record_of([parameter.dtype for parameter in variant.parameters])
        return load(variant.key, lambda: self.source(variant), self._processor, len(variant.layouts)), record

    def prepare(self, compiled: Any, launch: Launch) -> Callable[[Sequence[Any], Sequence[int], int | None], None]:
        function, record = compiled
        numbers = np.array(tuple(launch.numbers), record).tobytes()
        blocks, shared_bytes = launch.blocks, launch.shared_bytes
        most_workers = max(1, min(blocks, launch.elements // _ELEMENTS_FOR_A_WORKER))

        def run(arrays: Sequence[Any], addresses: Sequence[int], jobs: int | None) -> None:
            count = min(most_workers, jobs or workers.usable_cores())
            next_block = ctypes.byref(ctypes.c_int64())
            batch = -(-blocks // (count * _BATCHES_FOR_A_WORKER))

            # A helper holds the arrays, since an interrupted caller may let go of them before it has finished.
            def work(held: Sequence[Any] = arrays) -> None:
                function(numbers, workers.scratch(shared_bytes), next_block, blocks, batch, *addresses)

            work() if count == 1 else workers.run_together(work, count)

        return run
