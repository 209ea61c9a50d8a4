"""One launch of a kernel: its numbers, and the code compiled for each layout of its arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from tile_engine.launch import Launch, Runner, TableRunner, Variant
from tile_engine.layout import Layout, byte_reach, common_layout, layout_finder, stride_parameter
from tile_engine.outline import Outline

if TYPE_CHECKING:
    from tile_engine.lowering.program import Program
    from tile_engine.planning.plan import Planner


@dataclass(frozen=True)
class Plan:
    """One launch in plain numbers. It prints as a table."""

    blocks: int
    threads: int
    stage_bytes: int
    _describe: Callable[[], str] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._describe()


class Sizes(NamedTuple):
    """All that a launch needs but the addresses of its arrays."""

    blocks: int
    shared_bytes: int
    numbers: list[Any]  # One for each of the outline's parameters.
    strides: dict[str, tuple[int, ...]]
    layouts: dict[str, Layout]
    index_bits: int
    elements: int


class Step:
    def __init__(self, key: str, outline: Outline, planner: Callable[[], "Planner"], runner: Runner) -> None:
        """`planner` takes time, so it is called only to lower, to describe or to refuse."""
        self.outline, self._key, self._planner, self._runner = outline, key, planner, runner
        self._finders = {name: layout_finder(array, runner.target.alignment) for name, array in outline.arrays.items()}
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def plan(self, values: Mapping[str, Any], arrays: Mapping[str, Any]) -> Plan:
        (blocks, shared_bytes), threads = self._size(values), self.outline.threads

        def describe() -> str:
            grid = f"{blocks:,} block{'s' * (blocks != 1)} of {threads} thread{'s' * (threads > 1)}"
            title = f"{self.outline.name} on {self._runner.target.name}: {grid}, {self._index_bits(arrays)}-bit indices"
            return "\n".join([title, *self._planner().describe(values)])

        return Plan(blocks, threads, shared_bytes, describe)

    def variant(self, arrays: Mapping[str, Any], addresses: Mapping[str, int]) -> Variant:
        layouts = {name: find(arrays[name].strides, addresses[name]) for name, find in self._finders.items()}
        return self._variant(layouts, self._index_bits(arrays), is_tabled=False)

    def sizes(self, values: Mapping[str, Any], arrays: Mapping[str, Any], addresses: Mapping[str, int]) -> Sizes | None:
        """None if there is nothing to compute."""
        blocks, shared_bytes = self._size(values)
        if not blocks:
            return None
        numbers = [values[parameter.name] for parameter in self.outline.parameters]
        strides = {name: arrays[name].strides for name in self._finders}
        layouts = {name: find(strides[name], addresses.get(name, 0)) for name, find in self._finders.items()}
        elements = sum(math.prod(arrays[name].shape) for name in strides)
        return Sizes(blocks, shared_bytes, numbers, strides, layouts, self._index_bits(arrays), elements)

    def prepare(self, sizes: Sizes) -> Callable[..., None]:
        return self._runner.prepare(self._function(sizes.layouts, sizes.index_bits), self._launch(sizes, sizes.layouts))

    def run_together(self, runner: TableRunner, items: Sequence[tuple[Sizes, Mapping[str, Any]]]) -> None:
        """One launch for them all, of code that assumes only what their arrays have in common."""
        layouts = {name: common_layout({sizes.layouts[name] for sizes, _ in items}) for name in self._finders}
        function = self._function(layouts, max(sizes.index_bits for sizes, _ in items), is_tabled=True)
        rows = [(self._launch(sizes, layouts), [arrays[name] for name in layouts]) for sizes, arrays in items]
        runner.run_table(function, rows)

    def _function(self, layouts: Mapping[str, Layout], index_bits: int, is_tabled: bool = False) -> Any:
        if (key := (*layouts.values(), index_bits, is_tabled)) not in self._compiled:
            self._compiled[key] = self._runner.compile(self._variant(layouts, index_bits, is_tabled))
        return self._compiled[key]

    def _launch(self, sizes: Sizes, layouts: Mapping[str, Layout]) -> Launch:
        numbers = list(sizes.numbers)
        for name, layout in layouts.items():
            unit = self.outline.arrays[name].dtype.itemsize * layout.alignment
            strides = zip(sizes.strides[name], layout.strides, strict=True)
            numbers += [stride // unit for stride, fixed in strides if fixed is None]
        return Launch(numbers, sizes.blocks, sizes.shared_bytes, sizes.elements)

    def _size(self, values: Mapping[str, Any]) -> tuple[int, int]:
        """The number of blocks to run, and the bytes that each shares."""
        results, blocks, shared_bytes, *held = self.outline.sizes.evaluate(values)
        if results and not all(held):
            raise self._planner().refusal(held.index(False), values)
        return (blocks, shared_bytes) if results else (0, 0)

    def _index_bits(self, arrays: Mapping[str, Any]) -> int:
        if self._runner.target.name == "cpu":
            return 64
        declared = self.outline.arrays.items()
        spans = [max(map(abs, byte_reach(arrays[name]))) // array.dtype.itemsize for name, array in declared]
        return 32 if max(spans) < 1 << 30 else 64  # With room for the masked lanes of a ragged tile.

    def _variant(self, layouts: Mapping[str, Layout], index_bits: int, is_tabled: bool) -> Variant:
        outline, parameters = self.outline, list(self.outline.parameters)
        for name, layout in layouts.items():
            unknown = [dimension for dimension, stride in enumerate(layout.strides) if stride is None]
            parameters += [stride_parameter(outline.arrays[name], dimension) for dimension in unknown]

        def program() -> "Program":
            from tile_engine.lowering.lower import lower

            return lower(self._planner().schedule, self._planner().memory, layouts, parameters, index_bits)

        key = f"{self._key} {layouts} {index_bits} {is_tabled}"
        return Variant(key, outline.name, outline.threads, layouts, parameters, program, is_tabled)
