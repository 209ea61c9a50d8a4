"""Where the arrays of a launch live: on the host, or on a GPU."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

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

    def settle(self) -> None:
        """Wait for what has been launched, so that other threads may read its results."""

    @contextmanager
    def filling(self, out: Any) -> Iterator[Any]:
        """A C-ordered array for kernels to write, whose values are then in `out`."""
        is_in_place = self._can_write(out)
        yield (array := out if is_in_place else self.empty(out.shape, out.dtype.newbyteorder("=")))
        if not is_in_place:
            self.download(array, out)

    def _can_write(self, out: Any) -> bool:
        return bool(out.flags.c_contiguous and out.flags.aligned and out.dtype.isnative)


class _Gpu(Device):
    """Work on arrays that are there already joins the caller's stream, and work for the host has its own."""

    def __init__(self, name: str, is_resident: bool) -> None:
        from tile_engine import open_gpu

        try:
            self.gpu = open_gpu(gpu_index(name))
        except DeviceError as error:
            raise UsageError(str(error)) from error
        self._name, self.is_resident = name, is_resident

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with self.gpu.following_caller() if self.is_resident else self.gpu.own_stream():
                yield
        except MemoryError:
            raise InputError(f"{self._name} has too little free memory. Use the CPU, or free some.") from None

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

    def settle(self) -> None:
        self.gpu.synchronize()

    def _can_write(self, out: Any) -> bool:
        return self.is_resident and bool(out.flags.c_contiguous)


_HOST = Device()


def device_named(name: str, is_resident: bool = False) -> Device:
    """With `is_resident`, the results are to stay on a GPU."""
    return _HOST if name == "cpu" else _Gpu(name, is_resident)


def room_on(name: str, wanted: int) -> int:
    with (device := device_named(name)).active():
        return device.room(wanted)


def gpu_index(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def as_count(result: Any) -> int:
    """A kernel's one whole number, from wherever it ran."""
    return int(result if isinstance(result, np.ndarray) else result.get())
