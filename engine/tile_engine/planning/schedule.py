"""The schedule: a definition and a partitioning put together, for any sizes."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from tile_engine.definition import Array, Definition, Source, reads_in, sources_of
from tile_engine.errors import EngineError, unknown_name
from tile_engine.expr import Axis, DType, Expr, Op, counter, variable, walk
from tile_engine.folds import Fold, State
from tile_engine.partitioning import Partitioning, Stage
from tile_engine.planning.expansion import axis_name, inline, sequential
from tile_engine.planning.tiling import Digit, origin, tile
from tile_engine.planning.windows import Use, Window, window
from tile_engine.simplify import Substitution, product, simplify, static
from tile_engine.target import Target


class Output(NamedTuple):
    array: Array
    indices: tuple[Expr, ...]
    value: Expr  # Over the kept axes and the schedule's `results`.


class Schedule:
    """Says which loops there are, in what order, and where the stages and the folds' state live among them.

    The folds whose axes the partitioning names are `folds`. Any other fold is a plain loop inside an expression.
    """

    staged_state: tuple[DType, Expr] | None = None  # The type and size of a fold's state that a block's threads share.

    def __init__(self, definitions: Sequence[Definition], partitioning: Partitioning, target: Target) -> None:
        self.name = definitions[0].name
        self.partitioning, self.target = partitioning, target
        self.registers = partitioning.register_budget or target.registers
        self.kept = definitions[0].axes
        if any(definition.axes != self.kept for definition in definitions):
            raise EngineError("the outputs of one kernel have the same axes.")

        _check_staged_names(definitions, partitioning)
        values = [
            inline(definition.value, {stage.source for stage in partitioning.stages}) for definition in definitions
        ]
        nodes = self._partitioned_folds(values)
        self.reduced = _axes_of(nodes[0]) if nodes else ()
        self.folds = [_over_axes(node) for node in nodes]
        items = [item for node in nodes for item in Fold.of(node).results()]
        self.results: State = tuple(variable(f"result{place}", item.dtype) for place, item in enumerate(items))
        # What is left to compute once the folds are done.
        self.epilogues = list(map(Substitution(dict(zip(items, self.results, strict=True))), values))

        self.tiling = tile(self.kept, self.reduced, partitioning, target)
        self.loops, self.inner_loops = self._ordered_loops()
        walks_reduced = [place for place, digit in enumerate(self.loops) if digit.axis in self.reduced]
        # The state lives outside the first loop over a reduced axis.
        self.state_position = min(walks_reduced, default=len(self.loops))
        self.split = [digit for digit in self.tiling.of_kind("cubes") if digit.axis in self.reduced]
        among_threads = [digit.axis for digit in self.tiling.of_kind("cubes", "planes", "units")]
        shared = [axis.name for axis in (*among_threads, *self.tiling.block.vector) if axis in self.reduced]
        self.resumes = any(fold.resumes for fold in self.folds)
        if self.resumes and shared:
            raise EngineError(f"this fold resumes from a state, so lanes, threads and blocks cannot share {shared[0]}.")

        at_the_end = {stage.source for stage in partitioning.stages if self._position(stage) <= self.state_position}
        self.outputs = self._outputs(definitions, at_the_end)
        self.windows = self._windows(at_the_end)
        for name in dict(partitioning.prefetched).keys() - self.arrays.keys():
            raise EngineError(f"prefetch: {unknown_name('array', name, self.arrays)}")

    @property
    def starts(self) -> State:
        return tuple(value for fold in self.folds for value in fold.start)

    @property
    def steps(self) -> list[Expr]:
        return [value for fold in self.folds for value in fold.step]

    @cached_property
    def values(self) -> list[Expr]:
        """Every expression that the kernel computes."""
        folded = [value for fold in self.folds for value in (*fold.start, *fold.step, *fold.merge)]
        return [*folded, *(output.value for output in self.outputs), *(window.value for window in self.windows)]

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """The outputs, then the inputs."""
        arrays: dict[str, Array] = {}
        sources = [read.data[0] for read in reads_in(self.values)]
        for source in [*(output.array for output in self.outputs), *sources]:
            if isinstance(source, Array) and arrays.setdefault(source.name, source) != source:
                raise EngineError(f"two different arrays are named {source.name}.")
        return arrays

    @property
    def blocks(self) -> Expr:
        return product(digit.count for digit in self.tiling.of_kind("cubes"))

    def _partitioned_folds(self, values: Sequence[Expr]) -> list[Expr]:
        return _named_folds(values, self.kept, self.partitioning)

    def _ordered_loops(self) -> tuple[list[Digit], list[Digit]]:
        """The walks, outermost first: those that all threads take together, then those inside one thread's folds."""
        loops = self.tiling.of_kind("walk")
        innermost_stage = min(
            (stage.level for stage in self.partitioning.stages), default=len(self.partitioning.levels)
        )
        inner: list[Digit] = []
        while loops and loops[-1].axis in self.reduced and loops[-1].level < innermost_stage:
            inner.insert(0, loops.pop())
        # State is kept for each step of a kept walk inside a reduced one, so a walk of unknown length moves outside.
        first = next((place for place, digit in enumerate(loops) if digit.axis in self.reduced), len(loops))
        unbounded = [digit for digit in loops[first:] if digit.axis in self.kept and static(digit.count) is None]
        return [*loops[:first], *unbounded, *(digit for digit in loops[first:] if digit not in unbounded)], inner

    def _position(self, stage: Stage) -> int:
        return max((place + 1 for place, digit in enumerate(self.loops) if digit.level >= stage.level), default=0)

    def _outputs(self, definitions: Sequence[Definition], staged: set[str]) -> list[Output]:
        if self.split:  # Blocks that share a fold each write their state, for a second kernel to merge.
            share, count = self._share()
            return [
                Output(Array(f"{self.name}.partial{place}", item.dtype, (count, *self.kept)), (share, *self.kept), item)
                for place, item in enumerate(self.results)
            ]
        return [
            Output(Array(definition.name, definition.dtype, self.kept), self.kept, sequential(inline(value, staged)))
            for definition, value in zip(definitions, self.epilogues, strict=True)
        ]

    def _share(self) -> tuple[Expr, Expr]:
        """Which of the blocks that share a fold this is, and how many there are."""
        share = simplify(0)
        for digit in self.split:
            share = simplify(share * digit.count + digit.variable)
        return share, product(digit.count for digit in self.split)

    def _windows(self, serving_outputs: set[str]) -> list[Window]:
        """Each after the stages that it reads. They are worked out in the other order, since readers set the size."""
        sizes, stages = self.tiling.block.sizes, {stage.source: stage for stage in self.partitioning.stages}
        coordinates = {
            axis: simplify(origin(axis, self.tiling.digits) + counter(f"{axis.name}.block", sizes.get(axis, 1)))
            for axis in (*self.kept, *self.reduced)
        }
        at_the_end = reads_in([*self.starts, *(output.value for output in self.outputs)])
        reads = [*reads_in(self.steps), *(read for read in at_the_end if read.data[0].name in serving_outputs)]
        uses = [Use(read, coordinates) for read in reads]
        windows: list[Window] = []
        while waiting := [use for use in uses if use.read.data[0].name in stages]:
            name = max((use.read.data[0] for use in waiting), key=_generation).name
            stage = stages.pop(name)
            position = self._position(stage)
            visible = {other: at for other in stages if (at := self._position(stages[other])) <= position}
            fixed = {digit.variable for digit in (*self.tiling.of_kind("cubes"), *self.loops[:position])}
            own = [use for use in waiting if use.read.data[0].name == name]
            windows.insert(0, made := window(stage, own, visible, fixed, position, self.target))
            uses += [Use(read, made.coordinates) for read in reads_in([made.value]) if read.data[0].name in visible]
        # Any other stage that is left has no reader in this launch, and needs no memory.
        for read in reads_in([*self.steps, *at_the_end, *(made.value for made in windows)]):
            if (name := read.data[0].name) in stages:
                raise EngineError(f"stages.{name}: nothing inside that level reads it. Stage it further out.")
        return windows


