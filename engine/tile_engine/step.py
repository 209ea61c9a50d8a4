"""One launch of a kernel: its schedule, and the code compiled for each layout of its arrays."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tile_engine.definition import Array, Definition, reads_in
from tile_engine.launch import Launch, Runner, Variant
from tile_engine.partitioning import Partitioning
from tile_engine.planning.memory import BlockMemory, Layout, layout_of, stride_parameter
from tile_engine.planning.plan import Planner
from tile_engine.planning.schedule import Schedule
from tile_engine.signature import parameters_in

if TYPE_CHECKING:
    from tile_engine.lowering.program import Program


def byte_reach(array: Any) -> tuple[int, int]:
    """The bytes that an array spans, from the address of its first element."""
    if 0 in array.shape:
        return 0, 0
    ends = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    return sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends) + np.dtype(array.dtype).itemsize


class Step:
    def __init__(self, definitions: Sequence[Definition], partitioning: Partitioning, runner: Runner) -> None:
        self.schedule = Schedule(definitions, partitioning, runner.target)
        self.memory = BlockMemory(self.schedule)
        self.planner = Planner(self.schedule, self.memory)
        sources = [*self.schedule.arrays.values(), *(window.source for window in self.schedule.windows)]
        extents = [extent for source in sources for extent in source.shape]
        self.parameters = parameters_in([*self.schedule.values, *self.schedule.kept, *self.schedule.reduced, *extents])
        self._definitions, self._runner = definitions, runner
        self._compiled: dict[tuple[Any, ...], Any] = {}

    @cached_property
    def inputs(self) -> set[str]:
        """The arrays that it reads, which may include its outputs."""
        return {read.data[0].name for read in reads_in(self.schedule.values) if isinstance(read.data[0], Array)}

    def index_bits(self, arrays: Mapping[str, Any]) -> int:
        if self.schedule.target.name == "cpu":
            return 64
        spans = [
            max(map(abs, byte_reach(arrays[name]))) // array.dtype.itemsize
            for name, array in self.schedule.arrays.items()
        ]
        return 32 if max(spans) < 1 << 30 else 64  # With room for the masked lanes of a ragged tile.

    def variant(self, arrays: Mapping[str, Any], addresses: Mapping[str, int]) -> Variant:
        return self._variant(self._layouts(arrays, addresses), self.index_bits(arrays))

    def prepare(
        self, values: Mapping[str, Any], arrays: Mapping[str, Any], addresses: Mapping[str, int]
    ) -> tuple[list[str], Callable[..., None]] | None:
        blocks, shared_bytes = self.planner.size(values)
        if not blocks:
            return None
        layouts, index_bits = self._layouts(arrays, addresses), self.index_bits(arrays)
        if (key := (*layouts.values(), index_bits)) not in self._compiled:
            self._compiled[key] = self._runner.compile(self._variant(layouts, index_bits))
        numbers = [parameter.dtype.type(values[parameter.name]) for parameter in self.parameters]
        for name, layout in layouts.items():
            unit = self.schedule.arrays[name].dtype.itemsize * layout.alignment
            strides = zip(arrays[name].strides, layout.strides, strict=True)
            numbers += [np.int64(stride // unit) for stride, fixed in strides if fixed is None]
        elements = sum(math.prod(arrays[name].shape) for name in layouts)
        return list(layouts), self._runner.prepare(self._compiled[key], Launch(numbers, blocks, shared_bytes, elements))

    def _layouts(self, arrays: Mapping[str, Any], addresses: Mapping[str, int]) -> dict[str, Layout]:
        granule = self.schedule.target.alignment
        return {
            name: layout_of(array, arrays[name].strides, addresses.get(name, 0), granule)
            for name, array in self.schedule.arrays.items()
        }

    def _variant(self, layouts: Mapping[str, Layout], index_bits: int) -> Variant:
        schedule = self.schedule
        parameters = list(self.parameters)
        for name, layout in layouts.items():
            unknown = [dimension for dimension, stride in enumerate(layout.strides) if stride is None]
            parameters += [stride_parameter(schedule.arrays[name], dimension) for dimension in unknown]

        def program() -> "Program":
            from tile_engine.lowering.nest import lower

            return lower(schedule, self.memory, layouts, parameters, index_bits)

        key = f"{engine_version()} {self._definitions} {schedule.partitioning} {schedule.target} {layouts} {index_bits}"
        dtypes = [array.dtype for array in schedule.arrays.values()]
        return Variant(key, schedule.name, schedule.partitioning.threads, layouts, dtypes, parameters, program)


@cache
def engine_version() -> str:
    """A digest of the engine's source, so that no cached code outlives the compiler that made it."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
