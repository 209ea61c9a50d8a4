"""Plans a job as passes, each of which reads the result of the one before."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tile_engine import CapacityError
from tiletool.ops.resample.grouping import POINTWISE, Group, Resize, filter_groups, label_groups
from tiletool.ops.resample.passes import Pass
from tiletool.ops.resample.pixels import Pixels
from tiletool.ops.resample.separable import Separable
from tiletool.ops.resample.taps import Ruler, Taps
from tiletool.runtime.launch import Launch
from tiletool.runtime.presets import Preset
from tiletool.tensor.sampling import Alpha, Method

_FLOAT64 = np.dtype(np.float64)


@lru_cache(maxsize=256)
def plan_passes(job: Resize) -> list[Pass]:
    """There are none if nothing changes."""
    method = job.method
    if not job.changed:
        blends = method.alpha == "premultiplied" or method.background is not None
        if blends and method.scales_range and method.nodata is not None:  # A blend cannot tell which samples to spare.
            blending = job._replace(method=method._replace(dtype=None, scales_range=False))
            shape = (*job.shape[:-1], job.shape[-1] - (method.background is not None))
            scaling = job._replace(shape=shape, method=method._replace(alpha="none", background=None))
            return [*plan_passes(blending), *plan_passes(scaling)]
        return _separable_passes(job, [POINTWISE]) if blends or method.dtype is not None or method.normalization else []
    afterwards = job._replace(shape=job.out_shape, rulers=(None,) * len(job.shape))
    if method.keeps_labels:
        groups = label_groups(job)
        return [*map(Pass, _jobs_of(job, groups), groups), *plan_passes(afterwards)]
    if method.nodata is not None and method.alpha != "none":
        # Alpha is a band like the others, and is marked only where it has to be spared the curve of linear light.
        alpha: Alpha = "straight" if method.is_linear else "none"
        if method.alpha == "straight" and method.background is None:  # so there is no need to round twice
            return _filter_passes(job._replace(method=method._replace(alpha=alpha)))
        bands = job._replace(method=method._replace(alpha=alpha, background=None, dtype=None, scales_range=False))
        return [*_filter_passes(bands), *plan_passes(afterwards)]
    return _filter_passes(job)


def _filter_passes(job: Resize) -> list[Pass]:
    # A window too large to stage gives its producer a pass of its own; if still too large, it is not staged.
    for fuse in (True, False) if job.may_fuse else (False,):
        try:
            return _separable_passes(job, filter_groups(job, fuse))
        except CapacityError:
            continue
    return _separable_passes(job, filter_groups(job, fuse=False, transpose=False))


def _jobs_of(job: Resize, groups: Sequence[Group]) -> list[Resize]:
    jobs, shape = [], job.shape
    for group in groups:
        rulers = tuple(ruler if axis in group.axes else None for axis, ruler in enumerate(job.rulers))
        jobs.append(job._replace(shape=shape, rulers=rulers))
        shape = jobs[-1].out_shape
    return jobs


def _separable_passes(job: Resize, groups: list[Group]) -> list[Pass]:
    pixels = Pixels.of(job.dtype, job.shape[-1] if job.shape else 1, job.method, is_filtered=bool(job.changed))
    if pixels.may_saturate and job.changed:  # What is lost is counted between the last sum and the rounding.
        groups = [*groups, POINTWISE]
    # Each later axis can magnify the error of int16 weights, and the other edge rules make weights beyond 1.
    may_pair = pixels.are_plain_bytes and len(job.changed) <= 2 and job.method.antialias
    may_pair &= job.method.edge == "renormalize"
    passes = [
        _separable_pass(own, group, pixels, place == 0, place == len(groups) - 1, may_pair and place == 0)
        for place, (own, group) in enumerate(zip(_jobs_of(job, groups), groups, strict=True))
    ]
    for each in passes:
        each.launch  # noqa: B018 (A stage that is too large is refused here.)
    return passes


def _separable_pass(job: Resize, group: Group, pixels: Pixels, is_first: bool, is_last: bool, may_pair: bool) -> Pass:
    axes, method, shares_taps = group.as_y_and_x(), job.method, group.layout in ("wide", "inner")
    channels = math.prod(job.shape[axes["x"] + 1 :]) if "x" in axes else pixels.channels
    if group.layout == "halves":
        return Pass(job, group, Separable(pixels, channels, pixels.work, is_first, is_last, halved=len(group.axes)))
    # Summed in float32, more terms than these can drift past the tolerance of the type.
    longest_sum = None if pixels.work == _FLOAT64 else 256 if pixels.are_bytes else 32
    # Without antialiasing, neighbouring outputs need not share any input.
    band = job.table(group.layout).band if method.antialias and not shares_taps else {}
    taps = {
        name: Taps.of(ruler, method.filter, band.get(name, 1), longest_sum)
        for name, axis in axes.items()
        if (ruler := job.rulers[axis])
    }
    arithmetic, avoids_float64 = pixels.work, job.device != "cpu" and pixels.work != _FLOAT64
    if is_long := shares_taps and taps["x"].chunks > 1:  # Lanes share the sum, so it cannot be made in chunks.
        arithmetic, taps["x"] = arithmetic if avoids_float64 else _FLOAT64, taps["x"]._replace(chunks=1)
    if may_pair and "y" in taps:
        taps["y"] = taps["y"].paired()
    y, x = (taps[name].windows(name) if name in taps else None for name in "yx")
    untabled = (method.filter, method.edge) if group.layout == "inner" else None
    spec = Separable(
        pixels, channels, arithmetic, is_first, is_last, y, x, untabled, avoids_float64, is_long and avoids_float64
    )
    return Pass(job, group, spec, tuple(zip(axes.values(), taps.values(), strict=True)))


def trial_launches(preset: Preset, layout: str, target: str) -> list[Launch]:
    """Of a job that barely changes size."""
    size = 100_003
    ruler = Ruler(size, size - 1, unit=size - 1, step=size, start=0, stretch=size)
    job = Resize(
        (size, size, size, 4 if layout == "plane4" else 3),
        np.dtype(np.uint8),
        (None, ruler, ruler, None),
        Method(),
        preset,
        target,
    )
    if layout == "votes":
        from tiletool.ops.resample.election import Election

        arguments = Pass(job, Group("mode", (1, 2))).launch.arguments
        launch = Election(job.dtype, 2, 3, False, (job.table("mode"), job.table(layout)), target).tallying(arguments)
    elif layout in ("nearest", "mode"):
        launch = Pass(job, Group("mode" if layout == "mode" else "nearest", (1, 2))).launch
    elif layout == "halves":
        ruler = Ruler(2 * size, size, unit=1, step=2, start=0, stretch=2)
        job = job._replace(shape=(size, 2 * size, 2 * size, 3), rulers=(None, ruler, ruler, None))
        launch = _separable_passes(job, [Group("halves", (1, 2))])[0].launch
    else:
        groups = (Group("plane", (1, 2)), Group("wide", (2,)), Group("inner", (2,)))
        group = next((each for each in groups if each.layout == layout.removesuffix("4")), Group("outer", (1,)))
        first, *_, last = _separable_passes(job._replace(method=Method(dtype=np.dtype(np.int8))), [group])
        others = {"weights": first.launch.weights.get("y_weights"), "saturation": last.launch.saturation}
        launch = others.get(layout) or first.launch
    return [launch]
