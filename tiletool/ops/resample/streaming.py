"""Resamples a tensor a box at a time. Each pass asks the one before for what it needs, so nothing is held whole."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tiletool.errors import InputError
from tiletool.ops.resample.checking import passes_of
from tiletool.ops.resample.grouping import Resize
from tiletool.ops.resample.passes import Pass
from tiletool.ops.resample.running import run_launches
from tiletool.runtime.device import device_named
from tiletool.tensor.boxes import Box, Samples, box_within, halves, shape_of, whole_box
from tiletool.tensor.sample_types import DType, as_stored

Read = Callable[[Box], Any]  # gives an array, or a `PackedBox`

PIECES_AT_ONCE = 2  # One is read while the other is computed.
_LARGEST_ARRAY = 64 << 20
_LARGEST_COPY = 8 << 20  # With no windows to overlap, pieces that stay in the cache are fastest.
_SMALLEST_LIMIT = 32 << 20  # A window may be this large whatever the budget, which leaves room for that.
_TOLERABLE_OVERLAP = 1.6  # How much more work is accepted for the sake of writing in order.


class Cutter:
    """Cuts the result into boxes, and computes any of them. They have the bytes that one whole run gives.

    Inside, a box leaves out the channels, which are never cut, and an array has them as its last axis.
    """

    def __init__(self, job: Resize, result: tuple[tuple[int, ...], DType], memory: int, jobs: int) -> None:
        self.shape, self.dtype = result
        self._job, self._jobs = job, jobs
        self._passes = passes = passes_of(job)
        after_changes = job.changed[-1] + 1 if job.changed else len(job.shape)
        self._rank = after_changes if math.prod(job.shape[after_changes:]) <= job.most_channels else len(job.shape)
        self._rank = min(self._rank, len(job.shape) - (job.method.alpha != "none"))
        # Each pass of each piece holds what it reads and what it makes, and the writer has a piece or two.
        self._budget = min(memory // (PIECES_AT_ONCE * (2 * len(passes) + 1) + 2), _LARGEST_ARRAY)
        self._limit = max(memory // (PIECES_AT_ONCE + 1), _SMALLEST_LIMIT)
        self._check_smallest_pieces()
        self._sizes = self._piece_sizes(1, self._budget if passes else min(self._budget, _LARGEST_COPY))

    def divide(self, count: int) -> None:
        """Make at least this many boxes if the result allows, however small it is."""
        self._sizes = self._piece_sizes(count, self._budget)

    def boxes(self) -> Iterator[Box]:
        """What to give `piece`, in any order and in any process."""
        cuts = [
            [slice(first, min(first + size, extent)) for first in range(0, extent, size)]
            for size, extent in zip(self._sizes, self.shape, strict=False)
        ]
        return itertools.product(*cuts) if all(self.shape) else iter(())

    def piece(self, box: Box, read: Read) -> tuple[Box, Samples]:
        whole = (*(box := box[: self._rank]), *whole_box(self.shape[self._rank :]))
        made = self._made(len(self._passes), box, read)
        return whole, np.ascontiguousarray(made).view(self.dtype).reshape(shape_of(whole))

    def reads(self, box: Box) -> Box:
        """All that `piece` may ask for."""
        box = box[: self._rank]
        for each in reversed(self._passes):
            box = each.piece(box).reads
        return *box, *whole_box(self._job.shape[self._rank :])

    def _made(self, count: int, box: Box, read: Read) -> Any:
        """A box of what the first `count` passes make."""
        if not count:
            source = read((*box, *whole_box(self._job.shape[self._rank :])))
            return as_stored(source) if isinstance(source, np.ndarray) else source
        result = None
        for own in self._parts(self._passes[count - 1], box):
            part, reads, makes = self._passes[count - 1].piece(own)
            made = np.empty(part.launch.out.shape, part.launch.out.dtype).reshape(*shape_of(makes), -1)
            launch, source = part.launch, self._made(count - 1, reads, read)
            if not isinstance(source, np.ndarray):
                launch, source = source.read_by(launch)
            run_launches([launch], source, made, self.dtype, device_named(self._job.device), self._jobs)
            if own == box:
                return made[box_within(own, makes)]
            result = np.empty((*shape_of(box), made.shape[-1]), made.dtype) if result is None else result
            result[box_within(own, box)] = made[box_within(own, makes)]
        assert result is not None
        return result

    def _parts(self, each: Pass, box: Box) -> Iterator[Box]:
        """Halves a box until what the pass reads for it fits, along the outermost axis on which that helps most."""
        size = each.piece(box).part.read_bytes
        if size > self._budget:
            options = [halves(box, axis) for axis, length in enumerate(shape_of(box)) if length > 1]
            shares = [max(each.piece(half).part.read_bytes for half in pair) / size for pair in options]
            if (chosen := _first_good(shares, good=0.7)) is not None and (shares[chosen] < 0.9 or size > self._limit):
                for half in options[chosen]:
                    yield from self._parts(each, half)
                return
        yield box

    def _piece_sizes(self, count: int, budget: int) -> tuple[int, ...]:
        """Cuts the outermost axes, so that pieces come in order, unless their windows would then overlap too much."""
        sizes = self.shape[: self._rank]
        pixel_bytes = math.prod(self.shape[self._rank :]) * self.dtype.itemsize
        most = min(budget, math.prod(sizes) * pixel_bytes // count)
        while math.prod(sizes) * pixel_bytes > most and max(sizes, default=1) > 1:
            options = [(*sizes[:axis], _half(size), *sizes[axis + 1 :]) for axis, size in enumerate(sizes) if size > 1]
            sizes = options[_first_good(list(map(self._overlap, options)), _TOLERABLE_OVERLAP) or 0]
        return sizes

    def _overlap(self, sizes: Sequence[int]) -> float:
        """The samples that pieces of these sizes read and write, over those of one whole run."""
        box = self.reads(whole_box(sizes))[: self._rank]
        pieces = math.prod(-(-extent // size) for size, extent in zip(sizes, self.shape, strict=False))
        source, result = math.prod(self._job.shape[: self._rank]), math.prod(self.shape[: self._rank])
        return (pieces * math.prod(shape_of(box)) + result) / (source + result)

    def _check_smallest_pieces(self) -> None:
        for each in self._passes:
            part = each.piece((slice(0, 1),) * self._rank).part
            if (needed := part.read_bytes) > self._limit:
                enough = -(-needed * (PIECES_AT_ONCE + 1) >> 20)
                raise InputError(
                    f"each output sample is made from {part.source_bytes:,} bytes, which must be in memory together."
                    f" Raise --memory to {enough}M, or shrink in two steps."
                )


def _first_good(costs: Sequence[float], good: float) -> int | None:
    """The place of the first cost that is good enough, or else of the least."""
    return min(range(len(costs)), key=lambda place: max(costs[place], good), default=None)


def _half(size: int) -> int:
    """The power of two below a size, so that pieces begin where bands and tiles do."""
    return 1 << (size - 1).bit_length() - 1
