"""Running a batch, in which a bad file fails alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from tiletool.batch.jobs import Job
from tiletool.batch.resampling import ResampleOptions, planned
from tiletool.batch.staging import Staging
from tiletool.batch.workers import MemoryBudget, run_each
from tiletool.errors import InputError, UsageError
from tiletool.formats.description import Warn
from tiletool.ops.execution import Execution

_MEMORY_BUDGET = 2**30


class Outcome(NamedTuple):
    input: str
    error: str | None
    warnings: tuple[str, ...] = ()


def resample_files(
    jobs: Sequence[Job], options: ResampleOptions, execution: Execution, report: Callable[[Outcome], None]
) -> None:
    """Resample files side by side. `report` is called from the workers' threads."""
    workers = max(1, min(execution.jobs, len(jobs)))
    per_file = replace(execution, jobs=execution.jobs // workers)
    budget = MemoryBudget(_MEMORY_BUDGET)
    staging = Staging()

    def resample(job: Job, warn: Warn) -> None:
        with planned(job, options, warn) as resampling, budget.reserved(resampling.working_bytes):
            samples = resampling.compute(per_file)
            with staging.output(job.output) as file:
                resampling.write(file, samples)

    try:
        run_each(jobs, lambda job: report(attempt(job, resample)), workers)
    finally:
        staging.abandon()


def attempt(job: Job, work: Callable[[Job, Warn], None]) -> Outcome:
    """Do one job. Only what would also stop every other job is raised."""
    warnings: list[str] = []
    try:
        work(job, warnings.append)
    except (UsageError, BrokenPipeError):
        raise
    except Exception as error:
        return Outcome(job.input, cause_of(error))
    return Outcome(job.input, None, tuple(dict.fromkeys(warnings)))


def cause_of(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"cannot read it: {error.strerror or error}."
    if isinstance(error, MemoryError):
        return "there is not enough memory for it. Ask for a smaller size, or use fewer --jobs."
    return f"unexpected {type(error).__name__}: {error}"
