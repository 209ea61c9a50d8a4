"""Equal bins, with the edges that `np.histogram` gives them. Each holds its lower edge, and the last both."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tile_engine import Array, Axis, Expr, Parameter, maximum, minimum, where
from tiletool.errors import InputError
from tiletool.ops.distribution.columns import Sample
from tiletool.ops.distribution.population import Population
from tiletool.ops.distribution.questions import Counts, Extremes
from tiletool.ops.reduce.numbers import working_type
from tiletool.ops.reduce.reduction import Reduction
from tiletool.tensor.boxes import Samples
from tiletool.tensor.sample_types import FLOAT32, FLOAT64, DType


def extremes_of(population: Population) -> list[float]:
    return functools.reduce(Extremes().merged, population.in_parts(_extremes, population.count), [])


def _extremes(part: Population) -> list[float]:
    return part.ask(Extremes())


def edges_between(ends: Sequence[float], reduction: Reduction, dtype: DType) -> Samples:
    """`ends` are the samples' extremes, if there are any. The edges are in the type in which samples meet them."""
    for precision in (FLOAT32, FLOAT64) if working_type(dtype) == FLOAT32 else (FLOAT64,):
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            edges = np.histogram_bin_edges(np.array(ends, precision), reduction.bins, reduction.range)
            if np.isfinite(edges[-1] - edges[0]) and (edges[:-1] < edges[1:]).all():
                return edges
    lowest, highest = reduction.range or ends
    raise InputError(
        f"floats cannot tell {reduction.bins:,} bins from {lowest} to {highest} apart. Give another range."
    )


def by_edges(edges: Samples) -> Counts:
    return Counts(_ByEdges(edges.dtype), len(edges) - 1, {"edges": edges, "span": float(edges[-1]) - float(edges[0])})


@dataclass(frozen=True)
class _ByEdges:
    dtype: DType

    def __call__(self, sample: Sample, _column: Sequence[Axis]) -> Expr:
        bins = Axis("bin").extent
        edges, value, last = (
            Array("edges", self.dtype, [bins + 1]),
            sample.value.astype(self.dtype),
            (bins - 1).astype(np.int32),
        )
        along = (value.astype(FLOAT64) - edges[0]) / Parameter("span", FLOAT64)
        near = maximum(minimum((along * bins).astype(np.int32), last), 0)
        # Rounding may put a sample that lies beside an edge on its wrong side.
        lower, upper = (edges.read(near + side, boundary="clamp") for side in (0, 1))
        exact = where(value < lower, near - 1, where(value >= upper, minimum(near + 1, last), near))
        return where((value >= edges[0]) & (value <= edges[bins]), exact, -1)
