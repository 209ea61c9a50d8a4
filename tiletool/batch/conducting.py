"""The three things to do with a planned batch: carry it out, list what it would write, or print its plans."""

import contextlib
import itertools
import os
import sys
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from tiletool.batch.command import Total
from tiletool.batch.jobs import Destination, Job
from tiletool.batch.ledger import Ledger
from tiletool.batch.leftovers import clear_unfinished
from tiletool.batch.outcomes import Outcome, concerning
from tiletool.batch.outputs import Delivery, naming
from tiletool.batch.planning import Batch, Request
from tiletool.batch.records import Records
from tiletool.batch.report import Report, writer_of
from tiletool.batch.revisiting import NO_RESULT, Revisits
from tiletool.batch.running import run_here
from tiletool.batch.tables import Spool
from tiletool.batch.task import Task
from tiletool.batch.workers import Share, run_each, shared_among
from tiletool.errors import UsageError
from tiletool.formats.registry import STANDARD_STREAM, is_store
from tiletool.runtime.execution import Execution
from tiletool.runtime.launch import emit, explain


class Conduct(NamedTuple):
    """The options of these names."""

    resume: bool
    overwrite: bool
    scheduler: str | None
    report: str | None
    jobs: int | None


def carry_out(batch: Batch, execution: Execution, conduct: Conduct, ledger: Ledger) -> None:
    command, destination, console = batch.request.command, batch.request.destination, ledger.console
    records, total = _records(batch.request, conduct, ledger), command.total()
    # A lone output's record would be removed as soon as it was written.
    keeps_records = records is not None and (conduct.resume or len(batch.jobs) + len(batch.failures) > 1)
    task = Task(command, destination, wants_facts=conduct.report is not None, wants_stamps=keeps_records)
    has_lines = conduct.report == STANDARD_STREAM or (destination.kind == "nowhere" and total is None)
    with contextlib.ExitStack() as stack:
        run = run_here
        if conduct.scheduler is not None:
            from tiletool.batch.cluster import client, spreading

            cluster = client.Cluster(conduct.scheduler, replace(execution, jobs=conduct.jobs or 1))
            run = partial(spreading.run_on, stack.enter_context(cluster))
        if (report := conduct.report) is not None:
            ledger.report = Report(report, console.print_line if report == STANDARD_STREAM else writer_of(report))
        _clear_leftovers(batch.jobs, destination)
        if destination.kind == "file" and is_store(destination.path) and not conduct.overwrite:
            raise UsageError(f"{destination.path} is there already. Give --overwrite to replace a store.")
        jobs = _left_to_do(batch, task, records if conduct.resume else None, execution, ledger)
        if total is not None and total.may_revisit:
            jobs = (revisits := Revisits(task, jobs, stack)).jobs
        rounds = [jobs] if records is None or conduct.overwrite else _in_doubt_first(jobs, destination, records)
        ledger.records, ledger.total = records, total
        try:
            with console.progress(len(jobs), has_lines) as ledger.advance:
                for some in filter(None, rounds):
                    run(task, some, execution, ledger, in_order=destination.kind != "folder")
        finally:
            # A worker may have been killed.
            if conduct.scheduler is not None or ledger.counts["failed"] or sys.exception():
                _clear_leftovers(batch.jobs, destination)
        if total is not None and total.may_revisit and not ledger.counts["failed"]:
            again = partial(
                revisits.run, lambda task, jobs, own: run(task, jobs, execution, own, in_order=True), ledger
            )
            with concerning(outcome := Outcome(Job(batch.sources.name))):
                total.settle(again, execution)
            ledger.tell(outcome)
            total = None if outcome.errors else total
    if total is not None:
        _finish(total, destination.job_for(Job(batch.sources.name)), execution, ledger)
    if records is not None:
        records.close(keeps=conduct.resume or ledger.counts["failed"] > 0)


