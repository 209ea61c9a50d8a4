"""Compiling to machine code, with no GPU."""

import pytest

from tests import emulator
from tests.emulator.handwritten import kernel
from tile_engine.cuda import nvrtc
from tile_engine.cuda.nvrtc import cached_cubin, compile_cubin
from tile_engine.errors import DeviceError

SOURCE = kernel("float* x", "x[i] = x[i] * x[i + 64] + x[i + 128];").source


@pytest.fixture(autouse=True)
def _compiler():
    emulator.skip_or_fail(emulator.missing_nvrtc())


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90", "sm_120"])
def test_a_kernel_compiles_to_machine_code_with_an_account_of_its_spills(architecture):
    cubin = compile_cubin(SOURCE, architecture)
    assert cubin.image.startswith(b"\x7fELF")
    assert f"'probe' for '{architecture}'" in cubin.log
    assert " 0 bytes spill stores" in cubin.log


@pytest.mark.parametrize("option", ["--fmad=true", "--ftz=true"])
def test_contraction_and_flushing_are_off(monkeypatch, option):
    ours = compile_cubin(SOURCE, "sm_90").image
    others = [other for other in nvrtc._OPTIONS if not other.startswith(option.removesuffix("true"))]
    monkeypatch.setattr(nvrtc, "_OPTIONS", (*others, option))
    assert compile_cubin(SOURCE, "sm_90").image != ours


def test_a_compile_error_carries_the_compilers_words():
    with pytest.raises(DeviceError, match='identifier "nowhere" is undefined'):
        compile_cubin(kernel("float* x", "x[0] = nowhere;").source, "sm_90")


def test_an_unknown_architecture_is_named():
    with pytest.raises(DeviceError, match="cannot compile a kernel for sm_11"):
        compile_cubin(SOURCE, "sm_11")


def test_cubins_are_cached_by_source_and_architecture(monkeypatch, tmp_path):
    compiled = []

    def compile_and_count(*request):
        compiled.append(request)
        return compile_cubin(*request)

    monkeypatch.setenv("TILETOOL_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(nvrtc, "compile_cubin", compile_and_count)
    requests = [(SOURCE, "sm_90"), (SOURCE, "sm_80"), (SOURCE.replace("128", "256"), "sm_90")]
    images = [cached_cubin(*request) for request in requests * 2]
    assert compiled == requests
    assert images[:3] == images[3:]
