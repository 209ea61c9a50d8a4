"""Resampling many arrays of different sizes into one. On a GPU, each kernel is launched once for them all."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tile_engine import Kernel
from tiletool.ops.resample.arrays import resample_grid
from tiletool.ops.resample.checking import passes_of, request_of
from tiletool.ops.resample.running import ROW_MULTIPLE
from tiletool.runtime.device import Device, device_named
from tiletool.runtime.execution import Execution
from tiletool.runtime.launch import Launch
from tiletool.runtime.threads import on_every_thread
from tiletool.tensor.boxes import Box, Samples
from tiletool.tensor.sample_types import as_stored
from tiletool.tensor.sampling import Method, Sampling


class Picture(NamedTuple):
    samples: Any
    grid: tuple[Sampling, ...]
    method: Method
    window: Box | None  # the part of a padded result that the grid fills
    padding: Samples | None


def resample_each(picture: Callable[[int], Picture], execution: Execution, out: Any) -> None:
    """Into the entries of `out`, by their places. If it is on a GPU, the work is done there."""
    is_resident = not isinstance(out, np.ndarray)
    if (name := execution.home_of(out) if is_resident else execution.one_pass_device) == "cpu":
        alone = replace(execution, device=name, jobs=max(1, execution.jobs // len(out)))

        def resample(place: int) -> None:
            samples, grid, method, window, padding = picture(place)
            if window:
                out[place] = padding
            resample_grid(samples, grid, method, alone, out[place][window or ...])

        on_every_thread(resample, range(len(out)), execution.jobs)
        return
    # A GPU's array is touched only by the thread whose stream it is.
    pictures = on_every_thread(picture, range(len(out)), 1 if is_resident else execution.jobs)
    requests = [
        request_of(each.samples.shape, each.samples.dtype, each.grid, each.method, execution.preset)
        for each in pictures
    ]
    jobs = [request.job._replace(device=name) for request in requests]
    if any(each.group.layout == "wide" for job in jobs for each in passes_of(job)):
        jobs = [job._replace(may_fuse=False) for job in jobs]  # All then share the kernels that those need.
    with (device := device_named(name, is_resident)).active(), device.filling(as_stored(out)) as results:
        cropped = [as_stored(each.samples[request.crop]) for each, request in zip(pictures, requests, strict=True)]
        targets = [
            device.empty(request.shape, results.dtype) if each.window else results[place]
            for place, (each, request) in enumerate(zip(pictures, requests, strict=True))
        ]
        _run_in_step([[each.launch for each in passes_of(job)] for job in jobs], cropped, targets, device)
        for place, each in enumerate(pictures):
            if each.window:
                results[place] = device.upload(as_stored(each.padding))
                results[place][each.window] = targets[place]


def _run_in_step(chains: Sequence[Sequence[Launch]], sources: Sequence[Any], results: Any, device: Device) -> None:
    arrays = [
        device.upload(source.reshape(chain[0].source_shape), ROW_MULTIPLE) if chain else device.upload(source)
        for chain, source in zip(chains, sources, strict=True)
    ]
    tables = (table for chain in chains for launch in chain for table in launch.weights.values())
    weights = _run_together({table: (table.kernel, table.arguments) for table in tables})
    for step in range(max(map(len, chains))):
        calls = {}
        for place, chain in enumerate(chains):
            if step < len(chain):
                launch = chain[step]
                given = {name: weights[table] for name, table in launch.weights.items()}
                given["source"] = arrays[place].reshape(launch.source_shape)
                given |= {"out": results[place].reshape(launch.out.shape)} if launch is chain[-1] else {}
                if launch.runner:
                    arrays[place] = launch.runner({**launch.arguments, **given}, device, 1)
                else:
                    calls[place] = launch.kernel, {**launch.arguments, **given}
        for place, result in _run_together(calls).items():
            arrays[place] = result
    for place in (place for place, chain in enumerate(chains) if not chain):
        results[place][...] = arrays[place]


def _run_together(calls: Mapping[Any, tuple[Kernel, Mapping[str, Any]]]) -> dict[Any, Any]:
    """Each call's result, under its key."""
    by_kernel: dict[Kernel, dict[Any, Mapping[str, Any]]] = defaultdict(dict)
    for key, (kernel, arguments) in calls.items():
        by_kernel[kernel][key] = arguments
    return {
        key: result
        for kernel, own in by_kernel.items()
        for key, result in zip(own, kernel.run_each(list(own.values())), strict=True)
    }
