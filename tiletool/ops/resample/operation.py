"""Resampling a tensor: whole if it fits in memory or is a picture, and otherwise in pieces."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tiletool.ops.resample.arrays import resample_grid
from tiletool.ops.resample.checking import CheckedResize, on_chosen_device, passes_of, request_of
from tiletool.runtime.device import room_on
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Computation, Executor, Piece, memory_for
from tiletool.runtime.launch import Launch
from tiletool.tensor.boxes import Box, Samples, part_of, whole_box
from tiletool.tensor.readers import Reader, read_all, read_box
from tiletool.tensor.sample_types import DType, named_type
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tensor.tensor import Tensor, shrunk_shape

if TYPE_CHECKING:
    from tiletool.ops.resample.streaming import Cutter

# What passes may hold of each sample between them: two arrays of float64, or of float32 with its weight.
_INTERMEDIATE_BYTES = 16


@dataclass
class Resampling(Computation):
    source: Tensor
    grid: Sequence[Sampling]
    method: Method
    execution: Execution
    shrink: int = 1  # by the decoder, before the grid applies
    frame: tuple[tuple[int, ...], Box] | None = None  # a padded result's shape, and the part of it that the grid fills
    padding: Samples | None = None

    @property
    def summary(self) -> str:
        stored, shrunk = self.source.description, f", decoded at 1/{self.shrink}" if self.shrink > 1 else ""
        return f"{stored.axes} {stored.shape}{shrunk}, to {self._shape}"

    @property
    def device(self) -> str:
        return on_chosen_device(self._request.job, self.execution).device

    @property
    def memory(self) -> int:
        return memory_for(self.source, self._whole_bytes, self.execution)

    @property
    def copied(self) -> Tensor | None:
        is_copy = not self.frame and self._shape == self.source.description.shape and not passes_of(self._request.job)
        return self.source if is_copy else None

    def launches(self) -> list[Launch]:
        launches = [each.launch for each in passes_of(on_chosen_device(self._request.job, self.execution))]
        if launches and self.source.scheme:
            from tiletool.ops.resample.packed import sketched_on

            launches[0] = sketched_on(self._reader, launches[0])
        return launches

    def pieces(self, executor: Executor) -> Iterator[Piece]:
        if math.prod(self._shape) * self._dtype.itemsize > sys.maxsize:
            raise MemoryError
        # A quantized tensor is decoded inside the kernels, so it has to reach them as it is stored.
        may_be_whole = self.source.scheme is None and executor.helpers is None
        if self.source.is_whole or (may_be_whole and self._whole_bytes <= self.execution.memory):
            return executor.map_pieces(self, Resampling._whole, [None], ahead=1)
        from tiletool.ops.resample.streaming import PIECES_AT_ONCE

        if executor.helpers is None:
            cutter = self._cutter
        else:  # this process only cuts the boxes, and may have no GPU
            cutter = replace(self, execution=replace(self.execution, device="cpu"))._cutter
            cutter.divide(executor.helpers.parts)
        return executor.map_pieces(self, Resampling._piece, cutter.boxes(), PIECES_AT_ONCE)

    def rehearsal(self, most: int) -> Callable[[Execution], Computation]:
        from tiletool.ops.rehearsal import corner_of, shortened

        before, grid = self._input_shape, self.source.in_stored_order(self.grid)
        larger = [max(size, sampling.count) for size, sampling in zip(before, grid, strict=True)]
        sizes, samplings = [], []
        for size, sampling, full, short in zip(before, grid, larger, shortened(larger, most), strict=True):
            samplings.append(replace(sampling, count=(count := max(1, sampling.count * short // full))))
            sizes.append(size if short == full else min(size, math.ceil(sampling.start + count * sampling.step)))
        corner = corner_of(self.source, self._reader, sizes)
        return lambda execution: Resampling(corner, samplings, self.method, execution)

    @cached_property
    def _input_shape(self) -> tuple[int, ...]:
        return self.source.in_stored_order(shrunk_shape(self.source.description, self.shrink))

    @cached_property
    def _request(self) -> CheckedResize:
        grid, dtype = self.source.in_stored_order(self.grid), self.source.description.dtype
        return request_of(self._input_shape, dtype, grid, self.method, self.execution.preset)

    @property
    def _shape(self) -> tuple[int, ...]:
        counts = [sampling.count for sampling in self.grid]
        if self.method.background is not None:  # which takes the place of alpha
            counts[-1] -= 1
        return self.frame[0] if self.frame else tuple(counts)

    @property
    def _dtype(self) -> DType:
        return named_type(self.method.dtype or self.source.description.dtype)

    @property
    def _whole_bytes(self) -> int:
        """The decoded and the resampled samples, a codec's copy of each, and what lies between."""
        before, after = self._input_shape, self.source.in_stored_order(sampling.count for sampling in self.grid)
        size = math.prod(before) * self.source.description.dtype.itemsize
        size = 2 * (size + math.prod(self._shape) * self._dtype.itemsize)
        if self.source.is_whole:
            return size
        tables = max((each.table_bytes for each in passes_of(self._request.job)), default=0)
        return size + tables + _INTERMEDIATE_BYTES * math.prod(map(max, before, after))

    @cached_property
    def _reader(self) -> Reader:
        return self.source.open(self.execution.reading(revisits=True, shrink=self.shrink))

    def _whole(self, _: None) -> list[Piece]:
        """In the order of storage, as pieces are, so that both round alike."""
        source, canvas = self.source, np.empty(self._shape, self._dtype)
        if self.frame:
            canvas[...] = self.padding
        out = canvas[self.frame[1] if self.frame else ...].transpose(source.in_stored_order(range(canvas.ndim)))
        samples = read_all(source.open(self.execution.reading(revisits=False, shrink=self.shrink)._replace(memory=0)))
        resample_grid(samples, source.in_stored_order(self.grid), self.method, self.execution, out)
        return [Piece(whole_box(canvas.shape), [canvas])]

    @cached_property
    def _cutter(self) -> "Cutter":
        from tiletool.ops.resample.streaming import Cutter

        (_, job, shape, dtype), _ = self._request, self._reader  # which is opened before any thread starts
        job = on_chosen_device(job, self.execution)
        memory = self.execution.piece_memory
        if (room := room_on(job.device, needed := min(memory, self._whole_bytes))) < needed:
            memory = room
        return Cutter(job, (shape, dtype), memory, self.execution.jobs)

    def _read(self, box: Box) -> Any:
        reader, moved = self._reader, part_of(self._request.crop, box)
        if self.source.scheme and passes_of(self._request.job):
            from tiletool.ops.decode.packed import Packed
            from tiletool.ops.resample.packed import PackedBox

            if isinstance(reader, Packed):
                return PackedBox(reader, moved)
        return read_box(reader, moved)

    def _piece(self, box: Box) -> list[Piece]:
        whole, samples = self._cutter.piece(box, self._read)
        box, arrays = Piece(whole, [samples]).transposed(self.source.order)
        starts = [part.start for part in self.frame[1]] if self.frame else [0] * len(box)
        return [Piece(tuple(slice(at + own.start, at + own.stop) for own, at in zip(box, starts, strict=True)), arrays)]
