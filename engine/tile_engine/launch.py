"""What a kernel hands to the runner of its target."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from tile_engine.expr import DType, Parameter
from tile_engine.layout import Layout
from tile_engine.target import Target

if TYPE_CHECKING:
    from tile_engine.lowering.program import Program

Run: TypeAlias = Callable[[Mapping[str, Any]], list[Any]]


class Variant(NamedTuple):
    """A kernel for arrays that are laid out in one way. Sizes are no part of it."""

    key: str  # Names the code in every process, so that a cached variant is not lowered again.
    name: str
    threads: int
    layouts: Mapping[str, Layout]
    dtypes: Sequence[DType]
    parameters: Sequence[Parameter]
    program: Callable[[], "Program"]


class Launch(NamedTuple):
    numbers: Sequence[int | float]  # One for each of the variant's parameters.
    blocks: int
    shared_bytes: int
    elements: int  # In all the arrays: a measure of the work.


class Runner(Protocol):
    target: Target

    def source(self, variant: Variant) -> str: ...

    def on_device(self, arguments: Mapping[str, Any], outputs: Sequence[str], run: Run) -> list[Any]:
        """Calls `run` with arguments that the device can reach, and gives the caller its results."""

    def empty(self, shape: Sequence[int], dtype: DType) -> Any: ...

    def address(self, name: str, array: Any) -> int:
        """Of the first element. An array that is not on this device is refused."""

    def compile(self, variant: Variant) -> Any: ...

    def prepare(self, function: Any, launch: Launch, /) -> Callable[[Sequence[Any], Sequence[int], int | None], None]:
        """A function of the arrays, their addresses and the number of jobs, which runs the launch."""
