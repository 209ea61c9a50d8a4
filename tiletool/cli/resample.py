"""`tiletool resample`."""

from functools import partial
from typing import Annotated, Literal

import typer
from typer import Option

from tiletool.batch.jobs import Destination, check_outputs
from tiletool.batch.sizing import Fit
from tiletool.cli import options as shared
from tiletool.cli.batches import chosen_execution, found_inputs, print_plans, record_unreadable
from tiletool.cli.reporting import Reporter
from tiletool.cli.sizes import parse_sizing
from tiletool.cli.streams import stopping_at_closed_pipe
from tiletool.cli.values import parse_axes, parse_background, parse_nodata
from tiletool.errors import UsageError
from tiletool.ops.sampling import Edge, Filter, Method

_BIN_FILTERS = ("area", "mode", "nearest")


def resample(
    inputs: shared.Inputs,
    output: shared.Output = None,
    size: Annotated[str | None, Option(metavar="WxH", help="A box on x and y: WxH, Wx, xH, or N for NxN.")] = None,
    fit: Annotated[Fit | None, Option(help="How the picture meets the box.  [default: inside]")] = None,
    no_enlarge: Annotated[bool, Option("--no-enlarge", help="Cap the scale at 1.")] = False,
    scale: Annotated[
        str | None, Option(metavar="FACTOR", help="0.5 or 50% on y and x, or by axis: z=2,y=0.5,x=0.5.")
    ] = None,
    shape: Annotated[
        str | None, Option(metavar="SIZES", help="For all axes, 64,128,128, or for some: z=64,x=128.")
    ] = None,
    spacing: Annotated[
        str | None, Option(metavar="SIZES|iso", help="In the file's units, z=1,y=1,x=1; iso takes the finest.")
    ] = None,
    bins: Annotated[
        str | None, Option("--bin", metavar="N", help="Means of whole blocks: 2 on y and x, or z=1,y=2,x=2.")
    ] = None,
    filter_name: Annotated[
        Filter | None,
        Option(
            "--filter",
            metavar="FILTER",
            help="lanczos, lanczos2, bicubic, mitchell, bilinear, hamming, gaussian or area; for labels, nearest or "
            "mode.  [default: lanczos]",
        ),
    ] = None,
    edge: Annotated[Edge, Option(help="What a filter reads past the edge.")] = "renormalize",
    no_antialias: Annotated[bool, Option("--no-antialias", help="Do not widen the filter when shrinking.")] = False,
    align_corners: Annotated[
        bool, Option("--align-corners", help="Keep the first and last samples in place, without antialiasing.")
    ] = False,
    linear: Annotated[bool, Option("--linear", help="Filter sRGB pictures in linear light.")] = False,
    alpha: Annotated[
        Literal["auto", "yes", "no"], Option(help="Whether the last channel is alpha; auto believes the file.")
    ] = "auto",
    color: Annotated[
        Literal["rgb", "gray"] | None, Option(help="Convert to sRGB or grey, without alpha, through the ICC profile.")
    ] = None,
    nodata: shared.Nodata = None,
    dtype: shared.DType = None,
    axes: shared.Axes = None,
    tensors: shared.Tensors = None,
    background: Annotated[
        str | None, Option(metavar="COLOR|NUMBER", help="For padding, and under alpha when the format has none.")
    ] = None,
    format_name: shared.FormatName = None,
    quality: Annotated[
        int | None, Option(min=1, max=100, metavar="N", help="For JPEG and WebP.  [default: 90]")
    ] = None,
    strip: Annotated[bool, Option("--strip", help="Drop EXIF and XMP. ICC and calibration stay.")] = False,
    exact: Annotated[bool, Option("--exact", help="Decode JPEGs at full size.")] = False,
    no_orient: Annotated[bool, Option("--no-orient", help="Do not apply the EXIF or TIFF orientation.")] = False,
    max_pixels: shared.MaxPixels = shared.DEFAULT_MAX_PIXELS,
    jobs: shared.Jobs = None,
    memory: shared.Memory = shared.DEFAULT_MEMORY,
    device: shared.Device = "auto",
    preset: shared.Preset = None,
    explain: shared.Explain = False,
    emit: shared.Emit = None,
    quiet: shared.Quiet = False,
) -> None:
    """Resize pictures and tensors: JPEG, PNG, WebP, TIFF, .npy and .npz.

    Give one of --size, --scale, --shape, --spacing and --bin. Example: tiletool resample photos/ -o small/ --size 1024
    """
    reporter = Reporter(quiet)
    writes = not explain and emit is None
    sizes = {"size": size, "scale": scale, "shape": shape, "spacing": spacing, "bin": bins}
    sizing = parse_sizing(sizes, fit, may_enlarge=not no_enlarge)
    method = _method(filter_name, edge, antialias=not (no_antialias or align_corners), has_bins=bins is not None)
    if output is None and writes:
        raise UsageError("-o is missing. Give a folder, a file, or - for standard output.")
    destination = Destination.parse("./" if output is None else output, format_name)

    from tiletool.batch.inputs import InputOptions
    from tiletool.batch.resample_plan import ResampleOptions
    from tiletool.batch.resampling import describe_resampling, resample_file
    from tiletool.batch.running import run_files

    options = ResampleOptions(
        inputs=InputOptions(tuple(tensors or ()), parse_axes(axes), parse_nodata(nodata), not no_orient, max_pixels),
        sizing=sizing,
        method=method,
        aligns_corners=align_corners,
        dtype=dtype,
        background=parse_background(background),
        quality=quality,
        is_exact=exact,
        is_linear=linear,
        alpha=alpha,
        color=color,
        strips=strip,
    )
    execution = chosen_execution(device, jobs, preset, memory, computes=writes)
    found = found_inputs(inputs, destination.folder if output else None)
    if writes:
        batch = destination.jobs_for(found.inputs)
        check_outputs(batch)
        record_unreadable(found, reporter)
        with stopping_at_closed_pipe(), reporter.progress(len(batch)):
            run_files(batch, partial(resample_file, options), execution, reporter.record)
        reporter.summarize("written", found.skipped)
    else:
        record_unreadable(found, reporter)
        print_plans(
            destination.jobs_sharing(found.inputs),
            lambda job, warn: describe_resampling(options, job, execution, emit, warn),
            emit is not None,
            reporter,
        )
    raise typer.Exit(1 if reporter.failed else 0)


def _method(name: Filter | None, edge: Edge, antialias: bool, has_bins: bool) -> Method:
    name = name or ("area" if has_bins else "lanczos")
    if has_bins and name not in _BIN_FILTERS:
        raise UsageError(f"--bin takes whole blocks, which {name} does not. Use --filter area, mode or nearest.")
    if not antialias and (has_bins or name in ("area", "mode")):
        cover = "--bin" if has_bins else f"--filter {name}"
        raise UsageError(f"{cover} covers whole cells, so --no-antialias and --align-corners do not apply to it.")
    return Method(name, edge, antialias=antialias)
