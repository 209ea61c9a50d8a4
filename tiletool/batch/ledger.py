"""Where a batch's outcomes go: to the total, the resume records, the report and the person watching."""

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
    """The inputs that have one warning."""

    first: list[str] = field(default_factory=list)
    latest: str | None = None
    count: int = 0

    def add(self, path: str) -> None:
        if path != self.latest:  # An input's several outputs follow each other.
            self.first += [path] * (self.count < _FEW_FILES)
            self.latest, self.count = path, self.count + 1

    @property
    def subjects(self) -> list[str]:
        return self.first if self.count <= _FEW_FILES else [f"{self.first[0]} and {self.count - 1:,} other files"]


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
        for warning, members in outcome.warnings.items():
            for path in sorted(members) or [outcome.job.input]:
                self._warnings.setdefault(warning, _Warned()).add(path)
        if len(self._warnings) > _MOST_HELD:
            self.close()
        for error in outcome.errors:
            self.console.fail(f"{outcome.job.input}: {error}")
        self.counts["failed"] += bool(outcome.errors)

    def close(self) -> None:
        """Tell the warnings. They wait, so that one which many files share is said once."""
        warnings, self._warnings = self._warnings.copy(), {}
        for text, warned in warnings.items():
            for subject in warned.subjects:
                self.console.warn(f"{subject}: {text}")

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
