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
from tiletool.runtime.executor import Computation, Executor, Finish, result_of
from tiletool.runtime.parking import Parked, gathered
from tiletool.tensor.boxes import Box, Runs, Samples
from tiletool.tensor.description import Description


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
            executor = delivery.executor(item)
            is_plain = (
                len(item.results) == 1
                and result_of(next(iter(item.results.values())), encoding.execution).order is None
            )
            if executor.helpers is None or not is_plain or not description.shape or 0 in description.shape:
                own.fill(runs, encoding.execution)
            else:
                with naming(item):
                    _fill_on_helpers(own, item, replace(executor, parking=Path(folder, ".pieces")), encoding.execution)
        delivery.check_inputs()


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
