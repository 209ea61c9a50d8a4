"""The kernels that decode a piece by itself: one writes its values, and one counts those that overflow."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from tile_engine import SUM, Axis, Definition, Expr, Kernel, Parameter, Stage, fold, largest_finite
from tiletool.ops.decode.packing import Packing
from tiletool.ops.decode.pieces import PackedPiece
from tiletool.ops.decode.position import LONGEST_TILE
from tiletool.runtime.device import device_named
from tiletool.runtime.execution import Execution
from tiletool.runtime.launch import Launch
from tiletool.runtime.presets import Preset, Table
from tiletool.tensor.sample_types import DType, as_stored, is_saturated, limits_of, rounded


def launch_of(piece: PackedPiece, dtype: DType, layout: str, preset: Preset, device: str) -> Launch:
    """The layouts "rows" and "transposed" write `out[row, column]`, where a row stands for all the outer axes."""
    *outer, width = piece.shape
    unit = 1 if width % LONGEST_TILE else LONGEST_TILE  # Rows of whole tiles need no code for a ragged end.
    table = preset.tables["decode", layout, device.partition(":")[0]]
    kernel = _kernel(piece.packing, len(piece.shape), unit, dtype, layout == "saturation", table, device)
    sizes = {f"size.{axis}": size for axis, size in enumerate(outer) if axis}
    return Launch(
        kernel, table, {**piece.arrays, **piece.phases, **sizes, "row": math.prod(outer), "units": width // unit}
    )


def decode_piece(piece: PackedPiece, out: Any, execution: Execution, is_transposed: bool = False) -> None:
    """`out` is C-ordered, in any shape."""
    piece, layout = (piece, "transposed") if is_transposed else (piece.flattened(), "rows")
    launch = launch_of(piece, out.dtype, layout, execution.preset, execution.one_pass_device)
    device = device_named(execution.one_pass_device, is_resident=not isinstance(out, np.ndarray))
    with device.active(), device.filling(as_stored(out)) as array:
        rows = array.reshape(piece.shape[-1], -1).T if is_transposed else array.reshape(-1, piece.shape[-1])
        launch.kernel.run({**launch.arguments, "out": rows}, jobs=execution.jobs)


@lru_cache(maxsize=128)
def may_overflow(packing: Packing, rank: int, dtype: DType) -> bool:
    """Most formats have 16-bit scales, and so can hold nothing that bfloat16 cannot."""
    return bool(largest_finite(packing.value([Axis(str(axis)) for axis in range(rank)])) > limits_of(dtype)[1] / 2)


def unravelled(row: Expr, rank: int) -> Sequence[Expr]:
    """The outer indices of a tensor of this rank."""
    indices: list[Expr] = []
    for axis in reversed(range(rank - 1)):
        size = Parameter(f"size.{axis}", minimum=1)
        indices.insert(0, row % size if axis else row)
        row //= size
    return indices


@lru_cache(maxsize=128)
def _kernel(packing: Packing, rank: int, unit: int, dtype: DType, counts: bool, table: Table, device: str) -> Kernel:
    row, column = Axis("row"), Axis("column", Parameter("units", minimum=0) * unit)
    value = packing.value([*unravelled(row, rank), column])
    value = value.astype(np.float32) if value.dtype.itemsize < 4 else value
    if counts:
        definition = Definition("out", (), fold(SUM, (row, column), is_saturated(value, dtype).astype(np.int32)))
    else:
        definition = Definition("out", (row, column), rounded(value, dtype))
    with table.blamed():
        stages = tuple(_for_rank(stage, rank) for stage in table.partitioning.stages)
        return Kernel(definition, replace(table.partitioning, stages=stages), device)


def _for_rank(stage: Stage, rank: int) -> Stage:
    """A table calls a part's last axis "column", whatever its number."""

    def named(axis: str) -> str:
        return str(rank - 1) if axis == "column" else axis

    sizes = tuple((named(axis), size) for axis, size in stage.tile.sizes)
    return replace(stage, tile=replace(stage.tile, sizes=sizes, vector=tuple(map(named, stage.tile.vector))))
