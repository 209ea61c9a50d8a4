"""The loop program: what one block does. Both targets print it as it stands."""

from dataclasses import dataclass
from typing import TypeAlias

from tile_engine.expr import Counter, Expr, Op, Parameter
from tile_engine.planning.memory import Buffer
from tile_engine.ranges import value_range


@dataclass(frozen=True)
class Let:
    """Compute `value` here, and call it `name`, which is a variable or the value itself."""

    name: Expr
    value: Expr


@dataclass(frozen=True)
class Store:
    """Write `lanes` neighbouring elements, where `mask` holds."""

    buffer: Buffer
    offset: Expr
    value: Expr
    mask: Expr
    lanes: int
    computed: tuple[Expr, ...] = ()  # The vectors of the block that `value` is regrouped from.


@dataclass(frozen=True)
class Update:
    """Combine `value` into one element, if `mask` holds. Other threads of the block may be doing the same."""

    buffer: Buffer
    offset: Expr
    value: Expr
    mask: Expr
    combine: Op


@dataclass(frozen=True)
class Carried:
    """A loop's running value. After the loop, `variable` is its last."""

    variable: Expr
    start: Expr
    next: Expr


@dataclass(frozen=True)
class Loop:
    variable: Counter
    first: Expr
    stop: Expr
    body: "Body"
    carried: tuple[Carried, ...] = ()
    step: int = 1
    active: Carried | None = None  # One of `carried`. The loop ends early once it is false.
    unroll: int = 1

    def is_within(self, steps: int) -> bool:
        """Only a short loop of constant length is worth the registers that unrolling takes."""
        lowest, highest = value_range(self.stop)
        return lowest == highest <= steps * self.step


@dataclass(frozen=True)
class If:
    condition: Expr
    body: "Body"
    otherwise: "Body" = ()


@dataclass(frozen=True)
class Phase:
    """Code for each thread. With a `barrier`, all of the block's threads finish it before any goes on.

    Only a phase knows which thread it is, so whatever lies outside one is the same for them all.
    """

    body: "Body"
    barrier: bool


Statement: TypeAlias = Let | Store | Update | Loop | If | Phase
Body: TypeAlias = tuple[Statement, ...]


@dataclass(frozen=True)
class Program:
    name: str
    arrays: tuple[Buffer, ...]
    parameters: tuple[Parameter, ...]
    buffers: tuple[Buffer, ...]  # Shared and private.
    block: Counter
    thread: Counter
    index_bits: int
    body: Body

    @property
    def threads(self) -> int:
        return int(self.thread.extent.data)
