"""Where and how kernels run: the device, the workers and the preset."""

import operator
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from tile_engine import DeviceError
from tile_engine.cpu.workers import usable_cores
from tiletool.errors import UsageError
from tiletool.ops.presets import DEFAULT, Preset, load_preset


@dataclass(frozen=True)
class Execution:
    device: str  # "auto", "cpu", "cuda" or "cuda:N".
    jobs: int
    preset: Preset
    memory: int = 1 << 30  # The bytes that the pieces of a stored tensor may take at once.

    @classmethod
    def choose(
        cls, device: str = "auto", jobs: int | None = None, preset: str | Path | None = None, needs_device: bool = True
    ) -> Self:
        """Checks the user's choices. A plan or the generated source does not need the device to be there."""
        if device not in ("auto", "cpu"):
            if not re.fullmatch(r"cuda(:[0-9]+)?", device):
                raise UsageError(f"the device must be auto, cpu, cuda or cuda:N, not {device!r}.")
            if needs_device:
                _require_gpu(device)
        if jobs is not None and operator.index(jobs) < 1:
            raise UsageError(f"the number of jobs must be at least 1, not {jobs}.")
        loaded = load_preset(DEFAULT if preset is None else preset)
        if preset is not None:
            check_preset(loaded)
        return cls(device, jobs or usable_cores(), loaded)

    @property
    def one_pass_device(self) -> str:
        """For work that touches each sample once. The host finishes that in less time than a transfer would take."""
        return "cpu" if self.device == "auto" else self.device

    def home_of(self, array: Any) -> str:
        """The device of a CuPy array, which is where it is worked on."""
        home = f"cuda:{array.device.id}"
        if self.device not in ("auto", "cuda", home):
            raise UsageError(f"the array is on {home}, and the device asked for is {self.device}. Move it there first.")
        return home


def gpu_index(device: str) -> int:
    return int(device.partition(":")[2] or 0)


@lru_cache(maxsize=16)
def check_preset(preset: Preset) -> None:
    from tiletool.ops.decoding import kernels
    from tiletool.ops.reducing import describing
    from tiletool.ops.resampling import planning

    checks = {"resample": planning.check_table, "reduce": describing.check_table, "decode": kernels.check_table}
    for key, table in preset.tables.items():
        if table is not load_preset(DEFAULT).tables[key]:
            with table.blamed():
                checks[key[0]](preset, *key[1:])


def _require_gpu(device: str) -> None:
    from tile_engine.cuda.gpu import open_gpu

    try:
        open_gpu(gpu_index(device))
    except DeviceError as error:
        raise UsageError(str(error)) from error
