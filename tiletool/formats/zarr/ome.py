"""OME-Zarr's attributes: axes, spacing, offsets and channels."""

import json
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.registry import ZARR
from tiletool.tensor.description import STATED_OFFSET, UNNAMED_AXIS, Description, Extra, Metadata
from tiletool.tensor.units import Spacing, symbol_of

VERSION = "0.5"
_ORDER = "tczyx"
_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_PREFIXES = {"p": "pico", "n": "nano", "µ": "micro", "m": "milli", "c": "centi", "k": "kilo", "": ""}
_UNITS = {
    **{
        prefix + unit: word + name
        for prefix, word in _PREFIXES.items()
        for unit, name in (("m", "meter"), ("s", "second"))
    },
    "Å": "angstrom",
    "in": "inch",
    "ft": "foot",
    "min": "minute",
    "h": "hour",
    "d": "day",
}
_SYMBOLS = {name: symbol for symbol, name in _UNITS.items()}
_LABELS = b"image-label"
_PRIMARIES = {"R": "FF0000", "G": "00FF00", "B": "0000FF"}


def described(attributes: Mapping[str, Any], rank: int) -> tuple[str, Metadata]:
    """The axes and the metadata of an image's full level."""
    image = attributes["multiscales"][0]
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes", _ORDER[-rank:])]
    if len(axes) != rank:
        raise ValueError(f"it names {len(axes)} axes, and the array has {rank}")
    sizes, origins = [Fraction(1)] * rank, [Fraction(0)] * rank
    for step in (
        *image["datasets"][0].get("coordinateTransformations", ()),
        *image.get("coordinateTransformations", ()),
    ):
        if step["type"] != "identity":
            if len(numbers := [Fraction(repr(float(each))) for each in step[step["type"]]]) != rank:
                raise ValueError(f"a {step['type']} has {len(numbers)} numbers, for {rank} axes")
            scales, shifts = (
                (numbers, [Fraction(0)] * rank) if step["type"] == "scale" else ([Fraction(1)] * rank, numbers)
            )
            sizes = [size * scale for size, scale in zip(sizes, scales, strict=True)]
            origins = [at * scale + shift for at, scale, shift in zip(origins, scales, shifts, strict=True)]
    names, spacing, origin = _names_of(axes), {}, {}
    for name, axis, size, at in zip(names, axes, sizes, origins, strict=True):
        if size <= 0:
            warn(f"not kept: the scale and offset of {axis['name']}, whose scale is not above 0.", MetadataLoss)
        elif name not in ("c", UNNAMED_AXIS) and ((unit := axis.get("unit") or "") or size != 1 or at):
            spacing[name], origin[name] = Spacing(size, _SYMBOLS.get(unit, unit)), at
    extras = [Extra(ZARR.name, STATED_OFFSET, b"", "the offset" if any(origin.values()) else None)]
    if classes := attributes.get("image-label"):
        extras.append(Extra(ZARR.name, _LABELS, json.dumps({**classes}).encode(), "the labels' colours"))
    if len(attributes["multiscales"]) > 1:
        warn("not kept: all but the first of the image's multiscales.", MetadataLoss)
    channels = tuple(map(_channel, (attributes.get("omero") or {}).get("channels", ())))
    notes = {"Name": str(image["name"])} if image.get("name") else {}
    return names, Metadata(spacing=spacing, origin=origin, channels=channels, ome=notes, extras=tuple(extras))


def _names_of(axes: Sequence[Mapping[str, Any]]) -> str:
    names, spatial = "", [axis for axis in axes if axis.get("type") == "space"]
    for axis in axes:
        name = {"time": "t", "channel": "c"}.get(axis.get("type", ""), axis["name"].lower())
        if axis in spatial[-3:] and name not in ("z", "y", "x"):
            name = "zyx"[spatial.index(axis) - len(spatial)]
        names += name if len(name) == 1 and name.isalpha() and name not in names else UNNAMED_AXIS
    return names


