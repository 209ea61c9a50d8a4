"""Quantiles of long columns. Each pass counts the samples by their keys' next digit, which settles that digit."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tile_engine import (
    MIN,
    SUM,
    Array,
    Axis,
    Definition,
    Expr,
    Kernel,
    Monoid,
    Parameter,
    Partitioning,
    State,
    constant,
    fold,
    minimum,
    where,
)
from tiletool.ops.distribution.columns import Sample
from tiletool.ops.distribution.population import Population
from tiletool.ops.distribution.quantiles import QUANTILE, Quantiles, ranks_among, results_of
from tiletool.ops.distribution.questions import Counts
from tiletool.runtime.launch import taken_by
from tiletool.tensor.boxes import Samples
from tiletool.tensor.sample_types import INDEX, DType, word_type

_COLUMN, _TARGET, _BIN = Axis("column"), Axis("target"), Axis("bin")  # A target is a rank that is sought.
_BY_COLUMNS = Partitioning().walk(column=16).cubes("column")


def digit_bits(quantiles: Quantiles, population: Population) -> int:
    """As many as leave a bin several samples, and fit in memory. The passes share a key's bits evenly."""
    fitting = (population.cells // (2 * len(quantiles.ops))).bit_length() - 1
    most, width = max(2, min(16, fitting, max(8, population.length.bit_length() - 5))), 8 * population.dtype.itemsize
    return -(-width // -(-width // most))


def select(quantiles: Quantiles, bits: int, population: Population) -> list[Any]:
    """`results_of`, each as `[quantile, column]`."""
    jobs, word, left = population.execution.jobs, word_type(population.dtype), 8 * population.dtype.itemsize
    prefixes, ranks = np.zeros((population.count, 2 * len(quantiles.ops)), word), None
    while left:
        bits = min(bits, left)
        counts = population.ask(by_digit(prefixes[:, :1] if ranks is None else prefixes, left := left - bits, bits))
        if ranks is None:
            ranks, totals, nans = _ranking_kernel().run(
                {"counts": counts, "fractions": quantiles.arguments["fractions"]}, jobs=jobs
            )
        arguments = {
            "counts": counts,
            "prefixes": prefixes,
            "ranks": ranks.reshape(prefixes.shape),
            "digits": 1 << bits,
        }
        prefixes, ranks = _narrowing_kernel(word).run(arguments, jobs=jobs)
    kernel = _finishing_kernel(population.dtype, quantiles.dtype)
    found = {"keys": prefixes.reshape(totals.shape), "totals": totals, "nans": nans, **quantiles.arguments}
    return list(kernel.run(taken_by(kernel, found), jobs=jobs))


def by_digit(prefixes: Samples, shift: int, bits: int) -> Counts:
    """Each of a column's prefixes has a run of bins, which equal ones leave to the first. NaN has the last bin."""
    return Counts(_by_digit, (prefixes.shape[1] << bits) + 1, {"shift": shift, "bits": bits}, {"prefixes": prefixes})


def _by_digit(sample: Sample, column: Sequence[Axis]) -> Expr:
    word = word_type(sample.key.dtype)
    shift, bits = (Parameter(name, word) & 8 * word.itemsize - 1 for name in ("shift", "bits"))
    leading, targets = sample.key.astype(word) >> shift, _TARGET.extent.astype(np.int32)
    matches = Array("prefixes", word, (*column, _TARGET))[*column, _TARGET].eq(leading >> bits)
    run = minimum(fold(MIN, _TARGET, _TARGET.astype(np.int32), where=matches), targets)
    digit, size = (leading & (1 << bits) - 1).astype(np.int32), (1 << bits).astype(np.int32)
    return where(sample.is_nan, targets * size, where(run < targets, run * size + digit, -1))


@lru_cache(maxsize=1)
def _ranking_kernel() -> Kernel:
    counts, side = Array("counts", INDEX, (_COLUMN, _BIN)), Axis("side", 2)
    total, nans = fold(SUM, _BIN, counts[_COLUMN, _BIN]), counts.read(_COLUMN, _BIN.extent - 1, boundary="zero")
    values = {"ranks": where(side.eq(0), *ranks_among(total)), "totals": total, "nans": nans}
    return Kernel([Definition(name, (_COLUMN, QUANTILE, side), value) for name, value in values.items()], _BY_COLUMNS)


@lru_cache(maxsize=2)
def _narrowing_kernel(word: DType) -> Kernel:
    """Gives each prefix its next digit, and each rank among the samples that have the longer prefix."""
    cell, other, digits = (_COLUMN, _TARGET), Axis("other", _TARGET.extent), Parameter("digits", minimum=1)
    prefixes, rank = Array("prefixes", word, cell), Array("ranks", INDEX, cell)[cell]
    digit = Axis("digit", digits - 1)  # The last holds whatever rank the others do not.
    run = fold(MIN, other, other + 0, where=prefixes[_COLUMN, other].eq(prefixes[cell]))
    count = Array("counts", INDEX, (_COLUMN, _BIN)).read(_COLUMN, run * digits + digit, boundary="zero")

    def step(state: State, count: Expr) -> State:
        seen, passed, below = state
        is_below = seen + count <= rank
        return seen + count, where(is_below, passed + 1, passed), where(is_below, seen + count, below)

    scan = Monoid(lambda _: [constant(0)] * 3, step, lambda left, _: left, lambda state: state)
    _, passed, below = fold(scan, digit, count)
    longer = prefixes[cell] * digits.astype(word) + passed.astype(word)
    return Kernel([Definition("longer", cell, longer), Definition("within", cell, rank - below)], _BY_COLUMNS)


@lru_cache(maxsize=64)
def _finishing_kernel(sample: DType, result: DType) -> Kernel:
    shape = _COLUMN, QUANTILE, 2
    keys = Array("keys", word_type(sample), shape)
    total, nans = (Array(name, INDEX, shape)[_COLUMN, QUANTILE, 0] for name in ("totals", "nans"))
    values = results_of((keys[_COLUMN, QUANTILE, 0], keys[_COLUMN, QUANTILE, 1]), total, nans > 0, sample, result)
    return Kernel([Definition(name, (QUANTILE, _COLUMN), value) for name, value in values.items()], _BY_COLUMNS)
