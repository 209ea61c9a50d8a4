"""A TIFF's samples, a box at a time. Only the strips and tiles that a box touches are read and decoded."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tifffile import TiffPage, TiffPageSeries

from tiletool.errors import InputError, truncated
from tiletool.formats.caches import cache_for
from tiletool.formats.tiff.segments import decode_segment, segment_shape
from tiletool.runtime.raw import LEAST_FOR_A_THREAD, RawReader, read_at
from tiletool.runtime.temporary import CHUNK
from tiletool.runtime.threads import on_every_thread
from tiletool.tensor.boxes import Box, Samples, shape_of
from tiletool.tensor.tensor import Reading


class _Page(NamedTuple):
    path: str | None  # of another file of a multi-file set
    offsets: Sequence[int]
    sizes: Sequence[int]
    coding: TiffPage  # a page that is coded in the same way
    is_raw: bool  # whether its samples lie side by side as they are
    jpeg_tables: bytes | None = None


@dataclass(frozen=True)
class PageLayout:
    """Where a series' samples lie. A page has five axes: separate samples, depth, y, x and interleaved samples."""

    descriptor: int
    series: TiffPageSeries
    pages: list[_Page]  # only the first, if the rest follow it directly
    page_axes: tuple[int, ...]  # the series' axes that count pages, without those of length 1
    blank: float  # of what a sparse file leaves out

    @classmethod
    def of(cls, series: TiffPageSeries, descriptor: int, blank: float) -> "PageLayout":
        first = series.keyframe
        lengths, within = ([length for length in shape if length != 1] for shape in (series.shape, first.shaped))
        split = len(lengths) - len(within)
        if split < 0 or lengths[split:] != within:
            raise ValueError(f"pages of {first.shape} do not make up {series.shape}")
        if series.dataoffset is not None and not series.is_multifile:
            if series.dataoffset + series.nbytes > first.parent.filehandle.size:
                raise truncated(first.parent.filehandle.size)
            pages = [_Page(None, [series.dataoffset], [], first, is_raw=True)]
        else:
            pages = [_checked(page, series) for page in series]
            if len(pages) < math.prod(lengths[:split]):
                raise InputError("the TIFF lacks planes that its metadata lists.")
        return cls(descriptor, series, pages, tuple(lengths[:split]), blank)

    @property
    def segment(self) -> tuple[int, int]:
        """The height and width of what has to be decoded whole."""
        return (0, 0) if all(page.is_raw for page in self.pages) else segment_shape(self.series.keyframe)[2:]

    def page(self, number: int) -> _Page:
        if number < len(self.pages):
            return self.pages[number]
        first = self.pages[0]
        return first._replace(offsets=[first.offsets[0] + number * first.coding.nbytes])

    @contextlib.contextmanager
    def opened(self, page: _Page) -> Iterator[int]:
        # Each time anew, since a set may have more files than a process may hold open.
        with Path(page.path).open("rb", buffering=0) if page.path else contextlib.nullcontext() as file:
            yield file.fileno() if file else self.descriptor


def _checked(page: Any, series: TiffPageSeries) -> _Page:
    if page is None:
        raise InputError("the TIFF lacks planes that its metadata lists.")
    coding, file, offsets, sizes = page.keyframe, page.parent.filehandle, page.dataoffsets, page.databytecounts
    if coding.shaped != series.keyframe.shaped or coding.dtype != series.dtype:
        raise ValueError("its pages differ in size or type")
    ends = [start + size for start, size in zip(offsets, sizes, strict=False)]
    is_raw = coding.is_final and bool(offsets) and all(offsets) and list(offsets[1:]) == ends[:-1]
    if not is_raw and len(ends) < math.prod(coding.chunked):
        raise ValueError(f"a page has {len(ends)} of its {math.prod(coding.chunked)} strips or tiles")
    # Some codecs decode a strip that is cut short without complaint.
    if (offsets[0] + coding.nbytes if is_raw else max(ends)) > file.size:
        raise truncated(file.size)
    return _Page(None if page.parent is series.parent else file.path, offsets, sizes, coding, is_raw, page.jpegtables)


class _PageRead(NamedTuple):
    """Some segments of one page, and the part of that page which is wanted."""

    number: int
    places: Sequence[tuple[int, ...]]  # in the grid of segments
    box: Box
    out: Samples


