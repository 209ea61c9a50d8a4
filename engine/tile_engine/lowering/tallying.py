"""A tally's loop nest: it empties the block's bins, updates one for each term, and writes them if they are staged."""

from collections.abc import Callable, Sequence

from tile_engine.expr import BOOL, INDEX, Expr, Op, constant, counter, where
from tile_engine.lowering.access import View
from tile_engine.lowering.leaf import Leaf
from tile_engine.lowering.nest import Nest
from tile_engine.lowering.program import Body, If, Loop, Phase, Store, Update
from tile_engine.lowering.shuffles import shuffle
from tile_engine.planning.memory import BlockMemory
from tile_engine.planning.tallying import NO_BIN, TallySchedule
from tile_engine.planning.tiling import origin
from tile_engine.simplify import TRUE, all_of, product, simplify


class TallyNest(Nest):
    schedule: TallySchedule

    def __init__(self, schedule: TallySchedule, memory: BlockMemory, arrays: dict[str, View]) -> None:
        super().__init__(schedule, memory, arrays)
        [self._output] = schedule.outputs
        whole, shape, zero = arrays[self._output.array.name], schedule.owned_shape, constant(0)
        shares = self._output.indices[: -len(shape)]
        first = whole.offset([*shares, *[zero] * len(shape)])
        self._bins = self._written = View(
            whole.buffer, whole.strides[len(shares) :], (zero,) * len(shape), first, (1,) * len(shape)
        )
        if memory.staged_state is not None:
            strides = tuple(product(shape[place + 1 :]) for place in range(len(shape)))
            corner = (*(origin(axis, schedule.tiling.of_kind("cubes")) for axis in schedule.kept), zero)
            self._bins = View(memory.staged_state, strides, corner, zero, (1,) * len(shape))

    def body(self) -> Body:
        emptying = Phase(self._for_each_bin(self._bins, lambda _: self._output.value), barrier=True)
        if self._bins is self._written:
            return emptying, *super().body()
        writing = self._for_each_bin(self._written, lambda indices: self._bins.load(indices, TRUE))
        return emptying, *super().body(), Phase((), barrier=True), Phase(writing, barrier=False)

    def _for_each_bin(self, view: View, value_at: Callable[[Sequence[Expr]], Expr]) -> Body:
        """The threads share out the bins of each kept cell that the block owns."""
        schedule, tiling = self.schedule, self.schedule.tiling
        cells = [counter(f"{axis.name}.cell", self.block.sizes[axis]) for axis in schedule.kept]
        kept = [simplify(origin(axis, tiling.digits) + cell) for axis, cell in zip(schedule.kept, cells, strict=True)]
        indices = [*kept, entry := counter("bin", schedule.bins.extent)]
        store = Store(view.buffer, view.offset(indices), value_at(indices), TRUE, 1)
        body: Body = (Loop(entry, self.thread, entry.extent, (store,), step=schedule.partitioning.threads),)
        body = (If(all_of(at < axis.extent for axis, at in zip(schedule.kept, kept, strict=True)), body),)
        owned = [digit.variable for digit in tiling.of_kind("walk", "planes", "units") if digit.axis in schedule.kept]
        for variable in reversed([*owned, *cells]):
            body = (Loop(variable, constant(0), variable.extent, body),)
        return body

    def _with_state(self, accumulate: Body) -> Body:
        return accumulate

    def _accumulate(self) -> Body:
        body = self._leaf_code(self.schedule.steps, self._updates, folding=True)
        return self._phase(body, barrier=bool(self.schedule.windows))

    def _updates(self, leaf: Leaf) -> Body:
        schedule, body = self.schedule, list[Body]()
        for lanes in self.block.vectors():
            at, term = map(leaf.evaluator(lanes), schedule.steps)
            in_range = leaf.in_range(self.block.coordinates(leaf.origins, lanes), leaf.origins)
            loops, (at, term) = self.sequencer.with_loops_run([simplify(where(in_range, at, NO_BIN)), term])
            updates = []
            for place, cell in enumerate(lanes):
                own_at, own_term = (shuffle([each], [place % each.lanes]) for each in (at, term))
                coordinates = self.block.coordinates(leaf.origins, (cell,))
                offset = self._bins.offset([*(coordinates[axis] for axis in schedule.kept), own_at.astype(INDEX)])
                updates.append(Update(self._bins.buffer, offset, own_term, own_at >= 0, schedule.tally.combine))
            # Where most terms are left out, whole vectors of them are.
            body += [
                tuple(loops),
                (If(Expr(Op.ANY_LANE, BOOL, [at >= 0]), tuple(updates)),) if at.lanes > 1 else tuple(updates),
            ]
        return sum(body, ())