def preview(batch: Batch, execution: Execution, conduct: Conduct, ledger: Ledger) -> None:
    if conduct.report == STANDARD_STREAM:
        ledger.report = Report(STANDARD_STREAM, ledger.console.print_line, is_preview=True)
    else:
        ledger.lists_outputs = True
        if conduct.report is not None:
            ledger.console.warn(f"--dry-run does not write {conduct.report}. Use --report - to see it.")
    task = Task(batch.request.command, batch.request.destination, wants_facts=True, is_preview=True)
    records = _records(batch.request, conduct, ledger) if conduct.resume else None
    run_here(task, _left_to_do(batch, task, records, execution, ledger), execution, ledger, in_order=True)


def print_plans(batch: Batch, execution: Execution, language: Literal["cuda", "llvm"] | None, ledger: Ledger) -> None:
    """Print each file's plans, or each different kernel's source once."""
    command, printed = batch.request.command, {""}  # a plain copy has no kernel
    ledger.record(batch.failures)
    if language is not None:
        execution = replace(execution, device="cuda" if language == "cuda" else "cpu")
    for job in batch.jobs:
        with concerning(outcome := Outcome(job)), command.opened(job, execution) as file:
            items = command.output(file, job, execution).items
            for item, computation in ((one, each) for one in items for each in one.computations(execution)):
                with naming(item):
                    launches = computation.launches()
                    text = emit(launches) if language else explain(launches)
                if language is None:
                    heading = ": ".join(filter(None, (job.input, item.name, computation.summary)))
                    ledger.console.show(heading)
                    ledger.console.print_line(text)
                elif text not in printed:
                    printed.add(text)
                    ledger.console.print_line(text)
        ledger.record([outcome])


def _records(request: Request, conduct: Conduct, ledger: Ledger) -> Records | None:
    if (folder := request.destination.folder) is not None:
        return Records(folder, request.name, request.options)
    if conduct.resume:
        ledger.console.warn("--resume skips nothing, since only an output folder keeps records.")
    return None


def _clear_leftovers(jobs: Spool[Job], destination: Destination) -> None:
    if destination.kind == "file":
        clear_unfinished([os.path.realpath(destination.path)])
    elif destination.kind == "folder":
        clear_unfinished(itertools.chain([destination.prefix], (job.output for job in jobs)))


def _left_to_do(batch: Batch, task: Task, records: Records | None, execution: Execution, ledger: Ledger) -> Spool[Job]:
    """Reports the inputs that have failed already, and the outputs that `records` vouch for."""
    ledger.record(batch.failures)
    if records is None:
        return batch.jobs
    left: Spool[Job] = Spool()
    previewing, share = task._replace(is_preview=True, wants_stamps=False), Share.among(1, execution)
    for job in batch.jobs:
        if records.vouch_for(job.output, task.destination.key_of(job), task.command.inputs_of(job)):
            # A resumed run's report replaces the earlier one, so it has to give the shapes and scales again.
            seen = previewing.perform([job], share)[0].facts if ledger.report else []
            ledger.record([Outcome(job, is_skipped=True, facts=seen)])
        else:
            left.append(job)
    return left


def _in_doubt_first(jobs: Spool[Job], destination: Destination, records: Records) -> list[Spool[Job]]:
    """Outputs that meet a file of unknown origin are made first, so that one which differs stops the run early."""
    in_doubt, others = Spool[Job](), Spool[Job]()
    for job in jobs:
        exists = job.has_output
        is_ours = exists and records.show_made(job.output, destination.key_of(job))
        (in_doubt if exists and not is_ours else others).append(job._replace(may_replace=is_ours))
    return [in_doubt, others]


def _finish(total: Total, job: Job, execution: Execution, ledger: Ledger) -> None:
    if ledger.counts["failed"]:
        ledger.console.fail(NO_RESULT)
        return

    def finish(outcome: Outcome) -> None:
        with concerning(outcome):
            Delivery(outcome, share).deliver(total.output(job))
        ledger.tell(outcome)

    with shared_among(1, execution) as share:
        run_each([Outcome(job)], finish, workers=1)  # so that a signal does not have to wait for a kernel
