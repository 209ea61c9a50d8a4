"""Spreading a batch's jobs over a cluster: most in handfuls, and a huge one in parts."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from tiletool.batch.cluster.client import Cluster, WorkerDied
from tiletool.batch.command import Command
from tiletool.batch.jobs import Job, families
from tiletool.batch.ledger import Ledger
from tiletool.batch.outcomes import Outcome
from tiletool.batch.records import input_stamps
from tiletool.batch.running import handfuls
from tiletool.batch.tables import Spool
from tiletool.batch.task import Task
from tiletool.batch.workers import Share, run_each, shared_among
from tiletool.errors import Caveat, InputError, ignoring, listening, warn
from tiletool.formats.registry import SIGNATURE_SIZE, identify
from tiletool.runtime.execution import Execution

T = TypeVar("T")
R = TypeVar("R")

_PARTS_FOR_EACH_SLOT = 4
# The parts of a file all pass through this process, which pays only for one that is well over a worker's fair share.
_UNFAIR = 1.5


def run_on(
    cluster: Cluster, task: Task, jobs: Spool[Job], execution: Execution, ledger: Ledger, in_order: bool
) -> None:
    """As `run_here`. The workers may have any working folder, so they are given absolute paths."""
    place = partial(_absolute, os.getcwd())

    def divided(job: Job) -> list[Outcome]:
        """The workers do the reading and the arithmetic. This process writes the output, unless that is a store."""
        own = replace(share.execution, device=cluster.common_device())
        helpers = partial(_Workers, cluster, task.command, place(job), own.device)
        return task.perform([job], share._replace(execution=own, helpers=helpers, advance=ledger.advance))

    def run(_: None) -> None:
        if not cluster.slots:
            ledger.console.warn(f"the scheduler at {cluster.address} has no workers yet. Waiting for one.")
        while not cluster.slots:
            time.sleep(0.2)
        huge, perform = _huge(jobs, execution.memory, cluster.slots), partial(_perform_all, task, place)
        for is_huge, group in itertools.groupby(jobs, huge.__contains__):
            if is_huge:
                ledger.record(itertools.chain.from_iterable(map(divided, group)))
            else:
                waiting = handfuls(families(group), len(jobs), max(1, cluster.slots))
                ledger.record(_spread(cluster, perform, waiting, in_order))

    with shared_among(1, execution) as share:
        run_each([None], run, workers=1)  # on a thread, so that a signal need not wait for Dask


def _spread(
    cluster: Cluster,
    perform: Callable[[Share, list[list[Job]]], list[Outcome]],
    waiting: Iterable[list[list[Job]]],
    in_order: bool,
) -> Iterator[Outcome]:
    for handful, fetch in cluster.calls(perform, waiting, in_order):
        try:
            yield from fetch()
        except WorkerDied as error:  # of one input, most likely, which then fails alone
            if len(handful) > 1:
                yield from _spread(cluster, perform, ([each] for each in handful), in_order)
            else:
                yield from (Outcome(job, errors=[str(error)]) for job in handful[0])


def _perform_all(task: Task, place: Callable[[Job], Job], share: Share, handful: list[list[Job]]) -> list[Outcome]:
    wanted = itertools.takewhile(lambda _: not share.staging.is_abandoned, handful)
    return [outcome for family in wanted for outcome in task.perform(family, share, place)]


def _absolute(folder: str, job: Job) -> Job:
    within = partial(os.path.join, folder)
    return job._replace(
        input=within(job.input),
        output=job.output and within(job.output),
        parts=tuple(map(within, job.parts)),
        sidecars=tuple(map(within, job.sidecars)),
        stacked=tuple(_absolute(folder, member) for member in job.stacked),
    )


def _huge(jobs: Iterable[Job], memory: int, slots: int) -> set[Job]:
    total, large = 0, dict[Job, int]()
    for family in families(jobs):
        with contextlib.suppress(OSError, InputError):  # it fails by name when its turn comes
            stamps = input_stamps((job := family[0]).files)
            total += (size := sum(stamp[1] for stamp in stamps if stamp))
            if size > memory and (job.stacked or job.parts or os.path.isdir(job.input) or not _is_picture(job.input)):
                large |= dict.fromkeys(family, size)
    return {job for job, size in large.items() if size * max(2, slots) >= _UNFAIR * total}


def _is_picture(path: str) -> bool:
    with open(path, "rb") as file:
        return bool(identify(file.read(SIGNATURE_SIZE)).picture_types)


@dataclass(frozen=True)
class _Workers:
    cluster: Cluster
    command: Command
    job: Job
    device: str
    tensor: str | None

    @property
    def parts(self) -> int:
        return _PARTS_FOR_EACH_SLOT * max(2, self.cluster.slots)

    def map(self, kind: type, function: Callable[[Any, T], R], items: Iterable[T]) -> Iterator[R]:
        call = partial(_on_a_worker, self.command, self.job, (self.tensor, kind), function)
        for _, fetch in self.cluster.calls(call, items, True, self.device):
            result, caveats = fetch()
            for caveat in caveats:
                warn(str(caveat), type(caveat))
            yield result


def _on_a_worker(
    command: Command, job: Job, wanted: tuple[str | None, type], function: Callable[[Any, T], R], share: Share, part: T
) -> tuple[R, list[Caveat]]:
    """It plans the job again, whose warnings have been told."""
    execution, caveats = share.execution, list[Caveat]()
    with ignoring(), command.opened(job, execution) as file, share.reserved(execution.memory):
        [item] = command.output(file.only(wanted[0]), job, execution).items
        computation = next(each for each in item.computations(execution) if isinstance(each, wanted[1]))
        with listening(caveats.append):
            return function(computation, part), caveats
