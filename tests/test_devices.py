"""When `auto` takes a GPU, and the self-check that it must pass first."""

import numpy as np
import pytest

import tiletool
from tests import emulator
from tile_engine.cuda import printer
from tiletool.ops.resample import arrays, checking, launches, planning
from tiletool.tuning import self_check
from tiletool.tuning.diagnosis import diagnose

pytestmark = pytest.mark.emulated
PICTURE = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)


@pytest.fixture(autouse=True)
def _nothing_remembered(monkeypatch, tmp_path):
    def forget():
        for cache in (self_check.trusted_gpu, arrays._planned, planning.plan_passes, launches.kernel_of):
            cache.cache_clear()

    monkeypatch.setenv("TILETOOL_CACHE_DIR", str(tmp_path))
    forget()
    yield
    forget()


@pytest.fixture
def every_job_repays_a_gpu(monkeypatch):
    monkeypatch.setattr(checking, "_MULTIPLY_ADDS_FOR_A_GPU", 0)


def gpu_launches():
    with emulator.recording() as recorded:
        result = tiletool.resample(PICTURE, (20, 50), "bilinear")
    assert np.array_equal(result, tiletool.resample(PICTURE, (20, 50), "bilinear", device="cpu"))
    return len(recorded)


def test_a_small_job_stays_on_the_cpu(cuda):
    assert gpu_launches() == 0


def test_a_large_job_takes_the_gpu_which_is_checked_once(cuda, every_job_repays_a_gpu):
    assert gpu_launches() > len(self_check.FAMILIES)
    self_check.trusted_gpu.cache_clear()  # As in a new process.
    assert gpu_launches() == 1


def test_a_gpu_that_computes_wrongly_is_warned_of_and_not_used(cuda, every_job_repays_a_gpu, monkeypatch):
    monkeypatch.setattr(printer, "PRELUDE", printer.PRELUDE + "#define rintf(x) ((x) + 1)\n")
    with pytest.warns(RuntimeWarning, match="using the CPU.* samples are wrong"):
        gpu_launches()
    assert gpu_launches() == 0
    assert "cuda:0 resample.plane" in [finding.subject for finding in diagnose() if not finding.ok]
