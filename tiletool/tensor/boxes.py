"""Boxes: the rectangular parts in which a tensor is read, computed and written."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Box: TypeAlias = tuple[slice, ...]  # A slice for each axis, with a start and a stop, and no step.
Samples: TypeAlias = NDArray[Any]
Runs: TypeAlias = Iterable[Samples]  # C-contiguous arrays of any shape that, laid end to end, are a C-ordered array


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def first_index(box: Box, shape: Sequence[int]) -> int:
    """The flat index at which the box starts, in a C-ordered array of this shape."""
    index = 0
    for part, size in zip(box, shape, strict=True):
        index = index * size + part.start
    return index


def boxes_of(shape: Sequence[int], start: int, stop: int) -> Iterator[Box]:
    """The fewest boxes that cover a run of flat indices, in order."""
    if not shape:
        yield ()
        return
    row = math.prod(shape[1:])
    while start < stop:
        index, offset = divmod(start, row)
        if not offset and (rows := (stop - start) // row):
            yield slice(index, index + rows), *(slice(0, size) for size in shape[1:])
            start += rows * row
        else:
            end = min(row, offset + stop - start)
            yield from ((slice(index, index + 1), *box) for box in boxes_of(shape[1:], offset, end))
            start += end - offset


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def box_within(inner: Box, outer: Box) -> Box:
    """Where `inner` lies in an array that holds just `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


def part_of(outer: Box, inner: Box) -> Box:
    """The reverse: where `inner`, a box of an array that holds just `outer`, lies in the whole."""
    return tuple(slice(b.start + a.start, b.start + a.stop) for a, b in zip(inner, outer, strict=True))


def overlap(first: Box, second: Box) -> Box:
    """If there is none, some length is 0 or less."""
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def hull(first: Box, second: Box) -> Box:
    """The smallest box that holds both."""
    return tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def boxes_in_order(shape: Sequence[int], most: int, steps: Sequence[int] = ()) -> Iterator[Box]:
    """Boxes of up to `most` samples that follow each other in C order. They start at multiples of `steps`, if given."""
    if not shape or 0 in shape:
        yield from [()] * (not shape)
        return
    row, step = math.prod(shape[1:]), steps[0] if steps else 1
    if row > most and step == 1:
        for index in range(shape[0]):
            yield from ((slice(index, index + 1), *box) for box in boxes_in_order(shape[1:], most, steps[1:]))
        return
    rows = max(1, most // row // step) * step
    for start in range(0, shape[0], rows):
        yield slice(start, min(shape[0], start + rows)), *whole_box(shape[1:])


def rearranged(samples: Samples, order: Sequence[int | None]) -> Samples:
    """A view with these of its axes, where None is a new one."""
    turned = samples.transpose([axis for axis in order if axis is not None])
    return turned[tuple(None if axis is None else slice(None) for axis in order)] if None in order else turned


def halves(box: Box, axis: int) -> tuple[Box, Box]:
    start, stop = box[axis].start, box[axis].stop
    middle = start + (stop - start) // 2
    lower, upper = ((*box[:axis], part, *box[axis + 1 :]) for part in (slice(start, middle), slice(middle, stop)))
    return lower, upper


def recut(runs: Runs, lengths: Iterable[int]) -> Iterator[Samples]:
    """The same samples, in flat arrays of these lengths."""
    remaining, run = iter(runs), np.empty(0)
    for length in lengths:
        parts = []
        while len(run) < length:
            if len(run):
                parts.append(run.copy())
                length -= len(run)
            del run  # or two runs would be alive at once
            run = next(remaining).reshape(-1)
        yield np.concatenate([*parts, run[:length]]) if parts else run[:length]
        run = run[length:]
