"""The memory that a block uses beside the arrays."""

import math
from dataclasses import dataclass
from typing import Literal

from tile_engine.errors import EngineError
from tile_engine.expr import DType, Expr, constant
from tile_engine.planning.schedule import Schedule
from tile_engine.simplify import ceil_divide, product, simplify
from tile_engine.target import STAGE_ALIGNMENT

_MOST_STATE_BYTES = 512 << 10
_NOTHING = constant(0)


@dataclass(frozen=True)
class Buffer:
    """An array of the launch, memory that a block shares, or memory of which each thread has its own."""

    name: str
    dtype: DType
    space: Literal["array", "shared", "private"]
    size: Expr = _NOTHING  # In elements, except of an array.
    start: Expr = _NOTHING  # In bytes from the start of the block's shared memory.
    alignment: int = 1  # In elements.
    written: bool = True
    prefetch: int = 0  # In bytes.

    @property
    def elements(self) -> int:
        """The size of a private buffer, which is a constant."""
        return int(self.size.data)


class BlockMemory:
    """The stages, the folds' state between phases, and the place where planes exchange it."""

    def __init__(self, schedule: Schedule) -> None:
        self.shared: list[Buffer] = []
        self.shared_bytes = constant(0)
        self.stages = {
            window.source.name: self._share(
                f"{window.source.name}.stage", window.source.dtype, window.slot_size * window.depth
            )
            for window in schedule.windows
        }
        self.staged_state = schedule.staged_state and self._share(f"{schedule.name}.stage", *schedule.staged_state)
        block, threads = schedule.tiling.block, schedule.partitioning.threads
        sharing = {digit.kind for digit in schedule.tiling.of_kind("units", "planes") if digit.axis in schedule.reduced}
        kept_cells = math.prod(block.only(schedule.kept).sizes.values())
        walks = [digit.count for digit in schedule.loops[schedule.state_position :] if digit.axis in schedule.kept]
        running_cells = product([*walks, *block.sizes.values()])

        def private(name: str, size: Expr, needed: bool) -> list[Buffer]:
            items = enumerate(schedule.results if needed else ())
            return [Buffer(f"{name}{place}", item.dtype, "private", size) for place, item in items]

        self.running = private("running", running_cells, schedule.state_position < len(schedule.loops))
        self.combined = private("combined", constant(kept_cells), bool(sharing))
        self.exchanged = [
            self._share(f"exchanged{place}", item.dtype, constant(kept_cells * threads))
            for place, item in enumerate(schedule.results if "planes" in sharing else ())
        ]
        self.private = [*self.running, *self.combined]
        self.state_bytes = threads * sum(buffer.elements * buffer.dtype.itemsize for buffer in self.private)
        if self.state_bytes > _MOST_STATE_BYTES:
            raise EngineError(
                f"a block would keep {self.state_bytes:,} bytes of unfinished results, and may keep"
                f" {_MOST_STATE_BYTES:,}. Make the kept tile inside the reduced walk smaller."
            )

    def _share(self, name: str, dtype: DType, size: Expr) -> Buffer:
        buffer = Buffer(name, dtype, "shared", simplify(size), self.shared_bytes, STAGE_ALIGNMENT // dtype.itemsize)
        self.shared.append(buffer)
        lines = ceil_divide(size * dtype.itemsize, STAGE_ALIGNMENT)
        self.shared_bytes = simplify(self.shared_bytes + lines * STAGE_ALIGNMENT)
        return buffer
