"""The kernels of a resampling, each made once."""

from dataclasses import replace
from functools import lru_cache

from tile_engine import Definition, Kernel, Placeholder
from tiletool.ops.resample.taps import Taps
from tiletool.ops.resample.weights import AXIS, filter_numbers, paired_table, weight_table
from tiletool.runtime.launch import Launch
from tiletool.runtime.presets import Table
from tiletool.tensor.sample_types import DType
from tiletool.tensor.sampling import Edge, Filter


@lru_cache(maxsize=256)
def kernel_of(definition: Definition, table: Table, device: str, unstaged: frozenset[str] = frozenset()) -> Kernel:
    stages = tuple(stage for stage in table.partitioning.stages if stage.source not in unstaged)
    prefetched = tuple(each for each in table.partitioning.prefetched if each[0] not in unstaged)
    with table.blamed():
        return Kernel(definition, replace(table.partitioning, stages=stages, prefetched=prefetched), device)


@lru_cache(maxsize=1024)
def weights_launch(
    taps: Taps, filter: Filter, edge: Edge, types: tuple[DType, DType], table: Table, device: str
) -> Launch:
    """`types` are those in which the weights are stored and worked out."""
    windows = taps.windows(AXIS)
    definition = (
        paired_table(filter, windows, types[1]) if taps.is_paired else weight_table(filter, edge, windows, *types)
    )
    numbers = filter_numbers(AXIS, taps, filter) | {"inputs": taps.ruler.inputs, "outputs": taps.ruler.outputs}
    return Launch(kernel_of(definition, table, device), table, numbers, Placeholder(taps.table_shape, definition.dtype))
