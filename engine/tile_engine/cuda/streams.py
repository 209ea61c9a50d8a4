"""Which stream a thread's work goes to, and what must stay alive until that work is done."""

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from tile_engine.errors import DeviceError

# CuPy is optional and untyped, so these names only document.
DeviceArray: TypeAlias = Any
Event: TypeAlias = Any
Stream: TypeAlias = Any

_OUT_OF_MEMORY = 2  # The same status in the driver's API and the runtime's.


class _ThreadStreams(threading.local):
    own: Stream | None = None
    followed: Stream | None = None


class Streams:
    """One non-blocking stream per host thread, on one GPU."""

    def __init__(self, cupy: Any, index: int) -> None:
        self._cuda = cupy.cuda
        self._index = index
        self._thread = _ThreadStreams()
        self._home_by_address: dict[int, Stream] = {}
        self._held: list[tuple[Event, object]] = []
        self._held_lock = threading.Lock()

    @contextmanager
    def current(self) -> Iterator[Stream]:
        """Make this GPU and this thread's stream current. Every CuPy call is made inside."""
        # A Device object keeps a stack of earlier devices, so threads cannot share one.
        with self._translating_errors(), self._cuda.Device(self._index), self._chosen_stream() as stream:
            yield stream

    @contextmanager
    def own(self) -> Iterator[None]:
        with self.current() as stream:
            pass
        with self._cuda.Device(self._index), stream:  # Errors of the caller's own pass through untranslated.
            yield

    @contextmanager
    def following_caller(self) -> Iterator[None]:
        previous = self._thread.followed
        self._thread.followed = self._cuda.get_current_stream(self._index)
        try:
            yield
        finally:
            self._thread.followed = previous

    def mark(self, stream: Stream, holding: object = None) -> Event:
        """An event after all that `stream` has been given. `holding` stays alive until it has passed."""
        # A blocking event sleeps where the default spins, which leaves the core to the codecs.
        event = stream.record(self._cuda.Event(block=True, disable_timing=True))
        self.release_finished()
        if holding is not None:
            with self._held_lock:
                self._held.append((event, holding))
        return event

    def release_finished(self) -> None:
        with self._held_lock:
            self._held = [(event, holding) for event, holding in self._held if not event.done]

    def note_allocation(self, array: DeviceArray, stream: Stream) -> None:
        address = array.data.mem.ptr
        self._home_by_address[address] = stream
        weakref.finalize(array, self._home_by_address.pop, address, None)

    def hold_borrowed(self, arrays: Iterable[DeviceArray], stream: Stream) -> None:
        """Keep other streams' arrays alive for the work just given to `stream`.

        CuPy's pool gives a freed array straight back to the stream it was made on, without waiting for any other.
        """
        if borrowed := [array for array in arrays if self._home_by_address.get(array.data.mem.ptr, stream) != stream]:
            self.mark(stream, holding=borrowed)

    def _chosen_stream(self) -> Stream:
        if self._thread.followed is not None:
            return self._thread.followed
        if self._thread.own is None:
            self._thread.own = self._cuda.Stream(non_blocking=True)
        return self._thread.own

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, self._cuda.compiler.CompileException) as error:
            # Only the device pool raises MemoryError itself; pinned memory and module loads report a status.
            if getattr(error, "status", None) == _OUT_OF_MEMORY:
                raise MemoryError(f"cuda:{self._index} is out of memory: {error}") from error
            raise DeviceError(f"cuda:{self._index} failed: {error}") from error
