"""Times sides against each other, and holds the rows of the tables."""

import time
from dataclasses import dataclass
from statistics import geometric_mean


@dataclass(frozen=True)
class Row:
    case: str
    peer: str
    ours: float | None  # Seconds.
    theirs: float | None
    ratio: float  # Our speed over the peer's.
    target: float | None = None

    @property
    def misses(self):
        return self.target is not None and bool(self.ratio < self.target)


@dataclass(frozen=True)
class Bounded:
    """A figure that is no speed, such as memory or accuracy."""

    case: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def misses(self):
        return bool(self.value > self.at_most if self.at_least is None else self.value < self.at_least)


def versus(case, peer, ours, theirs, target=None):
    return Row(case, peer, ours, theirs, theirs / ours, target)


def mean_of(rows, target=None):
    return Row("geometric mean", rows[0].peer, None, None, geometric_mean(row.ratio for row in rows), target)


def best_times(*sides, seconds=1.0, rounds=5, reset=lambda: None):
    """Each side's best time. They take turns, so that a noisy moment falls on them all. `reset` is not timed."""
    best = [float("inf")] * len(sides)
    deadline, done = time.perf_counter() + seconds, 0
    while done < rounds or time.perf_counter() < deadline:
        for place, side in enumerate(sides):
            reset()
            start = time.perf_counter()
            side()
            best[place] = min(best[place], time.perf_counter() - start)
        done += 1
    return best


def require(agrees, case):
    if not agrees:
        raise SystemExit(f"{case}: the results disagree, so the times would mean nothing")
