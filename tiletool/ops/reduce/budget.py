"""How much of each stage's input is in memory at once."""

import sys
from typing import NamedTuple

from tiletool.ops.reduce.plan import ReducePlan
from tiletool.ops.reduce.stages import MOST_CHANNELS
from tiletool.runtime.device import Device

_LARGEST_PIECE = 16 << 20  # Larger ones leave the cache between being read and being folded, and start later.
_SHARE_FOR_CARRIED_STATES = 0.75


class Budget(NamedTuple):
    limits: tuple[int, ...]  # For each stage, the inputs of one cut.
    outputs: int  # Of the last stage, at a time.
    results: int  # Finished at a time, from those.
    peak_bytes: int


def plan_budget(plan: ReducePlan, device: Device, memory: int, is_in_place: bool, finishes: bool) -> Budget:
    """Within `memory`, or less if the device is short of it. Samples that are `is_in_place` take none."""
    budget = _within(plan, memory, is_in_place, finishes)
    room = device.room(budget.peak_bytes)
    return _within(plan, room, is_in_place, finishes) if room < budget.peak_bytes else budget


def _within(plan: ReducePlan, memory: int, is_in_place: bool, finishes: bool) -> Budget:
    formulas, stages = plan.formulas, plan.stages
    state_bytes, result_bytes = formulas.state_bytes, sum(dtype.itemsize for _, dtype in formulas.types)
    # The pieces: two of samples, one of each stage's states, and two of results.
    piece = min(_LARGEST_PIECE, int(memory * (1 - _SHARE_FOR_CARRIED_STATES)) // (len(stages) + 4))
    limits = [sys.maxsize if is_in_place else max(1, piece // formulas.sample.itemsize)]
    row, carried = 1, 0
    for stage in stages:
        # A stage that is asked for whole rows reads its input front to back.
        carried += stage.inner * state_bytes
        if stage.inner <= MOST_CHANNELS or carried <= memory * _SHARE_FOR_CARRIED_STATES:
            row = max(1, stage.inner)
        is_fused = finishes and stage is stages[-1] and not stage.resumes(limits[-1]) and row == stage.inner
        limits.append(max(1, piece // (result_bytes if is_fused else max(state_bytes, result_bytes)) // row) * row)
    samples = 0 if is_in_place else min(limits[0], stages[0].outer * stages[0].reduced * stages[0].inner)
    held = [min(limit, stage.outputs) for limit, stage in zip(limits[1:], stages, strict=True)]
    results = max(1, piece // result_bytes)
    peak = 2 * samples * formulas.sample.itemsize + sum(held) * state_bytes + min(results, held[-1]) * result_bytes
    return Budget(tuple(limits[:-1]), limits[-1], results, peak)
