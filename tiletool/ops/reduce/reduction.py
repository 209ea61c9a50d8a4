"""What a reduction is asked to do. Plain data: importing it loads neither NumPy nor a compiler."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, get_args

from tiletool.errors import UsageError

if TYPE_CHECKING:
    import numpy as np

# Those that fold the samples into a small state.
Op = Literal[
    "sum",
    "prod",
    "min",
    "max",
    "mean",
    "var",
    "std",
    "argmin",
    "argmax",
    "absmax",
    "norm",
    "rms",
    "count",
    "count_nonzero",
    "any",
    "all",
]
Marking = Literal["", "floats", "all"]

MEDIAN, HISTOGRAM, UNIQUE = "median", "histogram", "unique"
EDGES, COUNTS, VALUES, UNIQUE_COUNTS = "histogram/edges", "histogram/counts", "unique/values", "unique/counts"
OP_NAMES = (*get_args(Op), MEDIAN, "pN", HISTOGRAM, UNIQUE)
MOST_BINS = 1 << 20  # and different values
_PERCENTILE = r"p[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"


class Reduction(NamedTuple):
    """Several ops over the same axes."""

    ops: tuple[str, ...]
    axes: tuple[int, ...]  # Sorted, and counted from 0.
    ddof: float = 0
    dtype: "np.dtype[Any] | str | None" = None
    skip_nan: bool = False
    nodata: float | int | None = None
    marks_empty: Marking = ""  # The results that are `formulas.empty_mark` if they have no sample.
    # Of the extra results that tell of overflow, if there are to be any: bool for whether, float64 for the true value.
    overflow_type: str | None = None
    samples_at_most: int = 1 << 48  # For each result. What so few cannot overflow is not watched.
    bins: int = 256
    range: tuple[float, float] | None = None  # Of the bins; default: the samples'.

    @property
    def folds(self) -> tuple[Op, ...]:
        return tuple(op for op in self.ops if op in get_args(Op))  # type: ignore[misc]

    @property
    def quantiles(self) -> tuple[str, ...]:
        return tuple(filter(is_quantile, self.ops))

    def renumbered(self, order: Sequence[int]) -> Self:
        """For the same samples with each axis at the place that `order` gives."""
        return self._replace(axes=tuple(sorted(order[axis] for axis in self.axes)))


@dataclass(frozen=True)
class Overflow:
    """The key of an extra result, which is 0 wherever the type of this op's result holds its true value."""

    op: str

    def __str__(self) -> str:
        return f"{self.op}_overflow"


ResultKey = str | Overflow


def is_quantile(op: str) -> bool:
    return op == MEDIAN or bool(re.fullmatch(_PERCENTILE, op))


def fraction_of(quantile: str) -> float:
    return 0.5 if quantile == MEDIAN else float(quantile[1:]) / 100


def keys_of(ops: Iterable[str]) -> list[str]:
    """The names of their results."""
    parts = {HISTOGRAM: (EDGES, COUNTS), UNIQUE: (VALUES, UNIQUE_COUNTS)}
    return [key for op in ops for key in parts.get(op, (op,))]


def checked_ops(names: Sequence[object]) -> tuple[str, ...]:
    """Each once."""
    if not names:
        raise UsageError(f"name at least one op. The choices are {', '.join(OP_NAMES)}.")
    for name in names:
        if isinstance(name, str) and is_quantile(name):
            if not 0 <= fraction_of(name) <= 1:
                raise UsageError(f"there is no percentile {name}. They run from p0 to p100.")
        elif name == "pN" or name not in OP_NAMES:
            from tile_engine import unknown_name

            raise UsageError(unknown_name("op", str(name), [each.replace("pN", "p99.8") for each in OP_NAMES]))
    return tuple(dict.fromkeys(map(str, names)))


def check_bins(bins: int, ends: tuple[float, float] | None) -> None:
    if not 1 <= bins <= MOST_BINS:
        raise UsageError(f"a histogram has from 1 to {MOST_BINS:,} bins, not {bins:,}.")
    if ends is not None and not 0 < ends[1] - ends[0] < math.inf:
        raise UsageError(f"a histogram's range must be finite, and rise. This runs from {ends[0]:g} to {ends[1]:g}.")
