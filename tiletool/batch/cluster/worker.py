"""What runs in a cluster's workers. Calls and results travel as pickles, which Dask then need not look into."""

import functools
import pickle
import threading
from dataclasses import replace
from importlib.metadata import version
from typing import NamedTuple

from tiletool.batch.staging import Staging
from tiletool.batch.workers import Share
from tiletool.errors import UsageError
from tiletool.runtime.device import device_named
from tiletool.runtime.execution import Execution

_REMEMBERED_RUNS = 64
_setting_up = threading.Lock()


class Run(NamedTuple):
    name: str
    version: str  # of the command's tiletool


def call(run: Run, execution: bytes, pickled: bytes) -> bytes:
    from distributed import get_worker

    with _setting_up:
        share = _share(run, execution, get_worker().state.nthreads)
    function, item = pickle.loads(pickled)
    return pickle.dumps(function(share, item), pickle.HIGHEST_PROTOCOL)


def own_device(asked: Execution) -> str:
    """For the parts of a divided file. A worker pays for starting CUDA only once, so `auto` takes any GPU."""
    return asked.device if asked.device != "auto" else (asked.find_gpu and asked.find_gpu()) or "cpu"


def abandon(run: Run) -> None:
    """Remove the run's unfinished outputs, and make its calls give up."""
    _staging(run).abandon()


@functools.lru_cache(maxsize=_REMEMBERED_RUNS)
def _share(run: Run, execution: bytes, calls: int) -> Share:
    if run.version != (own := version("tiletool")):
        raise UsageError(f"a worker has tiletool {own}, and this is {run.version}. Install one version everywhere.")
    try:
        device_named((asked := pickle.loads(execution)).one_pass_device)
    except UsageError as error:
        raise UsageError(f"on a worker: {error}") from None
    return Share.among(calls, replace(asked, jobs=asked.jobs * calls))._replace(staging=_staging(run))


@functools.lru_cache(maxsize=_REMEMBERED_RUNS)
def _staging(_run: Run) -> Staging:
    return Staging()
