"""Where the arrays of a launch live: on the host, or on a GPU."""

import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

import tile_engine
from tile_engine import DeviceError
from tiletool.errors import InputError, UsageError
from tiletool.tensor.sample_types import DType

_LEAST_GPU_BYTES = 64 << 10


class Device:
    """The host. Every other call, and every launch, is made inside `active`."""

    is_resident = False  # whether the caller's own arrays are on a GPU

    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    def empty(self, shape: Sequence[int], dtype: DType) -> Any:
        return np.empty(shape, dtype)

    def upload(self, samples: Any, row_multiple: int = 1) -> Any:
        """Samples with gaps between them are copied, which beats gathering them."""
        is_dense = samples.strides[-1] == samples.itemsize and samples.dtype.isnative and samples.flags.aligned
        return samples if is_dense else samples.astype(samples.dtype.newbyteorder("="), order="C")

    def download(self, array: Any, out: Any = None) -> Any:
        """Where the caller's arrays are: in `out`, if that is given."""
        if out is not None:
            out[...] = array
        return array if out is None else out

    def room(self, wanted: int) -> int:
        """How many of these bytes can be had."""
        return wanted

    @property
    def queue(self) -> Hashable:
        """Names the launches that run in order with this thread's, and so can read their results without a wait."""
        return None

    def filling(self, out: Any) -> AbstractContextManager[Any]:
        """A C-ordered array for kernels to write, whose values are then in `out`."""
        return nullcontext(out) if self._can_write(out) else self._filling_a_copy(out)

    @contextmanager
    def _filling_a_copy(self, out: Any) -> Iterator[Any]:
        yield (array := self.empty(out.shape, out.dtype.newbyteorder("=")))
        self.download(array, out)

    def _can_write(self, out: Any) -> bool:
        return bool(out.flags.c_contiguous and out.flags.aligned and out.dtype.isnative)


class _Gpu(Device):
    """Work on arrays that are there already joins the caller's stream, and work for the host has its own."""

    def __init__(self, name: str, is_resident: bool) -> None:
        self.gpu, self._name, self.is_resident = opened_gpu(name), name, is_resident

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with self.gpu.active(None if self.is_resident else self.gpu.own_stream()):
                yield
        except MemoryError:
            raise _too_full(self._name) from None

    def empty(self, shape: Sequence[int], dtype: DType) -> Any:
        return self.gpu.empty(shape, dtype)

    def upload(self, samples: Any, row_multiple: int = 1) -> Any:
        return self.gpu.upload(samples, row_multiple) if isinstance(samples, np.ndarray) else samples

    def download(self, array: Any, out: Any = None) -> Any:
        if self.is_resident:
            return super().download(array, out)
        self.gpu.download(array, out := np.empty(array.shape, array.dtype) if out is None else out)
        return out

    def room(self, wanted: int) -> int:
        # Found out beforehand, since a pipe cannot be read again. CuPy's pool keeps the block for the arrays to come.
        while True:
            try:
                self.gpu.empty([wanted], np.uint8)
            except MemoryError:
                if (wanted := wanted // 2) < _LEAST_GPU_BYTES:
                    raise
            else:
                return wanted

    @property
    def queue(self) -> Hashable:
        return self.gpu.current_stream(), threading.get_ident()  # One handle stands for each thread's default stream.

    def _can_write(self, out: Any) -> bool:
        return self.is_resident and bool(out.flags.c_contiguous)


_HOST = Device()


def device_named(name: str, is_resident: bool = False) -> Device:
    """With `is_resident`, the results are to stay on a GPU."""
    return _HOST if name == "cpu" else _Gpu(name, is_resident)


def room_on(name: str, wanted: int) -> int:
    with (device := device_named(name)).active():
        return device.room(wanted)


def opened_gpu(name: str) -> Any:
    try:
        return tile_engine.open_gpu(gpu_index(name))
    except DeviceError as error:
        raise UsageError(str(error)) from error
    except MemoryError:
        raise _too_full(name) from None


def _too_full(name: str) -> InputError:
    return InputError(f"{name} has too little free memory. Use the CPU, or free some.")


def gpu_index(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def on_host(result: Any) -> Any:
    """A kernel's result, from wherever it ran."""
    return result if isinstance(result, np.ndarray | np.generic) else result.get()
