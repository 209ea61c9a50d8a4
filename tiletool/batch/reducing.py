"""Reducing files: each to a file or to lines of JSON, or all of them to one result."""

import contextlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal

from tiletool.batch.inputs import for_each_tensor
from tiletool.batch.jobs import Job
from tiletool.batch.ordering import Sorter
from tiletool.batch.reduce_plan import ReduceOptions, Reducing, plan_reducing
from tiletool.batch.running import Delivery, Share
from tiletool.batch.writing import Result, Target, check_holds, write_results
from tiletool.errors import InputError
from tiletool.formats.description import Encoding, Runs, Samples, Source, Warn, is_about_metadata
from tiletool.formats.opening import blaming_tensor, opened
from tiletool.formats.registry import BY_EXTENSION, Format
from tiletool.ops.execution import Execution
from tiletool.ops.reduce import Partial, emit_reduction, explain_reduction, partial_of, reduce_array, reduce_pieces
from tiletool.ops.reduction import Op
from tiletool.ops.stored import boxes_of, shape_of

_MAX_PRINTED = 10_000
_STATE_BYTES = 32  # the most that one op holds for each result

Print = Callable[[str], None]


def reduce_to_file(options: ReduceOptions, job: Job, share: Share, warn: Warn) -> None:
    with _planned(job, options, warn) as (plans, target), share.budget.reserved(_memory_for(plans, share)):
        assert target is not None
        check_holds(target, len(plans))
        described = [{op: plan.result(op, target, warn) for op in options.ops} for plan in plans]
        results = (
            Result(_key(plan.name, op, len(plans), options), descriptions[op], runs)
            for plan, descriptions in zip(plans, described, strict=True)
            for op, runs in _runs(plan, share).items()
        )
        write_results(results, _target(job, target), share, warn)


def reduce_to_lines(options: ReduceOptions, print_line: Print, job: Job, share: Share, warn: Warn) -> Delivery:
    lines = []
    with _planned(job, options, warn) as (plans, _), share.budget.reserved(_memory_for(plans, share)):
        for plan in plans:
            _check_printable(plan)
        for plan in plans:
            names = {"input": job.input} | ({} if plan.name is None else {"tensor": plan.name})
            lines.append(_line(names, _runs(plan, share), plan.shape))
    return Delivery(lambda: print_line("\n".join(lines)), sum(map(len, lines)))


class Total:
    """One reduction over every tensor of every file. Files are added in their order, so rounding never differs."""

    def __init__(self, options: ReduceOptions) -> None:
        self._options = options
        self._first: tuple[Reducing, Format | None] | None = None
        self._partial: Partial | None = None
        self._kept_names: str | None = None

    def add(self, job: Job, share: Share, warn: Warn) -> Delivery:
        with _planned(job, self._options, warn) as (plans, target), share.budget.reserved(_memory_for(plans, share)):
            if target is None:
                _check_printable(plans[0])
            own = None
            for plan in plans:
                with blaming_tensor(plan.name):
                    own = _merged(own, _partial(plan, share))
        assert own is not None

        def merge() -> None:
            self._first = self._first or (plans[0], target)
            self._partial = _merged(self._partial, own)
            self._check_names(plans[0])

        # A plan holds a picture's coded bytes, which are hardly ever more than its samples.
        held = 0 if plans[0].stream else plans[0].upright.nbytes // 4
        return Delivery(merge, held + sum(state.nbytes for state in own.states))

    def _check_names(self, plan: Reducing) -> None:
        """Axes of one length may still mean different things, such as one file's times and another's channels."""
        if plan.guesses_axes:
            return
        self._kept_names = self._kept_names or plan.kept_names
        if plan.kept_names != self._kept_names:
            raise InputError(
                f"its kept axes are {plan.kept_names}, and those of the inputs before it {self._kept_names}. "
                "Reduce the axes that differ too, or give all the inputs the same names with --axes."
            )

    def finish(self, job: Job, share: Share, print_line: Print, warn: Warn) -> None:
        """Write or print the result. Its axes and their calibration are the first input's."""
        assert self._first is not None
        assert self._partial is not None
        (plan, target), finished = self._first, self._partial.finish()
        if target is None:
            print_line(_line({"input": job.input}, {op: [samples] for op, samples in finished.items()}, plan.shape))
        else:
            results = [Result(op, plan.result(op, target, warn), [samples]) for op, samples in finished.items()]
            write_results(results, _target(job, target), share, warn)


def describe_reducing(
    options: ReduceOptions, job: Job, execution: Execution, language: Literal["cuda", "llvm"] | None, warn: Warn
) -> Iterator[str]:
    """For each tensor, the plan, or the source in this language."""
    with _planned(job, options, warn) as (plans, _):
        for plan in plans:
            stored, reduction = plan.upright, plan.in_stored_order
            shape = plan.stream.in_stored_order(stored.shape) if plan.stream else stored.shape
            if language:
                yield emit_reduction(shape, stored.dtype, reduction, execution, language)
                continue
            name = "" if plan.name is None else f"{plan.name}: "
            sizes = f"{name}{stored.axes} {stored.shape}, to {plan.shape} by {', '.join(options.ops)}"
            yield f"{sizes}\n{explain_reduction(shape, stored.dtype, reduction, execution)}"


