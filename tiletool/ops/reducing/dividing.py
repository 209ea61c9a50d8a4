"""Divides one reduction among machines. Each folds a run of a stage's outputs, so every rounding stays as it is."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tile_engine.expr import DType
from tiletool.ops.execution import Execution
from tiletool.ops.reducing.budget import plan_budget
from tiletool.ops.reducing.cascade import Cascade, fold_cut
from tiletool.ops.reducing.feeds import read_ahead
from tiletool.ops.reducing.job import Job, plan_job
from tiletool.ops.reducing.partial import Partial
from tiletool.ops.reducing.places import place_on
from tiletool.ops.reducing.stages import MOST_CHANNELS
from tiletool.ops.reduction import Reduction, ResultKey
from tiletool.ops.stored import Stored

Arrays = list[np.ndarray[Any, Any]]  # Flat: one for each op's results, or for each item of the states.

_SHORTEST_READ = 1 << 14  # Samples. Narrower columns would spend their time in system calls.
_LARGEST_PORTION = 32 << 20  # Bytes of outputs.


class Division(NamedTuple):
    """The stages up to `level` are done in portions, and any after it in one piece. It can be pickled."""

    shape: tuple[int, ...]
    dtype: DType
    reduction: Reduction
    logical_order: tuple[int, ...]
    finishes: bool  # Whether it ends in results, and not in states.
    level: int = 0
    step: int = 1  # The outputs of one portion.

    def among(self, parts: int, execution: Execution) -> "Division":
        """The latest stage that gives this many portions, of those whose states fit in memory together."""
        job = self._job(execution)
        job.formulas.check_count(job.samples)
        options = [
            self._replace(level=level, step=_step(job, level, parts, execution.memory))
            for level, stage in enumerate(job.stages)
            if stage is job.stages[-1] or stage.outputs * job.formulas.state_bytes <= execution.memory // 4
        ]
        return max(options, key=lambda each: (min(len(each.starts(execution)), parts), each.level))

    def starts(self, execution: Execution) -> range:
        """Of the portions."""
        return range(0, self._job(execution).stages[self.level].outputs, self.step)

    def has_rest(self, execution: Execution) -> bool:
        return self.level < len(self._job(execution).stages) - 1

    def portion(self, start: int, source: Stored, execution: Execution) -> Arrays:
        job = self._job(execution)
        finishes = self.finishes and not self.has_rest(execution)
        early = replace(job, stages=job.stages[: self.level + 1])
        outputs = range(start, min(start + self.step, early.stages[-1].outputs))
        place = place_on(job.device)
        with place.active():
            budget = plan_budget(early, place, execution.memory, False, finishes)
            cascade = Cascade(early, outputs, budget, place, execution.jobs, partial(read_ahead, source))
            return joined([list(map(place.handed_out, arrays)) for arrays in cascade.pieces(finishes)])

    def rest(self, states: Arrays, execution: Execution) -> Arrays:
        """What the later stages make of all the portions."""
        job = self._job(execution)
        place = place_on(job.device)
        with place.active():
            arrays = list(map(place.brought_in, states))
            for level, stage in list(enumerate(job.stages))[self.level + 1 :]:
                finishes = self.finishes and level == len(job.stages) - 1
                inputs, arrays = arrays, [place.empty(stage.outputs, dtype) for dtype in job.output_types(finishes)]
                fold_cut(job, level, stage.whole, inputs, arrays, finishes, execution.jobs)
            return list(map(place.handed_out, arrays))

    def by_op(self, results: Arrays, execution: Execution) -> dict[ResultKey, np.ndarray[Any, Any]]:
        return self._job(execution).by_op(results)

    def as_partial(self, states: Arrays, execution: Execution) -> Partial:
        return Partial.of(self._job(execution), states, "cpu", execution.jobs)

    def _job(self, execution: Execution) -> Job:
        return plan_job(self.shape, self.dtype, self.reduction, self.logical_order, execution.preset, execution.device)


def joined(pieces: Sequence[Arrays]) -> Arrays:
    return [np.concatenate(arrays) for arrays in zip(*pieces, strict=True)]


def _step(job: Job, level: int, parts: int, memory: int) -> int:
    first, stage = job.stages[0], job.stages[level]
    samples_per_input = len(first.whole.inputs) // len(stage.whole.inputs)
    narrowest = min(stage.inner, math.ceil(_SHORTEST_READ / samples_per_input))
    most = min(memory // 8, _LARGEST_PORTION) // job.formulas.state_bytes
    step = min(max(math.ceil(stage.outputs / parts), narrowest), most)
    # Whole rows of as many stages as can be. Channels are compiled in, and are never cut.
    rows = (each.inner for each in job.stages[: level + 1] if each.inner <= max(step, MOST_CHANNELS))
    unit = max(rows, default=1)
    return max(1, step // unit) * unit
