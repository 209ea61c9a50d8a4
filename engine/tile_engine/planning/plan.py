"""The plan: a schedule's numbers for one launch. It needs no device, and makes every refusal that sizes can cause."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tile_engine.bounds import interval
from tile_engine.definition import Array, Definition, Source, reads_in
from tile_engine.errors import CapacityError, EngineError
from tile_engine.evaluation import Evaluator
from tile_engine.expr import Counter, Expr, Op, is_launch_value, walk
from tile_engine.outline import Outline
from tile_engine.partitioning import Partitioning
from tile_engine.planning.block import Block
from tile_engine.planning.memory import BlockMemory
from tile_engine.planning.merging import merging_kernel
from tile_engine.planning.schedule import Schedule
from tile_engine.planning.tallying import TallySchedule
from tile_engine.planning.tiling import span
from tile_engine.signature import parameters_in
from tile_engine.simplify import TRUE, all_of, product, simplify
from tile_engine.tallies import Tally
from tile_engine.target import Target


class _Requirement(NamedTuple):
    holds: Expr
    message: str  # Formatted with `numbers`.
    numbers: tuple[Expr, ...]
    error: type[EngineError] = EngineError


class Planner:
    def __init__(self, definitions: Sequence[Definition], partitioning: Partitioning, target: Target) -> None:
        self.schedule = schedule = _schedule_of(definitions, partitioning, target)
        self.memory = BlockMemory(schedule)
        requirements = [*_coverage(schedule), *_reads_in_bounds(schedule), _stages_fit(schedule, self.memory)]
        self._requirements = [requirement for requirement in requirements if requirement.holds is not TRUE]

    def outline(self) -> Outline:
        schedule = self.schedule
        sources = [*schedule.arrays.values(), *(window.source for window in schedule.windows)]
        extents = [extent for source in sources for extent in source.shape]
        sizes = product(axis.extent for axis in schedule.kept), schedule.blocks, self.memory.shared_bytes
        return Outline(
            schedule.name,
            schedule.partitioning.threads,
            schedule.arrays,
            {read.data[0].name for read in reads_in(schedule.values) if isinstance(read.data[0], Array)},
            [output.array.name for output in schedule.outputs],
            parameters_in([*schedule.values, *schedule.kept, *schedule.reduced, *extents]),
            Evaluator([*sizes, *(requirement.holds for requirement in self._requirements)]),
        )

    def refusal(self, requirement: int, parameters: Mapping[str, Any]) -> EngineError:
        _, message, numbers, error = self._requirements[requirement]
        return error(message.format(*Evaluator(list(map(simplify, numbers))).evaluate(parameters)))

    def describe(self, parameters: Mapping[str, Any]) -> Iterator[str]:
        return _describe(self.schedule, self.memory, parameters)


def planners_of(definitions: Sequence[Definition], partitioning: Partitioning, target: Target) -> list[Planner]:
    """One for each launch. There are two if blocks share a fold."""
    first = Planner(definitions, partitioning, target)
    if not first.schedule.split:
        return [first]
    return [first, Planner(*merging_kernel(first.schedule, [each.name for each in definitions]), target)]


def _schedule_of(definitions: Sequence[Definition], partitioning: Partitioning, target: Target) -> Schedule:
    if not (tallies := [each for each in definitions if isinstance(each, Tally)]):
        return Schedule(definitions, partitioning, target)
    if len(definitions) > 1:
        raise EngineError(f"{tallies[0].name} is a tally, which is its kernel's only output.")
    return TallySchedule(tallies[0], partitioning, target)


def _coverage(schedule: Schedule) -> Iterator[_Requirement]:
    if isinstance(schedule, TallySchedule):
        bins = schedule.bins.extent
        yield _Requirement(simplify(bins < 1 << 31), "there are {:,} bins, and the limit is 2^31 - 1.", (bins,))
    for axis, reach in schedule.tiling.reach.items():
        message = (
            f"the levels cover {{:,}} of the {{:,}} elements of {axis.name}. Add a walk_every or cubes level for it."
        )
        yield _Requirement(simplify(axis.extent <= reach), message, (reach, axis.extent))


def _reads_in_bounds(schedule: Schedule) -> Iterator[_Requirement]:
    outputs = {output.array: output.indices for output in schedule.outputs}
    into_stages = reads_in(window.value for window in schedule.windows)
    for read in reads_in(schedule.values):
        source, boundary = read.data
        if source in outputs and (read.args != outputs[source] or read in into_stages):
            raise EngineError(f"{source.name} is an output, so it can be read only at the position being written.")
        if boundary == "zero":
            continue
        runs = all_of(free.extent > 0 for free in read.free if isinstance(free, Counter))
        for dimension, (index, extent) in enumerate(zip(read.args, source.shape, strict=True)):
            if boundary == "clamp":
                message = f"{source.name} is empty along dimension {dimension}, so there is no element to clamp to."
                yield _Requirement(simplify((extent > 0) | ~runs), message, ())
            else:
                yield _in_bounds(source, dimension, index, runs)


def _in_bounds(source: Source, dimension: int, index: Expr, runs: Expr) -> _Requirement:
    where, extent = f"{source.name} is read along dimension {dimension}", source.shape[dimension]
    way_out = 'Read it with a "zero" or "clamp" boundary.'
    reach = interval(index)
    if reach is None or not all(map(is_launch_value, reach)):
        raise EngineError(f"{where} at an index that could be anything. {way_out}")
    inside = simplify((reach.lowest >= 0) & (reach.highest < extent))
    message = f"{where} from {{:,}} to {{:,}}, and has {{:,}} elements there. {way_out}"
    return _Requirement(simplify(inside | ~runs), message, (reach.lowest, reach.highest, extent))


def _stages_fit(schedule: Schedule, memory: BlockMemory) -> _Requirement:
    budget = schedule.partitioning.stage_budget or schedule.target.stage_bytes
    message = f"a block stages {{:,}} bytes, and its budget is {budget:,}. Lower the tile or the stages' depth."
    return _Requirement(simplify(memory.shared_bytes <= budget), message, (memory.shared_bytes,), CapacityError)


def _describe(schedule: Schedule, memory: BlockMemory, parameters: Mapping[str, Any]) -> Iterator[str]:
    def number(value: Expr) -> int:
        return Evaluator([simplify(value)]).evaluate(parameters)[0]

    def row(label: str, entries: list[str], note: str = "") -> str:
        return f"  {label:<9} {', '.join(entries) or 'none'}{note and '; '}{note}"

    def block_row(label: str, block: Block) -> str:
        sizes = [f"{axis.name} {size}" for axis, size in block.sizes.items() if size > 1]
        along = " and ".join(axis.name for axis in block.vector)
        return row(label, sizes or ["one element"], along and f"{block.width} lanes along {along}")

    tiling = schedule.tiling
    axes = {axis: number(axis.extent) for axis in (*schedule.kept, *schedule.reduced)}
    yield row(
        "axes", [f"{axis.name} {size:,}{' (reduced)' * (axis in schedule.reduced)}" for axis, size in axes.items()]
    )
    levels: dict[tuple[int, str], list[str]] = {}
    for digit in tiling.digits:
        entry = f"{digit.axis.name} {number(digit.count):,} x {number(digit.stride):,}"
        levels.setdefault((digit.level, digit.kind), []).append(entry)
    yield from (row(kind, entries) for (_, kind), entries in levels.items())
    yield block_row("registers", tiling.block)
    if loops := {node.data[0][0] for node in walk(schedule.values) if node.op is Op.LOOP}:
        yield row("folds", sorted({f"{loop.name.partition('#')[0]} {number(loop.extent):,}" for loop in loops}))
    yield row(
        "ragged", [axis.name for axis, size in axes.items() if number(span(tiling.block, tiling.digits, axis)) > size]
    )
    for window in schedule.windows:
        order = sorted(window.sizes, key=list(window.strides).index, reverse=True)
        size = number(window.slot_size) * window.depth * window.source.dtype.itemsize
        note = f"{window.source.name}, depth {window.depth}, {size:,} bytes"
        yield row("stage", [f"{axis.name} {number(window.sizes[axis]):,}" for axis in order], note)
        yield block_row("filled by", window.block)
    if isinstance(schedule, TallySchedule):
        home = "the output" if memory.staged_state is None else "a stage"
        yield row("bins", [f"{schedule.bins.name} {number(schedule.bins.extent):,}"], f"in {home}")
    if memory.private:
        yield row("state", [f"{memory.state_bytes:,} bytes a block"])
