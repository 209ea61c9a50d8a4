"""Where a batch's outcomes go: to the person watching, the report, the resume records and the total."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tiletool.batch.jobs import Job
from tiletool.batch.operation import Outcome, Total
from tiletool.batch.planning import describe_skipped
from tiletool.batch.records import Records
from tiletool.batch.running import failing_alone
from tiletool.cli.streams import print_data, printable, say

if TYPE_CHECKING:
    from tiletool.cli.bar import Bar
    from tiletool.cli.report import Report


class Reporter:
    """Counts outcomes and passes them on. It may be called from any thread."""

    def __init__(self, is_quiet: bool) -> None:
        self.failed = 0
        self.records: Records | None = None
        self.total: Total | None = None
        self.lists_outputs = False
        self._done = self._resumed = self._without_location = 0
        self._is_quiet = is_quiet
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._report: Report | None = None
        self._bar: Bar | None = None

    @property
    def has_report(self) -> bool:
        return self._report is not None

    def report_to(self, name: str, is_preview: bool = False) -> None:
        from tiletool.cli.report import Report

        self._report = Report(name, is_preview)

    def record(self, outcome: Outcome) -> None:
        with self._lock:
            if self.total is not None and outcome.contribution is not None:
                with failing_alone(outcome):
                    self.total.add(outcome.contribution)
            if outcome.lines:
                print_data("\n".join(outcome.lines))
            self.tell(outcome)
            self._resumed += outcome.is_skipped
            self._done += not (outcome.errors or outcome.is_skipped)
            self._without_location += outcome.loses_location and not outcome.errors
            self._keep(outcome)
            if self._bar is not None:
                self._bar.finish(outcome.job)

    def tell(self, outcome: Outcome) -> None:
        """Print the warnings and the errors."""
        for warning in outcome.warnings:
            self.warn(f"{outcome.job.input}: {warning}")
        for error in outcome.errors:
            self._say(f"error: {outcome.job.input}: {error}")
        self.failed += bool(outcome.errors)

    def warn(self, message: str) -> None:
        if not self._is_quiet:
            self._say(f"warning: {message}")

    def print_line(self, line: str) -> None:
        print_data(line)

    def advance(self, job: Job, fraction: float) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.advance(job, fraction)

    @contextlib.contextmanager
    def progress(self, jobs: int, has_lines: bool) -> Iterator[None]:
        """Show a bar during the block, if a person is watching and no lines of data would run into it."""
        is_shared = (has_lines or (self._report is not None and self._report.is_printed)) and sys.stdout.isatty()
        if self._is_quiet or is_shared or not sys.stderr.isatty():
            yield
            return
        from tiletool.cli.bar import Bar

        self._bar = Bar(jobs)
        try:
            yield
        finally:
            self._bar.close()

    def summarize(self, verb: str, skipped: Counter[str]) -> None:
        if self._is_quiet:
            return
        parts = [f"{_files(self._done)} {verb}"]
        if self._resumed:
            parts.append(f"{self._resumed:,} already done")
        if self.failed:
            parts.append(f"{self.failed:,} failed")
        if skipped:
            parts.append(describe_skipped(skipped))
        summary = f"{', '.join(parts)} in {time.monotonic() - self._started:.1f} s"
        if count := self._without_location:
            summary += f"; location removed from {_files(count)} (--keep-private keeps it)"
        say(summary)

    def _keep(self, outcome: Outcome) -> None:
        """The outputs are worth finishing even when their bookkeeping cannot be written."""
        if self.lists_outputs and not (outcome.errors or outcome.is_skipped):
            print_data("\n".join(map(printable, _listed(outcome))))
        if self.records is not None and outcome.stamps is not None:
            try:
                self.records.add(*outcome.stamps)
            except OSError as error:
                self.records = None
                self.warn(f"cannot write resume records: {error.strerror}. --resume will redo the files from here on.")
        if self._report is not None:
            try:
                self._report.add(outcome)
            except OSError as error:
                self._say(f"error: {self._report.name}: cannot write the report: {error.strerror}.")
                self._report, self.failed = None, self.failed + 1

    def _say(self, message: str) -> None:
        (say if self._bar is None else self._bar.say)(message)


def _files(count: int) -> str:
    return f"{count:,} {'file' if count == 1 else 'files'}"


def _listed(outcome: Outcome) -> Iterator[str]:
    job = outcome.job
    mark = " (exists)" if job.has_output else ""
    for facts in outcome.facts:
        name = job.input if facts.tensor is None else f"{job.input}: {facts.tensor}"
        yield f"{name} {facts.input_shape} -> {job.output or 'printed'} {facts.output_shape}{mark}"
