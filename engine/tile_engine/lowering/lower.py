"""From a schedule, and the layouts of its arrays, to the loop program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tile_engine.expr import Parameter, constant, counter
from tile_engine.layout import Layout, stride_parameter
from tile_engine.linear import Linear
from tile_engine.lowering.access import View
from tile_engine.lowering.nest import Nest, digits_of
from tile_engine.lowering.program import Phase, Program
from tile_engine.lowering.tallying import TallyNest
from tile_engine.planning.memory import BlockMemory, Buffer
from tile_engine.planning.schedule import Schedule
from tile_engine.planning.tallying import TallySchedule
from tile_engine.simplify import simplify


def lower(
    schedule: Schedule,
    memory: BlockMemory,
    layouts: Mapping[str, Layout],
    parameters: Sequence[Parameter],
    index_bits: int,
) -> Program:
    views = {name: _array_view(schedule, name, layout) for name, layout in layouts.items()}
    nest = TallyNest(schedule, memory, views) if isinstance(schedule, TallySchedule) else Nest(schedule, memory, views)
    block = counter("block", schedule.blocks)
    body = (*digits_of(block, schedule.tiling.of_kind("cubes")), *nest.body())
    if isinstance(last := body[-1], Phase):  # Nothing comes after it to wait for.
        body = (*body[:-1], replace(last, barrier=False))
    arrays = tuple(view.buffer for view in nest.arrays.values())
    buffers = (*memory.shared, *memory.private)
    return Program(schedule.name, arrays, tuple(parameters), buffers, block, nest.thread, index_bits, body)


def _array_view(schedule: Schedule, name: str, layout: Layout) -> View:
    array = schedule.arrays[name]
    written = any(output.array == array for output in schedule.outputs)
    strides = tuple(
        simplify(stride_parameter(array, dimension) * layout.alignment if stride is None else stride)
        for dimension, stride in enumerate(layout.strides)
    )
    prefetch = dict(schedule.partitioning.prefetched).get(name, 0)
    granules = tuple(1 if written else Linear.of(simplify(extent)).common_factor for extent in array.shape)
    buffer = Buffer(name, array.dtype, "array", alignment=layout.alignment, written=written, prefetch=prefetch)
    return View(buffer, strides, (constant(0),) * len(strides), constant(0), granules)
