"""What a reduction is asked to do. Plain data: importing it loads neither NumPy nor a compiler."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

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


@dataclass(frozen=True)
class Reduction:
    """Several ops over the same axes, computed in one pass."""

    ops: tuple[Op, ...]
    axes: tuple[int, ...]  # Sorted, and counted from 0.
    ddof: float = 0
    dtype: "DTypeLike | None" = None
    skip_nan: bool = False
    nodata: float | int | None = None
