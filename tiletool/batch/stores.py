"""Filling a store: in one pass here, or by a cluster's workers, who each write whole chunks."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tiletool.batch.jobs import Job
from tiletool.batch.outputs import Delivery, Item, naming
from tiletool.formats.encoding import Encoding
from tiletool.formats.zarr.writer import StoredTensor, create
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Computation, Executor, Finish, Result, result_of
from tiletool.runtime.parking import Parked, gathered
from tiletool.tensor.boxes import Box, Runs, Samples
from tiletool.tensor.description import Description
from tiletool.tensor.tensor import Reading, Tensor


def write_store(
    job: Job,
    items: Sequence[Item],
    results: Sequence[tuple[str, Description, Runs]],
    encoding: Encoding,
    delivery: Delivery,
) -> None:
    with delivery.share.staging.store(job.output, job.may_replace) as folder:
        stored = create(Path(folder), [(name, description) for name, description, _ in results], encoding)
        owners = [item for item in items for _ in item.results]
        for item, own, (_, description, runs) in zip(owners, stored, results, strict=True):
            executor, execution = delivery.executor(item), encoding.execution
            result = result_of(next(iter(item.results.values())), execution)
            is_plain = len(item.results) == 1 and result.order is None and description.shape and all(description.shape)
            if is_plain and executor.helpers is not None:
                with naming(item):
                    _fill_on_helpers(own, item, replace(executor, parking=Path(folder, ".pieces")), execution)
            elif is_plain and (file := _copied_file(result)) and own.can_copy(execution):
                with naming(item):
                    own.copy(file.open(Reading()), execution, executor.tell)
            else:
                own.fill(runs, execution)
        delivery.check_inputs()


def _copied_file(result: Result) -> Tensor | None:
    source = result.computation.copied
    return source if source and source.is_raw and source.is_in_stored_order and result.finish is list else None


def _fill_on_helpers(stored: StoredTensor, item: Item, executor: Executor, execution: Execution) -> None:
    """A piece is rarely whole chunks. So those who make the pieces leave them beside the store, for those who write."""
    assert executor.helpers is not None and executor.parking is not None
    result, helpers = result_of(next(iter(item.results.values())), execution), executor.helpers
    parked, computation = executor.parked(result.computation), result.computation
    corners = np.array([[(part.start, part.stop) for part in each.box] for each in parked])

    def with_pieces(box: Box) -> tuple[Box, list[Parked]]:
        starts, stops = np.array([(part.start, part.stop) for part in box]).T
        touching = np.flatnonzero(((corners[..., 0] < stops) & (starts < corners[..., 1])).all(axis=1))
        return box, [parked[number] for number in touching]

    def boxes(level: int) -> Iterator[Box]:
        return stored.boxes(level, min(execution.memory // 8, item.description.nbytes // helpers.parts))

    list(
        helpers.map(
            type(computation), partial(_write, stored, result.finish, computation.padding), map(with_pieces, boxes(0))
        )
    )
    shutil.rmtree(executor.parking)
    for level in range(1, len(stored.folders)):
        list(helpers.map(type(computation), partial(_derive, stored, level, execution.memory), boxes(level)))


def _write(
    stored: StoredTensor, finish: Finish, padding: Samples | None, _: Computation, work: tuple[Box, list[Parked]]
) -> None:
    stored.write(0, work[0], finish([gathered(*work, padding)])[0])


def _derive(stored: StoredTensor, level: int, memory: int, computation: Computation, box: Box) -> None:
    stored.derive(level, box, Execution(jobs=computation.execution.jobs, memory=memory))
