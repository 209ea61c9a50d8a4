"""What the cubins show without a GPU, and the GPU benchmark's own code on the emulator."""

import importlib.util
import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from tests import emulator
from tests.decode.arrays import random_blocks
from tests.pulling import emit_decoding, emit_grid, emit_reduction
from tile_engine.cuda.nvrtc import compile_cubin
from tiletool.ops.reduce.reduction import Reduction
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tuning.choice import choose_execution

DISASSEMBLER = Path(sysconfig.get_path("platlib"), "nvidia/cu13/bin/nvdisasm")


def resampling(dtype, before, after):
    grid = list(map(Sampling.spanning, before, after))
    return emit_grid(before, dtype, grid, Method("bicubic"), choose_execution(), "cuda")


def reduction(op, axis):
    return emit_reduction((256, 1024, 1024), "f4", Reduction((op,), (axis,)), choose_execution(), "cuda")


def decoding(name):
    return emit_decoding(random_blocks(name, (16, 2048))[0], False, np.dtype("f4"), choose_execution(), "cuda")


# Each has its source, the widest global load and store that it must make, in bits, and the most registers.
KERNELS = {
    "sum of axis 0": (lambda: reduction("sum", 0), 128, 128, 64),
    "sum of axis 2": (lambda: reduction("sum", 2), 128, 32, 64),
    "std of axis 0": (lambda: reduction("std", 0), 128, 128, 80),
    "Q4_K": (lambda: decoding("Q4_K"), 128, 128, 64),
    "float32 rows": (lambda: resampling("f4", (999, 1024), (333, 1024)), 128, 128, 96),
    "float32 RGBA": (lambda: resampling("f4", (999, 1024, 4), (333, 340, 4)), 128, 128, 96),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_accesses_are_wide_and_registers_modest(tmp_path, kernel):
    emulator.skip_or_fail(emulator.missing_nvrtc() or (None if DISASSEMBLER.exists() else "nvdisasm is not installed"))
    emit, load_bits, store_bits, most_registers = KERNELS[kernel]
    cubin = compile_cubin(re.split(r"(?=#ifndef TILE_EMULATOR)", emit())[-1], "sm_90")
    (tmp_path / "kernel.cubin").write_bytes(cubin.image)
    listing = subprocess.check_output([DISASSEMBLER, "-c", tmp_path / "kernel.cubin"], text=True)

    def widest(instruction):
        return max(int(bits or 32) for bits in re.findall(rf"\b{instruction}\.E(?:\.[US]?(\d+))?", listing))

    assert (widest("LDG"), widest("STG")) == (load_bits, store_bits)
    assert int(re.search(r"Used (\d+) registers", cubin.log)[1]) <= most_registers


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
    monkeypatch.setattr(cupy.cuda, "get_elapsed_time", lambda start, stop: 1.0, raising=False)
    rows = list(gpu.measured(cupy, 128, Peers()))
    assert {row.peer.split(",")[0] for row in rows} == {"a device copy", "PyTorch", "tiletool on every core"}
    assert len(rows) == 22
