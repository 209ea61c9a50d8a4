"""The progress bar."""

import threading
from typing import TYPE_CHECKING

from tiletool.batch.jobs import Job
from tiletool.batch.jobs import Progress as JobProgress

if TYPE_CHECKING:
    from rich.progress import Progress


class Bar:
    """Counts jobs, and fractions of them. For one job it appears only with news, since Rich is slow to import.

    While it is shown, Rich prints whatever goes to standard error above it.
    """

    def __init__(self, jobs: int) -> None:
        self._jobs, self._finished, self._lock = jobs, 0.0, threading.Lock()
        self._fractions: dict[tuple[str, str], float] = {}
        self._shown: Progress | None = None
        self._compiles, self._is_closed = 0, False
        if jobs > 1:
            self._show()

    def advance(self, job: Job, progress: JobProgress) -> None:
        with self._lock:
            if isinstance(progress, str):
                self._compiles += 1 if progress == "compiling" else -1
            else:
                self._fractions[job.input, job.output] = progress
            if progress == 1:
                self._finished += self._fractions.pop((job.input, job.output))
            elif self._shown is None and not self._is_closed:
                self._show()
            self._update()

    def close(self) -> None:
        shown, self._shown, self._is_closed = self._shown, None, True
        if shown is not None:
            shown.stop()

    def _show(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskProgressColumn, TimeRemainingColumn

        console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        columns = BarColumn(), MofNCompleteColumn() if self._jobs > 1 else TaskProgressColumn(), TimeRemainingColumn()
        self._shown = Progress(
            *columns, "{task.description}", console=console, transient=True, redirect_stdout=False, refresh_per_second=5
        )
        self._shown.add_task("", total=self._jobs)
        self._update()
        self._shown.start()

    def _update(self) -> None:
        if (shown := self._shown) is not None:
            completed = self._finished + sum(self._fractions.values())
            note = "compiling, for this run and the next" if self._compiles else ""
            shown.update(shown.task_ids[0], completed=completed, description=note)
