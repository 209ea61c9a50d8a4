"""What runs in a cluster's workers. Calls and results travel as pickles, which Dask then need not look into."""

import functools
import pickle
import threading
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import NamedTuple

from tiletool.batch.staging import Staging
from tiletool.batch.task import Share
from tiletool.errors import UsageError
from tiletool.runtime.device import device_named
from tiletool.runtime.execution import Execution
from tiletool.runtime.presets import Preset

_REMEMBERED_RUNS = 64
_setting_up = threading.Lock()


class Setup(NamedTuple):
    """What every call of one run has in common."""

    run: str
    version: str
    device: str
    threads: int  # for each call
    memory: int  # for each worker process
    preset: bytes
    find_gpu: Callable[[], str | None] | None


def call(setup: Setup, pickled: bytes) -> bytes:
    from distributed import get_worker

    with _setting_up:
        share = _share(setup, get_worker().state.nthreads)
    function, item = pickle.loads(pickled)
    return pickle.dumps(function(share, item), pickle.HIGHEST_PROTOCOL)


def own_device(setup: Setup) -> str:
    """A worker pays for starting CUDA only once, so `auto` takes a GPU whatever the job."""
    return setup.device if setup.device != "auto" else (setup.find_gpu and setup.find_gpu()) or "cpu"


def abandon(run: str) -> None:
    """Remove the run's unfinished outputs, and make its calls give up."""
    _staging(run).abandon()


@functools.lru_cache(maxsize=_REMEMBERED_RUNS)
def _share(setup: Setup, calls: int) -> Share:
    if setup.version != (own := version("tiletool")):
        raise UsageError(f"a worker has tiletool {own}, and this is {setup.version}. Install one version everywhere.")
    try:
        device_named(device := own_device(setup))
    except UsageError as error:
        raise UsageError(f"on a worker: {error}") from None
    execution = Execution(device, setup.threads * calls, _preset(setup.preset), setup.memory)
    return replace(Share.among(calls, execution), staging=_staging(setup.run))


@functools.lru_cache(maxsize=_REMEMBERED_RUNS)
def _staging(_run: str) -> Staging:
    return Staging()


@functools.lru_cache(maxsize=_REMEMBERED_RUNS)
def _preset(pickled: bytes) -> Preset:
    """Kernels are remembered by their preset's identity, so equal presets have to be one object."""
    preset: Preset = pickle.loads(pickled)
    return preset
