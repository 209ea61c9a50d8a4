"""One GPU, through CuPy: its limits, its memory and its loaded kernels."""

import importlib
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from numpy.typing import DTypeLike, NDArray

from tile_engine.cuda import nvrtc
from tile_engine.cuda.driver import gpu_count, query_driver, why_no_gpu
from tile_engine.cuda.streams import DeviceArray, Streams
from tile_engine.cuda.transfers import CHUNK_BYTES, copy_to_device, copy_to_host
from tile_engine.errors import DeviceError, EngineError


class Gpu:
    """Safe to share between threads. Each thread's work runs in order, on a stream of its own.

    An array may pass to another thread once its maker has called `synchronize`. A lack of memory raises MemoryError
    and any other fault DeviceError, often from a later call than the one that caused it.
    """

    def __init__(self, cupy: Any, index: int) -> None:
        self._cupy = cupy
        self._streams = Streams(cupy, index)
        self._functions: dict[tuple[str, str], Any] = {}
        self._loading = threading.Lock()
        with self._streams.current():
            properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.index = index
        self.name: str = properties["name"].decode()
        self.architecture = f"sm_{properties['major']}{properties['minor']}"
        self.shared_limit: int = properties["sharedMemPerBlockOptin"]
        self.identity = (
            f"{self.name}, driver for CUDA {_dotted(query_driver().version)}, "
            f"NVRTC {_dotted(nvrtc.nvrtc_version())}, CuPy {cupy.__version__}"
        )

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> DeviceArray:
        with self._streams.current() as stream:
            array = self._cupy.empty(tuple(shape), dtype)
            self._streams.note_allocation(array, stream)
        return array

    def upload(self, source: NDArray[Any], row_multiple: int = 1) -> DeviceArray:
        """A C-ordered copy of any view. Does not wait for the GPU, yet `source` may be changed at once.

        Rows start at multiples of `row_multiple` elements, so that each can be read with aligned loads.
        """
        dtype = source.dtype.newbyteorder("=")
        if row_multiple == 1 or not source.size or source[(0,) * (source.ndim - 1)].nbytes > CHUNK_BYTES:
            copy_to_device(self._cupy, self._streams, source, array := self.empty(source.shape, dtype))
            return array
        *outer, row = source.shape
        padded = self.empty((*outer, -(-row // row_multiple) * row_multiple), dtype)
        copy_to_device(self._cupy, self._streams, source, padded)
        return padded[..., :row]

    def download(self, array: DeviceArray, out: NDArray[Any]) -> None:
        """Copy into any view of the same shape and type, after this thread's earlier work."""
        if array.shape != out.shape or array.dtype != out.dtype.newbyteorder("="):
            raise EngineError(f"cannot download {array.dtype} {array.shape} into {out.dtype} {out.shape}")
        if array.device.id != self.index:
            raise EngineError(f"cannot download from cuda:{self.index} an array that is on cuda:{array.device.id}")
        with self._streams.current():
            packed = self._cupy.ascontiguousarray(array)
        copy_to_host(self._cupy, self._streams, packed, out)

    def synchronize(self) -> None:
        """Wait for this thread's work."""
        with self._streams.current() as stream:
            self._streams.mark(stream).synchronize()
            self._streams.release_finished()

    def following_caller(self) -> AbstractContextManager[None]:
        """Inside, this thread's work goes to its current CuPy stream, in order with the caller's own CuPy calls."""
        return self._streams.following_caller()

    def own_stream(self) -> AbstractContextManager[None]:
        """Inside, this GPU and this thread's stream are CuPy's current ones, so that threads overlap their work."""
        return self._streams.own()

    def enqueue(
        self, name: str, source: str, blocks: int, threads: int, shared_bytes: int, values: Sequence[Any]
    ) -> None:
        """Start a kernel. CuPy checks none of these, so only `launch` calls this."""
        function = self._functions.get((name, source)) or self._load(name, source)
        with self._streams.current() as stream:
            function((blocks,), (threads,), tuple(values), shared_mem=shared_bytes, stream=stream)
            self._streams.hold_borrowed(filter(is_device_array, values), stream)

    def _load(self, name: str, source: str) -> Any:
        with self._loading:
            if (name, source) not in self._functions:
                image = nvrtc.cached_cubin(source, self.architecture)
                with self._streams.current():
                    module = self._cupy.cuda.Module()
                    module.load(image)
                    function = module.get_function(name)
                    # Past 48 KB a kernel must opt in. This only lifts the ceiling, so once serves every launch.
                    driver = self._cupy.cuda.driver
                    ceiling = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                    driver.funcSetAttribute(function.ptr, ceiling, self.shared_limit)
                self._functions[name, source] = function
            return self._functions[name, source]


_opened: dict[int, Gpu] = {}
_opening = threading.Lock()


def open_gpu(index: int) -> Gpu:
    """The one Gpu with this index. Raises DeviceError, saying what is missing."""
    if reason := why_no_gpu():
        raise DeviceError(f"cannot use cuda:{index}: {reason}")
    if index not in range(count := gpu_count()):
        raise DeviceError(f"there is no cuda:{index}: this machine has {', '.join(f'cuda:{n}' for n in range(count))}")
    # Two objects for one GPU would give a thread two unordered streams.
    with _opening:
        if index not in _opened:
            _opened[index] = Gpu(_import_cupy(), index)
        return _opened[index]


def is_device_array(value: object) -> bool:
    # Whoever holds a CuPy array has imported CuPy. Another thread may be halfway through doing so.
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def _import_cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except (ImportError, OSError, RuntimeError) as error:  # OSError: the import makes CuPy's cache folder.
        raise DeviceError(f"CuPy is installed but does not load: {error}") from error


def _dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))
