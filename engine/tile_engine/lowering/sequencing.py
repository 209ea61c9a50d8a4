"""Turns the loops inside expressions into statements.

Each runs once, in the outermost place that it can, and loops over one range are fused as far as registers allow.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tile_engine.expr import BOOL, Expr, Op, counter, variable, walk
from tile_engine.folds import Recurrence
from tile_engine.iteration import ITERATION
from tile_engine.lowering.program import Body, Carried, Let, Loop, Statement, Store
from tile_engine.planning.expansion import axis_name
from tile_engine.simplify import FALSE, TRUE, Substitution, all_of


class Sequencer:
    def __init__(self, registers: int, vector_bytes: int, unroll: int) -> None:
        self._registers, self._vector_bytes, self._unroll = registers, vector_bytes, unroll
        self._serial = itertools.count()

    def statements(self, stores: Sequence[Store]) -> Body:
        """Code for stores that all take effect together: none sees what another has written."""
        stores = [store for store in stores if store.mask is not FALSE]
        # Loops are fused in the order of the block's vectors, which a transpose would hide.
        ordered = list(dict.fromkeys(value for store in stores for value in store.computed))
        loops, values = self.with_loops_run([*ordered, *(store.value for store in stores)])
        values = values[len(ordered) :]
        written = {store.buffer for store in stores}
        old = [
            Let(node, node) for node in walk(values) if node.op in (Op.LOAD, Op.NEIGHBOUR) and node.data[0] in written
        ]
        return (*loops, *old, *(replace(store, value=value) for store, value in zip(stores, values, strict=True)))

    def with_loops_run(self, values: list[Expr]) -> tuple[list[Statement], list[Expr]]:
        """The statements that run their loops, and the values in terms of what those leave."""
        statements: list[Statement] = []
        while ready := _ready_loops(values):
            results: dict[Expr, Expr] = {}
            for group in self._fused(ready):
                statements.append(self._loop(group, results))
            values = list(map(Substitution(results), values))
        return statements, values

    def _fused(self, nodes: list[Expr]) -> Iterator[list[Expr]]:
        by_range: dict[tuple[Expr, ...], list[Expr]] = {}
        for node in nodes:
            loop = Recurrence.of(node)
            by_range.setdefault((loop.variable, loop.first, loop.stop), []).append(node)
        for alike in by_range.values():
            most = max(1, self._registers // max(map(self._registers_for, alike)))
            # Equal groups keep neighbouring rows, which share their operands, in one loop.
            size = next((size for size in range(most, most // 2, -1) if len(alike) % size == 0), most)
            yield from (alike[first : first + size] for first in range(0, len(alike), size))

    def _registers_for(self, node: Expr) -> int:
        return sum(-(-node.lanes * item.dtype.itemsize // self._vector_bytes) for item in Recurrence.of(node).state)

    def _loop(self, nodes: list[Expr], results: dict[Expr, Expr]) -> Loop:
        shared = Recurrence.of(nodes[0])
        index = counter(f"{shared.variable.name}@{next(self._serial)}", shared.variable.extent)
        # One substitution for the index, so that what the loops have in common is rebuilt once.
        at_index = Substitution({shared.variable: index})
        carried = []
        for node in nodes:
            loop = Recurrence.of(node)
            own = [variable(f"carried@{next(self._serial)}", item.dtype, node.lanes) for item in loop.state]
            results.update(zip(loop.results(), own, strict=True))
            steps = map(Substitution(dict(zip(loop.state, own, strict=True))), map(at_index, loop.step))
            carried += list(map(Carried, own, loop.start, steps))
        body, nexts = self.with_loops_run([item.next for item in carried])
        carried = [replace(item, next=value) for item, value in zip(carried, nexts, strict=True)]
        active = None
        if axis_name(shared.variable) == ITERATION:
            flags = {results[Recurrence.of(node).results()[0]] for node in nodes}
            running = [item for item in carried if item.variable in flags]
            start, following = _any([item.start for item in running]), _any([item.next for item in running])
            carried.append(active := Carried(variable(f"active@{next(self._serial)}", BOOL), start, following))
        # A loop that masks its loads is on an edge, and too seldom run to be worth its size.
        is_unrolled = self._unroll > 1 and not (body or active or _masks_a_load(nexts))
        unroll = self._unroll if is_unrolled else 1
        return Loop(index, shared.first, shared.stop, tuple(body), tuple(carried), active=active, unroll=unroll)


def _masks_a_load(values: Sequence[Expr]) -> bool:
    return any(node.op is Op.LOAD and node.args[1] is not TRUE for node in walk(values))


def _any(flags: Sequence[Expr]) -> Expr:
    return ~all_of(~(flag if flag.lanes == 1 else Expr(Op.ANY_LANE, BOOL, [flag])) for flag in flags)


def _ready_loops(values: Sequence[Expr]) -> list[Expr]:
    """The loops that can run here and now: they need no variable of an enclosing loop, nor such a loop's result."""
    nodes = list(walk(values))
    bound = {name for node in nodes if node.op is Op.LOOP for names in node.data for name in names}
    ready: list[Expr] = []
    waiting: set[Expr] = set()
    for node in nodes:
        if not waiting.isdisjoint(node.args):
            waiting.add(node)
        elif node.op is Op.LOOP and bound.isdisjoint(node.free):
            waiting.add(node)
            ready.append(node)
    return ready
