"""What a reduction is asked to do. Plain data: importing it loads neither NumPy nor a compiler."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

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
    "count_nonzero",
    "any",
    "all",
]
Marking = Literal["", "floats", "all"]


@dataclass(frozen=True)
class Reduction:
    """Several ops over the same axes, computed in one pass."""

    ops: tuple[Op, ...]
    axes: tuple[int, ...]  # Sorted, and counted from 0.
    ddof: float = 0
    dtype: "DTypeLike | None" = None
    skip_nan: bool = False
    nodata: float | int | None = None
    marks_empty: Marking = ""  # The results that are `formulas.empty_mark` if they have no sample.
    # Of the extra results that tell of overflow, if there are to be any: bool for whether, float64 for the true value.
    overflow_type: str | None = None
    samples_at_most: int = 1 << 48  # For each result. What so few cannot overflow is not watched.

    def renumbered(self, order: Sequence[int]) -> Self:
        """For the same samples with each axis at the place that `order` gives."""
        return replace(self, axes=tuple(sorted(order[axis] for axis in self.axes)))


@dataclass(frozen=True)
class Overflow:
    """The key of an extra result, which is 0 wherever the type of this op's result holds its true value."""

    op: Op

    def __str__(self) -> str:
        return f"{self.op}_overflow"


ResultKey = Op | Overflow
