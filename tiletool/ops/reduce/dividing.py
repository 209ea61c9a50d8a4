"""Divides one reduction among machines. Each folds a run of a stage's outputs, so every rounding stays as it is."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

from tiletool.ops.reduce.arrays import joined, runs_of
from tiletool.ops.reduce.cascade import fold_cut
from tiletool.ops.reduce.plan import ReducePlan
from tiletool.ops.reduce.stages import MOST_CHANNELS
from tiletool.runtime.device import device_named
from tiletool.runtime.execution import Execution
from tiletool.tensor.boxes import Samples
from tiletool.tensor.readers import Reader

Arrays = list[Samples]  # Flat: one for each op's results, or for each item of the states.

_SHORTEST_READ = 1 << 14  # Samples. Narrower columns would spend their time in system calls.
_LARGEST_PORTION = 32 << 20  # Bytes of outputs.


class Division(NamedTuple):
    """The stages up to `level` are done in portions, and any after it in one piece."""

    level: int
    starts: range  # Of the portions, among that stage's outputs.
    has_rest: bool
    finishes: bool  # Whether it ends in results, and not in states.

    @classmethod
    def of(cls, plan: ReducePlan, parts: int, memory: int, finishes: bool) -> Self:
        """The latest stage that gives this many portions, of those whose states fit in memory together."""
        options = [
            cls(
                level,
                range(0, stage.outputs, _step(plan, level, parts, memory)),
                stage is not plan.stages[-1],
                finishes,
            )
            for level, stage in enumerate(plan.stages)
            if stage is plan.stages[-1] or stage.outputs * plan.formulas.state_bytes <= memory // 4
        ]
        return max(options, key=lambda each: (min(len(each.starts), parts), each.level))

    def portion(self, plan: ReducePlan, start: int, source: Reader, execution: Execution) -> Arrays:
        finishes, early = self.finishes and not self.has_rest, replace(plan, stages=plan.stages[: self.level + 1])
        outputs = range(start, min(start + self.starts.step, self.starts.stop))
        return joined(runs_of(early, source, execution, finishes, outputs))

    def rest(self, plan: ReducePlan, states: Arrays, execution: Execution) -> Arrays:
        """What the later stages make of all the portions."""
        with (device := device_named(plan.device)).active():
            arrays = list(map(device.upload, states))
            for level, stage in list(enumerate(plan.stages))[self.level + 1 :]:
                finishes = self.finishes and level == len(plan.stages) - 1
                inputs, arrays = arrays, [device.empty([stage.outputs], dtype) for dtype in plan.output_types(finishes)]
                fold_cut(plan, level, stage.whole, inputs, arrays, finishes, execution.jobs)
            return list(map(device.download, arrays))


def _step(plan: ReducePlan, level: int, parts: int, memory: int) -> int:
    first, stage = plan.stages[0], plan.stages[level]
    samples_per_input = len(first.whole.inputs) // len(stage.whole.inputs)
    narrowest = min(stage.inner, math.ceil(_SHORTEST_READ / samples_per_input))
    most = min(memory // 8, _LARGEST_PORTION) // plan.formulas.state_bytes
    step = min(max(math.ceil(stage.outputs / parts), narrowest), most)
    # Whole rows of as many stages as can be. Channels are compiled in, and are never cut.
    rows = (each.inner for each in plan.stages[: level + 1] if each.inner <= max(step, MOST_CHANNELS))
    unit = max(rows, default=1)
    return max(1, step // unit) * unit
