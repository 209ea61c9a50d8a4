"""Doing one family of jobs, wherever that is: open the input, plan each output, and let its sink pull."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tile_engine import while_building
from tiletool.batch.command import Command
from tiletool.batch.jobs import Destination, Job, Progress
from tiletool.batch.outcomes import Outcome, concerning
from tiletool.batch.outputs import Delivery, Item, Output
from tiletool.batch.records import input_stamps, stamp_of
from tiletool.batch.workers import Share
from tiletool.batch.writing import computing_share
from tiletool.errors import InputError, told_to
from tiletool.formats.opening import Opened, blaming_tensor
from tiletool.runtime.execution import Execution


class Task(NamedTuple):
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
        while_building.set(partial(_compiling, partial(share.advance, family[0])))
        inputs = _StampedInputs(self.command.inputs_of(place(family[0])))
        with concerning(opening), inputs, self.command.opened(place(family[0]), share.execution) as file:
            for outcome in outcomes:
                outcome.warnings = {text: set(members) for text, members in opening.warnings.items()}
                outcome.stacked = file.stacked
                with concerning(outcome), inputs:
                    self._deliver(file, place(outcome.job), share, outcome, inputs.check)
        for outcome in outcomes:
            outcome.errors += opening.errors
            if members := outcome.job.stacked:
                outcome.name_members({place(member).input: member.input for member in members})
            if self.wants_stamps and not outcome.errors:
                made = stamp_of(place(outcome.job).output, self.destination.key_of(outcome.job))
                outcome.stamps = (made, list(filter(None, inputs.stamps))) if made and all(inputs.stamps) else None
        return outcomes

    def _deliver(
        self, file: Opened, job: Job, share: Share, outcome: Outcome, check_inputs: Callable[[], None]
    ) -> None:
        is_by_tensor = not job.output and self.command.prints and self.command.total() is None
        parts = [file.only(name) for name in file.tensors if is_by_tensor] or [file]
        execution = computing_share(job, file.format, share.execution)
        for number, part in enumerate(parts):
            with told_to(outcome.errors.append) if is_by_tensor else contextlib.nullcontext():
                output = self.command.output(part, job, execution)
                output.sink.check(output.items)
                _describe(output, outcome, share.execution, self.wants_facts)
                if self.is_preview:
                    continue
                advance = _progress(output.items, lambda done: share.advance(outcome.job, (number + done) / len(parts)))  # noqa: B023
                Delivery(outcome, share, advance, check_inputs).deliver(output)


class _StampedInputs:
    """As they were when work began. In a `with` block, their having changed is the real cause of any error."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths, self.stamps = paths, input_stamps(paths)

    def check(self) -> None:
        if input_stamps(self._paths) != self.stamps:
            raise InputError("it changed while it was being read. Run again once it is complete.")

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, InputError):
            self.check()


@contextlib.contextmanager
def _compiling(tell: Callable[[Progress], None]) -> Iterator[None]:
    tell("compiling")
    try:
        yield
    finally:
        tell("compiled")


def _describe(output: Output, outcome: Outcome, execution: Execution, wants_facts: bool) -> None:
    outcome.loses_location = output.loses_location
    for item in output.items if wants_facts else ():
        outcome.facts.append(item.facts())
        if outcome.device in (None, "cpu"):
            with blaming_tensor(item.name):
                outcome.device = item.computations(execution)[0].device


def _progress(items: Sequence[Item], tell: Callable[[float], None]) -> Callable[[Item, float], None]:
    """Turns how far an item has got into how far they all have. The end of the job tells the rest."""
    *offsets, total = itertools.accumulate((item.size for item in items), initial=0)
    starts = {item.name: offset for item, offset in zip(items, offsets, strict=True)}

    def advance(item: Item, fraction: float) -> None:
        if (done := starts[item.name] + fraction * item.size) < total:
            tell(done / total)

    return advance
