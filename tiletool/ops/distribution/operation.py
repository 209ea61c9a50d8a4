"""The distribution of a tensor's samples along some of its axes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tile_engine import Placeholder
from tiletool.ops.distribution import bisection, selection, unique
from tiletool.ops.distribution.columns import split_shape
from tiletool.ops.distribution.findings import Findings, ResultGroup, groups_of, is_bisected, quantiles_of
from tiletool.ops.distribution.histogram import by_edges, edges_between
from tiletool.ops.distribution.population import Held, Population, census_of
from tiletool.ops.distribution.survey import Survey
from tiletool.ops.reduce.operation import AlongAxes, Reducing
from tiletool.ops.reduce.reduction import COUNTS, EDGES, HISTOGRAM, VALUES, Reduction, ResultKey
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Computation, Executor, Piece, memory_for
from tiletool.runtime.launch import Launch
from tiletool.runtime.presets import Preset
from tiletool.tensor.boxes import whole_box
from tiletool.tensor.sample_types import DType, named_type, stored_as, word_type
from tiletool.tensor.tensor import Tensor

_LARGE = 100_003
_TRIALS = {"bisect": (101, _LARGE), "census": (_LARGE, 1), "tally_inner": (_LARGE, 1), "tally_outer": (_LARGE, 101)}


def surveyings_of(along: AlongAxes, dtype: DType | None = None) -> list["Surveying"]:
    """One for each group of results. `dtype` is that of the valid samples, if they are stored in a wider one."""
    source, reduction, execution = along.source, along.reduction, along.execution
    dtype = named_type(dtype or source.description.dtype)
    survey, groups = (
        Survey(source, reduction.renumbered(source.order), execution, dtype),
        groups_of(reduction, dtype, len(source.order)),
    )
    shared = _SharedFindings(len(groups))
    return [
        Surveying(source, reduction, execution, along.keeps_axes, survey=survey, group=group, shared=shared)
        for group in groups
    ]


def trial_launches(preset: Preset, layout: str, target: str) -> list[Launch]:
    source, execution = (
        Tensor.of(np.broadcast_to(np.uint8() if layout == "census" else np.float32(), _TRIALS[layout])),
        Execution(target, preset=preset),
    )
    [surveying] = surveyings_of(AlongAxes(source, Reduction(("median",), (0,)), execution))
    return surveying.launches()


@dataclass
class _SharedFindings:
    """They may hold the samples, so they go when the last group is done."""

    groups_left: int
    findings: Findings | None = None


@dataclass(kw_only=True)
class Surveying(AlongAxes, Computation):
    survey: Survey
    group: ResultGroup
    shared: _SharedFindings

    @property
    def types(self) -> dict[ResultKey, DType]:
        return dict[ResultKey, DType](self.group.items())

    @property
    def result_shape(self) -> tuple[int, ...]:
        """That of `unique` is known only from its one piece."""
        bins = self.reduction.bins
        return (bins + 1,) if EDGES in self.group else (*self.shape, bins) if COUNTS in self.group else self.shape

    @property
    def summary(self) -> str:
        return self._summary(self.group)

    @property
    def memory(self) -> int:
        population = self.population(Executor())
        cells = population.count * (self.reduction.bins if HISTOGRAM in self.reduction.ops else 1)
        cells += 0 if is_bisected(population) else population.cells
        return memory_for(self.source, 4 * self.source.description.nbytes + 32 * cells, self.execution)

    def population(self, executor: Executor, revisits: bool = False) -> Population:
        return self.survey.population(executor, self, revisits)

    def pieces(self, executor: Executor) -> Iterator[Piece]:
        shared = self.shared
        shared.findings = shared.findings or self._findings(executor)
        runs = shared.findings.runs(self.group)
        if EDGES in self.group or VALUES in self.group:
            yield from (Piece(whole_box(arrays[0].shape), arrays) for arrays in runs)
        else:
            yield from self.placed(runs, self.result_shape[len(self.shape) :])
        shared.groups_left -= 1
        shared.findings = shared.findings if shared.groups_left else None

    def launches(self) -> list[Launch]:
        """Those of the first pass."""
        survey, population, reduction = self.survey, self.population(Executor()), self.reduction
        outer, length, inner = split_shape(survey.shape, survey.axes)
        quantiles, stored = quantiles_of(reduction, population.dtype), stored_as(survey.types.stored)
        if EDGES in self.group:
            ends = Reduction(
                ("min", "max", "count"),
                tuple(range(len(survey.shape))),
                skip_nan=reduction.skip_nan,
                nodata=reduction.nodata,
            )
            is_sought = reduction.range is None and not self._takes_census(population) and 0 not in survey.shape
            return Reducing(self.source, ends, self.execution).launches() if is_sought else []
        if self._takes_census(population):
            counts = census_of(population.dtype)
        elif COUNTS in self.group:
            counts = by_edges(edges_between([], reduction, population.dtype))
        elif VALUES in self.group:
            counts = unique.by_prefix(np.zeros(1, np.uint64), 0, 0, 8)
        elif is_bisected(population):
            arguments = {"source": Placeholder((outer, length, inner), stored), "nodata": survey.nodata}
            return [bisection.launch_of(quantiles, survey.types, arguments, self.execution)]
        else:
            prefixes = np.zeros((population.count, 1), word_type(stored))
            counts = selection.by_digit(prefixes, 0, selection.digit_bits(quantiles, population))
        arguments = {"source": Placeholder((outer, 1, length, inner), stored), "nodata": survey.nodata}
        return [counts.launch(survey.types, arguments, self.execution)]

    def rehearsal(self, most: int) -> Callable[[Execution], Computation]:
        from tiletool.ops.rehearsal import corner_of, shortened

        reader = self.source.open(self.execution.reading(revisits=False))
        corner, reduction = (
            corner_of(self.source, reader, shortened(reader.shape, most)),
            self.reduction.renumbered(self.source.order),
        )
        return lambda execution: surveyings_of(AlongAxes(corner, reduction, execution), self.survey.types.dtype)[-1]

    def _findings(self, executor: Executor) -> Findings:
        population = self.population(executor)
        if self._takes_census(population):
            return Findings(
                Held.from_census(population.census(), population.dtype, self.execution), self.reduction, True
            )
        is_one_pass = self.shared.groups_left == 1 and bool(self.reduction.quantiles) and is_bisected(population)
        return Findings(self.population(executor, revisits=not is_one_pass), self.reduction, False)

    def _takes_census(self, population: Population) -> bool:
        return population.allows_census and not is_bisected(population)
