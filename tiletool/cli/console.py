"""What a person sees of a batch: data, messages, a bar and a summary."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Iterator

from tiletool.batch.jobs import Advance
from tiletool.batch.planning import describe_skipped
from tiletool.cli.streams import print_data, printable, say

_OTHER_ENDINGS = {"resumed": "already done", "failed": "failed"}


class Terminal:
    def __init__(self, is_quiet: bool) -> None:
        self._is_quiet, self._started = is_quiet, time.monotonic()

    def print_line(self, text: str) -> None:
        print_data(text)

    def show(self, line: str) -> None:
        print_data(printable(line))

    def warn(self, message: str) -> None:
        if not self._is_quiet:
            say(f"warning: {message}")

    def fail(self, message: str) -> None:
        say(f"error: {message}")

    @contextlib.contextmanager
    def progress(self, jobs: int, has_lines: bool) -> Iterator[Advance]:
        """Show a bar during the block, if a person is watching and no lines of data would run into it."""
        if self._is_quiet or (has_lines and sys.stdout.isatty()) or not sys.stderr.isatty():
            yield lambda *_: None
            return
        from tiletool.cli.bar import Bar

        with contextlib.closing(Bar(jobs)) as bar:
            yield bar.advance

    def summarize(self, verb: str, counts: Counter[str], skipped: Counter[str]) -> None:
        parts = [f"{_files(counts['done'])} {verb}"]
        parts += (f"{counts[key]:,} {text}" for key, text in _OTHER_ENDINGS.items() if counts[key])
        parts += [describe_skipped(skipped)] if skipped else []
        summary = f"{', '.join(parts)} in {time.monotonic() - self._started:.1f} s"
        if count := counts["without location"]:
            summary += f"; location removed from {_files(count)} (--keep-private keeps it)"
        if not self._is_quiet:
            say(summary)


def _files(count: int) -> str:
    return f"{count:,} {'file' if count == 1 else 'files'}"