def _check_staged_names(definitions: Sequence[Definition], partitioning: Partitioning) -> None:
    names = [source.name for source in sources_of(definitions)] if partitioning.stages else []
    for stage in partitioning.stages:
        if stage.source not in names:
            raise EngineError(f"stages.{stage.source}: {unknown_name('read of', stage.source, set(names))}")
        if names.count(stage.source) > 1:
            raise EngineError(f"stages.{stage.source}: two different arrays or definitions have that name.")


def _generation(source: Source) -> int:
    """A number that is greater for a definition than for anything that it reads."""
    reads = reads_in([source.value]) if isinstance(source, Definition) else []
    return 1 + max((_generation(read.data[0]) for read in reads), default=0)


def _named_folds(values: Sequence[Expr], kept: Sequence[Axis], partitioning: Partitioning) -> list[Expr]:
    """The outermost folds over axes that the partitioning names."""
    named = {*dict(partitioning.tile.sizes), *partitioning.tile.vector}
    named.update(*(level.axes for level in partitioning.levels))
    named -= {axis.name for axis in kept}
    outermost = [node for node in walk(values, enter=lambda node: node.op is not Op.FOLD) if node.op is Op.FOLD]
    known = {axis.name for node in outermost for axis in _axes_of(node)}
    if missing := sorted(named - known):
        raise EngineError(unknown_name("axis", missing[0], known | {axis.name for axis in kept}))
    folds = [node for node in outermost if any(axis.name in named for axis in _axes_of(node))]
    if len({frozenset(_axes_of(node)) for node in folds}) > 1:
        raise EngineError(f"the folds over {', '.join(sorted(named))} must all have the same axes to be partitioned.")
    if folds and (both := sorted({axis.name for axis in kept} & {axis.name for axis in _axes_of(folds[0])})):
        raise EngineError(
            f"{both[0]} is both kept and reduced in a partitioned fold. Give the fold an axis of its own."
        )
    return folds


def _axes_of(fold: Expr) -> tuple[Axis, ...]:
    return tuple(Axis(axis_name(axis), axis.extent) for axis in Fold.of(fold).axes)


def _over_axes(node: Expr) -> Fold:
    fold, axes = Fold.of(node), _axes_of(node)
    named = Substitution(dict(zip(fold.axes, axes, strict=True)))
    step, merge = tuple(named(sequential(value)) for value in fold.step), tuple(map(sequential, fold.merge))
    return fold._replace(axes=axes, start=tuple(map(sequential, fold.start)), step=step, merge=merge)
