"""`tiletool.info`."""

import os
from typing import Any

from tiletool.api.keywords import public
from tiletool.batch.discovery import Sources
from tiletool.batch.planning import found_inputs
from tiletool.commands.info import info_of
from tiletool.commands.inputs import InputOptions
from tiletool.errors import InputError, blaming


@public
def info(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """What `tiletool info --json` prints of a file or folder, a dict for each tensor. Bad ones raise ValueError."""
    found, facts = found_inputs(Sources((os.fspath(path),)), None), []
    for _, error in found.unreadable:
        raise error
    for job in found.jobs:
        with blaming(job.input):
            facts += info_of(job, InputOptions(), _refuse)
    return facts


def _refuse(cause: str) -> None:
    raise InputError(cause)
