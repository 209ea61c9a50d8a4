"""Where and how kernels run: the device, the threads, the preset and the memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tiletool.errors import UsageError
from tiletool.runtime.presets import DEFAULT, Preset, load_preset
from tiletool.tensor.tensor import Reading


@dataclass(frozen=True)
class Execution:
    device: str = "cpu"  # or "auto", "cuda" or "cuda:N"
    jobs: int = 1
    preset: Preset = field(default_factory=lambda: load_preset(DEFAULT))
    memory: int = 1 << 30  # the bytes that reading a tensor and computing its pieces may take at once
    find_gpu: Callable[[], str | None] | None = None  # the GPU that "auto" may take, if there is one

    def reading(self, revisits: bool, shrink: int = 1) -> Reading:
        return Reading(self.memory - self.piece_memory, self.jobs, revisits, shrink)

    @property
    def piece_memory(self) -> int:
        """What the reader leaves."""
        return self.memory - self.memory // 4

    @property
    def one_pass_device(self) -> str:
        """For work that touches each sample once. The host finishes that in less time than a transfer would take."""
        return "cpu" if self.device == "auto" else self.device

    def home_of(self, array: Any) -> str:
        """The device of a CuPy array, which is where it is worked on."""
        home = f"cuda:{array.data.device_id}"
        if self.device not in ("auto", "cuda", home):
            raise UsageError(f"the array is on {home}, and the device asked for is {self.device}. Move it there first.")
        return home
