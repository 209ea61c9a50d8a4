"""`tiletool.resample_batch`."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from tile_engine import may_overlap, unknown_name
from tiletool.api import is_cupy
from tiletool.api.interchange import with_arrays
from tiletool.api.resample import check_out, method_of, unmasked
from tiletool.commands.resample.geometry import Geometry, geometry_of
from tiletool.commands.resample.sizing import Fit, Within, sides_of
from tiletool.errors import UsageError
from tiletool.ops.resample.batches import resample_each
from tiletool.runtime.device import device_named
from tiletool.runtime.execution import Execution
from tiletool.tensor.sample_types import named_type
from tiletool.tensor.sampling import Edge, Filter, Method
from tiletool.tuning.choice import choose_execution

_FITS = [fit for fit in get_args(Fit) if fit != "pad"]


def resample_batch(
    items: Iterable[Any],
    size: int | str,
    *,
    fit: Fit = "inside",
    filter: Filter = "lanczos",
    edge: Edge = "renormalize",
    antialias: bool = True,
    linear: bool = False,
    alpha: bool = False,
    out: Any = None,
    device: str = "auto",
    jobs: int | None = None,
    preset: str | Path | None = None,
) -> Any:
    """Resample pictures of different sizes, each `[y, x]` or `[y, x, c]`, into one array with a first axis for them.

    `size` and `fit` are as `--size` and `--fit`, and must give every picture one shape, as "cover" and "stretch" do.
    The other arguments are those of `resample`. A wrong argument raises ValueError.
    """
    if fit not in _FITS:
        raise UsageError(unknown_name("fit", str(fit), _FITS))
    sizing = Within(*sides_of(str(size), "size"), fit)
    method = method_of(filter, edge, alpha, linear, antialias, None, None)
    execution = choose_execution(device, jobs, preset)
    return with_arrays(list(items), partial(_resampled, sizing, method, execution), out)


def _resampled(sizing: Within, method: Method, execution: Execution, *arrays: Any) -> Any:
    sources, out = list(map(unmasked, arrays[:-1])), arrays[-1]
    geometries = [_geometry(place, source, sizing) for place, source in enumerate(sources)]
    shape, dtype = _common_result(sources, geometries)
    resident = next(filter(is_cupy, arrays), None)
    check_out(out, resident is not None)
    if out is None:
        home = "cpu" if resident is None else execution.home_of(resident)
        out = device_named(home, resident is not None).empty(shape, dtype)
    elif out.shape != shape or named_type(out.dtype) != dtype:
        raise UsageError(f"out must be {dtype} {shape}, not {out.dtype} {out.shape}.")
    else:
        sources = [each.copy() if may_overlap(each, out) else each for each in sources]
    resample_each(sources, [each.grid for each in geometries], method, execution, out)
    return out


def _geometry(place: int, source: Any, sizing: Within) -> Geometry:
    if source.ndim not in (2, 3) or not source.size:
        raise UsageError(f"item {place} has the shape {source.shape}, and must be an array of [y, x] or [y, x, c].")
    return geometry_of(source.shape, "yxc"[: source.ndim], "", sizing, (), False)


def _common_result(sources: list[Any], geometries: list[Geometry]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    results = [(named_type(source.dtype), each.final_shape) for source, each in zip(sources, geometries, strict=True)]
    if not results:
        raise UsageError("there are no items.")
    for place, result in enumerate(results):
        if result != results[0]:
            own, first = ("{} {}".format(*each) for each in (result, results[0]))
            raise UsageError(f"item {place} would give {own}, and item 0 {first}. All must give one type and shape.")
    return (len(sources), *results[0][1]), results[0][0]
