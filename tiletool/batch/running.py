"""Sharing a batch's jobs among this machine's workers."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

from tiletool.batch.jobs import Job, families
from tiletool.batch.ledger import Ledger
from tiletool.batch.tables import Spool
from tiletool.batch.task import Task
from tiletool.batch.workers import Sequencer, run_each, shared_among
from tiletool.runtime.execution import Execution

T = TypeVar("T")

_MOST_WAITING = 64 << 20  # bytes of outcomes that have ended before their turn
# Handing work to another process costs about as much as a small picture does.
_LARGEST_HANDFUL = 32
_HANDFULS_FOR_EACH_WORKER = 16  # at least, so that the workers finish together


def run_here(task: Task, jobs: Spool[Job], execution: Execution, ledger: Ledger, in_order: bool) -> None:
    """Work on files side by side. With `in_order`, outcomes follow the jobs' order, whatever the number of workers."""
    count = sum(1 for _ in families(jobs))
    workers = max(1, min(execution.jobs, count))
    # CUDA does not survive a fork, and its one device is better shared by threads.
    if forks := count > 1 and not execution.device.startswith("cuda"):
        from tiletool.batch.processes import Processes, affordable

        workers, allowance, execution = affordable(workers, execution)
    sequencer = Sequencer(min(execution.memory // 8, _MOST_WAITING))

    def run(handful: list[tuple[int, list[Job]]]) -> None:
        for (number, _), outcomes in zip(handful, perform([family for _, family in handful]), strict=True):
            if in_order:
                sequencer.hand_in(number, partial(ledger.record, outcomes), sum(each.nbytes for each in outcomes))
            else:
                ledger.record(outcomes)

    with contextlib.ExitStack() as stack:
        share = stack.enter_context(shared_among(workers, execution))
        share = share._replace(advance=ledger.advance, print_line=ledger.console.print_line if workers == 1 else None)
        if forks:
            perform = stack.enter_context(contextlib.closing(Processes(task, share, workers, allowance))).perform
        else:
            perform = partial(map, partial(task.perform, share=share))
        run_each(handfuls(enumerate(families(jobs)), count, workers), run, workers)


def handfuls(items: Iterable[T], count: int, workers: int) -> Iterator[list[T]]:
    waiting, size = iter(items), max(1, min(count // (_HANDFULS_FOR_EACH_WORKER * workers), _LARGEST_HANDFUL))
    return iter(lambda: list(itertools.islice(waiting, size)), [])
