"""The schedule of a tally, whose bins are memory that one block owns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tile_engine.definition import Array, Definition
from tile_engine.expr import Expr, as_expr, constant, where
from tile_engine.folds import Monoid, fold
from tile_engine.partitioning import Partitioning
from tile_engine.planning.schedule import Output, Schedule
from tile_engine.planning.tiling import Digit, span
from tile_engine.simplify import product
from tile_engine.tallies import Tally
from tile_engine.target import Target

NO_BIN = -1
# Its state is the latest values, so the schedule's `steps` are those, with their producers inlined or staged.
_PASSING = Monoid(
    start=lambda *dtypes: [constant(0, dtype) for dtype in dtypes],
    step=lambda state, *values: values,
    merge=lambda left, right: right,
    finish=lambda state: state[0],
)


class TallySchedule(Schedule):
    """Its `steps` are a bin or `NO_BIN`, and a term. The bins lie in the output, unless the tally itself is staged."""

    def __init__(self, tally: Tally, partitioning: Partitioning, target: Target) -> None:
        self.tally, self.bins = tally, tally.axes[-1]
        unsigned = np.dtype(np.uint64 if tally.at.dtype.itemsize == 8 else np.uint32)
        counts = tally.where & (tally.at.astype(unsigned) < self.bins.extent.astype(unsigned))
        terms = fold(_PASSING, tally.over, where(counts, tally.at.astype(np.int32), NO_BIN), tally.term)
        stages = tuple(stage for stage in partitioning.stages if stage.source != tally.name)
        super().__init__([Definition(tally.name, tally.axes[:-1], terms)], replace(partitioning, stages=stages), target)
        self.results = ()
        owned = self.tiling.of_kind("walk", "planes", "units")
        self.owned_shape = [*(span(self.tiling.block, owned, axis) for axis in self.kept), self.bins.extent]
        if stages != partitioning.stages:
            self.staged_state = tally.dtype, product(self.owned_shape)

    def _partitioned_folds(self, values: Sequence[Expr]) -> list[Expr]:
        super()._partitioned_folds(values)  # which checks the names
        return [values[0].args[0]]

    def _ordered_loops(self) -> tuple[list[Digit], list[Digit]]:
        return self.tiling.of_kind("walk"), []

    def _outputs(self, definitions: Sequence[Definition], staged: set[str]) -> list[Output]:
        """The value is that of an empty bin."""
        tally = self.tally
        empty = as_expr(tally.monoid.start(tally.dtype)[0])
        if not self.split:
            return [Output(Array(tally.name, tally.dtype, tally.axes), tally.axes, empty)]
        share, count = self._share()
        return [Output(Array(f"{tally.name}.partial", tally.dtype, (count, *tally.axes)), (share, *tally.axes), empty)]
