"""One GPU, through CuPy: its limits, its memory and its loaded kernels."""

import importlib
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from numpy.typing import DTypeLike, NDArray

from tile_engine.cuda import nvrtc, transfers
from tile_engine.cuda.activation import Activation, DeviceArray, Stream
from tile_engine.cuda.driver import query_driver, why_no_gpu
from tile_engine.errors import DeviceError, EngineError

_timed: ContextVar[list[tuple[transfers.Event, transfers.Event]] | None] = ContextVar("timed", default=None)


class _PerThread(threading.local):
    stream: Stream | None = None


class _ForeignStream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class Gpu:
    """Safe to share between threads. Work goes to CuPy's current stream, to which its new arrays belong.

    A lack of memory raises MemoryError and any other fault DeviceError, often from a later call than its cause.
    """

    def __init__(self, cupy: Any, index: int) -> None:
        self._cupy, self._cuda, self.index = cupy, cupy.cuda, index
        self._transfers = transfers.Transfers(cupy.cuda)
        self._thread = _PerThread()
        self._functions: dict[tuple[str, str], Any] = {}
        self._loading = threading.Lock()
        with self.active():
            self._cuda.runtime.setDevice(index)  # This makes the context, for which there may be no room.
            properties = self._cuda.runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.architecture = f"sm_{properties['major']}{properties['minor']}"
        self.shared_limit: int = properties["sharedMemPerBlockOptin"]
        self.identity = (
            f"{self.name}, driver for CUDA {_dotted(query_driver().version)}, "
            f"NVRTC {_dotted(nvrtc.nvrtc_version())}, CuPy {cupy.__version__}"
        )

    def active(self, stream: Stream | None = None) -> Activation:
        """Inside, this GPU is CuPy's current one, and so is `stream` if it is given."""
        return Activation(self._cuda, self.index, stream, self._transfers.release_finished)

    def current_stream(self) -> Stream:
        return self._cuda.get_current_stream(self.index)

    def own_stream(self) -> Stream:
        """This thread's. It waits for no other, so that threads overlap their work."""
        if self._thread.stream is None:
            with self.active():
                self._thread.stream = self._cuda.Stream(non_blocking=True)
        return self._thread.stream

    def stream_at(self, handle: int) -> Stream:
        """One of another library's."""
        return self._cuda.Stream.from_external(_ForeignStream(handle))

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> DeviceArray:
        with self.active():
            return self._cupy.empty(tuple(shape), dtype)

    def upload(self, source: NDArray[Any], row_multiple: int = 1) -> DeviceArray:
        """A C-ordered copy of any view. Does not wait for the GPU, yet `source` may be changed at once.

        Rows start at multiples of `row_multiple` elements, so that each can be read with aligned loads.
        """
        shape = source.shape
        if row_multiple > 1 and source.size and shape[-1] * source.itemsize <= transfers.CHUNK_BYTES:
            shape = (*shape[:-1], -(-shape[-1] // row_multiple) * row_multiple)
        with self.active():
            self._transfers.to_device(source, array := self._cupy.empty(shape, source.dtype.newbyteorder("=")))
        return array if shape == source.shape else array[..., : source.shape[-1]]

    def download(self, array: DeviceArray, out: NDArray[Any]) -> None:
        """Copy into any view of the same shape and type, after the stream's earlier work."""
        if array.shape != out.shape or array.dtype != out.dtype.newbyteorder("="):
            raise EngineError(f"cannot download {array.dtype} {array.shape} into {out.dtype} {out.shape}")
        if array.device.id != self.index:
            raise EngineError(f"cannot download from cuda:{self.index} an array that is on cuda:{array.device.id}")
        with self.active():
            self._transfers.to_host(self._cupy.ascontiguousarray(array), out)

    def synchronize(self) -> None:
        """Wait for the stream's work."""
        with self.active():
            self._transfers.mark().synchronize()
            self._transfers.release_finished()

    @contextmanager
    def timing(self) -> Iterator[list[float]]:
        """Yields a list that, on exit, has the seconds that each launch in this context took on the GPU."""
        seconds: list[float] = []
        events: list[tuple[transfers.Event, transfers.Event]] = []
        token = _timed.set(events)
        try:
            yield seconds
        finally:
            _timed.reset(token)
        with self.active():
            for start, stop in events:
                stop.synchronize()
                seconds.append(self._cuda.get_elapsed_time(start, stop) / 1e3)

    def enqueue(self, function: Any, blocks: int, threads: int, shared_bytes: int, values: tuple[Any, ...]) -> None:
        """Start a kernel. CuPy checks none of these, so only `launch.py` calls this."""
        with self.active():
            if (timed := _timed.get()) is not None:
                timed.append(events := (self._cuda.Event(), self._cuda.Event()))
                events[0].record()
            function((blocks,), (threads,), values, shared_mem=shared_bytes)
            if timed is not None:
                events[1].record()

    def function(self, name: str, source: str) -> Any:
        with self._loading:
            if (name, source) not in self._functions:
                image = nvrtc.cached_cubin(source, self.architecture)
                with self.active():
                    module = self._cuda.Module()
                    module.load(image)
                    function = module.get_function(name)
                    # Past 48 KB a kernel must opt in. This only lifts the ceiling, so once serves every launch.
                    ceiling = self._cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                    self._cuda.driver.funcSetAttribute(function.ptr, ceiling, self.shared_limit)
                self._functions[name, source] = function
            return self._functions[name, source]


_opened: dict[int, Gpu] = {}
_opening = threading.Lock()


def open_gpu(index: int) -> Gpu:
    """The one Gpu with this index. Raises DeviceError, saying what is missing, or MemoryError if it is full."""
    if (gpu := _opened.get(index)) is not None:
        return gpu
    if reason := why_no_gpu(index):
        raise DeviceError(f"cannot use cuda:{index}: {reason}")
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
