"""The GPU benchmark's own code, on the emulator."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import emulator


@pytest.mark.emulated
def test_the_gpu_benchmark_runs_and_its_results_agree(cuda, monkeypatch):
    """The times mean nothing here. PyTorch takes copies on the host, and CuPy's reductions are left out."""
    import cupy

    emulator.skip_or_fail(None if importlib.util.find_spec("torch") else "PyTorch (the `torch` extra) is missing")
    import torch

    from benchmarks import gpu

    class Peers(gpu.Peers):
        def __init__(self):
            self._cupy, self._torch = np, torch

        def tensor(self, array):
            return torch.from_numpy(array.get())

        def reductions(self, *job):
            return [peer for peer in super().reductions(*job) if peer[0] == "PyTorch"]

    monkeypatch.setattr(gpu, "_CALLS", 1)
    monkeypatch.setattr(gpu, "_ROUNDS", 1)
    rows = list(gpu.Contest(cupy, Peers(), shrink=64).rows())
    assert {row.peer.split(",")[0] for row in rows} == {"a device copy", "PyTorch", "tiletool on every core"}
    assert len(rows) == 3 * (6 + 8) + 2 + 4


@pytest.mark.emulated
def test_a_call_that_waits_for_the_gpu_is_not_timed(cuda):
    import cupy

    from benchmarks import gpu

    with pytest.raises(SystemExit, match="cannot get ahead"):
        gpu.Contest(cupy, None, shrink=64)._on_device(cupy.cuda.get_current_stream().synchronize)


def test_with_no_gpu_it_fails():
    command, root = [sys.executable, "-m", "benchmarks", "gpu"], Path(__file__).resolve().parents[2]
    process = subprocess.run(command, cwd=root, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, capture_output=True)
    assert process.returncode == 1 and b"there is no GPU to time" in process.stderr
