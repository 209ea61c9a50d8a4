"""What every operation's command does with its request. The work is imported late, so that the help stays quick."""

import contextlib
import os
from typing import TYPE_CHECKING

import typer

from tiletool.cli.options import Batching, Inputs, Machine
from tiletool.cli.values import parse_shard
from tiletool.errors import UsageError
from tiletool.formats.registry import STANDARD_STREAM

if TYPE_CHECKING:
    from tiletool.batch.planning import Request


def run_batch(request: "Request", inputs: Inputs, machine: Machine, batching: Batching) -> None:
    from tiletool.batch.conducting import Conduct, carry_out, preview, print_plans
    from tiletool.batch.ledger import Ledger
    from tiletool.batch.planning import check_batch, plan_batch, share_of
    from tiletool.cli.console import Terminal
    from tiletool.runtime.heap import reuse_freed_memory

    reuse_freed_memory()
    ledger = Ledger(terminal := Terminal(batching.quiet))
    explains = batching.explain or batching.emit is not None
    shard = None if batching.shard is None else parse_shard(batching.shard)
    if not explains:
        _check_call(request, inputs, batching)
    is_computed_here = not (explains or batching.dry_run) and batching.scheduler is None
    execution = machine.execution(needs_device=is_computed_here)

    batch = plan_batch(request, inputs.sources())
    if not explains:
        check_batch(batch, batching.report)
    if shard is not None:
        batch = share_of(batch, shard)
    if explains:
        with contextlib.closing(ledger):
            print_plans(batch, execution, batching.emit, ledger)
    else:
        conduct = Conduct(batching.resume, batching.overwrite, batching.scheduler, batching.report, machine.jobs)
        with contextlib.closing(ledger):
            (preview if batching.dry_run else carry_out)(batch, execution, conduct, ledger)
        verb = "reduced" if request.destination.kind == "nowhere" or request.command.total() else "written"
        terminal.summarize(f"would be {verb}" if batching.dry_run else verb, ledger.counts, batch.skipped)
    raise typer.Exit(1 if ledger.counts["failed"] else 0)


def _check_call(request: "Request", inputs: Inputs, batching: Batching) -> None:
    kind = request.destination.kind
    if kind == "nowhere" and not request.command.prints:
        raise UsageError("-o is missing. Give a folder, a file, or - for standard output.")
    if kind == "stream" and not batching.dry_run and os.isatty(1):
        raise UsageError("-o - would pour binary data onto the terminal. Pipe or redirect it, or give -o a file.")
    if batching.shard is not None and (request.stacks or request.command.total() is not None):
        flag = "--stack" if request.stacks else "--across"
        raise UsageError(f"{flag} needs every input, and --shard takes only some. Use --scheduler to share the work.")
    if batching.report == STANDARD_STREAM and kind in ("stream", "nowhere") and not batching.dry_run:
        raise UsageError("--report - would mix with the results on standard output. Give --report a file.")
    if batching.scheduler is not None and (kind == "stream" or STANDARD_STREAM in (inputs.inputs or ())):
        raise UsageError("a cluster's workers cannot reach standard input or output. Use files with --scheduler.")
