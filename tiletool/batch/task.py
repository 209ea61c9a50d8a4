"""Doing one family of jobs, wherever that is: open the input, plan each output, and let its sink pull."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from tiletool.batch.command import Command
from tiletool.batch.jobs import Destination, Job
from tiletool.batch.outcomes import Outcome, failing_alone
from tiletool.batch.outputs import Delivery, Item, Output
from tiletool.batch.records import input_stamps, stamp_of
from tiletool.batch.staging import Staging
from tiletool.batch.workers import MemoryBudget
from tiletool.errors import InputError, listening, told_to
from tiletool.formats.opening import Opened, blaming_tensor
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Helpers

# Smaller pieces are slow, so workers rather take turns with this much.
_LEAST_SHARE = 64 << 20


class Reserving(Protocol):
    def reserved(self, size: int) -> contextlib.AbstractContextManager[None]: ...


@dataclass(frozen=True)
class Share:
    """What one worker may use, and how it speaks before a job has ended."""

    execution: Execution
    budget: Reserving
    staging: Staging
    helpers: Callable[[str | None], Helpers | None] = lambda _: None  # for the tensor of this name
    advance: Callable[[Job, float], None] = lambda *_: None
    print_line: Callable[[str], None] | None = None  # None if lines wait in the outcome

    @classmethod
    def among(cls, workers: int, execution: Execution) -> "Share":
        memory = max(execution.memory // workers, min(execution.memory, _LEAST_SHARE))
        own = replace(execution, jobs=execution.jobs // workers, memory=memory)
        return cls(own, MemoryBudget(execution.memory), Staging())

    def deliver(self, output: Output, delivery: Delivery) -> None:
        most = max(item.computation(self.execution).memory for item in output.items)
        with self.budget.reserved(most + output.sink.memory(output.items)):
            output.sink.take(output.items, delivery)


@contextlib.contextmanager
def shared_among(workers: int, execution: Execution) -> Iterator[Share]:
    share = Share.among(workers, execution)
    try:
        yield share
    finally:
        share.staging.abandon()


@dataclass(frozen=True)
class Task:
    """What is done with each job of a batch."""

    command: Command
    destination: Destination
    wants_facts: bool = False  # they take time, so they are worked out only if somebody reads them
    wants_stamps: bool = False
    is_preview: bool = False

    def perform(
        self, family: Sequence[Job], share: Share, place: Callable[[Job], Job] = lambda job: job
    ) -> list[Outcome]:
        """`place` gives a job the paths to use here. Its outcome has them as the user wrote them."""
        outcomes, opening = list(map(Outcome, family)), Outcome(family[0])
        stamps = input_stamps(paths := self.command.inputs_of(place(family[0])))

        def check_inputs() -> None:
            if input_stamps(paths) != stamps:
                raise InputError("it changed while it was being read. Run again once it is complete.")

        @contextlib.contextmanager
        def concerning(outcome: Outcome) -> Iterator[None]:
            with failing_alone(outcome), listening(outcome.hear):
                try:
                    yield
                except InputError:
                    check_inputs()  # which is then the real cause
                    raise

        with concerning(opening), self.command.opened(place(family[0]), share.execution) as file:
            for outcome in outcomes:
                outcome.warnings, outcome.stacked = list(opening.warnings), file.stacked
                with concerning(outcome):
                    self._make(file, place(outcome.job), share, outcome, check_inputs)
        for outcome in outcomes:
            outcome.errors += opening.errors
            if self.wants_stamps and not outcome.errors:
                made = stamp_of(place(outcome.job).output, self.destination.key_of(outcome.job))
                outcome.stamps = (made, list(filter(None, stamps))) if made and all(stamps) else None
        return outcomes

    def _make(self, file: Opened, job: Job, share: Share, outcome: Outcome, check_inputs: Callable[[], None]) -> None:
        is_by_tensor = not job.output and self.command.prints and self.command.total() is None
        parts = [file.only(name) for name in file.tensors if is_by_tensor] or [file]
        for number, part in enumerate(parts):
            with told_to(outcome.errors.append) if is_by_tensor else contextlib.nullcontext():
                output = self.command.output(part, job, share.execution)
                output.sink.check(output.items)
                _describe(output, outcome, share.execution, self.wants_facts)
                if self.is_preview:
                    continue
                advance = _progress(output.items, lambda done: share.advance(outcome.job, (number + done) / len(parts)))  # noqa: B023
                print_line = share.print_line or outcome.lines.append
                share.deliver(
                    output,
                    Delivery(outcome, share.execution, share.staging, print_line, advance, share.helpers, check_inputs),
                )


def _describe(output: Output, outcome: Outcome, execution: Execution, wants_facts: bool) -> None:
    outcome.loses_location = output.loses_location
    for item in output.items if wants_facts else ():
        outcome.facts.append(item.facts())
        if outcome.device in (None, "cpu"):
            with blaming_tensor(item.name):
                outcome.device = item.computation(execution).main.device


def _progress(items: Sequence[Item], tell: Callable[[float], None]) -> Callable[[Item, float], None]:
    """Turns how far an item has got into how far they all have. The end of the job tells the rest."""
    starts = dict(
        zip((item.name for item in items), itertools.accumulate((item.size for item in items), initial=0), strict=False)
    )
    total = sum(item.size for item in items)

    def advance(item: Item, fraction: float) -> None:
        if (done := starts[item.name] + fraction * item.size) < total:
            tell(done / total)

    return advance
