"""Resampling one file: whole if it fits in memory or is a picture, and otherwise in pieces."""

import contextlib
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from tiletool.batch import missing
from tiletool.batch.inputs import check_has_tensors, for_each_tensor
from tiletool.batch.jobs import Job
from tiletool.batch.operation import Facts, Language, Notes, Operation
from tiletool.batch.packed import packed_of
from tiletool.batch.progress import Progress
from tiletool.batch.resample_plan import ResampleOptions, Resampling, plan_resampling
from tiletool.batch.running import Share
from tiletool.batch.writing import Result, Target, check_holds, write_results
from tiletool.errors import InputError
from tiletool.formats.description import Runs, Samples, Source, Stream, Warn
from tiletool.formats.opening import blaming_tensor, opened
from tiletool.ops.execution import Execution
from tiletool.ops.resample import emit_grid, explain_grid, resample_grid, resample_pieces
from tiletool.ops.resampling.jobs import on_chosen_device, request_of
from tiletool.ops.stored import Box

if TYPE_CHECKING:
    from tiletool.ops.resampling.streaming import Stream as Pieces

Piece = tuple[Box, Samples]

# What passes may hold of each sample between them: two arrays of float64, or of float32 with its weight.
_INTERMEDIATE_BYTES = 16


@dataclass(frozen=True)
class Resample(Operation):
    options: ResampleOptions

    @property
    def divides(self) -> bool:
        return True

    def work(self, job: Job, share: Share, notes: Notes) -> None:
        with (
            self._planned(job, share.execution, notes) as plans,
            share.budget.reserved(max(_memory_for(plan, share) for plan in plans)),
        ):
            progress = Progress(sum(plan.computed.nbytes for plan in plans), notes.advance)
            told = notes.warn if self.options.dtype else None
            runs = ((plan, self._runs(plan, share, notes.warn, progress)) for plan in plans)
            results = (result for each in runs for result in _results(*each, told))
            write_results(results, Target(job, plans[0].target, plans[0].encoding), share, notes)

    def preview(self, job: Job, execution: Execution, notes: Notes) -> None:
        with self._planned(job, execution, notes):
            pass

    def plans(self, job: Job, execution: Execution, language: Language | None, warn: Warn) -> Iterator[str]:
        with planned(job, self.options, warn) as plans:
            for plan, _ in plans:
                geometry, stored, result = plan.geometry, plan.source.description, plan.result
                shape, grid = geometry.decoded_shape, geometry.grid
                if plan.stream:
                    shape, grid = plan.stream.in_stored_order(shape), plan.stream.in_stored_order(grid)
                packed = packed_of(plan.source)
                if language:
                    yield emit_grid(shape, stored.dtype, grid, plan.method, execution, language, packed)
                    continue
                name = "" if plan.name is None else f"{plan.name}: "
                shrunk = f", decoded at 1/{geometry.shrink}" if geometry.shrink > 1 else ""
                sizes = f"{name}{result.axes} {stored.shape}{shrunk}, to {result.shape} as {plan.target.name}"
                yield f"{sizes}\n{explain_grid(shape, stored.dtype, grid, plan.method, execution, packed)}"

    @contextlib.contextmanager
    def _planned(self, job: Job, execution: Execution, notes: Notes) -> Iterator[list[Resampling]]:
        with planned(job, self.options, notes.warn) as plans:
            for plan, source in plans if notes.wants_facts else ():
                with blaming_tensor(plan.name):
                    notes.describe(_facts(plan, source), _device(plan, execution))
            notes.outcome.loses_location = any(plan.loses_location for plan, _ in plans)
            yield [plan for plan, _ in plans]

    def _runs(self, plan: Resampling, share: Share, warn: Warn, progress: Progress) -> Iterator[Samples]:
        if plan.computed.nbytes > sys.maxsize:
            raise MemoryError
        # A quantized tensor is decoded inside the kernels, so it has to reach them as it is stored.
        may_be_whole = plan.source.scheme is None and share.parts is None
        with blaming_tensor(plan.name):
            if plan.stream is None or (may_be_whole and _whole_bytes(plan) <= share.memory):
                yield _whole(plan, share.execution, warn)
                progress.add(plan.computed.nbytes)
                return
            if share.parts is None:
                stream = _stream(plan, share, warn)
                pieces = iter(stream)
            else:  # this process only cuts the boxes, and may have no GPU
                stream = _stream(plan, replace(share, execution=replace(share.execution, device="cpu")), warn)
                stream.divide(share.parts.count)
                pieces = _with_warnings_told(share.parts.map(self._part, stream.boxes()), warn)
            yield from _in_order(_counted(pieces, progress), stream.in_order, plan, plan.stream, share)

    def _part(self, job: Job, share: Share, box: Box) -> tuple[Piece, list[str]]:
        """On a cluster's worker."""
        warnings: list[str] = []
        with planned(job, self.options, lambda _: None) as [(plan, _)], share.budget.reserved(share.memory):
            return _stream(plan, share, warnings.append).piece(box), warnings


