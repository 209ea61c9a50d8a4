"""What `info` says of a file, from its headers alone."""

import io
import itertools
import json
import math
import re
from collections.abc import Callable
from typing import Any

from tiletool.batch.jobs import Job
from tiletool.commands.inputs import InputOptions, opened_file
from tiletool.errors import MetadataLoss, ignoring, told_to
from tiletool.formats.metadata import descriptive, exif
from tiletool.formats.opening import blaming_tensor
from tiletool.formats.registry import GGUF, SAFETENSORS, TIFF, Format
from tiletool.formats.tiff.geotiff import DECIMAL
from tiletool.tensor import calibration
from tiletool.tensor.color_spaces import codes_in
from tiletool.tensor.description import Description, Metadata
from tiletool.tensor.georeference import Georeference
from tiletool.tensor.tensor import Tensor

Info = dict[str, Any]
_PLAIN_FACTS = (
    "nodata",
    "mask",
    "labels",
    "orientation",
    "profile",
    "location",
    "crs",
    "bounds",
    "scale",
    "offset",
    "chunks",
)
_FLAVORS = {"plain": "", "imagej": "ImageJ ", "ome": "OME-"}


def info_of(job: Job, options: InputOptions, fail: Callable[[str], None]) -> list[Info]:
    """For each tensor, what the other commands see: upright, and with its axes named. A bad one is told to `fail`."""
    found = []
    with ignoring(MetadataLoss), opened_file(job, options._replace(max_pixels=None)) as file:
        for name, read in file.tensors.items():
            with told_to(fail), blaming_tensor(name):
                facts = {"input": job.input, "tensor": name} | _facts(read(), file.format)
                found.append({key: value for key, value in facts.items() if value is not None})
    if file.format in (GGUF, SAFETENSORS) and len(found) > 1:
        found[-1]["totals"] = _totals(found)
    return found


def _totals(tensors: list[Info]) -> Info:
    """By scheme, or by type where there is none."""
    totals: Info = {}
    for facts in tensors:
        total = totals.setdefault(facts.get("scheme") or facts["dtype"], {"tensors": 0, "values": 0})
        total["tensors"] += 1
        total["values"] += math.prod(facts["shape"])
    return totals


def _facts(source: Tensor, origin: Format) -> Info:
    stored = source.description
    metadata, spacing, nodata = stored.metadata, calibration.spacing_of(stored), stored.metadata.nodata
    return {
        "format": _name_of(origin, stored),
        "shape": list(stored.shape),
        "axes": stored.axes,
        "dtype": stored.dtype.name,
        "scheme": source.scheme,
        "spacing": {axis: float(size) for axis, (size, _) in spacing.items()} or None,
        "units": {axis: unit for axis, (_, unit) in spacing.items()} or None,
        "channels": list(filter(None, calibration.channel_names(stored))) or None,
        "nodata": nodata if nodata is None or math.isfinite(nodata) else str(nodata),
        "mask": source.mask and True,
        "labels": stored.storage.has_labels or None,
        "orientation": None if (orientation := exif.orientation_of(metadata.exif)) == 1 else orientation,
        "profile": _profile(metadata),
        "location": descriptive.has_location(metadata) or None,
        **(_on_the_ground(metadata.geo, stored) if metadata.geo else {}),
        **{role: _by_band(stored, role, usual) for role, usual in (("scale", 1), ("offset", 0))},
        "chunks": list(stored.storage.chunk) or None,
        "levels": list(map(list, stored.storage.levels)) or None,
    }


def _name_of(origin: Format, stored: Description) -> str:
    return (_FLAVORS[stored.storage.flavor] or "Geo" * bool(stored.metadata.geo and origin is TIFF)) + origin.name


def _profile(metadata: Metadata) -> str | None:
    if not metadata.icc:
        return codes.label if (codes := codes_in(metadata)) else None
    from PIL import ImageCms

    try:
        return ImageCms.getProfileDescription(io.BytesIO(metadata.icc)).strip() or "unnamed"
    except ImageCms.PyCMSError:
        return "damaged"


def _on_the_ground(geo: Georeference, stored: Description) -> Info:
    facts: Info = {"crs": f"EPSG:{geo.system}" if isinstance(geo.system, int) else "custom" if geo.system else None}
    if (transform := geo.transform) and all(map(math.isfinite, transform)):
        corners = list(itertools.product((0, stored.length("x")), (0, stored.length("y"))))
        xs, ys = (
            [first + by_column * column + by_row * row for column, row in corners]
            for first, by_column, by_row in (transform[:3], transform[3:])
        )
        facts["bounds"] = [min(xs), min(ys), max(xs), max(ys)]
    return facts


def _by_band(stored: Description, role: str, usual: float) -> list[float] | None:
    texts = calibration.by_band(stored.metadata, role)
    stated = {band: float(text) for band, text in texts.items() if re.fullmatch(DECIMAL, text.strip())}
    values = [stated.get(band, usual) for band in range(stored.length("c"))]
    return values if set(values) != {usual} and all(map(math.isfinite, values)) else None


def as_json(facts: Info) -> str:
    return json.dumps(facts, allow_nan=False)


def as_lines(facts: Info) -> list[str]:
    name = ": ".join(facts[key] for key in ("input", "tensor") if key in facts)
    parts = [facts["format"], f"{facts['axes']} {tuple(facts['shape'])}".strip(), facts["dtype"]]
    if "scheme" in facts:
        parts.append(f"scheme {facts['scheme']}")
    if "spacing" in facts:
        sizes = (f"{axis}={size:.9g} {facts['units'][axis]}".strip() for axis, size in facts["spacing"].items())
        parts.append(f"spacing {', '.join(sizes)}")
    if "channels" in facts:
        parts.append(f"channels {', '.join(facts['channels'])}")
    for key in _PLAIN_FACTS:
        if key in facts:
            value = facts[key]
            shown = ", ".join(f"{each:.12g}" for each in value) if isinstance(value, list) else value
            parts.append(key if value is True else f"{key} {shown}")
    if "levels" in facts:
        parts.append(f"levels {', '.join(str(tuple(shape)) for shape in facts['levels'])}")
    lines = [f"{name}: {'; '.join(parts)}"]
    if "totals" in facts:
        totals = (f"{kind} {each['values']:,} values in {each['tensors']:,}" for kind, each in facts["totals"].items())
        lines.append(f"{facts['input']}: in all: {'; '.join(totals)}")
    return lines