@contextlib.contextmanager
def _planned(job: Job, options: ReduceOptions, warn: Warn) -> Iterator[tuple[list[Reducing], Format | None]]:
    """Each tensor's plan, and the format to write, which is None if the job has no output."""
    notes: list[str] = []
    with opened(job.input, options.inputs.tensors, notes.append) as file:
        target = (BY_EXTENSION[job.extension] if job.extension else file.format) if job.output else None

        def plan(name: str | None, source: Source) -> Reducing:
            return plan_reducing(name, source, (file.format, target), options, warn)

        yield list(for_each_tensor(file, options.inputs, plan, notes.append)), target
    for note in notes:
        if not is_about_metadata(note) or (target and not target.holds_bare_arrays):
            warn(note)


def _memory_for(plans: Iterable[Reducing], share: Share) -> int:
    def needed(plan: Reducing) -> int:
        whole = 2 * plan.upright.nbytes + _STATE_BYTES * len(plan.reduction.ops) * math.prod(plan.shape)
        return min(whole, share.memory) if plan.stream else whole

    return max(map(needed, plans))


def _target(job: Job, target: Format) -> Target:
    return Target(job.output, target, Encoding(lossless=True, forces_ome=(job.extension or "").startswith("ome.")))


def _key(name: str | None, op: Op, tensors: int, options: ReduceOptions) -> str:
    """A result's name in an .npz."""
    if name is None or (tensors == 1 and len(options.ops) > 1):
        return op
    return name if len(options.ops) == 1 else f"{name}/{op}"


def _runs(plan: Reducing, share: Share) -> Mapping[Op, Runs]:
    stream = plan.stream
    with blaming_tensor(plan.name):
        if stream is None:
            results = reduce_array(_decoded(plan), plan.reduction, share.execution)
            return {op: [samples.ravel()] for op, samples in results.items()}
        stored = stream.open(share.reading(revisits=False))
        pieces = reduce_pieces(stored, plan.in_stored_order, share.execution, stream.order)
        kept = [stream.order[axis] for axis in plan.kept]
        if kept == sorted(kept) and len(types := plan.types) == 1:
            return {op: _blamed(plan.name, (piece[op] for piece in pieces)) for op in types}
        return _sorted(pieces, plan, kept, share.slab_size)


def _blamed(name: str | None, runs: Runs) -> Runs:
    with blaming_tensor(name):
        yield from runs


def _sorted(pieces: Iterable[dict[Op, Samples]], plan: Reducing, kept: list[int], slab_size: int) -> dict[Op, Runs]:
    """Each op's result on its own and in C order. `kept` has the stored axis behind each axis of a result."""
    shape = tuple(plan.upright.shape[axis] for axis in plan.kept)
    order = [sorted(kept).index(axis) for axis in kept]
    stored_shape = [shape[kept.index(axis)] for axis in sorted(kept)]
    sorters = {op: Sorter(shape, dtype, slab_size // len(plan.types)) for op, dtype in plan.types.items()}
    done = 0
    for piece in pieces:
        start = 0
        for box in boxes_of(stored_shape, done, done + len(next(iter(piece.values())))):
            stop = start + math.prod(shape_of(box))
            for op, run in piece.items():
                sorters[op].add(
                    tuple(box[axis] for axis in order), run[start:stop].reshape(shape_of(box)).transpose(order)
                )
            start = stop
        done += start
    return {op: sorter.runs() for op, sorter in sorters.items()}


def _decoded(plan: Reducing) -> Samples:
    samples = plan.orientation.upright(plan.source.decode(1), plan.upright.axes)
    if samples.shape != plan.upright.shape:
        raise InputError(f"the file is damaged: its header gives {plan.upright.shape}, its data {samples.shape}.")
    return samples


def _partial(plan: Reducing, share: Share) -> Partial:
    if plan.stream is None:
        return partial_of(_decoded(plan), plan.reduction, share.execution)
    stored = plan.stream.open(share.reading(revisits=False))
    return partial_of(stored, plan.in_stored_order, share.execution, plan.stream.order)


def _merged(earlier: Partial | None, later: Partial) -> Partial:
    return later if earlier is None else earlier.merged(later)


def _check_printable(plan: Reducing) -> None:
    if (count := math.prod(plan.shape)) > _MAX_PRINTED:
        with blaming_tensor(plan.name):
            raise InputError(f"the result has {count:,} values, and at most {_MAX_PRINTED:,} are printed. Give -o.")


def _line(names: dict[str, str], results: Mapping[Op, Runs], shape: tuple[int, ...]) -> str:
    values = {op: [value for run in runs for value in run.ravel().tolist()] for op, runs in results.items()}
    return json.dumps(names | {op: _nested(flat, shape) for op, flat in values.items()}, allow_nan=False)


def _nested(flat: list[Any], shape: tuple[int, ...]) -> Any:
    """Strict JSON has no NaN and no infinity, so those are the strings "nan", "inf" and "-inf"."""
    if not shape:
        return flat[0] if math.isfinite(flat[0]) else str(flat[0])
    size = math.prod(shape[1:])
    return [_nested(flat[index * size : (index + 1) * size], shape[1:]) for index in range(shape[0])]
