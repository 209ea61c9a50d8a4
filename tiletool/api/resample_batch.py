"""`tiletool.resample_batch`."""

import contextlib
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import DTypeLike

from tile_engine import may_overlap, unknown_name
from tiletool.api import is_cupy
from tiletool.api.interchange import plain_type, with_arrays
from tiletool.api.keywords import public
from tiletool.api.resample import check_out, method_of, unmasked
from tiletool.commands.background import parse_background
from tiletool.commands.inputs import InputOptions, seen
from tiletool.commands.resample.normalizing import parse_normalization
from tiletool.commands.resample.plan import ResampleOptions, plan_resampling
from tiletool.commands.resample.ranges import aspects_of_range
from tiletool.commands.resample.sizing import SAME_SIZE, Fit, Framing, Gravity, Within, sides_of
from tiletool.commands.resample.transposing import order_of
from tiletool.errors import InputError, UsageError, blaming
from tiletool.formats.opening import Opened, opened
from tiletool.formats.registry import NPY, SIGNATURE_SIZE, Format, identify
from tiletool.formats.sidecars import sidecars_of
from tiletool.ops.resample.batches import Picture, resample_each
from tiletool.runtime.device import device_named, on_host
from tiletool.runtime.execution import Execution
from tiletool.runtime.temporary import blaming_temporary_folder, discard, named, temporary_file
from tiletool.tensor.axes import parse_order
from tiletool.tensor.description import Description, Metadata, color_of, default_axes
from tiletool.tensor.meaning import Meaning
from tiletool.tensor.readers import ArrayReader, read_all
from tiletool.tensor.sample_types import named_type
from tiletool.tensor.sampling import Edge, Filter
from tiletool.tensor.tensor import Reading, Tensor
from tiletool.tuning.choice import choose_execution

Conversion = Literal["rgb", "rgba", "gray"]
_ENCODED = (bytes, bytearray, memoryview)
_NOT_COLORS = ("P", "PA", "LA", "RGBA", "CMYK", "YCbCr", "LAB", "HSV")  # Pillow's modes, which an array would not tell


@public
def resample_batch(
    items: Iterable[Any],
    size: int | str | None = None,
    *,
    fit: Fit = "inside",
    crop: int | str | None = None,
    gravity: Gravity = "center",
    filter: Filter | None = None,
    edge: Edge = "renormalize",
    antialias: bool = True,
    linear: bool = False,
    alpha: bool = False,
    exact: bool = False,
    color: Conversion | None = None,
    background: str | float | None = None,
    normalize: str | tuple[Sequence[float], Sequence[float]] | None = None,
    dtype: DTypeLike | None = None,
    transpose: str | Sequence[int] | None = None,
    out: Any = None,
    device: str = "auto",
    jobs: int | None = None,
    preset: str | Path | None = None,
) -> Any:
    """Resample pictures of different sizes into one array, whose first axis, `n`, is for them.

    Each is a path, a file's bytes, or an array of `[y, x]` or `[y, x, c]`, and all must give one shape and type. The
    keywords are the options of `tiletool resample`. A wrong one, or a bad file, raises ValueError.
    """
    if isinstance(items, (str, os.PathLike, *_ENCODED)) or default_axes(getattr(items, "shape", ())) == "yxc":
        raise UsageError("items is one picture. Give a list of them.")
    for what, name, choices in (
        ("fit", fit, Fit),
        ("gravity", gravity, Gravity),
        ("color", color or "rgb", Conversion),
    ):
        if name not in get_args(choices):
            raise UsageError(unknown_name(what, str(name), get_args(choices)))
    method_of(filter or "lanczos", edge, alpha, linear, antialias, None, None)
    type_name = None if dtype is None else named_type(plain_type(dtype)).name
    if not isinstance(transpose, str | None):
        transpose = ",".join(map(str, transpose))
    if not isinstance(normalize, str | None):
        normalize = "/".join(
            ",".join(map(str, np.ravel(part).tolist()))
            for part in (normalize if np.iterable(normalize) else [normalize])
        )
    sizing = SAME_SIZE if size is None else Within(*sides_of(str(size), "size"), fit)
    options = ResampleOptions(
        inputs=InputOptions(),
        sizes={"": sizing},
        sizing=sizing,
        framing=Framing((None, None) if crop is None else sides_of(str(crop), "crop"), gravity),
        filter=filter or ("bilinear" if size is None else None),  # which copies too, but expands a palette
        edge=edge,
        antialias=antialias,
        dtype=type_name or ("float32" if normalize else None),
        background=parse_background(None if background is None else str(background)),
        is_exact=exact,
        is_linear=linear,
        alpha="yes" if alpha else "auto",
        color=color,
        normalization=None if normalize is None else parse_normalization(normalize, type_name),
    )
    return with_arrays(
        list(items), partial(_resampled, options, transpose, choose_execution(device, jobs, preset)), out
    )


