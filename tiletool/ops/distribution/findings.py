"""The results of this package's ops for any population, as runs in the C order of its columns."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from tiletool.errors import InputError
from tiletool.ops.distribution import bisection, selection
from tiletool.ops.distribution.histogram import by_edges, edges_between, extremes_of
from tiletool.ops.distribution.population import Population
from tiletool.ops.distribution.quantiles import Quantiles
from tiletool.ops.distribution.questions import Counts
from tiletool.ops.distribution.unique import unique_in
from tiletool.ops.reduce.formulas import empty_mark, requested_type
from tiletool.ops.reduce.operation import warn_of_overflow
from tiletool.ops.reduce.reduction import COUNTS, EDGES, HISTOGRAM, UNIQUE, UNIQUE_COUNTS, VALUES, Overflow, Reduction
from tiletool.runtime.device import on_host
from tiletool.tensor.boxes import Samples
from tiletool.tensor.sample_types import FLOAT64, INDEX, DType, is_float

ResultGroup = dict[str, DType]  # results that have one shape, and are found together


def groups_of(reduction: Reduction, dtype: DType, rank: int) -> list[ResultGroup]:
    groups = []
    if reduction.quantiles:
        groups.append(dict.fromkeys(reduction.quantiles, quantiles_of(reduction, dtype).dtype))
    if HISTOGRAM in reduction.ops:
        groups += [{EDGES: FLOAT64}, {COUNTS: INDEX}]
    if UNIQUE in reduction.ops:
        if is_float(dtype):
            raise InputError(f"unique is for integers, and its samples are {dtype}. Use a histogram.")
        if len(reduction.axes) < rank:
            raise InputError("unique is over all the axes. Name none, or use a histogram.")
        groups.append({VALUES: dtype, UNIQUE_COUNTS: INDEX})
    return groups


def quantiles_of(reduction: Reduction, sample: DType) -> Quantiles:
    dtype = requested_type(reduction.dtype) if reduction.dtype else sample if is_float(sample) else FLOAT64
    mark = empty_mark("mean", sample, dtype, reduction.nodata or 0) if reduction.marks_empty == "all" else None
    return Quantiles(reduction.quantiles, dtype, math.nan if mark is None else mark)


def is_bisected(population: Population) -> bool:
    return population.length <= min(bisection.LONGEST_BISECTED, population.piece)


class Findings:
    """`is_census` if the population's weights are counts."""

    def __init__(self, population: Population, reduction: Reduction, is_census: bool) -> None:
        self._population, self._reduction, self._is_census = population, reduction, is_census

    def runs(self, group: ResultGroup) -> Iterator[list[Any]]:
        """Each has an array for each of the group's results."""
        population = self._population
        if EDGES in group:
            return iter([[self._edges.astype(FLOAT64)]])
        if COUNTS in group:
            return population.in_parts(
                partial(_counted, by_edges(self._edges)), population.cells // self._reduction.bins
            )
        return iter([unique_in(population)]) if VALUES in group else self._quantiles()

    @cached_property
    def _edges(self) -> Samples:
        ends = [] if self._reduction.range else extremes_of(self._population)
        return edges_between(ends, self._reduction, self._population.dtype)

    def _quantiles(self) -> Iterator[list[Any]]:
        population = self._population
        quantiles = quantiles_of(self._reduction, population.dtype)
        most = population.cells // len(quantiles.ops)
        if is_bisected(population) and not self._is_census:
            work, most = partial(bisection.bisect, quantiles), min(most, population.piece // max(1, population.length))
        else:
            bits = selection.digit_bits(quantiles, population)
            work, most = partial(selection.select, quantiles, bits), most >> bits + 1
        for values, *overflows in population.in_parts(work, most):
            for op, flags in zip(quantiles.ops, on_host(overflows[0]), strict=True) if overflows else ():
                if np.any(flags):
                    warn_of_overflow(Overflow(op), quantiles.dtype)
            yield list(values.view(quantiles.dtype))


def _counted(counts: Counts, part: Population) -> list[Samples]:
    return [part.ask(counts)]
