"""Cutting runs of samples into a TIFF's strips, and coding them."""

import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tiletool.formats.encoding import Compression
from tiletool.formats.tiff.coding import SegmentCoding
from tiletool.tensor.boxes import Runs, Samples, recut
from tiletool.tensor.description import Description

_STRIP_SIZE = 256 << 10
_MAX_BATCH = 64  # strips that are compressed side by side


@dataclass(frozen=True)
class Strips:
    pages: tuple[int, int, int, int]  # their count, height, width and samples
    dtype: np.dtype[Any]
    coding: SegmentCoding  # No predictor: ImageJ before 1.53v ignores it under Deflate, and shows the differences.

    @classmethod
    def of(cls, description: Description, byte_order: str, asked: Compression | None = None) -> Self:
        """A page is the last two axes, or three if the last is `c`."""
        shape, dtype = description.shape, description.dtype
        if len(shape) < 3 or not description.axes.endswith("c"):
            shape = (1, 1, *shape, 1)
        coding = SegmentCoding(
            asked or ("none" if description.storage.compression == "none" else "deflate"), byte_order
        )
        return cls((math.prod(shape[:-3]), shape[-3], shape[-2], shape[-1]), dtype, coding)

    @property
    def are_raw(self) -> bool:
        """Whether they hold the samples as they are. Booleans are packed into bits."""
        return self.coding.compression == "none" and self.dtype.kind != "b"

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
            yield from map(self.coding.coded, recut(runs, (min(step, total - at) for at in range(0, total, step))))
            return
        heights = (min(self.rows, height - row) for _ in range(count) for row in range(0, height, self.rows))
        strips = recut(runs, (rows * width * samples for rows in heights))
        if jobs == 1:
            yield from map(self._encoded, strips)
            return
        with ThreadPoolExecutor(jobs) as pool:
            # Copied, since a run's memory may be used again once the next is asked for.
            while batch := [strip.copy() for strip in itertools.islice(strips, min(8 * jobs, _MAX_BATCH))]:
                yield from pool.map(self._encoded, batch)

    def _encoded(self, strip: Samples) -> bytes:
        return self.coding.coded(strip.reshape(-1, *self.pages[2:]))
