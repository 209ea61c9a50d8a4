"""`tiletool resample`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from tiletool.batch.discovery import discover
from tiletool.batch.jobs import Destination, Job, check_outputs
from tiletool.batch.sizing import Fit
from tiletool.cli.reporting import Reporter, describe_skipped
from tiletool.cli.streams import print_data, printable, stopping_at_closed_pipe
from tiletool.cli.values import parse_background, parse_sizing
from tiletool.errors import UsageError
from tiletool.formats.registry import FORMAT_NAMES
from tiletool.ops.sampling import Edge, Filter

if TYPE_CHECKING:
    from tiletool.batch.resampling import ResampleOptions
    from tiletool.formats.description import Warn
    from tiletool.ops.execution import Execution

Language = Literal["cuda", "llvm"]


def resample(
    inputs: Annotated[list[str], Argument(metavar="INPUT", help="Files, or folders to search recursively.")],
    output: Annotated[
        str | None, Option("-o", "--output", metavar="OUT", help="A folder, a file, or - for standard output.")
    ] = None,
    size: Annotated[str | None, Option(metavar="WxH", help="A box on x and y: WxH, Wx, xH, or N for NxN.")] = None,
    fit: Annotated[Fit | None, Option(help="How the picture meets the box.  [default: inside]")] = None,
    no_enlarge: Annotated[bool, Option("--no-enlarge", help="Cap the scale at 1.")] = False,
    scale: Annotated[
        str | None, Option(metavar="FACTOR", help="0.5 or 50% on y and x, or by axis: z=2,y=0.5,x=0.5.")
    ] = None,
    filter_name: Annotated[
        Filter,
        Option(
            "--filter",
            metavar="FILTER",
            help="lanczos, lanczos2, bicubic, mitchell, bilinear, hamming, gaussian, area, or nearest for labels.",
        ),
    ] = "lanczos",
    edge: Annotated[Edge, Option(help="What a filter reads past the edge.")] = "renormalize",
    background: Annotated[
        str | None, Option(metavar="COLOR|NUMBER", help="For padding, and under alpha when the format has none.")
    ] = None,
    format_name: Annotated[
        str | None,
        Option("--format", metavar="EXT", help="jpg, png, webp, tif, ome.tif or npy.  [default: -o's, or the input's]"),
    ] = None,
    quality: Annotated[
        int | None, Option(min=1, max=100, metavar="N", help="For JPEG and WebP.  [default: 90]")
    ] = None,
    exact: Annotated[bool, Option("--exact", help="Decode JPEGs at full size.")] = False,
    no_orient: Annotated[bool, Option("--no-orient", help="Do not apply the EXIF or TIFF orientation.")] = False,
    max_pixels: Annotated[int, Option(min=1, metavar="N", help="Refuse larger pictures.")] = 1_000_000_000,
    jobs: Annotated[
        int | None, Option("-j", "--jobs", min=1, metavar="N", help="Workers.  [default: the usable cores]")
    ] = None,
    device: Annotated[str, Option(metavar="auto|cpu|cuda|cuda:N", help="Where the kernels run.")] = "auto",
    preset: Annotated[str | None, Option(metavar="NAME|FILE", help="A partitioning; see 'tiletool presets'.")] = None,
    explain: Annotated[bool, Option("--explain", help="Print the plan and write nothing.")] = False,
    emit: Annotated[Language | None, Option(help="Print the generated source and write nothing.")] = None,
    quiet: Annotated[bool, Option("-q", "--quiet", help="Print errors only.")] = False,
) -> None:
    """Resize pictures and tensors: JPEG, PNG, WebP, TIFF and .npy.

    Give one of --size and --scale. Example: tiletool resample photos/ -o small/ --size 1024
    """
    reporter = Reporter(quiet)
    writes = not explain and emit is None
    sizing = parse_sizing(size, scale, fit, may_enlarge=not no_enlarge)
    if output is None and writes:
        raise UsageError("-o is missing. Give a folder, a file, or - for standard output.")
    destination = Destination.parse("./" if output is None else output, format_name)

    from tiletool.batch.resampling import ResampleOptions
    from tiletool.batch.running import Outcome, cause_of, resample_files
    from tiletool.ops.execution import Execution

    options = ResampleOptions(
        sizing=sizing,
        filter=filter_name,
        edge=edge,
        background=parse_background(background),
        quality=quality,
        is_exact=exact,
        orients=not no_orient,
        max_pixels=max_pixels,
    )
    execution = Execution.choose(device, jobs, preset, needs_device=writes)

    found = discover(inputs, destination.folder if output else None)
    if not found.inputs and not found.unreadable:
        passed_over = f"; {describe_skipped(found.skipped)}" if found.skipped else ""
        raise UsageError(f"nothing to do: no {FORMAT_NAMES} files in {', '.join(inputs)}{passed_over}.")
    batch = destination.jobs_for(found.inputs)
    if writes:
        check_outputs(batch)
    for folder, error in found.unreadable:
        reporter.record(Outcome(folder, cause_of(error)))

    if writes:
        with stopping_at_closed_pipe(), reporter.progress(len(batch)):
            resample_files(batch, options, execution, reporter.record)
        reporter.summarize(found.skipped)
    else:
        _print_plans(batch, options, execution, emit, reporter)
    raise typer.Exit(1 if reporter.failed else 0)


def _print_plans(
    batch: Sequence[Job], options: "ResampleOptions", execution: "Execution", emit: Language | None, reporter: Reporter
) -> None:
    """Print each file's plan, or each different kernel's source once."""
    from tiletool.batch.resampling import planned
    from tiletool.batch.running import attempt

    printed = {""}  # a plain copy has no kernel

    def print_plan(job: Job, warn: "Warn") -> None:
        with planned(job, options, warn) as resampling:
            if emit is None:
                print_data(f"{printable(job.input)}: {resampling.explain(execution)}")
            elif (source := resampling.emit(execution, emit)) not in printed:
                printed.add(source)
                print_data(source)

    for job in batch:
        reporter.record(attempt(job, print_plan))
