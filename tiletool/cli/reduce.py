"""`tiletool reduce`."""

import os
from typing import TYPE_CHECKING, Annotated, Literal

from tiletool.batch.jobs import Destination
from tiletool.cli import options as shared
from tiletool.cli.options import ChunkOptions, Viewing, option
from tiletool.cli.values import parse_axis_list, parse_ops, parse_range
from tiletool.errors import UsageError
from tiletool.formats.registry import BY_EXTENSION
from tiletool.ops.reduce.reduction import HISTOGRAM, OP_NAMES, check_bins, keys_of

if TYPE_CHECKING:
    from tiletool.batch.planning import Request

_GROUP = "Reduction"


def reduce(
    op: Annotated[
        list[str],
        option(
            _GROUP,
            f"One or several of {', '.join(OP_NAMES)}. pN is a percentile: p99.8.",
            "--op",
            metavar="OP,...",
            autocompletion=lambda: list(OP_NAMES),
        ),
    ],
    axis: Annotated[
        list[str] | None,
        option(_GROUP, "Names or numbers: z, 0,2 or -1.  [default: all]", "--axis", metavar="AXIS,..."),
    ] = None,
    across: Annotated[bool, option(_GROUP, "Reduce all the inputs together, into one result.", "--across")] = False,
    keepdims: Annotated[bool, option(_GROUP, "Keep reduced axes, with length 1.", "--keepdims")] = False,
    ddof: Annotated[float, option(_GROUP, "var and std divide by the count less this.", metavar="N")] = 0,
    skip_nan: Annotated[bool, option(_GROUP, "Leave NaN out.", "--skip-nan")] = False,
    bins: Annotated[int | None, option(_GROUP, "The bins of a histogram.  [default: 256]", metavar="N")] = None,
    range_text: Annotated[
        str | None, option(_GROUP, "What the bins span.  [default: the samples]", "--range", metavar="LO:HI")
    ] = None,
    minus: Annotated[
        str | None, option(shared.INPUT, "Subtract this file, model or folder first.", metavar="OTHER")
    ] = None,
    unscale: Annotated[
        bool, option(shared.INPUT, "See the physical values that the file declares.", "--unscale")
    ] = False,
    color: Annotated[
        Literal["rgb", "gray", "index"] | None,
        option(shared.INPUT, "Convert to sRGB or grey first, or take a palette's indices as values."),
    ] = None,
    viewing: Viewing = Viewing(),
    output: shared.OutputPath = None,
    format_name: shared.FormatName = None,
    dtype: shared.ResultType = None,
    chunks: ChunkOptions = ChunkOptions(),
) -> "Request":
    """Compute sums, extremes, medians and histograms over any axes.

    Without -o, each input or named tensor prints a line of JSON.

    Examples:
      tiletool reduce stack.ome.tif --op max --axis z -o projection.tif
      tiletool reduce train/ --op mean,std --axis y,x --across
      tiletool reduce scenes/ --stack t --op median --axis t -o composite.tif
      tiletool reduce model-q4.gguf --minus model-bf16.gguf --op rms,absmax
    """
    if across and viewing.stack:
        raise UsageError("--stack and --across both take the inputs together. Give only one.")
    ops = parse_ops(",".join(op))
    reduced = parse_axis_list(",".join(axis)) if axis else None
    if HISTOGRAM not in ops and (bins, range_text) != (None, None):
        raise UsageError("--bins and --range are for --op histogram.")
    check_bins(bins := 256 if bins is None else bins, ends := parse_range(range_text))
    if minus is not None and not (os.path.isfile(minus) or os.path.isdir(minus)):  # noqa: PTH112, PTH113
        raise UsageError(f"--minus {minus}: there is no such file or folder.")
    destination = _destination(output, format_name, len(keys_of(ops)), across).chunked(chunks.parsed())
    if output is None and chunks != ChunkOptions():
        raise UsageError("--tile and --compress are for the files that -o names.")

    from tiletool.batch.planning import Request
    from tiletool.commands.reduce.command import Reduce
    from tiletool.commands.reduce.plan import ReduceOptions

    minus = minus and os.path.abspath(minus)  # noqa: PTH100
    options = ReduceOptions(
        viewing.parsed(),
        ops,
        reduced,
        keepdims,
        ddof,
        dtype,
        skip_nan,
        color,
        across,
        bins,
        ends,
        unscale,
        minus,
    )
    return Request(Reduce(options), destination, stacks=viewing.stack is not None)


def _destination(output: str | None, format_name: str | None, results: int, across: bool) -> Destination:
    if output is None and format_name is not None:
        raise UsageError("--format is for the files that -o names. Without -o, the result is printed as JSON.")
    destination = Destination.parse(output, format_name)
    extension = destination.extension
    if across and destination.kind == "folder":
        raise UsageError(f"--across gives one result, and -o {output} stands for a folder. Give -o a file.")
    if results > 1 and extension is not None and not BY_EXTENSION[extension].has_names:
        raise UsageError(
            f"several ops, a histogram and unique are written as .npz, .safetensors or .zarr, not .{extension}."
        )
    if output is not None and extension is None and (results > 1 or destination.kind == "stream"):
        return destination._replace(extension="npz" if results > 1 else "npy")
    return destination
