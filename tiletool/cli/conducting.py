"""The three things to do with a planned batch: carry it out, list what it would write, or print its plans."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from tiletool.batch.jobs import Destination, Job
from tiletool.batch.leftovers import clear_unfinished
from tiletool.batch.operation import Language, Notes, Outcome, Total
from tiletool.batch.planning import Batch, Request, output_folders
from tiletool.batch.records import Records
from tiletool.batch.running import Listener, Task, failing_alone, run_here, shared_among
from tiletool.batch.tables import Spool
from tiletool.batch.workers import run_each
from tiletool.cli.options import Batching
from tiletool.cli.reporting import Reporter
from tiletool.cli.streams import print_data, printable, say
from tiletool.formats.registry import STANDARD_STREAM
from tiletool.ops.execution import Execution

Runner = Callable[[Task, Spool[Job], Execution, Listener, bool], None]


def carry_out(
    batch: Batch,
    request: Request,
    name: str,
    execution: Execution,
    threads: int | None,
    batching: Batching,
    reporter: Reporter,
) -> None:
    """`name` stands for all the inputs, and `threads` is `--jobs` if that is given."""
    operation, destination = request.operation, request.destination
    records, total = _records(request, batching, reporter), operation.total()
    # A lone output's record would be removed as soon as it was written.
    keeps_records = records is not None and (batching.resume or len(batch.jobs) + len(batch.failures) > 1)
    task = Task(operation, destination, wants_facts=batching.report is not None, wants_stamps=keeps_records)
    with _runner(batching.scheduler, execution, threads, reporter) as run:
        if batching.report is not None:
            reporter.report_to(batching.report)
        _clear_leftovers(batch, request)
        jobs = _left_to_do(batch, task, records if batching.resume else None, execution, reporter)
        rounds = [jobs] if records is None or batching.overwrite else _in_doubt_first(jobs, destination, records)
        reporter.records, reporter.total = records, total
        try:
            with reporter.progress(len(jobs), has_lines=destination.kind == "nowhere" and total is None):
                for some in filter(None, rounds):
                    run(task, some, execution, reporter, destination.kind != "folder")
        finally:
            if batching.scheduler is not None:  # a worker may have been killed
                _clear_leftovers(batch, request)
    if total is not None:
        _finish(total, Job(name, destination.path, destination.extension), execution, reporter)
    if records is not None:
        records.close(keeps=batching.resume or reporter.failed > 0)
    reporter.summarize("reduced" if total or destination.kind == "nowhere" else "written", batch.skipped)


def preview(batch: Batch, request: Request, execution: Execution, batching: Batching, reporter: Reporter) -> None:
    if batching.report == STANDARD_STREAM:
        reporter.report_to(STANDARD_STREAM, is_preview=True)
    else:
        reporter.lists_outputs = True
        if batching.report is not None:
            reporter.warn(f"--dry-run does not write {batching.report}. Use --report - to see it.")
    task = Task(request.operation, request.destination, wants_facts=True, is_preview=True)
    records = _records(request, batching, reporter) if batching.resume else None
    run_here(task, _left_to_do(batch, task, records, execution, reporter), execution, reporter, in_order=True)
    is_written = request.destination.kind != "nowhere" and request.operation.total() is None
    reporter.summarize("would be written" if is_written else "would be reduced", batch.skipped)


def print_plans(
    batch: Batch, request: Request, execution: Execution, language: Language | None, reporter: Reporter
) -> None:
    """Print each file's plans, or each different kernel's source once."""
    printed = {""}  # a plain copy has no kernel
    for outcome in batch.failures:
        reporter.record(outcome)
    for job in batch.jobs:
        notes = Notes(Outcome(job))
        with failing_alone(notes.outcome):
            for text in request.operation.plans(job, execution, language, notes.warn):
                if language is None:
                    heading, _, plan = text.partition("\n")
                    print_data(f"{printable(f'{job.input}: {heading}')}\n{plan}")
                elif text not in printed:
                    printed.add(text)
                    print_data(text)
        reporter.record(notes.outcome)


@contextlib.contextmanager
def _runner(scheduler: str | None, execution: Execution, threads: int | None, reporter: Reporter) -> Iterator[Runner]:
    if scheduler is None:
        yield run_here
        return
    from tiletool.batch.cluster.client import Cluster
    from tiletool.batch.cluster.spreading import run_on

    cluster, is_finished = Cluster(scheduler, execution, threads or 1), False
    try:
        if not cluster.slots:
            reporter.warn(f"the scheduler at {scheduler} has no workers yet. Waiting for one.")
        yield partial(run_on, cluster)
        is_finished = True
    finally:
        cluster.close(is_finished)


def _records(request: Request, batching: Batching, reporter: Reporter) -> Records | None:
    if (folder := request.destination.folder) is not None:
        return Records(folder, request.command, request.options)
    if batching.resume:
        reporter.warn("--resume skips nothing, since only an output folder keeps records.")
    return None


def _clear_leftovers(batch: Batch, request: Request) -> None:
    for folder in output_folders(batch, request.destination):
        clear_unfinished(folder)


def _left_to_do(
    batch: Batch, task: Task, records: Records | None, execution: Execution, reporter: Reporter
) -> Spool[Job]:
    """Reports the inputs that have failed already, and the outputs that `records` vouch for."""
    for outcome in batch.failures:
        reporter.record(outcome)
    if records is None:
        return batch.jobs
    left: Spool[Job] = Spool()
    previewing = replace(task, is_preview=True, wants_stamps=False)
    with shared_among(1, execution) as share:
        for job in batch.jobs:
            if not records.vouch_for(job.output, task.destination.key_of(job), task.operation.inputs_of(job)):
                left.append(job)
                continue
            # A resumed run's report replaces the earlier one, so it has to give the shapes and scales again.
            seen = previewing.perform(job, share, Notes(Outcome(job), True)).facts if reporter.has_report else []
            reporter.record(Outcome(job, is_skipped=True, facts=seen))
    return left


def _in_doubt_first(jobs: Spool[Job], destination: Destination, records: Records) -> list[Spool[Job]]:
    """Outputs that meet a file of unknown origin are made first, so that one which differs stops the run early."""
    in_doubt, others = Spool[Job](), Spool[Job]()
    for job in jobs:
        exists = job.has_output
        is_ours = exists and records.show_made(job.output, destination.key_of(job))
        (in_doubt if exists and not is_ours else others).append(job._replace(may_replace=is_ours))
    return [in_doubt, others]


def _finish(total: Total, job: Job, execution: Execution, reporter: Reporter) -> None:
    if reporter.failed:
        say("error: there is no result, since --across needs every input.")
        return
    notes = Notes(Outcome(job), on_line=print_data)

    def finish(job: Job) -> None:
        with failing_alone(notes.outcome):
            total.finish(job, share, notes)

    with shared_among(1, execution) as share:
        run_each([job], finish, workers=1)  # so that a signal does not have to wait for a kernel
    reporter.tell(notes.outcome)
