"""Climbs from a preset to a faster one, a number at a time."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tile_engine import EngineError
from tiletool.runtime.execution import Execution
from tiletool.runtime.presets import Key, Preset, with_table
from tiletool.tensor.boxes import Samples
from tiletool.tensor.sample_types import is_float
from tiletool.tuning.candidates import NumberPath, places_in, stepped
from tiletool.tuning.choice import check_preset
from tiletool.tuning.workloads import Workload

# A smaller gain is within the noise of a machine. It has to show in each of these many separate contests.
_LEAST_GAIN, _CONTESTS = 1.03, 3
_CONTEST_SECONDS, _FEWEST_ROUNDS = 0.1, 2
_FLOAT_TOLERANCE = 2e-5  # Of the largest magnitude: two results may each be off by half of this.
_COMPARED_AT_ONCE = 1 << 16  # Comparing takes several float64 copies.


class Tuned(NamedTuple):
    preset: Preset
    keys: list[Key]  # Of the tables that the workloads use.
    gain: float
    tried: int
    wrong: int


class Search:
    def __init__(self, workloads: Sequence[Workload], start: Execution, tell: Callable[[str], None]) -> None:
        self._workloads, self._start, self._best, self._tell = workloads, start, start, tell
        self._seen = {_identity(start.preset)}
        self._expected = [result.copy() for result in self._results(start)]
        self._tried = self._wrong = 0

    def run(self, seconds: float) -> Tuned:
        deadline = time.monotonic() + seconds
        plans = {line for workload in self._workloads for line in workload.plan(self._start).splitlines()}
        keys = [key for key, table in self._start.preset.tables.items() if table.origin in plans]
        moves = [
            (key, place, is_up)
            for key in keys
            for place in places_in(self._start.preset.tables[key].entry)
            for is_up in (True, False)
        ]
        since_a_gain = 0
        for move in itertools.cycle(moves):
            since_a_gain += 1
            while time.monotonic() < deadline and self._improves(*move):
                since_a_gain = 1
            if since_a_gain >= len(moves) or time.monotonic() >= deadline:
                break
        # Steps that each won by luck may add up to nothing, so the sum has to win too.
        gain = self._sure_gain(self._start, self._best) if self._best is not self._start else None
        return Tuned((self._best if gain else self._start).preset, keys, gain or 1, self._tried, self._wrong)

    def _improves(self, key: Key, place: NumberPath, is_up: bool) -> bool:
        entry = stepped(self._best.preset.tables[key].entry, place, is_up)
        if entry is None or (candidate := self._checked(key, entry)) is None:
            return False
        if gain := self._sure_gain(self._best, candidate):
            self._best = candidate
            self._tell(f"[{'.'.join(key)}] {'more' if is_up else 'less'} {'.'.join(map(str, place))}: {gain:.2f}x")
        return gain is not None

    def _checked(self, key: Key, entry: Mapping[str, Any]) -> Execution | None:
        """None if the table is refused, has been tried, or computes something else."""
        try:
            candidate = replace(self._best, preset=with_table(self._best.preset, key, entry))
            if (identity := _identity(candidate.preset)) in self._seen:
                return None
            self._seen.add(identity)
            check_preset(candidate.preset)
            results = self._results(candidate)
        except (ValueError, EngineError):
            return None
        self._tried += 1
        is_right = _agree(results, self._expected)
        self._wrong += not is_right
        return candidate if is_right else None

    def _sure_gain(self, incumbent: Execution, challenger: Execution) -> float | None:
        gains = []
        for _ in range(_CONTESTS):
            gains.append(self._race(incumbent, challenger))
            if not gains[-1] >= _LEAST_GAIN:
                return None
        return min(gains)

    def _race(self, *sides: Execution) -> float:
        """How many times as fast as the first the second is, each at its best."""
        best = np.full((len(sides), len(self._workloads)), np.inf)
        deadline, rounds = time.perf_counter() + _CONTEST_SECONDS, 0
        while rounds < _FEWEST_ROUNDS or time.perf_counter() < deadline:
            for order in ((0, 1), (1, 0)):  # in turns, since a later run finds more of its data in cache
                for (number, workload), side in itertools.product(enumerate(self._workloads), order):
                    best[side, number] = min(best[side, number], workload.seconds(sides[side]))
            rounds += 1
        return float(best[0].sum() / best[1].sum())

    def _results(self, execution: Execution) -> list[Samples]:
        return [result for workload in self._workloads for result in workload.run(execution)]


def _identity(preset: Preset) -> str:
    return repr([table.entry for table in preset.tables.values()])


def _agree(results: Sequence[Samples], expected: Sequence[Samples]) -> bool:
    """Whether they differ by no more than another order of rounding explains."""
    return len(results) == len(expected) and all(map(_is_close, results, expected))


def _is_close(result: Samples, expected: Samples) -> bool:
    if result.shape != expected.shape:
        return False
    blocks = [slice(start, start + _COMPARED_AT_ONCE) for start in range(0, expected.size, _COMPARED_AT_ONCE)]

    def widened(array: Samples) -> Iterator[Samples]:
        return (array.reshape(-1)[block].astype(np.float64) for block in blocks)

    relative, absolute = 0.0, 1.0
    if is_float(expected.dtype):
        largest = max((np.abs(each).max(initial=0, where=np.isfinite(each)) for each in widened(expected)), default=0)
        relative, absolute = 2.0**-7 if expected.itemsize == 2 else 0, _FLOAT_TOLERANCE * largest
    pairs = zip(widened(np.ascontiguousarray(result)), widened(expected), strict=True)
    return all(np.allclose(*pair, rtol=relative, atol=absolute, equal_nan=True) for pair in pairs)
