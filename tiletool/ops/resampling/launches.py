"""A kernel with its arguments, known before there is any data or device."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from tile_engine import Definition, Kernel
from tile_engine.signature import Placeholder
from tiletool.ops.presets import Table
from tiletool.ops.resampling.taps import Taps, Windows
from tiletool.ops.resampling.weights import AXIS, table_numbers, weight_table
from tiletool.ops.sample_types import DType
from tiletool.ops.sampling import Edge, Filter


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    table: Table
    arguments: Mapping[str, Any]  # Numbers and small constant arrays, and the source as a placeholder.
    out: Placeholder
    weights: Mapping[str, "Launch"] = field(default_factory=dict)  # The launches that make its tables.
    saturation: "Launch | None" = None  # One that counts, from the same source, the results that this one saturates.

    @property
    def placeholders(self) -> dict[str, Any]:
        """Its arguments, for a plan or the generated source."""
        return {**self.arguments, **{name: launch.out for name, launch in self.weights.items()}}

    @property
    def source_shape(self) -> tuple[int, ...]:
        return tuple(self.arguments["source"].shape)


@lru_cache(maxsize=256)
def kernel_of(definition: Definition, table: Table, device: str, unstaged: frozenset[str] = frozenset()) -> Kernel:
    stages = tuple(stage for stage in table.partitioning.stages if stage.source not in unstaged)
    with table.blamed():
        return Kernel(definition, replace(table.partitioning, stages=stages), device)


@lru_cache(maxsize=1024)
def weights_launch(taps: Taps, filter: Filter, edge: Edge, dtype: DType, table: Table, device: str) -> Launch:
    kernel = kernel_of(weight_table(filter, edge, Windows(AXIS, taps.band, taps.chunks > 1), dtype), table, device)
    return Launch(kernel, table, table_numbers(taps, filter), Placeholder(taps.table_shape, dtype))
