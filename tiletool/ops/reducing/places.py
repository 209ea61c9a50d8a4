"""Where a reduction's working arrays live: on the host, or on a GPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol

import numpy as np

from tile_engine.expr import DType
from tiletool.errors import InputError
from tiletool.ops.execution import gpu_index

_LEAST_GPU_BYTES = 64 << 10


class Place(Protocol):
    def active(self) -> AbstractContextManager[None]:
        """Every other call, and every launch, is made inside."""

    def empty(self, count: int, dtype: DType) -> Any: ...

    def brought_in(self, samples: Any) -> Any: ...

    def handed_out(self, array: Any) -> Any: ...

    def room(self, wanted: int) -> int:
        """How many of these bytes can be had."""


class Host:
    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    def empty(self, count: int, dtype: DType) -> Any:
        return np.empty(count, dtype)

    def brought_in(self, samples: Any) -> Any:
        return samples

    def handed_out(self, array: Any) -> Any:
        return array

    def room(self, wanted: int) -> int:
        return wanted


class OnGpu:
    """The samples and the results are the host's, unless they are `resident`. Then work joins the caller's stream."""

    def __init__(self, device: str, resident: bool = False) -> None:
        from tile_engine.cuda.gpu import open_gpu

        self._device, self._gpu, self._resident = device, open_gpu(gpu_index(device)), resident

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with self._gpu.following_caller() if self._resident else self._gpu.own_stream():
                yield
        except MemoryError:
            raise InputError(f"{self._device} has too little free memory. Use the CPU, or free some.") from None

    def empty(self, count: int, dtype: DType) -> Any:
        return self._gpu.empty([count], dtype)

    def brought_in(self, samples: Any) -> Any:
        return samples if self._resident else self._gpu.upload(samples)

    def handed_out(self, array: Any) -> Any:
        if self._resident:
            return array
        self._gpu.download(array, on_host := np.empty(array.shape, array.dtype))
        return on_host

    def room(self, wanted: int) -> int:
        # Found out beforehand, since a pipe cannot be read again. CuPy's pool keeps the block for the arrays to come.
        while True:
            try:
                self._gpu.empty([wanted], np.uint8)
            except MemoryError:
                if (wanted := wanted // 2) < _LEAST_GPU_BYTES:
                    raise
            else:
                return wanted


def place_on(device: str) -> Place:
    """For samples and results that are the host's."""
    return Host() if device == "cpu" else OnGpu(device)
