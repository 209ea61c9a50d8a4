"""`mode` of large cells, in a time that follows their size, however many values they hold.

Most cells go to their nearest sample, which covers half. The others' votes are tallied by value. Values of more than
8 bits share bins by a hash, and each round counts the least of each bin that is still uncounted.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tile_engine import (
    MIN,
    Array,
    Axis,
    Definition,
    Expr,
    Kernel,
    Monoid,
    Parameter,
    Partitioning,
    Placeholder,
    Tally,
    fold,
    where,
)
from tiletool.ops.resample.labels import Ballot, LabelGrid
from tiletool.runtime.device import Device, on_host
from tiletool.runtime.launch import Launch, taken_by
from tiletool.runtime.presets import Table
from tiletool.tensor.sample_types import INDEX, DType, word_type

_BINS_AT_A_TIME, _MOST_BITS = 1 << 17, 20
_GOLDEN = 0x9E37_79B9_7F4A_7C15  # As a factor, it spreads neighbouring values evenly.
_CELL, _BIN = Axis("cell"), Axis("bin")


class Election(NamedTuple):
    dtype: DType
    rank: int
    channels: int | None
    has_nodata: bool
    tables: tuple[Table, Table]  # for the nearest samples, and for the tallies
    device: str

    def launch(self, arguments: Mapping[str, Any], out: Placeholder) -> Launch:
        return Launch(_kernels(self).nearest, self.tables[0], arguments, out, runner=self.run)

    def tallying(self, arguments: Mapping[str, Any]) -> Launch:
        """For a plan."""
        kernel, cells = _kernels(self).areas, Placeholder((100_003,), INDEX)
        return Launch(kernel, self.tables[1], taken_by(kernel, {**arguments, "cells": cells, "bin": 257}))

    def run(self, arguments: Mapping[str, Any], device: Device, jobs: int) -> Any:
        out, is_open = _kernels(self).nearest.run(arguments, jobs=jobs)
        if not len(cells := np.flatnonzero(on_host(is_open))):
            return out
        results, bits = on_host(out).reshape(-1), 8
        if self.dtype.itemsize > 1:
            bits = min(_MOST_BITS, (arguments["source"].size // results.size).bit_length() + 1)
        for start in range(0, len(cells), count := max(jobs, _BINS_AT_A_TIME * jobs >> bits)):
            some = cells[start : start + count]
            given = {**arguments, "cells": device.upload(some), "bits": bits, "bin": (1 << bits) + 1}
            results[some] = on_host(self._winners(given, device, jobs))
        if not isinstance(out, np.ndarray):
            out[...] = device.upload(results.reshape(out.shape))
        return out

    def _winners(self, given: dict[str, Any], device: Device, jobs: int) -> Any:
        def run(kernel: Kernel, **more: Any) -> Any:
            return kernel.run(taken_by(kernel, given | more), jobs=jobs)

        kernels, count, word = _kernels(self), len(given["cells"]), word_type(self.dtype)
        given |= {"score": device.upload(np.zeros(count, INDEX)), "best": device.upload(np.zeros(count, word))}
        given |= {"round": 0, "counted": device.upload(np.zeros((count, 1), word))}
        while True:
            given |= {"least": run(kernels.least)} if kernels.least else {}
            winners, best, score, is_open = run(kernels.leaders, votes=run(kernels.areas))
            if not on_host(is_open).any():
                return winners
            given |= {"round": 1, "counted": given.pop("least"), "best": best, "score": score}


class _Kernels(NamedTuple):
    nearest: Kernel
    least: Kernel | None  # each bin's value in this round; None where the value is the bin
    areas: Kernel
    leaders: Kernel


@lru_cache(maxsize=64)
def _kernels(election: Election) -> _Kernels:
    dtype, rank, channels, has_nodata, (first, second), device = election
    whole = Ballot(grid := LabelGrid(dtype, rank, channels), has_nodata)
    is_open = (2 * whole.area_of(whole.near) < whole.area_of()) & ~whole.is_missing
    with first.blamed():
        nearest = Kernel(
            [grid.result(whole.outcome(whole.near)), grid.result(is_open, "is_open")], first.partitioning, device
        )
    ballot = Ballot(LabelGrid(dtype, rank, channels, Array("cells", INDEX, [_CELL])[_CELL]), has_nodata)
    key, word, last = _unsigned(ballot.key), word_type(dtype), _BIN.extent - 1
    at, counts, value, least = key, ballot.counts, _BIN.astype(word), None
    if dtype.itemsize > 1:
        hashed = (key.astype(np.uint64) * _GOLDEN >> (64 - Parameter("bits", np.uint64) & 63)).astype(INDEX)
        counted = Array("counted", word, (_CELL, Axis("earlier"))).read(_CELL, hashed, boundary="clamp")
        counts &= Parameter("round").eq(0) | (key > counted)
        least = Tally("least", (_CELL, _BIN), ballot.taps, hashed, key, monoid=MIN, where=counts)
        chosen = Array("least", word, (_CELL, _BIN))
        # The last bin has the area of the values that wait for a later round.
        at, value = where(key.eq(chosen.read(_CELL, hashed, boundary="clamp")), hashed, last), chosen[_CELL, _BIN]
    areas = Tally("areas", (_CELL, _BIN), ballot.taps, at, ballot.area, where=counts)
    with second.blamed():
        least_kernel, area_kernel = (
            Kernel(least, second.partitioning, device) if least else None,
            Kernel(areas, second.partitioning, device),
        )
    return _Kernels(nearest, least_kernel, area_kernel, Kernel(_leaders(ballot, value), _along_bins(device), device))


def _leaders(ballot: Ballot, value: Expr) -> list[Definition]:
    """A score is twice the area, and one more for the nearest sample's value."""
    votes, near = Array("votes", INDEX, (_CELL, _BIN)), _unsigned(ballot.near)
    score = where(_BIN.extent - 1 > _BIN, 2 * votes[_CELL, _BIN] + value.eq(near), 0)
    highest = Monoid(
        lambda *_: (np.int64(0), value.dtype.type(0)), lambda state, *other: _better(state, other), _better, tuple
    )
    earlier = Array("score", INDEX, [_CELL])[_CELL], Array("best", value.dtype, [_CELL])[_CELL]
    score, best = _better(fold(highest, _BIN, score, value), earlier)
    waiting = votes.read(_CELL, _BIN.extent - 1, boundary="clamp")
    winner = ballot.stored(_unsigned_undone(best, ballot.key.dtype))
    results = {"winner": winner, "leader": best, "lead": score, "is_open": (waiting > 0) & (2 * waiting + 1 >= score)}
    return [Definition(name, [_CELL], each) for name, each in results.items()]


def _better(left: Sequence[Expr], right: Sequence[Expr]) -> tuple[Expr, Expr]:
    wins = (right[0] > left[0]) | (right[0].eq(left[0]) & (right[1] < left[1]))
    return where(wins, right[0], left[0]), where(wins, right[1], left[1])


def _along_bins(device: str) -> Partitioning:
    if device == "cpu":
        return Partitioning().leaf(bin=8).vector("bin", width=8).walk_every("bin").walk(cell=32).cubes("cell")
    return Partitioning().units(bin=32).walk_every("bin").planes(cell=4).cubes("cell")


def _sign_bit(dtype: DType) -> int:
    return (dtype.kind == "i") << 8 * dtype.itemsize - 1


def _unsigned(key: Expr) -> Expr:
    """In the same order."""
    return (key.astype(f"u{key.dtype.itemsize}") ^ _sign_bit(key.dtype)).astype(word_type(key.dtype))


def _unsigned_undone(key: Expr, dtype: DType) -> Expr:
    return (key ^ _sign_bit(dtype)).astype(dtype)
