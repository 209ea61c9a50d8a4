"""`tiletool reduce`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from tiletool.batch.jobs import NOWHERE, Destination, Job, check_outputs, check_single_output
from tiletool.cli import options as shared
from tiletool.cli.batches import chosen_execution, found_inputs, print_plans, record_unreadable
from tiletool.cli.reporting import Reporter
from tiletool.cli.streams import print_data, say, stopping_at_closed_pipe
from tiletool.cli.values import parse_axes, parse_axis_list, parse_nodata, parse_ops
from tiletool.errors import UsageError

if TYPE_CHECKING:
    from tiletool.batch.reduce_plan import ReduceOptions
    from tiletool.ops.execution import Execution


def reduce(
    inputs: shared.Inputs,
    op: Annotated[
        list[str],
        Option(
            "--op",
            metavar="OP,...",
            help="One or several of sum, prod, min, max, mean, var, std, argmin, argmax, absmax, norm, count_nonzero, "
            "any and all.",
        ),
    ],
    axis: Annotated[
        list[str] | None, Option("--axis", metavar="AXIS,...", help="Names or numbers: z, 0,2 or -1.  [default: all]")
    ] = None,
    output: shared.Output = None,
    across: Annotated[bool, Option("--across", help="Reduce all the inputs together, into one result.")] = False,
    keepdims: Annotated[bool, Option("--keepdims", help="Keep reduced axes, with length 1.")] = False,
    ddof: Annotated[float, Option(metavar="N", help="var and std divide by the count less this.")] = 0,
    skip_nan: Annotated[bool, Option("--skip-nan", help="Leave NaN out.")] = False,
    nodata: shared.Nodata = None,
    dtype: shared.DType = None,
    axes: shared.Axes = None,
    tensors: shared.Tensors = None,
    format_name: shared.FormatName = None,
    max_pixels: shared.MaxPixels = shared.DEFAULT_MAX_PIXELS,
    jobs: shared.Jobs = None,
    memory: shared.Memory = shared.DEFAULT_MEMORY,
    device: shared.Device = "auto",
    preset: shared.Preset = None,
    explain: shared.Explain = False,
    emit: shared.Emit = None,
    quiet: shared.Quiet = False,
) -> None:
    """Sums, extremes and statistics over any axes. Without -o, each input prints a line of JSON.

    Example: tiletool reduce stack.ome.tif --op max --axis z -o projection.tif
    """
    reporter = Reporter(quiet)
    computes = not explain and emit is None
    ops = parse_ops(",".join(op))
    reduced = parse_axis_list(",".join(axis)) if axis else None
    destination = _destination(output, format_name, len(ops), across)

    from tiletool.batch.inputs import InputOptions
    from tiletool.batch.reduce_plan import ReduceOptions
    from tiletool.batch.reducing import describe_reducing, reduce_to_file, reduce_to_lines
    from tiletool.batch.running import run_files, run_files_in_order

    seen = InputOptions(tuple(tensors or ()), parse_axes(axes), parse_nodata(nodata), max_pixels=max_pixels)
    options = ReduceOptions(seen, ops, reduced, keepdims, ddof, dtype, skip_nan)
    execution = chosen_execution(device, jobs, preset, memory, computes)
    found = found_inputs(inputs, destination.folder)
    writes_each = computes and output is not None and not across
    batch = destination.jobs_for(found.inputs) if writes_each else destination.jobs_sharing(found.inputs)
    if writes_each:
        check_outputs(batch)
    elif computes and output is not None:
        check_single_output(output, found.inputs)
    record_unreadable(found, reporter)

    if not computes:
        print_plans(
            batch, lambda job, warn: describe_reducing(options, job, execution, emit, warn), emit is not None, reporter
        )
        raise typer.Exit(1 if reporter.failed else 0)
    with stopping_at_closed_pipe():
        if across:
            _reduce_across(batch, ", ".join(inputs), options, execution, reporter)
        elif writes_each:
            with reporter.progress(len(batch)):
                run_files(batch, partial(reduce_to_file, options), execution, reporter.record)
        else:
            with reporter.progress(0 if sys.stdout.isatty() else len(batch)):  # the lines would run into the bar
                run_files_in_order(batch, partial(reduce_to_lines, options, print_data), execution, reporter.record)
    reporter.summarize("written" if writes_each else "reduced", found.skipped)
    raise typer.Exit(1 if reporter.failed else 0)


def _destination(output: str | None, format_name: str | None, ops: int, across: bool) -> Destination:
    if output is None:
        if format_name is not None:
            raise UsageError("--format is for the files that -o names. Without -o, the result is printed as JSON.")
        return NOWHERE
    destination = Destination.parse(output, format_name)
    if across and destination.kind == "folder":
        raise UsageError(f"--across gives one result, and -o {output} stands for a folder. Give -o a file.")
    if ops > 1 and destination.extension not in (None, "npz"):
        raise UsageError(f"several ops are written as .npz, not .{destination.extension}. Use that, or one op.")
    if ops > 1 or (destination.kind == "stream" and destination.extension is None):
        return replace(destination, extension="npz" if ops > 1 else "npy")
    return destination


def _reduce_across(
    batch: Sequence[Job], name: str, options: "ReduceOptions", execution: "Execution", reporter: Reporter
) -> None:
    from tiletool.batch.reducing import Total
    from tiletool.batch.running import attempt, run_files_in_order, shared_among

    total = Total(options)
    with reporter.progress(len(batch)):
        run_files_in_order(batch, total.add, execution, reporter.record)
    if reporter.failed:
        say("error: there is no result, since --across needs every input.")
        return
    with shared_among(1, execution) as share:
        finish = partial(total.finish, batch[0]._replace(input=name), share, print_data)
        reporter.record(attempt(name, finish), is_input=False)
