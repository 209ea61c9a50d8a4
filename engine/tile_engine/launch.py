"""What a kernel hands to the runner of its target."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from tile_engine.expr import DType, Parameter
from tile_engine.layout import Layout
from tile_engine.target import Target

if TYPE_CHECKING:
    from tile_engine.lowering.program import Program

Arguments: TypeAlias = Mapping[str, Any]
Run: TypeAlias = Callable[[Sequence[Arguments]], list[list[Any]]]  # gives the outputs of each
NUMBER_BYTES = 8


class Variant(NamedTuple):
    """A kernel for arrays that are laid out in one way. Sizes are no part of it."""

    key: str  # Names the code in every process, so that a cached variant is not lowered again.
    name: str
    threads: int
    layouts: Mapping[str, Layout]
    parameters: Sequence[Parameter]
    program: Callable[[], "Program"]
    is_tabled: bool = False  # Whether it takes its arguments from a table, which has a row for each of many sizes.


class Launch(NamedTuple):
    numbers: Sequence[int | float]  # One for each of the variant's parameters.
    blocks: int
    shared_bytes: int
    elements: int  # In all the arrays: a measure of the work.


def record_of(dtypes: Sequence[DType]) -> DType:
    """Numbers of these types, each at the start of a slot of its own."""
    offsets = list(range(0, size := NUMBER_BYTES * len(dtypes), NUMBER_BYTES))
    return np.dtype({"names": list(map(str, offsets)), "formats": dtypes, "offsets": offsets, "itemsize": size})


class Runner(Protocol):
    target: Target

    def source(self, variant: Variant) -> str: ...

    def on_device(self, items: Sequence[Arguments], outputs: Sequence[str], run: Run) -> list[list[Any]]:
        """Calls `run` with arguments that the device can reach, and gives the caller its results."""

    def empty(self, shape: Sequence[int], dtype: DType) -> Any: ...

    def address(self, name: str, array: Any) -> int:
        """Of the first element. An array that is not on this device is refused."""

    def compile(self, variant: Variant) -> Any: ...

    def prepare(self, function: Any, launch: Launch, /) -> Callable[[Sequence[Any], Sequence[int], int | None], None]:
        """A function of the arrays, their addresses and the number of jobs, which runs the launch."""


@runtime_checkable
class TableRunner(Protocol):
    """A runner for which a launch costs enough that many sizes should share one."""

    def run_table(self, function: Any, rows: Sequence[tuple[Launch, Sequence[Any]]], /) -> None: ...