@contextlib.contextmanager
def planned(job: Job, options: ResampleOptions, warn: Warn) -> Iterator[list[tuple[Resampling, Source]]]:
    """Each tensor's plan, and the tensor as it is stored, before any conversion."""
    with opened(job.input, options.inputs.tensors, warn, job.sidecars) as file:
        extension = job.extension_for(file.format)

        def plan(name: str | None, source: Source) -> tuple[Resampling, Source]:
            try:
                packed_of(source)  # refuses an unsupported scheme before any work
                return plan_resampling(name, source, file.format, extension, options, warn), source
            except InputError as error:
                if len(file.tensors) == 1 or "--tensor" in str(error):
                    raise
                raise InputError(f"{error} Or choose other tensors with --tensor.") from None

        check_holds(file.format, job.target_for(file.format), len(file.tensors))
        check_has_tensors(file)
        plans = list(for_each_tensor(file, options.inputs, plan, warn))
        if len(plans) > 1 and any(plan.has_mask for plan, _ in plans):
            raise InputError("a mask is kept only with a file's one picture. Choose that with --tensor.")
        yield plans


def _results(plan: Resampling, runs: Runs, warn: Warn | None) -> Iterator[Result]:
    if not plan.has_mask:
        yield Result(plan.name, plan.result, runs)
        return
    samples, mask = missing.apart(runs, plan.result, warn)
    yield Result(plan.name, plan.result, samples)
    yield Result(None, missing.mask_for(plan.result), mask)


def _facts(plan: Resampling, source: Source) -> Facts:
    """With the map from the upright input's pixel edges to the result's, whatever the decoder has shrunk."""
    stored, geometry = source.description, plan.geometry
    shape = plan.orientation.ordered(stored.shape, stored.axes)
    scales, offsets = [1.0] * len(shape), [0.0] * len(shape)
    for axis, (name, length, sampling) in enumerate(zip(stored.axes, shape, geometry.grid, strict=False)):
        shrink = geometry.shrink if name in "yx" else 1
        extent = Fraction(length, shrink)
        # A shrunk axis that is reversed starts with the empty part of its last pixel.
        start = sampling.start - (-extent % 1 if name in plan.orientation.reversed_axes else 0)
        # A lone sample with aligned corners has no step, and stands for the whole axis.
        start, step = (start, sampling.step) if sampling.step else (Fraction(0), extent)
        padded = geometry.window[axis].start if geometry.window else 0
        scales[axis], offsets[axis] = float(1 / (step * shrink)), float(padded - start / step)
    return Facts(plan.name, shape, plan.result.shape, tuple(scales), tuple(offsets))


def _device(plan: Resampling, execution: Execution) -> str:
    geometry, dtype = plan.geometry, plan.source.description.dtype
    request = request_of(geometry.decoded_shape, dtype, geometry.grid, plan.method, execution.preset)
    return on_chosen_device(request.job, execution.device).device


def _whole_bytes(plan: Resampling) -> int:
    """An estimate of the peak: the decoded and the resampled samples, a codec's copy of each, and what lies between."""
    before, after = plan.geometry.decoded_shape, plan.result.shape
    size = 2 * (math.prod(before) * plan.source.description.dtype.itemsize + plan.computed.nbytes)
    return size + _INTERMEDIATE_BYTES * math.prod(map(max, before, after)) if plan.stream else size


def _memory_for(plan: Resampling, share: Share) -> int:
    size = _whole_bytes(plan)
    if plan.stream is None or size <= share.memory:
        return size
    return share.memory + (3 * plan.result.nbytes if plan.target.picture_types else 0)


def _whole(plan: Resampling, execution: Execution, warn: Warn) -> Samples:
    geometry, grid = plan.geometry, plan.geometry.grid
    canvas = np.empty(plan.result.shape, plan.computed.dtype)
    if plan.padding:
        canvas[...] = np.array(plan.padding, canvas.dtype)
    out = canvas[geometry.window or ...]
    if stream := plan.stream:  # in the order of storage, as pieces are, so that both round alike
        samples, grid = stream.whole(execution.jobs), stream.in_stored_order(grid)
        out = out.transpose(stream.in_stored_order(range(out.ndim)))
    else:
        samples = plan.orientation.decoded(plan.source, geometry.shrink, geometry.decoded_shape)
    resample_grid(samples, grid, plan.method, execution, out, warn)
    return canvas


def _stream(plan: Resampling, share: Share, warn: Warn) -> "Pieces":
    assert plan.stream is not None
    stored, grid = plan.stream.open(share.reading(revisits=True)), plan.stream.in_stored_order(plan.geometry.grid)
    return resample_pieces(stored, grid, plan.method, share.execution, warn)


def _with_warnings_told(parts: Iterable[tuple[Piece, list[str]]], warn: Warn) -> Iterator[Piece]:
    for piece, warnings in parts:
        for warning in warnings:
            warn(warning)
        yield piece


def _counted(pieces: Iterable[Piece], progress: Progress) -> Iterator[Piece]:
    for box, samples in pieces:
        progress.add(samples.nbytes)
        yield box, samples


def _in_order(
    pieces: Iterable[Piece], are_in_order: bool, plan: Resampling, stream: Stream, share: Share
) -> Iterator[Samples]:
    from tiletool.batch.ordering import Sorter

    window = plan.geometry.window
    if are_in_order and not window and stream.is_in_stored_order:
        yield from (samples for _, samples in pieces)
        return
    sorter = Sorter(plan.result.shape, plan.computed.dtype, share.slab_size, plan.padding)
    origin = [part.start for part in window] if window else [0] * len(stream.order)
    for box, samples in pieces:
        moved = (
            slice(at + box[axis].start, at + box[axis].stop) for axis, at in zip(stream.order, origin, strict=True)
        )
        sorter.add(tuple(moved), samples.transpose(stream.order))
    yield from sorter.runs()
