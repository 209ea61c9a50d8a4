"""An unfinished reduction, to which other inputs can be added."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tiletool.errors import InputError
from tiletool.ops.reduce.forms import Form
from tiletool.ops.reduce.formulas import Formulas
from tiletool.ops.reduce.kernels import finishing_kernel, stage_kernel
from tiletool.ops.reduce.plan import ReducePlan
from tiletool.ops.reduce.reduction import ResultKey
from tiletool.runtime.presets import Preset
from tiletool.tensor.sample_types import stored_as


@dataclass(frozen=True, eq=False)
class Partial:
    shape: tuple[int, ...]  # Of the kept axes, in logical order.
    states: tuple[np.ndarray[Any, Any], ...]  # Flat, and C-ordered over `shape`.
    samples: int  # For each result, with the missing ones.
    formulas: Formulas
    numbers: dict[str, float]
    preset: Preset
    device: str
    jobs: int
    masked_type: str | None = None  # Of samples that were widened, to have a value for the masked ones.

    @classmethod
    def of(cls, plan: ReducePlan, states: Sequence[np.ndarray[Any, Any]], device: str, jobs: int) -> Self:
        """`states` are flat, in the order of storage. It is merged and finished on `device`."""
        logical = [plan.logical(state) for state in states]
        flat = tuple(state.ravel() for state in logical)
        return cls(logical[0].shape, flat, plan.samples, plan.formulas, dict(plan.numbers), plan.preset, device, jobs)

    def __getstate__(self) -> dict[str, Any]:
        """For another machine, which may have no GPU. A copy of the formulas leaves their cached expressions behind."""
        return vars(self) | {"formulas": replace(self.formulas), "device": "cpu"}

    def merged(self, other: "Partial") -> "Partial":
        """As if the reduced samples of `other` followed these."""
        check_alike(*((each.shape, each.masked_type or each.formulas.sample.name) for each in (self, other)))
        left, right = self._skipping_like(other), other._skipping_like(self)
        states = tuple(state.copy() for state in left.states)
        launcher = stage_kernel(left.formulas, Form("outer", merges=True, resumes=True), self.preset, self.device)
        inputs = [state.reshape(1, 1, 1, -1) for state in right.states]
        outputs = [state.reshape(1, 1, -1) for state in states]
        launcher.kernel.run(launcher.arguments(inputs, outputs, {"first": 1, "weight": self.samples}), jobs=self.jobs)
        return replace(left, states=states, samples=self.samples + other.samples)

    def finish(self) -> dict[ResultKey, np.ndarray[Any, Any]]:
        self.formulas.check_count(self.samples)
        types = dict(self.formulas.types)
        results = [np.empty(math.prod(self.shape), stored_as(dtype)) for dtype in types.values()]
        launcher = finishing_kernel(self.formulas, self.preset, self.device)
        numbers = self.numbers | {"samples": self.samples}
        launcher.kernel.run(launcher.arguments(self.states, results, numbers), jobs=self.jobs)
        return {op: result.view(types[op]).reshape(self.shape) for op, result in zip(types, results, strict=True)}

    def _skipping_like(self, other: "Partial") -> "Partial":
        """Files differ in their nodata and masks. One with neither has counted nothing, since none is missing."""
        ours, theirs = (
            (bool(each.masked_type), each.formulas.marks_empty, each.formulas.skips) for each in (self, other)
        )
        if ours >= theirs:
            return self
        count = np.full(math.prod(self.shape), self.samples, np.int64)
        states = other.formulas.adopted(self.formulas, self.states, count)
        return replace(
            self, states=states, formulas=other.formulas, numbers=other.numbers, masked_type=other.masked_type
        )


def check_alike(before: tuple[tuple[int, ...], str], added: tuple[tuple[int, ...], str]) -> None:
    """Each is the shape of the kept axes, and the name of the samples' type."""
    if added[0] != before[0]:
        raise InputError(
            f"its kept axes have the shape {added[0]}, and those of the inputs before it {before[0]}."
            " Reduce the axes that differ too, or reduce the inputs one by one."
        )
    if added[1] != before[1]:
        raise InputError(
            f"its samples are {added[1]}, and those of the inputs before it {before[1]}."
            " Convert them to one type, or reduce the inputs one by one."
        )
