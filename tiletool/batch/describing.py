"""What `info` says of a file, from its headers alone."""

import json
import math
from collections.abc import Iterator
from typing import Any

from tiletool.batch.discovery import Input
from tiletool.batch.inputs import InputOptions, for_each_tensor
from tiletool.formats import calibration
from tiletool.formats.description import Source, Warn, is_about_metadata
from tiletool.formats.opening import opened
from tiletool.formats.registry import TIFF

Facts = dict[str, Any]
_FLAVORS = {"imagej": "ImageJ TIFF", "ome": "OME-TIFF"}


def facts_of(entry: Input, options: InputOptions, warn: Warn, fail: Warn) -> Iterator[Facts]:
    """For each tensor, what the other commands see: upright, and with its axes named. A bad one is told to `fail`."""

    def warn_of_damage(note: str) -> None:
        if not is_about_metadata(note):
            warn(note)

    def facts(name: str | None, source: Source) -> Facts:
        stored = source.description
        metadata, orientation = stored.metadata, options.orientation_of(stored)
        spacing = calibration.spacing_of(stored)
        swap = {"x": "y", "y": "x"} if orientation.is_transposed else {}
        nodata = metadata.nodata
        kind = "GeoTIFF" if metadata.geo and file.format is TIFF else file.format.name
        found = {
            "input": entry.path,
            "tensor": name,
            "format": _FLAVORS.get(stored.storage.flavor, kind),
            "shape": orientation.ordered(stored.shape, stored.axes),
            "axes": stored.axes,
            "dtype": stored.dtype.name,
            "scheme": source.scheme,
            "spacing": {swap.get(axis, axis): float(size) for axis, (size, _) in spacing.items()} or None,
            "units": {swap.get(axis, axis): unit for axis, (_, unit) in spacing.items()} or None,
            "channels": [channel["Name"] for channel in metadata.channels if "Name" in channel] or None,
            "nodata": nodata if nodata is None or math.isfinite(nodata) else str(nodata),
            "mask": source.mask and True,
        }
        return {key: value for key, value in found.items() if value is not None}

    with opened(entry.path, options.tensors, warn_of_damage, entry.sidecars) as file:
        yield from for_each_tensor(file, options, facts, warn_of_damage, fail)


def as_json(facts: Facts) -> str:
    return json.dumps(facts, allow_nan=False)


def as_text(facts: Facts) -> str:
    name = ": ".join(facts[key] for key in ("input", "tensor") if key in facts)
    parts = [facts["format"], f"{facts['axes']} {facts['shape']}".strip(), facts["dtype"]]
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
