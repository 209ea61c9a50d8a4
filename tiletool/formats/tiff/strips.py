"""Cutting runs of samples into a TIFF's strips, and coding them."""

import itertools
import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import imagecodecs
import numpy as np

from tiletool.tensor.boxes import Runs, Samples
from tiletool.tensor.description import Description

_STRIP_SIZE = 256 << 10
_COMPRESSION_LEVEL = 3
_MAX_BATCH = 64  # strips that are compressed side by side


@dataclass(frozen=True)
class Strips:
    pages: tuple[int, int, int, int]  # their count, height, width and samples
    dtype: np.dtype[Any]
    byte_order: Any
    are_compressed: bool

    @classmethod
    def of(cls, description: Description, byte_order: str) -> Self:
        """A page is the last two axes, or three if the last is `c`."""
        shape, dtype = description.shape, description.dtype
        if len(shape) < 3 or not description.axes.endswith("c"):
            shape = (1, 1, *shape, 1)
        are_compressed = description.storage.compression != "none"
        return cls((math.prod(shape[:-3]), shape[-3], shape[-2], shape[-1]), dtype, byte_order, are_compressed)

    @property
    def are_raw(self) -> bool:
        """Whether they hold the samples as they are. Booleans are packed into bits."""
        return not self.are_compressed and self.dtype.kind != "b"

    @property
    def page_size(self) -> int:
        return math.prod(self.pages[1:]) * self.dtype.itemsize

    @property
    def rows(self) -> int:
        return min(max(1, _STRIP_SIZE * self.pages[1] // self.page_size), self.pages[1])

    def encoded(self, runs: Runs, jobs: int) -> Iterator[bytes]:
        """Each strip's bytes. Raw strips follow one another in the file, so those come in parts of any size."""
        count, height, width, samples = self.pages
        if self.are_raw:
            total, step = math.prod(self.pages), 4 * _STRIP_SIZE // self.dtype.itemsize
            yield from map(self._in_byte_order, _cut(runs, (min(step, total - at) for at in range(0, total, step))))
            return
        heights = (min(self.rows, height - row) for _ in range(count) for row in range(0, height, self.rows))
        strips = _cut(runs, (rows * width * samples for rows in heights))
        if jobs == 1:
            yield from map(self._encoded, strips)
            return
        with ThreadPoolExecutor(jobs) as pool:
            # Copied, since a run's memory may be used again once the next is asked for.
            while batch := [strip.copy() for strip in itertools.islice(strips, min(8 * jobs, _MAX_BATCH))]:
                yield from pool.map(self._encoded, batch)

    def _encoded(self, strip: Samples) -> bytes:
        rows = strip.reshape(-1, *self.pages[2:])
        if self.dtype.kind == "b":
            rows = np.packbits(rows.reshape(len(rows), -1), axis=1)
        data = self._in_byte_order(rows)
        # No predictor: ImageJ before 1.53v ignores it under Deflate, and shows the differences.
        return bytes(imagecodecs.deflate_encode(data, _COMPRESSION_LEVEL)) if self.are_compressed else data

    def _in_byte_order(self, samples: Samples) -> bytes:
        return samples.astype(samples.dtype.newbyteorder(self.byte_order), copy=False).tobytes()


def _cut(runs: Runs, lengths: Iterable[int]) -> Iterator[Samples]:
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
