"""Worker processes. Each has an interpreter lock of its own, and a codec that crashes takes only one file along.

A worker only reads and writes files. Whatever is printed, counted or recorded goes to the command as a message.
"""

import contextlib
import gc
import importlib
import os
import pickle
import queue
import signal
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

from tiletool.batch.jobs import Job
from tiletool.batch.outcomes import Outcome
from tiletool.batch.staging import Staging
from tiletool.batch.task import Task
from tiletool.batch.workers import Share
from tiletool.errors import UsageError
from tiletool.runtime.execution import Execution
from tiletool.runtime.heap import return_freed_memory

_STOPPING = {signal.SIGINT, signal.SIGTERM}
_LEAST_ALLOWANCE, _MOST_ALLOWANCE = 4 << 20, 64 << 20
_WORKER_BYTES = 26 << 20  # of an idle worker that has compiled kernels
_FREE_WORKERS = 5  # which fit in what is promised beyond --memory


class Staff(NamedTuple):
    workers: int
    allowance: int  # the bytes that each may use without asking, and keep from file to file
    execution: Execution  # with the memory that is left for them to share


def affordable(workers: int, execution: Execution) -> Staff:
    """As many of the workers as half of the memory pays for. An eighth of it is for their allowances."""
    workers = min(workers, _FREE_WORKERS + execution.memory // 2 // _WORKER_BYTES)
    allowance = min(execution.memory // 8 // workers, _MOST_ALLOWANCE)
    spent = max(0, workers - _FREE_WORKERS) * _WORKER_BYTES + workers * allowance
    return Staff(workers, max(allowance, _LEAST_ALLOWANCE), replace(execution, memory=execution.memory - spent))


class _Channel:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb")

    def send(self, *message: Any) -> None:
        self._outgoing.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        self._outgoing.flush()

    def receive(self) -> Any:
        return pickle.load(self._incoming)

    @contextlib.contextmanager
    def reserved(self, allowance: int, size: int) -> Iterator[None]:
        """In a worker, this stands for the command's budget."""
        with contextlib.ExitStack() as stack:
            if size > allowance:
                self.send("reserve", size)
                self.receive()
                stack.callback(return_freed_memory)  # which the budget is about to give to another
            yield


class Processes:
    def __init__(self, task: Task, share: Share, count: int, allowance: int) -> None:
        self._task, self._share, self._allowance = task, share, allowance
        self._forking, self._running = threading.Lock(), set[int]()
        self._lifeline, self._held_end = os.pipe()  # which the kernel closes however the command ends
        self._idle: queue.SimpleQueue[tuple[int, _Channel]] = queue.SimpleQueue()
        if count > _FREE_WORKERS:
            importlib.import_module("llvmlite.binding")  # once, so that the workers share its pages
        gc.freeze()  # or each worker's collector would touch, and so copy, every page
        try:
            for _ in range(count):
                self._idle.put(self._forked())
        except OSError as error:
            self.close()
            raise UsageError(f"cannot start {count} workers: {error.strerror}. Lower --jobs.") from None

    def perform(self, handful: list[list[Job]]) -> Iterator[list[Outcome]]:
        """Each family's outcomes, from the next idle worker."""
        (process, channel), is_told = self._idle.get(), False
        for number, family in enumerate(handful):
            try:
                if not is_told:
                    channel.send(*handful[number:])
                outcomes, is_told = self._outcomes(channel), True
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                cause = self._cause_of_death(process)
                outcomes = [Outcome(job, errors=[cause]) for job in family]
                (process, channel), is_told = self._forked(), False
            yield outcomes
        self._idle.put((process, channel))

    def close(self) -> None:
        self._forking.acquire()  # for good: a thread that finds its worker dead must not start another
        for process in self._running:
            os.kill(process, signal.SIGKILL)
        for process in self._running:
            os.waitpid(process, 0)

    def _outcomes(self, channel: _Channel) -> list[Outcome]:
        with contextlib.ExitStack() as reservation:
            while True:
                match channel.receive():
                    case "reserve", size:
                        reservation.close()
                        reservation.enter_context(self._share.reserved(size))
                        channel.send()
                    case "advance", job, fraction:
                        self._share.advance(job, fraction)
                    case "print", line if self._share.print_line:
                        self._share.print_line(line)
                    case "raise", error:
                        raise error
                    case "done", outcomes:
                        return list(outcomes)

    def _cause_of_death(self, process: int) -> str:
        with self._forking:
            self._running.remove(process)
            status = os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])
        if status == -signal.SIGKILL:
            return "its worker was killed, perhaps for lack of memory. Lower --memory or --jobs."
        return f"its worker crashed ({signal.strsignal(-status) if status < 0 else status}). The file may be damaged."

    def _forked(self) -> tuple[int, _Channel]:
        with self._forking:
            (orders, to_worker), (from_worker, answers) = os.pipe(), os.pipe()
            # They stay blocked in the worker, since only the command decides when to stop.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING)
            if not (process := os.fork()):
                self._serve(_Channel(orders, answers))
            self._running.add(process)
            os.close(orders)
            os.close(answers)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return process, _Channel(from_worker, to_worker)

    def _serve(self, channel: _Channel) -> NoReturn:
        def end_with_the_command() -> None:
            os.read(self._lifeline, 1)
            share.staging.abandon()
            os._exit(1)

        try:
            os.close(self._held_end)
            share = self._share._replace(
                reserved=partial(channel.reserved, self._allowance),
                staging=Staging(),
                advance=lambda job, fraction: channel.send("advance", job, fraction),
                print_line=self._share.print_line and (lambda line: channel.send("print", line)),
            )
            threading.Thread(target=end_with_the_command, daemon=True).start()
            while True:
                for family in channel.receive():
                    channel.send("done", self._task.perform(family, share))
        except Exception as error:
            channel.send("raise", error)
        finally:
            os._exit(1)
