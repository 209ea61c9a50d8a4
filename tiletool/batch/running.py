"""Running a batch, in which a bad file fails alone."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tiletool.batch.jobs import Job
from tiletool.batch.staging import Staging
from tiletool.batch.workers import MemoryBudget, Sequencer, run_each
from tiletool.errors import InputError, UsageError
from tiletool.formats.description import Reading, Warn
from tiletool.ops.execution import Execution

# Smaller pieces are slow, so workers rather take turns with this much.
_LEAST_SHARE = 64 << 20
_MAX_SLAB = 64 << 20


class Outcome(NamedTuple):
    input: str
    error: str | None
    warnings: tuple[str, ...] = ()


class Delivery(NamedTuple):
    """The last step of a job, which has to wait for the jobs before it."""

    action: Callable[[], None]
    size: int  # the bytes that it holds until then


@dataclass(frozen=True)
class Share:
    """What one file's work may use."""

    memory: int
    execution: Execution  # with the kernels' part of that memory
    budget: MemoryBudget
    staging: Staging

    def reading(self, revisits: bool) -> Reading:
        return Reading(self.memory - self.execution.memory, self.execution.jobs, revisits)

    @property
    def slab_size(self) -> int:
        """The bytes in which a result's pieces may be put in order."""
        return min(self.memory // 8, _MAX_SLAB)


Report = Callable[[Outcome], None]  # called from the workers' threads


@contextlib.contextmanager
def shared_among(workers: int, execution: Execution) -> Iterator[Share]:
    memory = max(execution.memory // workers, min(execution.memory, _LEAST_SHARE))
    own = replace(execution, jobs=execution.jobs // workers, memory=memory - memory // 4)
    staging = Staging()
    try:
        yield Share(memory, own, MemoryBudget(execution.memory), staging)
    finally:
        staging.abandon()


def run_files(
    jobs: Sequence[Job], work: Callable[[Job, Share, Warn], None], execution: Execution, report: Report
) -> None:
    """Work on files side by side."""
    workers = max(1, min(execution.jobs, len(jobs)))
    with shared_among(workers, execution) as share:
        run_each(jobs, lambda job: report(attempt(job.input, lambda warn: work(job, share, warn))), workers)


def run_files_in_order(
    jobs: Sequence[Job], work: Callable[[Job, Share, Warn], Delivery], execution: Execution, report: Report
) -> None:
    """The same, but deliveries and reports follow the order of the jobs, whatever the number of workers."""
    workers = max(1, min(execution.jobs, len(jobs)))
    sequencer = Sequencer(min(execution.memory // 8, _MAX_SLAB))

    def run(number: int) -> None:
        job, deliveries = jobs[number], []
        outcome = attempt(job.input, lambda warn: deliveries.append(work(job, share, warn)))

        def deliver() -> None:
            error = outcome.error or attempt(job.input, lambda _: deliveries.pop().action()).error
            report(outcome._replace(error=error))

        sequencer.hand_in(number, deliver, sum(delivery.size for delivery in deliveries))

    with shared_among(workers, execution) as share:
        run_each(range(len(jobs)), run, workers)


def attempt(name: str, work: Callable[[Warn], None]) -> Outcome:
    """Work on one input. Only what would also stop every other is raised."""
    warnings: list[str] = []
    try:
        work(warnings.append)
    except (UsageError, BrokenPipeError):
        raise
    except Exception as error:
        return Outcome(name, cause_of(error))
    return Outcome(name, None, tuple(dict.fromkeys(warnings)))


def cause_of(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"cannot read it: {error.strerror or error}."
    if isinstance(error, MemoryError):
        return "there is not enough memory for it. Ask for a smaller size, or use fewer --jobs."
    return f"unexpected {type(error).__name__}: {error}"