def _resampled(options: ResampleOptions, transpose: str | None, execution: Execution, *arguments: Any) -> Any:
    *items, out = arguments
    if not items:
        raise UsageError("there are no items.")
    resident = next(filter(is_cupy, arguments), None)
    check_out(out, resident is not None)
    if out is not None:
        items = [each.copy() if hasattr(each, "strides") and may_overlap(each, out) else each for each in items]
    prepared = partial(_prepared, options, execution, Meaning())
    first, result = prepared(0, items[0])
    axes, shape = "n" + result.axes, (len(items), *result.shape)
    order = order_of(parse_order(transpose) if transpose else None, axes) or tuple(range(len(axes)))
    wanted = tuple(1 if axis is None else shape[axis] for axis in order)
    if out is None:
        out = device_named("cpu" if resident is None else execution.home_of(resident), resident is not None).empty(
            wanted, result.dtype
        )
    elif out.shape != wanted or named_type(out.dtype) != result.dtype:
        raise UsageError(f"out must be {result.dtype} {wanted}, not {out.dtype} {out.shape}.")

    def picture(place: int) -> Picture:
        own, described = prepared(place, items[place]) if place else (first, result)
        if (described.dtype, described.shape) != (result.dtype, result.shape):
            given = f"item {place} would give {described.dtype} {described.shape}"
            raise UsageError(f"{given}, and item 0 {result.dtype} {result.shape}. All must give one type and shape.")
        return own

    kept = [axis for axis in order if axis is not None]
    entries = out[tuple(0 if axis is None else slice(None) for axis in order)].transpose(
        [*map(kept.index, range(len(axes)))]
    )
    resample_each(picture, execution, entries)
    return out


def _prepared(
    options: ResampleOptions, execution: Execution, meaning: Meaning, place: int, item: Any
) -> tuple[Picture, Description]:
    """Its samples are decoded."""
    is_path = isinstance(item, str | os.PathLike)
    with blaming(os.fspath(item) if is_path else f"item {place}"), _opened(item) as (source, origin, array):
        if source.description.axes not in ("yx", "yxc"):
            raise InputError(f"it has the axes {source.description.axes}, and must be one picture.")
        # An array holds no metadata, and revising it would take longer than a small picture's filter.
        known = source.description.metadata
        bare = source.redescribed(
            metadata=Metadata(known.icc, nodata=known.nodata, spacing=known.spacing, geo=known.geo, extras=known.extras)
        )
        plan = plan_resampling(bare, origin, "npy", options, execution)
        meaning.agree(aspects_of_range(plan, options))
        work = plan.resampling
        if plan.has_mask or plan.result.metadata.nodata is not None:
            raise InputError("it has missing samples, which a batch cannot mark.")
        if array is None or work.source.open is not source.open:
            array = read_all(work.source.open(Reading(shrink=work.shrink))).transpose(work.source.order)
        window = work.frame[1] if work.frame else None
        return Picture(array, tuple(work.grid), work.method, window, work.padding), plan.result


@contextlib.contextmanager
def _opened(item: Any) -> Iterator[tuple[Tensor, Format, Any]]:
    """With the array that it is, if it is one."""
    if not isinstance(item, (str, os.PathLike, *_ENCODED)):
        if hasattr(item, "read") or getattr(item, "mode", None) in _NOT_COLORS:
            raise InputError(
                "an open file, or a Pillow image that is not grey or RGB, is not taken. Give a path or bytes."
            )
        if (array := unmasked(item)).ndim not in (2, 3) or not array.size:
            raise InputError(f"it has the shape {array.shape}, and must be an array of [y, x] or [y, x, c].")
        axes = "yxc"[: array.ndim]
        description = Description(array.shape, named_type(array.dtype), axes, color_of(array.shape, axes))
        yield Tensor(description, lambda _: ArrayReader(on_host(array))), NPY, array
        return
    with contextlib.ExitStack() as held:
        if isinstance(item, _ENCODED):
            origin = identify(bytes(item[:SIGNATURE_SIZE]))
            file = Opened(origin, origin.read(io.BytesIO(item) if origin.picture_types else _stored(item, held)))
        else:
            file = held.enter_context(opened(path := os.path.abspath(item), (), sidecars_of(path)))  # noqa: PTH100
        yield seen(lambda: file.sole_tensor("Give a file of one.")[1], file.format, InputOptions()), file.format, None


def _stored(content: Any, held: contextlib.ExitStack) -> Any:
    """The readers of tensors need a real file."""
    held.callback(discard, file := temporary_file())
    with blaming_temporary_folder():
        file.write(content)
        file.seek(0)
    return named(io.FileIO(file.fileno(), closefd=False))
