"""Where a batch's outcomes go: to the total, the resume records, the report and the person watching."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from tiletool.batch.jobs import Advance
from tiletool.batch.outcomes import Outcome, concerning

if TYPE_CHECKING:
    from tiletool.batch.command import Gatherer
    from tiletool.batch.records import Records
    from tiletool.batch.report import Report

_FEW_FILES, _MOST_HELD = 3, 1000
_NUMBER = re.compile(r"\b[0-9]+(?:[,.][0-9]+)*\b")


class Console(Protocol):
    def print_line(self, text: str) -> None:
        """Data, as it is."""

    def show(self, line: str) -> None:
        """One line of data that has files' names in it."""

    def warn(self, message: str) -> None: ...

    def fail(self, message: str) -> None: ...

    def progress(self, jobs: int, has_lines: bool) -> AbstractContextManager[Advance]: ...


@dataclass
class _Warned:
    """The inputs that have one warning, whatever the numbers in it."""

    first: dict[tuple[str, str], None] = field(default_factory=dict)  # the first few inputs, each with its text
    latest: str | None = None
    count: int = 0
    has_other_numbers: bool = False

    def add(self, path: str, text: str) -> None:
        self.latest, self.count = path, self.count + (path != self.latest)  # An input's outputs follow each other.
        if self.count <= _FEW_FILES:
            self.first[path, text] = None
        self.has_other_numbers |= text != next(iter(self.first))[1]

    def messages(self) -> list[str]:
        if self.count <= _FEW_FILES:
            return [f"{path}: {text}" for path, text in self.first]
        path, text = next(iter(self.first))
        return [
            f"{path} and {self.count - 1:,} other files{', with their own numbers' * self.has_other_numbers}: {text}"
        ]


class Ledger:
    """It may be called from any thread."""

    def __init__(self, console: Console) -> None:
        self.console, self.counts, self._lock = console, Counter[str](), threading.Lock()
        self.records: Records | None = None
        self.total: Gatherer | None = None
        self.report: Report | None = None
        self.lists_outputs = False
        self.advance: Advance = lambda *_: None
        self._warnings: dict[str, _Warned] = {}

    def record(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            with self._lock:
                if self.total is not None and outcome.contribution is not None:
                    with concerning(outcome):
                        self.total.add(outcome.contribution)
                self.tell(outcome)
                if not outcome.errors:
                    self.counts["resumed" if outcome.is_skipped else "done"] += 1
                    self.counts["without location"] += outcome.loses_location
                self._keep(outcome)
                self.advance(outcome.job, 1)

    def tell(self, outcome: Outcome) -> None:
        if outcome.lines:
            self.console.print_line("\n".join(outcome.lines))
        for text, members in outcome.warnings.items():
            warned = self._warnings.setdefault(_NUMBER.sub("", text), _Warned())
            for path in sorted(members) or [outcome.job.input]:
                warned.add(path, text)
        if len(self._warnings) > _MOST_HELD:
            self.close()
        for error in outcome.errors:
            self.console.fail(f"{outcome.job.input}: {error}")
        self.counts["failed"] += bool(outcome.errors)

    def close(self) -> None:
        """Tell the warnings. They wait, so that one which many files share is said once."""
        warnings, self._warnings = self._warnings.copy(), {}
        for warned in warnings.values():
            for message in warned.messages():
                self.console.warn(message)

    def _keep(self, outcome: Outcome) -> None:
        """The outputs are worth finishing even when their bookkeeping cannot be written."""
        for line in _listed(outcome) if self.lists_outputs and not (outcome.errors or outcome.is_skipped) else ():
            self.console.show(line)
        if self.records is not None and outcome.stamps is not None:
            try:
                self.records.add(*outcome.stamps)
            except OSError as error:
                self.records = None
                self.console.warn(
                    f"cannot write resume records: {error.strerror}. --resume will redo the files from here on."
                )
        if self.report is not None:
            try:
                self.report.add(outcome)
            except OSError as error:
                self.console.fail(f"{self.report.name}: cannot write the report: {error.strerror}.")
                self.report = None
                self.counts["failed"] += 1


def _listed(outcome: Outcome) -> Iterator[str]:
    job = outcome.job
    mark = " (exists)" if job.has_output else ""
    for facts in outcome.facts:
        name = job.input if facts.tensor is None else f"{job.input}: {facts.tensor}"
        yield f"{name} {facts.input_shape} -> {job.output or 'printed'} {facts.output_shape}{mark}"
