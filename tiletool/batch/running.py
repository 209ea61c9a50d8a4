"""Running jobs, of which a bad one fails alone."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

from tiletool.batch.jobs import Destination, Job
from tiletool.batch.operation import Notes, Operation, Outcome
from tiletool.batch.records import input_stamps, stamp_of
from tiletool.batch.staging import Staging
from tiletool.batch.tables import Spool
from tiletool.batch.workers import MemoryBudget, Sequencer, run_each
from tiletool.errors import InputError, UsageError
from tiletool.formats.description import Reading
from tiletool.ops.execution import Execution

T = TypeVar("T")
R = TypeVar("R")

# Smaller pieces are slow, so workers rather take turns with this much.
_LEAST_SHARE = 64 << 20
_MAX_SLAB = 64 << 20


class Parts(Protocol):
    """Workers on other machines, among which one job is divided. All of them use the device of the job's share."""

    @property
    def count(self) -> int:
        """How many parts keep them all busy."""

    def map(self, function: Callable[[Job, "Share", T], R], items: Iterable[T]) -> Iterator[R]:
        """The results in order. Each call is given the job as its worker sees it, and that worker's share."""


@dataclass(frozen=True)
class Share:
    """What one file's work may use."""

    memory: int
    execution: Execution  # with the kernels' part of that memory
    budget: MemoryBudget
    staging: Staging
    parts: Parts | None = None

    @classmethod
    def among(cls, workers: int, execution: Execution) -> "Share":
        memory = max(execution.memory // workers, min(execution.memory, _LEAST_SHARE))
        own = replace(execution, jobs=execution.jobs // workers, memory=memory - memory // 4)
        return cls(memory, own, MemoryBudget(execution.memory), Staging())

    def reading(self, revisits: bool) -> Reading:
        return Reading(self.memory - self.execution.memory, self.execution.jobs, revisits)

    @property
    def slab_size(self) -> int:
        """The bytes in which a result's pieces may be put in order."""
        return min(self.memory // 8, _MAX_SLAB)


@dataclass(frozen=True)
class Task:
    """What is done with each job of a batch, here or on a cluster."""

    operation: Operation
    destination: Destination
    wants_facts: bool = False
    wants_stamps: bool = False
    is_preview: bool = False

    def perform(self, job: Job, share: Share, notes: Notes) -> Outcome:
        """`job` has the paths to use here, and the outcome in `notes` has them as the user wrote them."""
        operation, outcome = self.operation, notes.outcome
        if self.is_preview:
            with failing_alone(outcome):
                operation.preview(job, share.execution, notes)
            return outcome
        paths = operation.inputs_of(job)
        stamps = input_stamps(paths)

        def check_inputs() -> None:
            if input_stamps(paths) != stamps:
                raise InputError("it changed while it was being read. Run again once it is complete.")

        with failing_alone(outcome):
            try:
                contribution = operation.work(job, share, notes._replace(check_inputs=check_inputs))
            except InputError:
                check_inputs()  # which is then the real cause
                raise
            if contribution is not None:
                check_inputs()
                outcome.contribution = contribution
        if self.wants_stamps and not outcome.errors:
            made = stamp_of(job.output, self.destination.key_of(outcome.job))
            outcome.stamps = (made, list(filter(None, stamps))) if made and all(stamps) else None
        return outcome


class Listener(Protocol):
    """Is told how a batch goes, from any thread."""

    def record(self, outcome: Outcome) -> None: ...

    def print_line(self, line: str) -> None: ...

    def advance(self, job: Job, fraction: float) -> None: ...


@contextlib.contextmanager
def shared_among(workers: int, execution: Execution) -> Iterator[Share]:
    share = Share.among(workers, execution)
    try:
        yield share
    finally:
        share.staging.abandon()


def run_here(task: Task, jobs: Spool[Job], execution: Execution, listener: Listener, in_order: bool) -> None:
    """Work on files side by side. With `in_order`, outcomes follow the jobs' order, whatever the number of workers."""
    workers = max(1, min(execution.jobs, len(jobs)))
    sequencer = Sequencer(min(execution.memory // 8, _MAX_SLAB))
    on_line = listener.print_line if workers == 1 else None

    def run(numbered: tuple[int, Job]) -> None:
        number, job = numbered
        outcome = task.perform(job, share, Notes(Outcome(job), task.wants_facts, on_line, listener.advance))
        if in_order:
            sequencer.hand_in(number, lambda: listener.record(outcome), outcome.nbytes)
        else:
            listener.record(outcome)

    with shared_among(workers, execution) as share:
        run_each(enumerate(jobs), run, workers)


@contextlib.contextmanager
def failing_alone(outcome: Outcome) -> Iterator[None]:
    """An exception inside fails this job. Only what would also stop every other is raised."""
    try:
        yield
    except (UsageError, BrokenPipeError):
        raise
    except Exception as error:
        outcome.errors.append(cause_of(error))
        outcome.warnings.clear()  # they are about a result that there is not


def cause_of(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"cannot read it: {error.strerror or error}."
    if isinstance(error, MemoryError):
        return "there is not enough memory for it. Ask for a smaller size, or use fewer --jobs."
    return f"unexpected {type(error).__name__}: {error}"