class TiffReader:
    """The series with its axes in `order`."""

    def __init__(self, layout: PageLayout, order: Sequence[int], dtype: np.dtype[Any], reading: Reading) -> None:
        self.shape = tuple(layout.series.shape[axis] for axis in order)
        self.dtype = dtype
        self._layout, self._jobs = layout, reading.jobs
        self._to_stored = np.argsort(order).tolist()
        self._least_for_threads = 2 * LEAST_FOR_A_THREAD if layout.segment == (0, 0) else CHUNK
        planes, *_, width, samples = layout.series.keyframe.shaped
        segment = segment_shape(layout.series.keyframe)
        segment_size = math.prod(segment) * samples * dtype.itemsize
        self._segments = cache_for(segment_size, planes * -(-width // segment[-1]), reading.memory)

    def read_into(self, box: Box, out: Samples) -> None:
        tasks = list(self._tasks(box, out)) if out.size else []
        on_every_thread(self._read, tasks, self._jobs if out.nbytes > self._least_for_threads else 1)

    def _tasks(self, box: Box, out: Samples) -> Iterator[_PageRead]:
        layout = self._layout
        parts = iter(box[axis] for axis in self._to_stored if self.shape[axis] != 1)
        lengths = (*layout.page_axes, *layout.series.keyframe.shaped)
        stored_box = tuple(next(parts) if length != 1 else slice(0, 1) for length in lengths)
        # Only axes of length 1 come and go, so this is a view.
        view = out.transpose(self._to_stored).reshape(shape_of(stored_box))
        pages, within = stored_box[:-5], stored_box[-5:]
        for place in np.ndindex(shape_of(pages)):
            number = 0
            for index, part, length in zip(place, pages, layout.page_axes, strict=True):
                number = number * length + part.start + index
            if layout.page(number).is_raw:
                yield _PageRead(number, (), within, view[place])
                continue
            sizes = segment_shape(layout.page(number).coding)
            touched = [range(p.start // size, -(-p.stop // size)) for p, size in zip(within, sizes, strict=False)]
            # Separate samples vary fastest, so that the latest segments are the last rows of them all.
            places = [(plane, *rest) for *rest, plane in itertools.product(*touched[1:], touched[0])]
            batch = max(1, CHUNK // (math.prod(sizes) * out.itemsize))
            for first in range(0, len(places), batch):
                yield _PageRead(number, places[first : first + batch], within, view[place])

    def _read(self, task: _PageRead) -> None:
        page = self._layout.page(task.number)
        with self._layout.opened(page) as descriptor:
            if page.is_raw:
                _read_raw(descriptor, page, task.box, task.out)
                return
            sizes = segment_shape(page.coding)
            counts = [-(-length // size) for length, size in zip(page.coding.shaped, sizes, strict=False)]
            for place in task.places:
                index, source, target = 0, [], []
                for step, size, count, part in zip(place, sizes, counts, task.box, strict=False):
                    index = index * count + step
                    start, stop = max(part.start, step * size), min(part.stop, (step + 1) * size)
                    source.append(slice(start - step * size, stop - step * size))
                    target.append(slice(start - part.start, stop - part.start))
                if not page.offsets[index] or not page.sizes[index]:
                    task.out[*target] = self._layout.blank
                    continue
                wanted = (*source[1:], task.box[-1])
                if (part_of_it := self._segments.get((task.number, index), wanted)) is None:
                    segment = _decoded(descriptor, page, index)
                    self._segments.put((task.number, index), segment)
                    part_of_it = segment[wanted]
                task.out[*target] = part_of_it[None]


def _read_raw(descriptor: int, page: _Page, box: Box, out: Samples) -> None:
    coding = page.coding
    assert coding.dtype is not None
    raw = RawReader(descriptor, page.offsets[0], coding.shaped, coding.dtype.newbyteorder(coding.parent.byteorder))
    if out.flags.c_contiguous:
        raw.read_into(box, out)
        return
    # Separate samples are interleaved a few rows at a time, which then stay in the cache.
    rows = box[2]
    step = max(1, 4 * CHUNK // out[:, :, 0].nbytes)
    for first in range(0, out.shape[2], step):
        target = out[:, :, first : first + step]
        planes = np.empty(target.shape, out.dtype)
        raw.read_into((*box[:2], slice(rows.start + first, rows.start + first + target.shape[2]), *box[3:]), planes)
        target[...] = planes


def _decoded(descriptor: int, page: _Page, index: int) -> Samples:
    data = bytearray(page.sizes[index])
    read_at(descriptor, page.offsets[index], memoryview(data))
    return decode_segment(bytes(data), page.coding, index, page.jpeg_tables)
