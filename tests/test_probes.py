"""The kernels of benchmarks/probes.py are correct and vectorised, on both targets."""

import re

import gguf
import numpy as np
import pytest

from benchmarks import probes
from tests.cuda.compiled import assert_compiles_without_spills
from tile_engine import Placeholder

RNG = np.random.default_rng(0)
# Each probe with placeholders for its arguments, and the vector instruction that its arithmetic must come to.
PROBES = {
    "variance of rows": (lambda device: probes.reduction("var", True, device), {"source": ((64, 512), "f4")}, "fmul"),
    "variance of columns": (
        lambda device: probes.reduction("var", False, device),
        {"source": ((2, 64, 512), "f4")},
        "fmul",
    ),
    "argmax of rows": (
        lambda device: probes.reduction("argmax", True, device),
        {"source": ((64, 512), "f4")},
        "fcmp olt",
    ),
    "argmax of columns": (
        lambda device: probes.reduction("argmax", False, device),
        {"source": ((2, 64, 512), "f4")},
        "fcmp olt",
    ),
    "mean": (probes.rgb_mean, {"picture": ((64, 512, 3), "u1")}, "zext"),
    "Q4_K": (probes.q4_k, {"blocks": ((64, 144), "u1")}, "fmul"),
    "matrix product": (probes.matrix_product, {"a": ((64, 64), "f4"), "b": ((64, 64), "f4")}, "call"),
}


def sources(name, device):
    kernel, arrays, _ = PROBES[name]
    return kernel(device).source({name: Placeholder(*array) for name, array in arrays.items()})


@pytest.mark.parametrize("axis", range(3))
def test_variance(device, axis):
    volume = RNG.normal(10_000, 1, (9, 37, 131)).astype(np.float32)
    assert np.allclose(probes.along_axis("var", volume, axis, device), volume.var(axis, dtype=float), rtol=2e-7, atol=0)


@pytest.mark.parametrize("axis", range(3))
def test_argmax_with_ties_and_nan(device, axis):
    volume = RNG.choice(np.float32([-np.inf, -3, -2, -1, np.nan]), (9, 37, 131), p=[0.5, 0.4, 0.05, 0.04, 0.01])
    assert np.array_equal(probes.along_axis("argmax", volume, axis, device), volume.argmax(axis))


def test_rgb_mean(device):
    picture = RNG.integers(0, 256, (55, 333, 3), np.uint8)
    assert np.array_equal(probes.rgb_mean(device).run({"picture": picture}), picture.mean((0, 1)))


def test_q4_k_equals_its_makers_decoder(device):
    blocks = RNG.integers(0, 256, (33, 144), np.uint8)
    blocks[:, [1, 3]] &= 0b10111111  # The two float16 scales stay finite.
    expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q4_K)
    assert np.array_equal(probes.q4_k(device).run({"blocks": blocks}), expected)


def test_matrix_product(device):
    a, b = RNG.integers(-9, 9, (70, 37)).astype(np.float32), RNG.integers(-9, 9, (37, 131)).astype(np.float32)
    assert np.array_equal(probes.matrix_product(device).run({"a": a, "b": b}), a @ b)


@pytest.mark.parametrize("name", PROBES)
def test_the_cpu_loads_and_computes_whole_vectors(name):
    source = sources(name, "cpu")[0]
    assert re.search(r"= load <\d+ x", source)
    assert re.search(rf"= {PROBES[name][2]} <\d+ x", source)
    assert "gather" not in source


@pytest.mark.parametrize("name", PROBES)
def test_the_cuda_compiles(name):
    for source in sources(name, "cuda"):
        assert_compiles_without_spills(source)
