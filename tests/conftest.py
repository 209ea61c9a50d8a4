import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import emulator

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the CUDA tests on a real GPU instead of the emulator")


def pytest_runtest_setup(item):
    if item.config.getoption("--gpu") and item.get_closest_marker("emulated"):
        pytest.skip("inspects the emulator")


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Every run compiles afresh, and leaves the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILETOOL_CACHE_DIR", str(folder := tmp_path_factory.mktemp("kernels")))
        yield folder


@pytest.fixture(scope="session")
def shared():
    """The public test files, which lie beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    emulator.skip_or_fail(None if (folder / "data").is_dir() else "the public test files are not in ../shared")
    return folder


@pytest.fixture
def cuda(request):
    """The name of a GPU: the emulated one, unless the tests run with --gpu."""
    if request.config.getoption("--gpu"):
        yield "cuda"
        return
    emulator.skip_or_fail(emulator.missing())
    emulator.install()
    yield "cuda"
    emulator.uninstall()


@pytest.fixture
def cuda_environment(request, cuda):
    """The environment in which a child process sees that GPU."""
    return dict(os.environ) if request.config.getoption("--gpu") else emulator.environment()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("cuda")
