"""Reducing one tensor of a file, whole or in pieces."""

import math
from collections.abc import Iterable, Iterator

from tiletool.batch.ordering import Sorter
from tiletool.batch.printing import overflow_warning
from tiletool.batch.progress import Progress
from tiletool.batch.reduce_plan import Reducing
from tiletool.batch.running import Share
from tiletool.formats.description import Runs, Samples, Stream, Warn
from tiletool.formats.opening import blaming_tensor
from tiletool.ops.reduce import Partial, partial_of, reduce_array, reduce_pieces
from tiletool.ops.reduction import Overflow, ResultKey
from tiletool.ops.sample_types import DType
from tiletool.ops.stored import Stored, boxes_of, shape_of

_STATE_BYTES = 32  # the most that one op holds for each result


def memory_for(plans: Iterable[Reducing], share: Share) -> int:
    def needed(plan: Reducing) -> int:
        whole = 2 * plan.upright.nbytes + _STATE_BYTES * len(plan.reduction.ops) * math.prod(plan.shape)
        return min(whole, share.memory) if plan.stream else whole

    return max(map(needed, plans), default=0)


def runs_for(plan: Reducing, share: Share, progress: Progress, warn: Warn | None) -> dict[ResultKey, Runs]:
    """Each op's result, in C order. With `warn`, overflow is told to it, and is not among the results."""
    stream = plan.stream
    types = {key: dtype for key, dtype in plan.types.items() if warn is None or not isinstance(key, Overflow)}

    def watched(results: dict[ResultKey, Samples]) -> dict[ResultKey, Samples]:
        return results if warn is None else without_overflow(results, warn)

    with blaming_tensor(plan.name):
        if stream is None:
            results = watched(reduce_array(_decoded(plan), plan.reduction, share.execution))
            return {op: [samples.ravel()] for op, samples in results.items()}
        pieces = map(watched, _pieces(plan, stream, share, progress))
        kept = [stream.order[axis] for axis in plan.kept]
        if kept == sorted(kept) and len(types) == 1:
            return {op: _blamed(plan.name, (piece[op] for piece in pieces)) for op in types}
        return _sorted(pieces, plan, types, kept, share.slab_size)


def without_overflow(results: dict[ResultKey, Samples], warn: Warn) -> dict[ResultKey, Samples]:
    for key, flags in results.items():
        if isinstance(key, Overflow) and flags.any():
            warn(overflow_warning(key.op, results[key.op].dtype))
    return {key: samples for key, samples in results.items() if not isinstance(key, Overflow)}


def partial_for(plan: Reducing, share: Share, progress: Progress) -> Partial:
    if (stream := plan.stream) is None:
        return partial_of(_decoded(plan), plan.reduction, share.execution)
    with progress.step(plan.upright.nbytes):
        if share.parts is not None:
            from tiletool.batch.cluster.folding import divided_partial

            return divided_partial(plan, stream, share.parts, share.execution, progress)
        return partial_of(_opened(plan, stream, share, progress), plan.in_stored_order, share.execution, stream.order)


def _pieces(plan: Reducing, stream: Stream, share: Share, progress: Progress) -> Iterator[dict[ResultKey, Samples]]:
    with progress.step(plan.upright.nbytes):
        if share.parts is None:
            stored = _opened(plan, stream, share, progress)
            yield from reduce_pieces(stored, plan.in_stored_order, share.execution, stream.order)
        else:
            from tiletool.batch.cluster.folding import divided_pieces

            yield from divided_pieces(plan, stream, share.parts, share.execution, progress)


def _opened(plan: Reducing, stream: Stream, share: Share, progress: Progress) -> Stored:
    stored = stream.open(share.reading(revisits=False))
    # The ops know a quantized tensor by its type, so that one counts only once it is finished.
    return progress.counting(stored) if plan.source.scheme is None else stored


def _blamed(name: str | None, runs: Runs) -> Runs:
    with blaming_tensor(name):
        yield from runs


def _sorted(
    pieces: Iterable[dict[ResultKey, Samples]],
    plan: Reducing,
    types: dict[ResultKey, DType],
    kept: list[int],
    slab_size: int,
) -> dict[ResultKey, Runs]:
    """Each op's result on its own and in C order. `kept` has the stored axis behind each axis of a result."""
    shape = tuple(plan.upright.shape[axis] for axis in plan.kept)
    order = [sorted(kept).index(axis) for axis in kept]
    stored_shape = [shape[kept.index(axis)] for axis in sorted(kept)]
    sorters = {op: Sorter(shape, dtype, slab_size // len(types)) for op, dtype in types.items()}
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
    return plan.orientation.decoded(plan.source, 1, plan.upright.shape)
