"""Reducing one `.npy` on all of a cluster's workers."""

from collections.abc import Iterator
from functools import partial

from tiletool.batch.jobs import Job
from tiletool.batch.progress import Progress
from tiletool.batch.reduce_plan import Reducing
from tiletool.batch.running import Parts, Share
from tiletool.formats.description import Samples, Stream
from tiletool.formats.opening import opened
from tiletool.ops.execution import Execution
from tiletool.ops.reduce import Partial
from tiletool.ops.reducing.dividing import Arrays, Division, joined
from tiletool.ops.reduction import ResultKey


def divided_pieces(
    plan: Reducing, stream: Stream, parts: Parts, execution: Execution, progress: Progress
) -> Iterator[dict[ResultKey, Samples]]:
    """As `reduce_pieces`."""
    division = _division(plan, stream, finishes=True).among(parts.count, execution)
    return (division.by_op(arrays, execution) for arrays in _outputs(division, plan, parts, execution, progress))


def divided_partial(plan: Reducing, stream: Stream, parts: Parts, execution: Execution, progress: Progress) -> Partial:
    """As `partial_of`."""
    division = _division(plan, stream, finishes=False).among(parts.count, execution)
    return division.as_partial(joined(list(_outputs(division, plan, parts, execution, progress))), execution)


def _division(plan: Reducing, stream: Stream, finishes: bool) -> Division:
    shape = stream.in_stored_order(plan.upright.shape)
    return Division(shape, plan.upright.dtype, plan.in_stored_order, stream.order, finishes)


def _outputs(
    division: Division, plan: Reducing, parts: Parts, execution: Execution, progress: Progress
) -> Iterator[Arrays]:
    def portions() -> Iterator[Arrays]:
        starts = division.starts(execution)
        for arrays in parts.map(partial(_portion, division), starts):
            progress.add(plan.upright.nbytes // len(starts))
            yield arrays

    if division.has_rest(execution):
        return parts.map(partial(_rest, division), [joined(list(portions()))])
    return portions()


def _portion(division: Division, job: Job, share: Share, start: int) -> Arrays:
    with opened(job.input, (), lambda _: None) as file, share.budget.reserved(share.memory):
        stream = file.tensors[None]().stream
        assert stream is not None
        return division.portion(start, stream.open(share.reading(revisits=False)), share.execution)


def _rest(division: Division, _job: Job, share: Share, states: Arrays) -> Arrays:
    return division.rest(states, share.execution)
