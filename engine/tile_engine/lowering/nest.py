"""Builds a schedule's loop nest: the walks, with the stages and the folds' state in their places."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tile_engine.expr import Expr, constant, counter
from tile_engine.functions import minimum
from tile_engine.lowering import reduction
from tile_engine.lowering.access import View
from tile_engine.lowering.filling import at_step, fill, stage_view
from tile_engine.lowering.leaf import Leaf, interior_or_edge
from tile_engine.lowering.program import Body, If, Let, Loop, Phase, Store
from tile_engine.lowering.reduction import Reduction, States
from tile_engine.lowering.sequencing import Sequencer
from tile_engine.planning.memory import BlockMemory
from tile_engine.planning.schedule import Schedule
from tile_engine.planning.tiling import Digit, origin, span
from tile_engine.planning.windows import Window
from tile_engine.simplify import all_of, ceil_divide, product, simplify, static


def digits_of(number: Expr, digits: Sequence[Digit]) -> Body:
    """Names the digits of a block's or a thread's number."""
    lets = []
    for digit in reversed(digits):
        lets.append(Let(digit.variable, simplify(number if digit is digits[0] else number % digit.count)))
        number //= digit.count
    return tuple(lets)


class Nest:
    def __init__(self, schedule: Schedule, memory: BlockMemory, arrays: dict[str, View]) -> None:
        self.schedule, self.memory, self.arrays = schedule, memory, arrays
        self.thread = counter("thread", schedule.partitioning.threads)
        self.thread_digits = [*schedule.tiling.of_kind("planes"), *schedule.tiling.of_kind("units")]
        self.sequencer = Sequencer(schedule.registers, schedule.target.vector_bytes, schedule.partitioning.unrolled)
        self.reduction = Reduction(schedule)
        self.block = schedule.tiling.block
        self.kept_block = self.block.only(schedule.kept)
        # The kept walks inside the state's lifetime, each step of which has a state of its own.
        self.state_walks = [digit for digit in schedule.loops[schedule.state_position :] if digit.axis in schedule.kept]

    def body(self) -> Body:
        return self.from_position(0)

    def from_position(self, position: int) -> Body:
        """Everything inside the first `position` loops."""
        windows = [window for window in self.schedule.windows if window.position == position and window.depth == 1]
        fills: list[Body] = []
        unsynchronized: set[str] = set()
        for window in windows:
            if not fills or unsynchronized & window.upstream:
                fills, unsynchronized = [*fills, ()], set()
            fills[-1] += self._fill(window, constant(0))
            unsynchronized.add(window.source.name)
        body = self._walk(position)
        if position == self.schedule.state_position:
            body = self._with_state(body)
        return (*(Phase(phase, barrier=True) for phase in fills), *body)

    def _walk(self, position: int) -> Body:
        loops = self.schedule.loops
        if position == len(loops):
            return self._accumulate()
        digit, body = loops[position], self.from_position(position + 1)
        rings = [window for window in self.schedule.windows if window.position == position + 1 and window.depth > 1]
        if not rings:
            return self._loop(digit, body)
        stop = self._steps(digit)

        def fill_if_needed(window: Window, step: Expr) -> Body:
            return (If(simplify(step < stop), self._fill(at_step(window, digit.variable, step), step)),)

        before: Body = ()
        ahead: Body = ()
        for window in rings:
            early = counter(f"{digit.variable.name}.early", window.depth - 1)
            before += (Loop(early, constant(0), early.extent, fill_if_needed(window, early)),)
            ahead += fill_if_needed(window, digit.variable + window.depth - 1)
        # The slot being filled is not the one being read, so one barrier serves both.
        if isinstance(first := body[0], Phase) and first.barrier:
            body = (Phase((*ahead, *first.body), barrier=True), *body[1:])
        else:
            body = (Phase(ahead, barrier=True), *body)
        return Phase(before, barrier=True), Loop(digit.variable, constant(0), stop, body)

    def _loop(self, digit: Digit, body: Body) -> Body:
        loop = Loop(digit.variable, constant(0), self._steps(digit), body)
        if len(body) == 1 and isinstance(phase := body[0], Phase):  # Each thread can take this walk by itself.
            return (replace(phase, body=(replace(loop, body=phase.body),)),)
        return (loop,)

    def _steps(self, digit: Digit) -> Expr:
        """How many steps of a walk begin in range, for the block's first thread and so for any."""
        if digit.axis not in self.schedule.tiling.ragged:
            return digit.count
        loops = self.schedule.loops
        start = origin(digit.axis, [*self.schedule.tiling.of_kind("cubes"), *loops[: loops.index(digit)]])
        return simplify(minimum(digit.count, ceil_divide(digit.axis.extent - start, digit.stride)))

    def _step_of(self, window: Window) -> Expr:
        return self.schedule.loops[window.position - 1].variable if window.depth > 1 else constant(0)

    def _fill(self, window: Window, step: Expr) -> Body:
        stage = stage_view(window, self.memory.stages[window.source.name], step)
        upstream = {name: view for name, view in self._views(window.position).items() if name in window.upstream}
        return fill(window, stage, self.arrays | upstream, self.thread, self.sequencer)

    def _phase(self, body: Body, barrier: bool = False) -> Body:
        return (Phase((*digits_of(self.thread, self.thread_digits), *body), barrier),)

    def _storing(self, stores: Sequence[Store], barrier: bool = False) -> Body:
        return self._phase(self.sequencer.statements(stores), barrier)

    def _views(self, position: int) -> dict[str, View]:
        """Where each source is read from, inside the first `position` loops."""
        return self.arrays | {
            window.source.name: stage_view(window, self.memory.stages[window.source.name], self._step_of(window))
            for window in self.schedule.windows
            if window.position <= position
        }

    def _on_leaf(self, values: Sequence[Expr], lower: Callable[[Leaf], list[Store]], folding: bool) -> Body:
        return self._leaf_code(values, lambda leaf: self.sequencer.statements(lower(leaf)), folding)

    def _leaf_code(self, values: Sequence[Expr], lower: Callable[[Leaf], Body], folding: bool) -> Body:
        """Lowers the leaf with its folds' steps, or else for its kept axes alone."""
        schedule = self.schedule
        axes = [*schedule.kept, *(schedule.reduced if folding else ())]
        outer = [digit for digit in schedule.tiling.digits if digit not in schedule.inner_loops]
        leaf = Leaf(
            self.block if folding else self.kept_block,
            {axis: origin(axis, outer) for axis in axes},
            self._views(len(schedule.loops) if folding else schedule.state_position),
            schedule.tiling.ragged.intersection(axes),
        )
        spans = {axis: span(self.block, schedule.inner_loops, axis) for axis in axes}
        # A long walk finds its own end, so that one ragged step does not slow all the others.
        long = [digit.axis for digit in schedule.inner_loops if static(digit.count) is None or digit.level >= 0]
        return interior_or_edge(leaf, spans, values, lower, schedule.kept, long)

    def _slot(self) -> tuple[Expr, int]:
        index = constant(0)
        for digit in self.state_walks:
            index = index * digit.count + digit.variable
        return simplify(index), int(product(digit.count for digit in self.state_walks).data)

    def _running(self) -> States:
        return reduction.read(self.memory.running, self.block, *self._slot())

    def _keep(self, states: States) -> list[Store]:
        return reduction.write(self.memory.running, self.block, states, *self._slot())

    def _accumulate(self) -> Body:
        if not self.memory.running:
            return ()
        body = self._on_leaf(
            self.schedule.steps, lambda leaf: self._keep(self.reduction.stepped(leaf, self._running())), folding=True
        )
        return self._phase(body, barrier=bool(self.schedule.windows))

    def _with_state(self, accumulate: Body) -> Body:
        """Starts the folds before `accumulate` and finishes them after it. With nothing between, it is all one step."""
        if not accumulate:
            return self._finish(None)
        schedule, finish = self.schedule, self._finish(self._running())
        if schedule.resumes:
            resume = self._on_leaf(schedule.starts, lambda leaf: self._keep(self.reduction.start(leaf)), folding=False)
            start = self._phase(resume, barrier=bool(schedule.windows))
        else:
            start = self._storing(self._keep([schedule.starts] * self.block.vector_count))
        for digit in reversed(self.state_walks):
            start, finish = self._loop(digit, start), self._loop(digit, finish)
        return (*start, *accumulate, *finish)

    def _finish(self, states: States | None) -> Body:
        schedule, folds, combined = self.schedule, self.reduction, self.memory.combined
        values = [output.value for output in schedule.outputs]
        reads_stage = bool(schedule.windows)

        def folded(leaf: Leaf) -> States:
            return folds.across_lanes(folds.stepped(leaf, folds.start(leaf)) if states is None else states)

        if not combined:
            values += [*schedule.starts, *schedule.steps] if states is None else []
            body = self._on_leaf(values, lambda leaf: self._outputs(leaf, folded(leaf)), folding=states is None)
            return self._phase(body, reads_stage)

        def keep(results: States) -> list[Store]:
            return reduction.write(combined, self.kept_block, results)

        if states is None:
            # A thread beyond the kept axes' end skips the leaf, and its neighbours still read its state.
            identity = self.sequencer.statements(keep([schedule.starts] * self.kept_block.vector_count))
            own = self._on_leaf(schedule.steps, lambda leaf: keep(folded(leaf)), folding=True)
            body = self._phase((*identity, *own), reads_stage)
        else:
            body = self._storing(keep(folds.across_lanes(states)))
        return (*body, *self._across_threads(values))

    def _across_threads(self, values: Sequence[Expr]) -> Body:
        """Merges the state of the threads that share a fold, through shuffles and then shared memory, and writes it."""
        memory = self.memory
        body: Body = ()
        units = int(product(digit.count for digit in self.schedule.tiling.of_kind("units")).data)
        leaders, planes, distance = [], [], 1
        for digit in reversed(self.thread_digits):
            count = int(digit.count.data)
            if digit.axis in self.schedule.reduced:
                leaders.append(digit.variable.eq(0))
                if digit.kind == "planes":
                    planes.append((count, distance))
                for power in reversed(range(count.bit_length() - 1) if digit.kind == "units" else ()):
                    body += self._storing(self.reduction.with_neighbour(memory.combined, distance << power, units))
            distance *= count
        results = reduction.read(memory.combined, self.kept_block)
        if planes:
            shared = reduction.write(memory.exchanged, self.kept_block, results, self.thread, distance)
            body += self._storing(shared, barrier=True)
            results = self.reduction.across_planes(memory.exchanged, self.thread, planes)
        write = self._on_leaf(values, lambda leaf: self._outputs(leaf, results), folding=False)
        return (*body, *self._phase((If(all_of(leaders), write),), barrier=bool(memory.shared)))

    def _outputs(self, leaf: Leaf, results: States) -> list[Store]:
        leaf = replace(leaf, block=self.kept_block)
        evaluators = [
            leaf.evaluator(lanes, dict(zip(self.schedule.results, state, strict=True)))
            for lanes, state in zip(self.kept_block.vectors(), results, strict=True)
        ]
        return [
            store
            for output in self.schedule.outputs
            for store in leaf.write(
                self.arrays[output.array.name], output.indices, [evaluate(output.value) for evaluate in evaluators]
            )
        ]
