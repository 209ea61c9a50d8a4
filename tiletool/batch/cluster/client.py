"""The connection to a Dask scheduler, and calls on its workers."""

import contextlib
import itertools
import logging
import os
import pickle
import queue
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any, TypeVar

from tiletool.batch.cluster import worker
from tiletool.batch.workers import Share
from tiletool.errors import InputError, UsageError
from tiletool.runtime.execution import Execution

T = TypeVar("T")
R = TypeVar("R")

_PATIENCE = 4  # seconds, for the scheduler to answer
_RECOUNT = 5  # seconds between looks at the number of workers, which may come and go
_CALLS_PER_SLOT = 3  # submitted at a time, so that no worker waits for this process


class WorkerDied(InputError):
    """The call was tried on several workers, and each died."""


class Cluster(contextlib.AbstractContextManager["Cluster"]):
    def __init__(self, address: str, execution: Execution) -> None:
        """`execution` has the threads of each call, and the memory of each worker process."""
        self.address, self._client, self._execution = address, _connected(address), execution
        self._run, self._numbers = worker.Run(os.urandom(8).hex(), version("tiletool")), itertools.count()
        self._slots, self._counted = 0, 0.0

    @property
    def slots(self) -> int:
        """How many calls run at once."""
        if not self._slots or time.monotonic() > self._counted + _RECOUNT:
            with self._blamed():
                self._slots, self._counted = sum(self._client.nthreads().values()), time.monotonic()
        return self._slots

    def common_device(self) -> str:
        """The GPU, if every worker would take its own."""
        with self._blamed():
            # A worker that dies meanwhile has no say.
            devices = set(self._client.run(worker.own_device, self._execution, on_error="ignore").values())
        return devices.pop() if len(devices) == 1 else "cpu"

    def calls(
        self, function: Callable[[Share, T], R], items: Iterable[T], in_order: bool, device: str | None = None
    ) -> Iterator[tuple[T, Callable[[], R]]]:
        """Each item with a way to fetch its result. Only a few are under way at once, however many there are."""
        execution = pickle.dumps(replace(self._execution, device=device or self._execution.device))
        waiting, pending = iter(items), dict[Any, T]()
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        while True:
            for item in itertools.islice(waiting, max(0, _CALLS_PER_SLOT * max(1, self.slots) - len(pending))):
                key, call = f"tiletool-{self._run.name}-{next(self._numbers)}", pickle.dumps((function, item))
                with self._blamed():
                    future = self._client.submit(worker.call, self._run, execution, call, key=key)
                pending[future] = item
                if not in_order:
                    future.add_done_callback(finished.put)
            if not pending:
                return
            future = next(iter(pending)) if in_order else finished.get()
            yield pending.pop(future), partial(self._result, future)

    def __exit__(self, error: object, *_: object) -> None:
        """Calls that have started cannot be cancelled, so an unfinished run tells the workers to give them up."""

        def leave() -> None:
            with contextlib.suppress(Exception):
                if error is not None:
                    self._client.run(worker.abandon, self._run, on_error="ignore")
                self._client.close()

        leaving = threading.Thread(target=leave, daemon=True)
        leaving.start()
        leaving.join(_PATIENCE)

    def _result(self, future: Any) -> Any:
        with self._blamed():
            return pickle.loads(future.result())

    @contextlib.contextmanager
    def _blamed(self) -> Iterator[None]:
        from distributed import CancelledError, KilledWorker

        try:
            yield
        except (InputError, UsageError, MemoryError):
            raise
        except KilledWorker:
            raise WorkerDied(
                "every worker that tried it died. Give the workers more memory, or lower --memory."
            ) from None
        except Exception as error:
            # The scheduler cancels a run's calls only when it goes away or restarts.
            if self._client.status != "running" or isinstance(error, CancelledError):
                raise UsageError(f"the scheduler at {self.address} is gone. Run again with --resume.") from None
            raise UsageError(
                f"the cluster at {self.address} failed ({type(error).__name__}: {error}). "
                "Its scheduler and workers need the same tiletool and the same files as this command."
            ) from None


def _connected(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask distributed. Install tiletool with its extra `dask`.") from None
    # Its log lines and warnings would stand between this command's one-line messages.
    logging.disable(logging.CRITICAL)
    warnings.filterwarnings("ignore", module="distributed")
    if not address:  # Dask would start a cluster of its own
        raise UsageError("--scheduler is empty. Give the address that `dask scheduler` prints.")
    try:
        client: Any = distributed.Client
        return client(address, timeout=_PATIENCE, set_as_default=False)
    except Exception as error:
        cause = "nothing there answers as one" if isinstance(error, OSError) else str(error)
        raise UsageError(
            f"cannot reach a Dask scheduler at {address}: {cause}. Give the address that `dask scheduler` prints."
        ) from None
