"""Threads that share a list of work and a memory budget. Codecs and kernels release the GIL."""

import contextlib
import itertools
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

from tiletool.batch.jobs import Advance
from tiletool.batch.staging import Staging
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Helpers

T = TypeVar("T")

_SIGNAL_DELAY = 0.1  # seconds; a signal that lands on a worker does not wake the main thread
_LEAST_SHARE = 64 << 20  # Smaller pieces are slow, so workers rather take turns with this much.


class Share(NamedTuple):
    """What one worker may use, and how it speaks before a job has ended."""

    execution: Execution
    reserved: Callable[[int], contextlib.AbstractContextManager[None]]  # so many bytes of the common budget
    staging: Staging
    helpers: Callable[[str | None], Helpers | None] = lambda _: None  # for the tensor of this name
    advance: Advance = lambda *_: None
    print_line: Callable[[str], None] | None = None  # None if lines wait in the outcome

    @classmethod
    def among(cls, workers: int, execution: Execution) -> "Share":
        memory = max(execution.memory // workers, min(execution.memory, _LEAST_SHARE))
        own = replace(execution, jobs=execution.jobs // workers, memory=memory)
        return cls(own, MemoryBudget(execution.memory).reserved, Staging())


@contextlib.contextmanager
def shared_among(workers: int, execution: Execution) -> Iterator[Share]:
    share = Share.among(workers, execution)
    try:
        yield share
    finally:
        share.staging.abandon()


def run_each(items: Iterable[T], work: Callable[[T], None], workers: int) -> None:
    """Call `work` on every item. An exception, there or from a signal, is raised without waiting for the others.

    Each worker fetches its own next item: there are no futures, and the main thread sleeps throughout.
    """
    waiting, taking, ended = iter(items), threading.Lock(), threading.Event()
    endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def drain() -> None:
        try:
            while not ended.is_set():
                with taking:
                    taken = list(itertools.islice(waiting, 1))
                if not taken:
                    break
                work(taken.pop())
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    try:
        for _ in range(workers):
            threading.Thread(target=drain, daemon=True).start()
        while workers:
            with contextlib.suppress(queue.Empty):
                if error := endings.get(timeout=_SIGNAL_DELAY):
                    raise error
                workers -= 1
    finally:
        ended.set()


class MemoryBudget:
    """Holds workers back while others have the memory. A request for more than all of it runs alone."""

    def __init__(self, size: int) -> None:
        self._size = self._free = size
        self._released = threading.Condition()
        self._turn = threading.Lock()  # keeps small requests from overtaking a large one for ever

    @contextlib.contextmanager
    def reserved(self, size: int) -> Iterator[None]:
        size = min(size, self._size)
        with self._turn, self._released:
            while self._free < size:
                self._released.wait()
            self._free -= size
        try:
            yield
        finally:
            with self._released:
                self._free += size
                self._released.notify()


class Sequencer:
    """Runs numbered actions one at a time, from 0 up, in whatever order they are handed in."""

    def __init__(self, memory: int) -> None:
        self._free = memory
        self._next = 0
        self._waiting: dict[int, tuple[Callable[[], None], int]] = {}
        self._advanced = threading.Condition()

    def hand_in(self, number: int, action: Callable[[], None], size: int) -> None:
        """`action` holds `size` bytes until its turn. The caller waits for that only if too much is held."""
        with self._advanced:
            self._waiting[number] = action, size
            self._free -= size
            while self._next in self._waiting:
                action, size = self._waiting.pop(self._next)
                action()
                self._free += size
                self._next += 1
                self._advanced.notify_all()
            while self._free < 0 and number in self._waiting:
                self._advanced.wait()
