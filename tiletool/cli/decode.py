"""`tiletool decode`."""

import contextlib
import os
import re
from typing import TYPE_CHECKING, Annotated

from tiletool.batch.jobs import Destination
from tiletool.cli import options as shared
from tiletool.cli.options import OUTPUT, ChunkOptions, option
from tiletool.cli.values import parse_selection
from tiletool.errors import UsageError
from tiletool.formats.registry import BY_EXTENSION, NPY, SAFETENSORS
from tiletool.ops.decode.schemes import FloatName, RawScheme

if TYPE_CHECKING:
    from tiletool.batch.planning import Request

_GROUP = "Raw arrays: (field - zero point) * scale * global scale"
_TERM = "NUMBER|FILE"


def decode(
    scheme: Annotated[
        RawScheme | None,
        option(_GROUP, "q8, q4, q2 (signed), u8, u4, u2, e4m3, e5m2 or e2m1, packed low bits first.", metavar="NAME"),
    ] = None,
    scales: Annotated[
        str | None, option(_GROUP, "One scale, or an .npy with one for each block.", metavar=_TERM)
    ] = None,
    block: Annotated[
        str | None, option(_GROUP, "The values that share a scale, on the last axes: 32 or 4x8.", metavar="SIZES")
    ] = None,
    global_scale: Annotated[str | None, option(_GROUP, "A second scale.", metavar=_TERM)] = None,
    zero_point: Annotated[str | None, option(_GROUP, "What is subtracted before scaling.", metavar=_TERM)] = None,
    table: Annotated[str | None, option(_GROUP, "An .npy of the value of each field.", metavar="FILE")] = None,
    length: Annotated[
        int | None, option(_GROUP, "The values in a row whose last word is not full.", min=0, metavar="N")
    ] = None,
    tensors: shared.TensorPatterns = None,
    stack: shared.StackAxis = None,
    select: shared.Selection = None,
    output: shared.OutputPath = None,
    format_name: Annotated[
        str | None,
        option(OUTPUT, "npy, tif, npz, zarr or safetensors.  [default: -o's, or npy]", "--format", metavar="EXT"),
    ] = None,
    dtype: Annotated[FloatName, option(OUTPUT, "bfloat16 needs .safetensors.")] = "float32",
    chunks: ChunkOptions = ChunkOptions(),
) -> "Request":
    """Write quantized tensors as floats: GGUF, safetensors, model folders and raw arrays.

    A checkpoint's scheme is recognised from its files. In an output folder, each tensor gets an .npy. Tensors keep
    their names, and a GGUF's are not those that transformers looks for.

    Examples:
      tiletool decode model.gguf -o model.safetensors --dtype bfloat16
      tiletool decode model/ --tensor '*.down_proj.weight' -o weights/
      tiletool decode values.npy --scheme q4 --scales scales.npy --block 4x8 -o out.npy
    """
    destination = _destination(output, format_name, dtype).chunked(chunks.parsed())
    stated = {"scales": scales, "block": block, "global-scale": global_scale, "zero-point": zero_point}
    for flag, value in (stated | {"table": table, "length": length}).items():
        if scheme is None and value is not None:
            raise UsageError(f"--{flag} describes a raw array, and needs --scheme.")
    texts = {"scales": scales, "global_scale": global_scale, "zero_point": zero_point, "table": table}
    terms, lengths = {name: _term(name, text) for name, text in texts.items() if text is not None}, _block(block)

    from tiletool.batch.planning import Request
    from tiletool.commands.decode.command import Decode
    from tiletool.commands.decode.plan import RawOptions
    from tiletool.commands.inputs import InputOptions

    raw = RawOptions(scheme, terms, lengths, length) if scheme else None
    inputs = InputOptions(tuple(tensors or ()), orients=False, stack=stack, selection=parse_selection(select))
    return Request(Decode(inputs, dtype, raw), destination, stacks=stack is not None)


def _destination(output: str | None, format_name: str | None, dtype: FloatName) -> Destination:
    destination = Destination.parse(output, format_name)
    if destination.extension is None and (destination.kind == "stream" or dtype == "bfloat16"):
        usual = NPY if destination.kind == "stream" else SAFETENSORS
        destination = destination._replace(extension=usual.extensions[0])
    if (target := BY_EXTENSION.get(destination.extension or "")) is None:
        return destination
    if target.picture_types:
        raise UsageError(f"{target.name} cannot hold floats. Use npy, tif, npz or safetensors.")
    if dtype == "bfloat16" and target is not SAFETENSORS:
        raise UsageError(f"{target.name} has no bfloat16. Use --format safetensors, or another --dtype.")
    return destination


def _term(name: str, text: str) -> float | str:
    """A number, or else a file, as a table always is."""
    if name != "table":
        with contextlib.suppress(ValueError):
            return float(text)
    if not os.path.exists(text):  # noqa: PTH110
        raise UsageError(f"--{name.replace('_', '-')} {text}: there is no such file.")
    return os.path.abspath(text)  # noqa: PTH100


def _block(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch("0*[1-9][0-9]{0,17}([x,]0*[1-9][0-9]{0,17})*", text.lower()):
        raise UsageError(
            f"--block {text} is not a block. Give lengths of at least 1 in NumPy order, such as 32 or 4x8."
        )
    return tuple(map(int, re.split("[x,]", text.lower())))
