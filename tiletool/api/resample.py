"""`tiletool.resample`."""

import operator
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import DTypeLike

from tile_engine import unknown_name
from tiletool.api import is_cupy, is_lazy
from tiletool.api.interchange import plain_type, with_arrays
from tiletool.api.keywords import public
from tiletool.errors import UsageError
from tiletool.ops.resample.arrays import resample_grid
from tiletool.runtime.execution import Execution
from tiletool.tensor.sample_types import DType, named_type
from tiletool.tensor.sampling import Alpha, Edge, Filter, Method, Sampling
from tiletool.tuning.choice import choose_execution


@public
def resample(
    a: Any,
    shape: Sequence[int],
    filter: Filter = "lanczos",
    out: Any = None,
    *,
    edge: Edge = "renormalize",
    antialias: bool = True,
    align_corners: bool = False,
    linear: bool = False,
    alpha: bool = False,
    nodata: float | None = None,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    jobs: int | None = None,
    preset: str | Path | None = None,
) -> Any:
    """Resample an array of any library, or a lazy one, to `shape`, which has one size for each axis.

    With `alpha`, the last entry of the last axis is opacity, and colours are weighted by it. With `linear`, the
    other samples are sRGB (uint8, uint16, or floats from 0 to 1), and are filtered in linear light. The other
    arguments are the options of `tiletool resample`. A wrong argument raises ValueError.
    """
    out_type = None if dtype is None else named_type(plain_type(dtype))
    method = method_of(filter, edge, alpha, linear, antialias and not align_corners, nodata, out_type)
    execution = choose_execution(device, jobs, preset)

    def resampled(source: Any, target: Any) -> Any:
        check_out(target, is_cupy(source))
        source = source if is_lazy(source) else unmasked(source)
        grid = _grid(source.shape, tuple(map(operator.index, shape)), align_corners)
        return (_streamed if is_lazy(source) else resample_grid)(source, grid, method, execution, target)

    return with_arrays([a], resampled, out)


def unmasked(array: Any) -> Any:
    if isinstance(array, np.ma.MaskedArray):
        raise UsageError("a masked array's mask would be lost. Fill it first, with `filled`.")
    return array if is_cupy(array) else np.asarray(array)


def check_out(out: Any, is_on_gpu: bool) -> None:
    if out is not None and not (is_cupy(out) if is_on_gpu else isinstance(out, np.ndarray) and out.flags.writeable):
        raise UsageError(f"out must be a writable array on the {'GPU' if is_on_gpu else 'host'}, as the input is.")


def _streamed(a: Any, grid: Sequence[Sampling], method: Method, execution: Execution, out: Any) -> Any:
    from tiletool.ops.resample.operation import Resampling
    from tiletool.runtime.executor import Executor
    from tiletool.tensor.description import bare_array

    result = bare_array(tuple(sampling.count for sampling in grid), method.dtype or a.dtype)
    if out is not None and (out.shape != result.shape or named_type(out.dtype) != result.dtype):
        raise UsageError(f"out must be {result.dtype} {result.shape}, not {out.dtype} {out.shape}.")
    with a.file.being_read():
        return Executor().array(Resampling(a.tensor, grid, method, execution).results([result])[0], execution, out)


@lru_cache(maxsize=256)
def _grid(before: tuple[int, ...], after: tuple[int, ...], align_corners: bool) -> list[Sampling]:
    if len(before) != len(after) or any(new < 1 and new != old for old, new in zip(before, after, strict=False)):
        raise UsageError(f"shape must have a size of at least 1 for each of the {len(before)} axes, not {after}.")
    sampling = Sampling.corners_aligned if align_corners else Sampling.spanning
    return [
        Sampling(new, Fraction(1)) if new == old else sampling(old, new) for old, new in zip(before, after, strict=True)
    ]


@lru_cache
def method_of(
    filter: Filter, edge: Edge, alpha: bool, linear: bool, antialias: bool, nodata: float | None, dtype: DType | None
) -> Method:
    for what, name, choices in (("filter", filter, get_args(Filter)), ("edge rule", edge, get_args(Edge))):
        if name not in choices:
            raise UsageError(unknown_name(what, str(name), choices))
    for keyword, switch in (("alpha", alpha), ("linear", linear)):
        if not isinstance(switch, bool | np.bool_):
            raise UsageError(f"{keyword} must be True or False, not {switch!r}.")
    if not antialias and filter in ("area", "mode"):
        raise UsageError(f"{filter} is defined by whole cells, so it takes neither antialias=False nor align_corners.")
    marked: Alpha = "straight" if alpha else "none"
    return Method(filter, edge, marked, antialias=antialias, nodata=nodata, dtype=dtype, is_linear=bool(linear))
