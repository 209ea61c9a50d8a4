"""What a person sees of a batch: failures and warnings as they come, a progress bar, and a summary."""

import contextlib
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from tiletool.cli.streams import printable, say

if TYPE_CHECKING:
    from tiletool.batch.running import Outcome


class Reporter:
    """Counts outcomes and prints them. `record` may be called from any thread."""

    def __init__(self, is_quiet: bool) -> None:
        self.done = self.failed = 0
        self._is_quiet = is_quiet
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self._say: Callable[[str], None] = say
        self._advance: Callable[[], None] = lambda: None

    def record(self, outcome: "Outcome", is_input: bool = True) -> None:
        with self._lock:
            for warning in () if self._is_quiet else outcome.warnings:
                self._say(f"warning: {outcome.input}: {warning}")
            if outcome.error is None:
                self.done += is_input
            else:
                self.failed += 1
                self._say(f"error: {outcome.input}: {outcome.error}")
            self._advance()

    @contextlib.contextmanager
    def progress(self, total: int) -> Iterator[None]:
        """Show a bar during the block, if a person is watching and there is more than one file."""
        if self._is_quiet or total < 2 or not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

        console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        with Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=5) as bar:
            task = bar.add_task("", total=total)
            self._say = lambda message: console.print(printable(message))
            self._advance = lambda: bar.advance(task)
            yield

    def summarize(self, verb: str, skipped: Counter[str]) -> None:
        if self._is_quiet:
            return
        parts = [f"{self.done:,} {'file' if self.done == 1 else 'files'} {verb}"]
        if self.failed:
            parts.append(f"{self.failed:,} failed")
        if skipped:
            parts.append(describe_skipped(skipped))
        say(f"{', '.join(parts)} in {time.monotonic() - self._started:.1f} s")


def describe_skipped(skipped: Counter[str]) -> str:
    kinds = ", ".join(f"{kind}: {count:,}" for kind, count in skipped.most_common())
    return f"{skipped.total():,} skipped ({kinds})"
