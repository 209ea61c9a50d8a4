"""Plans a job as passes, each of which reads the result of the one before."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from tile_engine import CapacityError
from tiletool.ops.resample.grouping import POINTWISE, Group, Resize, filter_groups, label_groups
from tiletool.ops.resample.passes import Pass
from tiletool.ops.resample.pixels import Pixels
from tiletool.ops.resample.separable import Separable
from tiletool.ops.resample.taps import Ruler, Taps, Windows
from tiletool.runtime.launch import Launch
from tiletool.runtime.presets import Preset
from tiletool.tensor.sampling import Alpha, Method

_FLOAT64 = np.dtype(np.float64)


@lru_cache(maxsize=256)
def plan_passes(job: Resize) -> list[Pass]:
    """There are none if nothing changes."""
    method = job.method
    if not job.changed:
        converts = method.alpha == "premultiplied" or method.background is not None or method.dtype is not None
        return _separable_passes(job, [POINTWISE]) if converts else []
    afterwards = job._replace(shape=job.out_shape, rulers=(None,) * len(job.shape))
    if method.keeps_labels:
        groups = label_groups(job)
        return [*map(Pass, _jobs_of(job, groups), groups), *plan_passes(afterwards)]
    if method.nodata is not None and method.alpha != "none":
        # Alpha is a band like the others, and is marked only where it has to be spared the curve of linear light.
        alpha: Alpha = "straight" if method.is_linear else "none"
        bands = job._replace(method=replace(method, alpha=alpha, background=None, dtype=None, scales_range=False))
        return [*_filter_passes(bands), *plan_passes(afterwards)]
    return _filter_passes(job)


def _filter_passes(job: Resize) -> list[Pass]:
    # A window too large to stage gives its producer a pass of its own; if still too large, it is not staged.
    for fuse in (True, False):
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
    passes = [
        _separable_pass(own, group, pixels, is_first=place == 0, is_last=place == len(groups) - 1)
        for place, (own, group) in enumerate(zip(_jobs_of(job, groups), groups, strict=True))
    ]
    for each in passes:
        each.launch  # noqa: B018 (A stage that is too large is refused here.)
    return passes


def _separable_pass(job: Resize, group: Group, pixels: Pixels, is_first: bool, is_last: bool) -> Pass:
    axes = group.as_y_and_x()
    channels = math.prod(job.shape[axes["x"] + 1 :]) if "x" in axes else pixels.channels
    # An inner pass sums across lanes, over windows of any length, so float64 takes the place of chunks.
    arithmetic = _FLOAT64 if group.layout == "inner" else pixels.work
    # Summed in float32, more terms than these can drift past the tolerance of the type.
    longest_sum = None if arithmetic == _FLOAT64 else 256 if pixels.out.itemsize == pixels.source.itemsize == 1 else 32
    # Without antialiasing, neighbouring outputs need not share any input.
    band = job.table(group.layout).band if job.method.antialias else {}
    taps = {
        name: Taps.of(ruler, job.method.filter, band.get(name, 1), longest_sum)
        for name, axis in axes.items()
        if (ruler := job.rulers[axis])
    }
    y, x = (Windows(name, taps[name].band, taps[name].chunks > 1) if name in taps else None for name in "yx")
    spec = Separable(pixels, channels, arithmetic, is_first, is_last, y, x)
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
    if layout in ("nearest", "mode"):
        launch = Pass(job, Group("mode" if layout == "mode" else "nearest", (1, 2))).launch
    else:
        group = {"plane": Group("plane", (1, 2)), "inner": Group("inner", (2,))}.get(
            layout.removesuffix("4"), Group("outer", (1,))
        )
        first, *_, last = _separable_passes(job._replace(method=Method(dtype=np.int8)), [group])
        others = {"weights": first.launch.weights.get("y_weights"), "saturation": last.launch.saturation}
        launch = others.get(layout) or first.launch
    return [launch]
