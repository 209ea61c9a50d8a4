"""This package's kernels under a preset's tables."""

from collections.abc import Sequence

from tile_engine import CUDA, Definition, Kernel, host
from tiletool.runtime.execution import Execution
from tiletool.runtime.presets import Table, with_widths


def table_for(layout: str, execution: Execution) -> Table:
    return execution.preset.tables["distribution", layout, execution.one_pass_device.partition(":")[0]]


def kernel_under(table: Table, definitions: Sequence[Definition], device: str, lane_bytes: int) -> Kernel:
    """Without a `width`, there are as many lanes of this size as fill a vector."""
    lanes = (host().target if device == "cpu" else CUDA).vector_bytes // lane_bytes
    with table.blamed():
        fitted = with_widths(table.partitioning, lanes, lanes)
        return Kernel(definitions if len(definitions) > 1 else definitions[0], fitted, device)
