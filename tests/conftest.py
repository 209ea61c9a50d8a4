import gc
import importlib.util
import os
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import emulator

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run only the CUDA tests, and on a real GPU")
    parser.addoption("--no-pool", action="store_true", help="give each array its own allocation, for compute-sanitizer")
    parser.addoption("--fresh-starts", action="store_true", help="start a new Python for every run of the command")


def pytest_configure(config):
    gc.set_threshold(200_000)  # As in the command. Lowering a kernel makes many objects, and little garbage.
    if config.getoption("--no-pool"):
        importlib.import_module("cupy").cuda.set_allocator(None)


def pytest_ignore_collect(collection_path, config):
    """A GPU's machine may lack the libraries, such as Dask and GDAL, that some files import."""
    if config.getoption("--gpu") and collection_path.match("test_*.py"):
        text = collection_path.read_text("utf-8")
        uses_gpu = re.search(r"def \w+\([^)]*\b(cuda|cupy|device|cuda_environment)\b", text)
        if not uses_gpu or not all(map(importlib.util.find_spec, re.findall(r"^import (\w+)", text, re.MULTILINE))):
            return True
    return None


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if not config.getoption("--gpu"):
            return not item.get_closest_marker("hardware")
        device = getattr(getattr(item, "callspec", None), "params", {}).get("device")
        return ("cuda" in item.fixturenames or device == "cuda") and not item.get_closest_marker("emulated")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="module", autouse=True)
def settled_heap():
    """Or each `gc.collect` in a test would search all the libraries and kernels that earlier tests have left."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Every run compiles afresh, and leaves the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        base = tmp_path_factory.getbasetemp()  # Parallel workers have theirs in one folder, and share the kernels.
        folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernels"
        patch.setenv("TILETOOL_CACHE_DIR", str(folder))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Each run of the command would compile its modules.
        yield


@pytest.fixture(scope="session", autouse=True)
def command_starter(request, kernel_cache):
    if not (request.config.getoption("--fresh-starts") or request.config.getoption("--gpu")):
        from tests.command import running, starting

        running.starter = starting.Starter()
        request.addfinalizer(running.starter.close)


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
def cupy(cuda):
    """It may not be imported sooner, since the emulator has to come first."""
    return importlib.import_module("cupy")


@pytest.fixture
def cuda_environment(request, cuda):
    """The environment in which a child process sees that GPU."""
    return dict(os.environ) if request.config.getoption("--gpu") else emulator.environment()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("cuda")
