"""The user's choice of device, threads and preset, checked before any work."""

import operator
import re
from functools import lru_cache
from pathlib import Path

from tile_engine import usable_cores
from tiletool.errors import UsageError
from tiletool.runtime.device import device_named
from tiletool.runtime.execution import Execution
from tiletool.runtime.presets import DEFAULT, Preset, load_preset


def choose_execution(
    device: str = "auto", jobs: int | None = None, preset: str | Path | None = None, needs_device: bool = True
) -> Execution:
    """A plan or the generated source does not need the device to be there."""
    if device not in ("auto", "cpu"):
        if not re.fullmatch(r"cuda(:[0-9]+)?", device):
            raise UsageError(f"the device must be auto, cpu, cuda or cuda:N, not {device!r}.")
        if needs_device:
            device_named(device)
    if jobs is not None and operator.index(jobs) < 1:
        raise UsageError(f"the number of jobs must be at least 1, not {jobs}.")
    loaded = load_preset(DEFAULT if preset is None else preset)
    if preset is not None:
        check_preset(loaded)
    return _execution(device, jobs or usable_cores(), loaded)


@lru_cache(maxsize=16)
def _execution(device: str, jobs: int, preset: Preset) -> Execution:
    return Execution(device, jobs, preset, find_gpu=_find_gpu)


def _find_gpu() -> str | None:
    from tiletool.tuning.self_check import usable_gpu

    return usable_gpu()


@lru_cache(maxsize=16)
def check_preset(preset: Preset) -> None:
    """Plan a large, ragged launch with each table that is not the default's, so that a wrong one is refused at once."""
    from tiletool.ops.decode import operation as decoding
    from tiletool.ops.distribution import operation as surveying
    from tiletool.ops.reduce import launches
    from tiletool.ops.resample import planning

    planners = {"resample": planning, "reduce": launches, "distribution": surveying, "decode": decoding}
    for (operation, layout, target), table in preset.tables.items():
        if table is not load_preset(DEFAULT).tables[operation, layout, target]:
            with table.blamed():
                for launch in planners[operation].trial_launches(preset, layout, target):
                    launch.kernel.plan(launch.placeholders)
