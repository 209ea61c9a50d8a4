"""The distinct integers and their counts. Each pass divides the ranges that hold samples, and drops the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tile_engine import Array, Axis, Expr, Parameter, constant, where
from tiletool.errors import InputError
from tiletool.ops.distribution.columns import Sample
from tiletool.ops.distribution.histogram import extremes_of
from tiletool.ops.distribution.population import Population
from tiletool.ops.distribution.questions import Counts
from tiletool.ops.reduce.reduction import MOST_BINS
from tiletool.tensor.boxes import Samples
from tiletool.tensor.sample_types import INDEX


def unique_in(population: Population) -> list[Samples]:
    """The values in rising order, and their counts. There is one column."""
    if not (ends := extremes_of(population)):
        return [np.empty(0, population.dtype), np.empty(0, INDEX)]
    # A prefix is the leading bits of a sample's distance from the least.
    prefixes, least, left = np.zeros(1, np.uint64), int(ends[0]) % 2**64, max(1, int(ends[1] - ends[0]).bit_length())
    bins = min(population.cells, max(1024, 4 * population.length))
    while left:
        bits = min(left, max(1, (bins // len(prefixes)).bit_length() - 1))
        [counts] = population.ask(by_prefix(prefixes, least, left := left - bits, bits))
        if len(filled := np.flatnonzero(counts)) > MOST_BINS:
            raise InputError(f"it has more than {MOST_BINS:,} different values, which is the limit. Use a histogram.")
        prefixes = prefixes[filled >> bits] << bits | (filled & (1 << bits) - 1).astype(np.uint64)
    return [(prefixes + np.uint64(least)).astype(population.dtype), counts[filled]]


def by_prefix(prefixes: Samples, least: int, shift: int, bits: int) -> Counts:
    halvings = -(-(len(prefixes) - 1).bit_length() // 5) * 5  # Each number of them is a kernel to compile.
    numbers = {"prefixes": prefixes, "least": least, "shift": shift, "bits": bits}
    return Counts(_ByPrefix(halvings), len(prefixes) << bits, numbers)


@dataclass(frozen=True)
class _ByPrefix:
    halvings: int  # of the search for a sample's own prefix

    def __call__(self, sample: Sample, _column: Sequence[Axis]) -> Expr:
        shift, bits = (Parameter(name, np.uint64) & 63 for name in ("shift", "bits"))
        leading = sample.value.astype(np.uint64) - Parameter("least", np.uint64) >> shift
        prefixes, place = Array("prefixes", np.uint64, [Axis("prefix")]), constant(0, np.int32)
        for halving in reversed(range(self.halvings)):
            further = place + (1 << halving)
            is_passed = (further < prefixes.shape[0]) & (prefixes.read(further, boundary="clamp") <= leading >> bits)
            place = where(is_passed, further, place)
        return place.astype(np.uint64) << bits | leading & (1 << bits) - 1
