"""Further passes over a batch's inputs, for a total that one pass does not settle."""

import contextlib
import os
import stat
import zlib
from array import array
from collections.abc import Callable

from tiletool.batch.command import Command, Gatherer
from tiletool.batch.jobs import Job
from tiletool.batch.ledger import Ledger
from tiletool.batch.records import input_stamps
from tiletool.batch.tables import Spool
from tiletool.batch.task import Task
from tiletool.errors import InputError
from tiletool.formats.registry import STANDARD_STREAM
from tiletool.runtime.temporary import CHUNK, blaming_temporary_folder, discard, temporary_file

NO_RESULT = "there is no result, since --across needs every input."


class Revisits:
    """It is made before the first pass, which takes its `jobs`."""

    def __init__(self, task: Task, jobs: Spool[Job], held: contextlib.ExitStack) -> None:
        self._task, self.jobs = task, Spool(_with_pipe_saved(job, held) for job in jobs)
        self._stamps = array("L", map(self._stamp_of, self.jobs))

    def run(
        self, run: Callable[[Task, Spool[Job], Ledger], None], first: Ledger, command: Command, gatherer: Gatherer
    ) -> None:
        """Only its errors are told, since the first pass has the warnings and the counts."""
        ledger = Ledger(first.console)
        ledger.total = gatherer
        with first.console.progress(len(self.jobs), has_lines=False) as ledger.advance:
            run(Task(command, self._task.destination), self.jobs, ledger)
        if ledger.counts["failed"]:
            raise InputError(NO_RESULT)
        for job, stamp in zip(self.jobs, self._stamps, strict=True):
            if self._stamp_of(job) != stamp:
                raise InputError(f"{job.input} changed between two passes. Run again once it is complete.")

    def _stamp_of(self, job: Job) -> int:
        return zlib.crc32(ascii(input_stamps(self._task.command.inputs_of(job))).encode())


def _with_pipe_saved(job: Job, held: contextlib.ExitStack) -> Job:
    source = 0 if job.input == STANDARD_STREAM else job.input
    with contextlib.suppress(OSError):  # it fails by name when its turn comes
        if source == 0 or stat.S_ISFIFO(os.stat(source).st_mode):
            held.callback(discard, copy := temporary_file())
            with open(source, "rb", closefd=source != 0) as pipe, blaming_temporary_folder():
                copy.writelines(iter(lambda: pipe.read(CHUNK), b""))
                copy.seek(0)
            return job._replace(copy=f"/dev/fd/{copy.fileno()}")
    return job
