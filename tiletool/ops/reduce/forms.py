"""What a kernel is compiled for, and how a preset's table, which serves every type and op, is fitted to that."""

import math
from dataclasses import replace
from typing import NamedTuple, Self

from tile_engine import CUDA, Level, Partitioning, host, vectors_in
from tiletool.ops.reduce.formulas import Formulas
from tiletool.ops.reduce.stages import Stage
from tiletool.runtime.presets import with_widths

_MOST_LANES = 64
_FEW_ROWS, _SHORT_ROW = 4, 32
_EVERY_ROW = Level("walk_every", (("reduced", None),))
_STATE_ROW_BYTES = 256 << 10
_STATE_VECTORS = {"cpu": 12, "cuda": 16}  # The registers that the states of one vector of inputs may fill.


class Form(NamedTuple):
    """An extent of None is given at launch."""

    layout: str
    reduced: int | None = None
    inner: int | None = None
    most_lanes: int = _MOST_LANES
    merges: bool = False  # It reads states, not samples.
    resumes: bool = False
    finishes: bool = False
    has_small_rows: bool = False  # Few or short, so that a vector is best taken down them all, in registers.

    @classmethod
    def of(cls, stage: Stage, device: str, merges: bool, resumes: bool, finishes: bool) -> Self:
        reduced = stage.reduced if stage.layout == "short" else None
        inner = None if stage.steps_by_rows else stage.inner
        # A GPU loads a vector whole only if it is aligned. Where rows are not, neighbouring threads had better take
        # neighbouring samples than a scattered vector each.
        row = stage.inner if stage.steps_by_rows else stage.reduced * stage.inner
        is_one_row = stage.layout == "short" or (stage.outer == 1 and not stage.steps_by_rows)
        most_lanes = _MOST_LANES if device == "cpu" or is_one_row else math.gcd(row, CUDA.vector_bytes)
        are_small = device == "cpu" and stage.steps_by_rows and (stage.chunk <= _FEW_ROWS or stage.inner <= _SHORT_ROW)
        return cls(stage.layout, reduced, inner, most_lanes, merges, resumes, finishes, are_small)


def fitted(partitioning: Partitioning, form: Form, formulas: Formulas, device: str) -> Partitioning:
    """Without a `width`, there are as many lanes as fill a vector with inputs, if their states fit in registers."""
    target = host().target if device == "cpu" else CUDA
    input_bytes = max(dtype.itemsize for dtype in formulas.state_types) if form.merges else formulas.sample.itemsize
    loaded = lanes = min(form.most_lanes, target.vector_bytes // input_bytes)
    pixel = (form.reduced or 1) * (form.inner or 1) if target is CUDA else 1  # A thread holds whole pixels at once.
    most_states = _STATE_VECTORS[target.name] * target.vector_bytes // formulas.state_bytes
    while lanes > 1 and math.lcm(lanes, pixel) > most_states:
        lanes //= 2
    partitioning = with_widths(partitioning, lanes, loaded)
    tile, down = partitioning.tile, [level for level in partitioning.levels if "reduced" in level.axes]
    if form.has_small_rows and not partitioning.stages and down == [_EVERY_ROW]:
        tile = replace(tile, sizes=tuple(each for each in tile.sizes if each[0] != "reduced"))
        return replace(
            partitioning, tile=tile, levels=(*down, *(each for each in partitioning.levels if each not in down))
        )
    if form.inner is None and target is not CUDA:
        return _with_states_in_cache(partitioning, (tile.width or lanes) * formulas.state_bytes)
    return partitioning


def _with_states_in_cache(partitioning: Partitioning, vector_bytes: int) -> Partitioning:
    """Long runs of each row read fastest, but large states need shorter ones."""
    vectors = vectors_in(dict(partitioning.tile.sizes).get("inner", 1)) or 1
    most = max(1, _STATE_ROW_BYTES // (vectors * vector_bytes))

    def shortened(level: Level) -> Level:
        counts = ((axis, min(count, most) if axis == "inner" and count else count) for axis, count in level.counts)
        return replace(level, counts=tuple(counts)) if level.kind == "walk" else level

    return replace(partitioning, levels=tuple(map(shortened, partitioning.levels)))
