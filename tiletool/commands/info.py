"""What `info` says of a file, from its headers alone."""

import json
import math
from collections.abc import Callable
from typing import Any

from tiletool.batch.jobs import Job
from tiletool.commands.inputs import InputOptions, opened_file
from tiletool.errors import MetadataLoss, ignoring, told_to
from tiletool.formats.opening import blaming_tensor
from tiletool.formats.registry import TIFF, Format
from tiletool.tensor import calibration
from tiletool.tensor.tensor import Tensor

Info = dict[str, Any]
_FLAVORS = {"imagej": "ImageJ TIFF", "ome": "OME-TIFF"}


def info_of(job: Job, options: InputOptions, fail: Callable[[str], None]) -> list[Info]:
    """For each tensor, what the other commands see: upright, and with its axes named. A bad one is told to `fail`."""
    found = []
    with ignoring(MetadataLoss), opened_file(job, options._replace(max_pixels=None)) as file:
        for name, read in file.tensors.items():
            with told_to(fail), blaming_tensor(name):
                facts = {"input": job.input, "tensor": name} | _facts(read(), file.format)
                found.append({key: value for key, value in facts.items() if value is not None})
    return found


def _facts(source: Tensor, origin: Format) -> Info:
    stored = source.description
    metadata, spacing, nodata = stored.metadata, calibration.spacing_of(stored), stored.metadata.nodata
    return {
        "format": _FLAVORS.get(stored.storage.flavor, "GeoTIFF" if metadata.geo and origin is TIFF else origin.name),
        "shape": list(stored.shape),
        "axes": stored.axes,
        "dtype": stored.dtype.name,
        "scheme": source.scheme,
        "spacing": {axis: float(size) for axis, (size, _) in spacing.items()} or None,
        "units": {axis: unit for axis, (_, unit) in spacing.items()} or None,
        "channels": list(filter(None, calibration.channel_names(stored))) or None,
        "nodata": nodata if nodata is None or math.isfinite(nodata) else str(nodata),
        "mask": source.mask and True,
    }


def as_json(facts: Info) -> str:
    return json.dumps(facts, allow_nan=False)


def as_text(facts: Info) -> str:
    name = ": ".join(facts[key] for key in ("input", "tensor") if key in facts)
    parts = [facts["format"], f"{facts['axes']} {tuple(facts['shape'])}".strip(), facts["dtype"]]
    if "scheme" in facts:
        parts.append(f"scheme {facts['scheme']}")
    if "spacing" in facts:
        sizes = (f"{axis}={size:.9g} {facts['units'][axis]}".strip() for axis, size in facts["spacing"].items())
        parts.append(f"spacing {', '.join(sizes)}")
    if "channels" in facts:
        parts.append(f"channels {', '.join(facts['channels'])}")
    if "nodata" in facts:
        parts.append(f"nodata {facts['nodata']}")
    if "mask" in facts:
        parts.append("mask")
    return f"{name}: {'; '.join(parts)}"
