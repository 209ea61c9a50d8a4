"""Writing one output file from one or several results."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiletool.batch.jobs import Job
from tiletool.batch.operation import Notes
from tiletool.batch.running import Share
from tiletool.errors import InputError
from tiletool.formats import sidecars
from tiletool.formats.description import Description, Runs, Samples
from tiletool.formats.encoding import Encoding
from tiletool.formats.registry import Format

_UNNAMED_TENSOR = "arr_0"  # as in np.savez


class Result(NamedTuple):
    name: str | None
    description: Description
    runs: Runs  # computed as they are asked for


class Target(NamedTuple):
    job: Job
    format: Format
    encoding: Encoding


def target_of(job: Job, target: Format) -> Target:
    """For results that are numbers, which no lossy coding may change."""
    return Target(job, target, Encoding(lossless=True, forces_ome=(job.extension or "").startswith("ome.")))


def check_holds(origin: Format, target: Format, tensors: int) -> None:
    """A TIFF holds the series of another, but has no place for names."""
    if tensors > 1 and not target.has_names and not (origin.has_series and target.has_series):
        raise InputError(
            f"{target.name} holds one tensor, and there are {tensors:,}. "
            "Choose one with --tensor, or use --format npz (or tif, for a TIFF's series)."
        )


def write_results(results: Iterable[Result], target: Target, share: Share, notes: Notes) -> None:
    remaining, job, warn = iter(results), target.job, notes.warn
    name, description, runs = next(remaining)
    for sidecar in () if description.metadata.geo else sidecars.sidecars_of(job.output):
        if sidecars.is_shared(sidecar, job.output):
            raise InputError(f"GDAL would apply another file's {sidecar} to {job.output}. Choose another name.")
    later = list(remaining) if target.format.has_series else []
    # Computed before the output is created, so that most failures leave not even an empty folder.
    if target.format.picture_types:
        runs, encoding = [_joined(list(runs))], target.encoding
    else:
        runs, encoding = _started(iter(runs)), replace(target.encoding, jobs=share.execution.jobs)
    with share.staging.output(job.output, target.format.is_forward, job.may_replace) as file:
        if target.format.has_names:
            named = itertools.chain([Result(name, description, runs)], remaining)
            target.format.write_named(file, ((each.name or _UNNAMED_TENSOR, *each[1:]) for each in named))
        elif later:
            series = [(description, runs), *((each.description, each.runs) for each in later)]
            target.format.write_series(file, series, encoding, warn)
        else:
            target.format.write(file, runs, description, encoding, warn)
        notes.check_inputs()


def _joined(runs: list[Samples]) -> Samples:
    return runs[0] if len(runs) == 1 else np.concatenate(runs, axis=None)


def _started(runs: Iterator[Samples]) -> Iterator[Samples]:
    first = list(itertools.islice(runs, 1))
    return itertools.chain((first.pop() for _ in range(len(first))), runs)  # popped, to be freed once it is written
