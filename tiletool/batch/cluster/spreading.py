"""Spreading a batch's jobs over a cluster: most in handfuls, and a huge `.npy` in parts."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from tiletool.batch.cluster.client import Cluster, WorkerDied
from tiletool.batch.jobs import Job
from tiletool.batch.operation import Notes, Outcome
from tiletool.batch.running import Listener, Share, Task, shared_among
from tiletool.batch.tables import Spool
from tiletool.batch.workers import run_each
from tiletool.errors import InputError
from tiletool.formats.registry import NPY, SIGNATURE_SIZE, identify
from tiletool.ops.execution import Execution

T = TypeVar("T")
R = TypeVar("R")

# A call costs the scheduler about as much as a small picture costs a worker.
_MOST_JOBS_IN_A_CALL = 32
_CALLS_FOR_EACH_SLOT = 16  # at least, so that the workers finish together
_PARTS_FOR_EACH_SLOT = 4
# The parts of a file all pass through this process, which pays only for one that is well over a worker's fair share.
_UNFAIR = 1.5


def run_on(
    cluster: Cluster, task: Task, jobs: Spool[Job], execution: Execution, listener: Listener, in_order: bool
) -> None:
    """As `run_here`. The workers may have any working folder, so they are given absolute paths."""
    here = os.getcwd()

    def run(_: None) -> None:
        cluster.wait_for_a_worker()
        huge = _huge(jobs, execution.memory, cluster.slots) if task.operation.divides else set()
        size = max(1, min(len(jobs) // (_CALLS_FOR_EACH_SLOT * max(1, cluster.slots)), _MOST_JOBS_IN_A_CALL))
        for is_huge, group in itertools.groupby(jobs, huge.__contains__):
            divided = (_divided(cluster, task, job, here, share, listener) for job in group)
            perform = partial(_perform_all, task, here)
            for outcome in divided if is_huge else _spread(cluster, perform, group, size, in_order):
                listener.record(outcome)

    with shared_among(1, execution) as share:
        run_each([None] if jobs else [], run, workers=1)  # on a thread, so that a signal need not wait for Dask


def _spread(
    cluster: Cluster,
    perform: Callable[[Share, list[Job]], list[Outcome]],
    jobs: Iterator[Job],
    size: int,
    in_order: bool,
) -> Iterator[Outcome]:
    handfuls: Iterator[list[Job]] = iter(lambda: list(itertools.islice(jobs, size)), [])
    for handful, fetch in cluster.calls(perform, handfuls, in_order):
        try:
            outcomes: Iterable[Outcome] = fetch()
        except WorkerDied as error:  # of one job, most likely, which then fails alone
            is_alone = len(handful) == 1
            failed = [Outcome(handful[0], errors=[str(error)])]
            outcomes = failed if is_alone else _spread(cluster, perform, iter(handful), 1, in_order)
        yield from outcomes


def _perform_all(task: Task, folder: str, share: Share, jobs: list[Job]) -> list[Outcome]:
    wanted = itertools.takewhile(lambda _: not share.staging.is_abandoned, jobs)
    return [task.perform(_absolute(job, folder), share, Notes(Outcome(job), task.wants_facts)) for job in wanted]


def _absolute(job: Job, folder: str) -> Job:
    within = partial(os.path.join, folder)
    return job._replace(
        input=within(job.input),
        output=job.output and within(job.output),
        parts=tuple(map(within, job.parts)),
        sidecars=tuple(map(within, job.sidecars)),
    )


def _huge(jobs: Iterable[Job], memory: int, slots: int) -> set[Job]:
    total, large = 0, {}
    for job in jobs:
        if job.input.lower().endswith(".npy"):
            with contextlib.suppress(OSError, InputError):  # it fails by name when its turn comes
                total += (size := os.stat(job.input).st_size)
                if size > memory:
                    with open(job.input, "rb") as file:
                        large[job] = size if identify(file.read(SIGNATURE_SIZE)) is NPY else 0
    return {job for job, size in large.items() if size * max(2, slots) >= _UNFAIR * total}


@dataclass(frozen=True)
class _Parts:
    cluster: Cluster
    job: Job
    device: str

    @property
    def count(self) -> int:
        return _PARTS_FOR_EACH_SLOT * max(2, self.cluster.slots)

    def map(self, function: Callable[[Job, Share, T], R], items: Iterable[T]) -> Iterator[R]:
        return (fetch() for _, fetch in self.cluster.calls(partial(function, self.job), items, True, self.device))


def _divided(cluster: Cluster, task: Task, job: Job, folder: str, share: Share, listener: Listener) -> Outcome:
    """This process writes the output, as in a local run, and the workers do the reading and the arithmetic."""
    parts = _Parts(cluster, _absolute(job, folder), cluster.common_device())
    share = replace(share, execution=replace(share.execution, device=parts.device), parts=parts)
    return task.perform(job, share, Notes(Outcome(job), task.wants_facts, on_progress=listener.advance))
