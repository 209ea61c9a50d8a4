"""Makes a GPU and a stream CuPy's current ones for a while, and turns CuPy's errors into the engine's."""

from collections.abc import Callable
from typing import Any, TypeAlias

from tile_engine.errors import DeviceError

# CuPy is optional and untyped, so these names only document.
DeviceArray: TypeAlias = Any
Stream: TypeAlias = Any

_OUT_OF_MEMORY = 2  # The same status in the driver's API and the runtime's.


class Activation:
    """CuPy's own `with` blocks will not do. A stream's ends on the default stream, though the caller has called `use`
    on another, and a device's ends by opening a context on GPU 0.
    """

    def __init__(self, cuda: Any, index: int, stream: Stream | None, on_fault: Callable[[], None]) -> None:
        self._cuda, self._index, self._stream, self._on_fault = cuda, index, stream, on_fault
        self._earlier_context: int | None = None
        self._earlier_stream: Stream | None = None

    def __enter__(self) -> None:
        cuda = self._cuda
        try:
            if cuda.runtime.getDevice() != self._index:
                context = cuda.driver.ctxGetCurrent()
                cuda.runtime.setDevice(self._index)
                self._earlier_context = context
            if self._stream is not None:
                self._earlier_stream = cuda.get_current_stream(self._index)
                self._stream.use()
        except RuntimeError as error:
            self.__exit__(None, error, None)
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        cuda = self._cuda
        if self._earlier_stream is not None:
            self._earlier_stream.use()
        if self._earlier_context is not None:
            cuda.driver.ctxSetCurrent(self._earlier_context)
            # Should the runtime still name this GPU on a thread that had none, CuPy would launch with no context.
            if not self._earlier_context and cuda.runtime.getDevice() == self._index:
                cuda.runtime.setDevice(self._index)
        if error and isinstance(
            error, cuda.runtime.CUDARuntimeError | cuda.driver.CUDADriverError | cuda.compiler.CompileException
        ):
            self._on_fault()
            # Only the device's pool raises MemoryError itself. Contexts, pinned memory and modules report a status.
            if getattr(error, "status", None) == _OUT_OF_MEMORY:
                raise MemoryError(f"cuda:{self._index} is out of memory: {error}") from error
            raise DeviceError(f"cuda:{self._index} failed: {error}") from error
