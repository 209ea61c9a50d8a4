"""What animated formats share: frames drawn over one another, and their timing."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tile_engine import Expr
from tiletool.errors import MetadataLoss, warn
from tiletool.ops.convert.pixelwise import Pixel, map_pixels
from tiletool.tensor.boxes import Box, Samples, whole_box
from tiletool.tensor.description import Description, Timing

_DEFAULT_DURATION = Fraction(1, 10)


class Patch(NamedTuple):
    """The part of the canvas that one frame draws. Its samples have a last axis of channels."""

    top: int
    left: int
    samples: Samples
    blend: Callable[[Samples, Samples], Samples] | None  # of what lies under it and its samples; None to replace
    is_undone: bool  # before the next frame
    cleared_to: Samples | None  # the pixel that fills it before the next frame


def animated(still: Description, durations: Sequence[Fraction], plays: int) -> Description:
    """One frame is a still picture."""
    if len(durations) == 1:
        return still
    metadata = still.metadata._replace(timing=Timing(tuple(durations), plays))
    return still._replace(shape=(len(durations), *still.shape), axes="t" + still.axes, metadata=metadata)


def composited(description: Description, blank: Samples, patches: Iterable[Patch]) -> Samples:
    """The frames as a viewer shows them, on a canvas that starts as the pixel `blank`."""
    frames = np.empty(_frames_shape(description), description.dtype)
    canvas = np.empty_like(frames[0])
    canvas[...] = blank
    for frame, patch in zip(frames, patches, strict=True):
        height, width = patch.samples.shape[:2]
        area = np.s_[patch.top : patch.top + height, patch.left : patch.left + width]
        frame[...] = canvas
        frame[area] = patch.blend(canvas[area], patch.samples) if patch.blend else patch.samples
        if not patch.is_undone:
            canvas[area] = frame[area] if patch.cleared_to is None else patch.cleared_to
    return frames.reshape(description.shape)


def canvas_bytes(description: Description) -> int:
    """What a decoder that goes frame by frame takes beside its result: about four copies of one frame, as RGBA."""
    return 16 * description.length("y") * description.length("x") * description.dtype.itemsize


def frames_of(samples: Samples, description: Description) -> Samples:
    """A picture as `tyxc`, whichever of those axes it has."""
    return samples.reshape(_frames_shape(description))


def _frames_shape(description: Description) -> tuple[int, ...]:
    return (*map(description.length, "tyx"), description.channels)


def changes_between(before: Samples, frame: Samples) -> Samples:
    """Whether each pixel differs."""
    return map_pixels(_differs, [before, frame], 1)[..., 0]


def _differs(_channel: Expr, before: Pixel, after: Pixel) -> Expr:
    return functools.reduce(operator.or_, (before[each].ne(after[each]) for each in range(after.channels)))


def box_around(is_marked: Samples, step: int = 1) -> Box:
    """It starts at multiples of `step`. A frame has at least one pixel, even if none has changed."""
    marked = (np.flatnonzero(is_marked.any(axis=across)) for across in (1, 0))
    return tuple(slice(int(each[0]) // step * step, int(each[-1]) + 1) if len(each) else slice(0, 1) for each in marked)


def changed_boxes(frames: Samples, step: int = 1) -> list[Box]:
    """The part of each frame that has to be stored."""
    later = (box_around(changes_between(*pair), step) for pair in itertools.pairwise(frames))
    return [whole_box(frames.shape[1:3]), *later]


def timing_of(description: Description) -> Timing:
    """A stack that never was an animation plays for ever, at ten frames a second."""
    return description.metadata.timing or Timing((_DEFAULT_DURATION,) * description.length("t"), 0)


def in_ticks(timing: Timing, per_second: int, most: int, name: str) -> list[int]:
    """Each duration in a format's own unit. The frames' ends are what is rounded, so that errors do not add up."""
    ends = [round(end * per_second) for end in itertools.accumulate(timing.durations, initial=Fraction(0))]
    ticks = [min(end - start, most) for start, end in itertools.pairwise(ends)]
    if ticks != [duration * per_second for duration in timing.durations]:
        warn(
            f"not kept in {name}: the frames' exact durations. It counts up to {most:,} steps of 1/{per_second} s.",
            MetadataLoss,
        )
    return ticks


def plays_up_to(most: int, timing: Timing, name: str) -> int:
    if timing.plays > most:
        warn(f"not kept in {name}: the count of loops, which becomes {most:,}.", MetadataLoss)
    return min(timing.plays, most)