def _channel(shown: Mapping[str, Any]) -> dict[str, str]:
    """Under OME-XML's names, in which a colour is a signed RGBA number."""
    channel = {"Name": str(shown["label"])} if shown.get("label") else {}
    if re.fullmatch("[0-9A-Fa-f]{6}", color := str(shown.get("color", "")).removeprefix("#")):
        channel["Color"] = str(int.from_bytes(bytes.fromhex(f"{color}FF"), signed=True))
    return channel | ({"Window": json.dumps({**shown["window"]})} if shown.get("window") else {})


def order_of(axes: str) -> list[int] | None:
    """Our axis behind each of OME's, or None if it cannot hold these. One of another name stands where `c` would."""
    places = [_ORDER.index(axis if axis in _ORDER else "c") for axis in axes]
    if len(set(places)) < len(places) or sum(axis in "zyx" for axis in axes) < 2:
        return None
    return sorted(range(len(axes)), key=places.__getitem__)


def refusal(axes: str) -> InputError:
    return InputError(
        f"OME-Zarr holds two or three of z, y and x, t, and one more axis. The axes are {axes or 'none'}. "
        "See --axes and --keepdims, or use --format zarr without --pyramid."
    )


def attributes_of(result: Description, order: Sequence[int], shapes: Sequence[Sequence[int]]) -> dict[str, Any]:
    """Every level covers the same extent, and an offset is that of the first sample's centre."""
    metadata, datasets = result.metadata, []
    names = [result.axes[axis] for axis in order]
    spacings = [metadata.spacing.get(name, Spacing(Fraction(1), "")) for name in names]
    for level, shape in enumerate(shapes):
        sizes = [
            each.size * Fraction(shapes[0][axis] or 1, shape[axis] or 1)
            for axis, each in zip(order, spacings, strict=True)
        ]
        placed = zip(names, sizes, spacings, strict=True)
        offsets = [metadata.origin.get(name, 0) + (size - full.size) / 2 for name, size, full in placed]
        steps = [
            {"type": kind, kind: list(map(float, each))} for kind, each in (("scale", sizes), ("translation", offsets))
        ]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    axes = [
        {"name": stored_name(name)}
        | ({"type": _TYPES[name]} if name in _TYPES else {})
        | ({"unit": _UNITS.get(symbol_of(unit), unit)} if unit else {})
        for name, (_, unit) in zip(names, spacings, strict=True)
    ]
    image = {"axes": axes, "datasets": datasets} | ({"name": metadata.ome["Name"]} if "Name" in metadata.ome else {})
    attributes: dict[str, Any] = {"version": VERSION, "multiscales": [image]}
    if shown := _shown_channels(result):
        attributes["omero"] = {"channels": shown}
    if result.storage.has_labels:
        stated = next((extra.content for extra in metadata.extras if extra.key == _LABELS), b"{}")
        attributes["image-label"] = json.loads(stated) | {"version": VERSION}
    return attributes


def stored_name(axis: str) -> str:
    return "n" if axis == UNNAMED_AXIS else axis


def _shown_channels(result: Description) -> list[dict[str, Any]]:
    dtype, channels = result.dtype, result.metadata.channels
    if len(channels) != result.length("c"):
        is_rgb = result.color == "rgb" and result.channels == 3
        return [
            {"label": name, "color": color, "window": _window(dtype)} for name, color in _PRIMARIES.items() if is_rgb
        ]
    return [
        {
            "label": channel.get("Name", ""),
            "color": f"{int(channel.get('Color', -1)) % 2**32 >> 8:06X}",
            "window": _window(dtype) | json.loads(channel.get("Window", "{}")),
        }
        for channel in channels
    ]


def _window(dtype: np.dtype[Any]) -> dict[str, float]:
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 1)
    return {"min": low, "max": high, "start": low, "end": high}
