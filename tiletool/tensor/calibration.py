"""Keeping a stack's and a map's metadata true when its axes are turned, resampled or reduced."""

import itertools
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from tiletool.errors import MetadataLoss, warn
from tiletool.tensor.description import Description, Metadata, Timing
from tiletool.tensor.orientation import Orientation
from tiletool.tensor.sampling import Sampling
from tiletool.tensor.units import Spacing

# Of ImageJ's settings: the function from a sample to a measurement, and the display range.
FUNCTION_KEYS = frozenset({"cf", "zeroclip", *(f"c{power}" for power in range(5))})
RANGE_KEYS = frozenset({"min", "max", "Ranges"})
OFFSET_KEY = "Offset"  # ours: what to add to a sample to get the number that the range and the function are about
VALUE_KEYS = FUNCTION_KEYS | RANGE_KEYS | {"vunit", OFFSET_KEY}
_IMAGEJ_BY_CHANNEL = frozenset({"LUTs", "Colormap", "Ranges", "mode"})


def is_calibrated(metadata: Metadata) -> bool:
    """Whether anything here depends on the axes."""
    return any((metadata.spacing, metadata.channels, metadata.geo, metadata.gdal, metadata.imagej, metadata.timing))


def spacing_of(description: Description) -> dict[str, Spacing]:
    """The spacing of each axis that has one."""
    metadata = description.metadata
    known = {**(metadata.geo.spacing() if metadata.geo else {}), **metadata.spacing}
    return {axis: known[axis] for axis in description.axes if axis in known}


def by_band(metadata: Metadata, role: str) -> dict[int, str]:
    """The text of each band's item of GDAL's that has this role, such as "scale"."""
    found = (re.search(r'sample="([0-9]+)"[^>]*>([^<]*)', item) for item in metadata.gdal if f'role="{role}"' in item)
    return {int(match[1]): match[2] for match in found if match}


def channel_names(description: Description) -> list[str]:
    """From OME, ImageJ or GDAL. One that has none is empty."""
    metadata, bands = description.metadata, by_band(description.metadata, "description")
    named = [channel.get("Name", "") for channel in metadata.channels]
    if named or not bands:
        return named
    import html

    return [html.unescape(bands.get(band, "")) for band in range(description.length("c"))]


def value_terms(description: Description) -> list[str]:
    """The numbers that turn a sample into a measurement, as text. Empty if it is one already."""
    metadata = description.metadata
    terms = [
        f"{role} {value:.9g}" + (f" in band {band + 1}" if description.length("c") > 1 else "")
        for role, usual in (("scale", 1), ("offset", 0))
        for band, text in by_band(metadata, role).items()
        if re.fullmatch(r"[-+]?[0-9]+\.?[0-9]*([eE][-+]?[0-9]+)?", text) and (value := float(text)) != usual
    ]
    terms += [f"{key}={metadata.imagej[key]}" for key in ("cf", "c0", "c1", "c2", "c3", "c4") if key in metadata.imagej]
    return terms


def renamed(metadata: Metadata, names: Mapping[str, str]) -> Metadata:
    """For axes that take new names, given by their old ones."""
    spacing = {}
    for old, new in names.items():
        if old not in metadata.spacing:
            continue
        if old == new or {old, new}.isdisjoint("tc"):
            spacing[new] = metadata.spacing[old]
        else:
            warn(f"not kept: the spacing of {old}, which does not apply to {new}.", MetadataLoss)
    if metadata.geo and (names.get("y"), names.get("x")) != ("y", "x"):
        warn("not kept: georeferencing, since y and x are renamed.", MetadataLoss)
        metadata = metadata._replace(geo=None)
    if names.get("c") != ("c" if "c" in names.values() else None):
        metadata = without_channels(metadata)
    if metadata.scanner and any(old != new and {old, new} & set("zyx") for old, new in names.items()):
        warn("not kept: the place in the scanner, since its axes are renamed.", MetadataLoss)
        metadata = metadata._replace(scanner=None)
    origin = {names.get(axis, axis): at for axis, at in metadata.origin.items()}
    return metadata._replace(
        spacing=spacing,
        origin={axis: at for axis, at in origin.items() if axis in spacing or metadata.scanner},
    )


def turned(metadata: Metadata, orientation: Orientation) -> Metadata:
    if not orientation.is_transposed or not metadata.spacing:
        return metadata
    swap = {"x": "y", "y": "x"}
    return metadata._replace(spacing={swap.get(axis, axis): value for axis, value in metadata.spacing.items()})


def recentred(metadata: Metadata, changes: Mapping[str, Sampling | None]) -> Metadata:
    """With the origins that these grids give. An axis that is then removed keeps its own, which places the rest."""
    origin = dict(metadata.origin)
    for axis, sampling in changes.items():
        if sampling and axis in metadata.spacing and (shift := sampling.start + (sampling.step - 1) / 2):
            origin[axis] = origin.get(axis, 0) + shift * metadata.spacing[axis].size
    return metadata._replace(origin=origin)


def regridded(metadata: Metadata, changes: Mapping[str, Sampling | None], bands: int) -> Metadata:
    """`changes` has the new grid of each axis that changes, or None for one that goes. `bands` is the old count."""
    metadata = recentred(metadata, changes)
    spacing, settings, geo = dict(metadata.spacing), dict(metadata.imagej), metadata.geo
    for axis, sampling in changes.items():
        origin = f"{axis}origin"
        if sampling is None:
            spacing.pop(axis, None)
            settings.pop(origin, None)
            continue
        if axis in spacing:
            spacing[axis] = spacing[axis]._replace(size=spacing[axis].size * sampling.step)
        # ImageJ leaves out an origin of 0, which counts once another is set.
        is_zero = axis in "xyz" and sampling.start and metadata.imagej.keys() & {"xorigin", "yorigin", "zorigin"}
        if isinstance(before := settings.get(origin, 0 if is_zero else None), int | float):
            settings[origin] = float((before - sampling.start) / sampling.step)
    if changes.keys() - {"y", "x"} and settings.pop("Labels", None):
        warn("not kept: ImageJ's labels of the planes.", MetadataLoss)
    if geo:
        y, x = (changes.get(axis, Sampling.spanning(1, 1)) for axis in "yx")
        geo = geo.moved(y, x) if y and x else None
        if geo is None:
            warn(
                "not kept: georeferencing, which needs y and x. --keepdims keeps it, as does a slice such as y=3:4.",
                MetadataLoss,
            )
    timing = metadata.timing
    if timing and "t" in changes:
        timing = _retimed(timing, changes["t"])
    metadata = metadata._replace(spacing=spacing, imagej=settings, geo=geo, timing=timing)
    if "c" not in changes:
        return metadata
    shared = _shared_roles(metadata, bands)
    items = [item for item in metadata.gdal if any(f'role="{role}"' in item for role in shared)]
    metadata = without_channels(metadata._replace(gdal=tuple(item for item in metadata.gdal if item not in items)))
    first, count = [item for item in items if 'sample="0"' in item], changes["c"].count if changes["c"] else 1
    kept = (item.replace('sample="0"', f'sample="{band}"') for band in range(count) for item in first)
    return metadata._replace(gdal=(*metadata.gdal, *kept))


def _shared_roles(metadata: Metadata, bands: int) -> tuple[str, ...]:
    """The roles that turn a sample into a measurement, if every band has the same for all of them."""
    roles = ("scale", "offset", "unittype")
    by_role = [by_band(metadata, role) for role in roles]
    return roles if all(len({texts.get(band) for band in range(bands)}) == 1 for texts in by_role) else ()


def warn_of_mixed_scales(stored: Description) -> None:
    """For an operation that takes the bands together."""
    if value_terms(stored) and not _shared_roles(stored.metadata, stored.length("c")):
        warn("the bands differ in scale, offset or unit, and their raw samples are mixed. Convert them to one scale.")


def _retimed(timing: Timing, sampling: Sampling | None) -> Timing | None:
    """Each new frame lasts as long as the old ones that it covers. A lone frame has no timing."""
    if sampling is None or sampling.count == 1:
        return None
    starts = list(itertools.accumulate(timing.durations, initial=Fraction(0)))

    def time_at(position: Fraction) -> Fraction:
        frame = min(max(int(position), 0), len(timing.durations) - 1)
        return starts[frame] + (position - frame) * timing.durations[frame]

    edges = [time_at(sampling.start + index * sampling.step) for index in range(sampling.count + 1)]
    return timing._replace(durations=tuple(end - start for start, end in itertools.pairwise(edges)))


def with_new_values(metadata: Metadata) -> Metadata:
    """For samples that are no longer on the input's scale, such as sums and indices."""
    gdal = tuple(item for item in metadata.gdal if not any(f'role="{role}"' in item for role in ("scale", "offset")))
    if gdal != metadata.gdal or "cf" in metadata.imagej:
        warn("not kept: the conversion from samples to measurements, which does not hold for the result.", MetadataLoss)
    return metadata._replace(
        icc=b"",
        gdal=gdal,
        imagej=without(metadata.imagej, VALUE_KEYS),
    )


def with_channels_picked(metadata: Metadata, picked: Sequence[int]) -> Metadata:
    """Each channel's name and settings follow it."""
    settings = without(metadata.imagej, frozenset({"mode"} if len(picked) == 1 else ()))
    if len(tables := settings.pop("LUTs", ())) > max(picked):
        settings["LUTs"] = [tables[channel] for channel in picked]
    if len(ends := settings.pop("Ranges", ())) > 2 * max(picked) + 1:
        settings["Ranges"] = tuple(end for channel in picked for end in ends[2 * channel : 2 * channel + 2])
    gdal = [item for item in metadata.gdal if " sample=" not in item]
    for new, old in enumerate(picked):
        gdal += _items_of_band(metadata, old, new)
    channels = tuple(metadata.channels[channel] for channel in picked) if len(metadata.channels) > max(picked) else ()
    return metadata._replace(channels=channels, gdal=tuple(gdal), imagej=settings)


def with_channels_joined(metadata: Metadata, bands: Sequence[Metadata]) -> Metadata:
    """Each of `bands` is that of one channel, which keeps its name and settings."""
    gdal = [item for item in metadata.gdal if " sample=" not in item]
    for number, band in enumerate(bands):
        gdal += _items_of_band(band, 0, number)
    channels = tuple(band.channels[0] if band.channels else {} for band in bands)
    imagej = without(metadata.imagej, _IMAGEJ_BY_CHANNEL)
    return metadata._replace(gdal=tuple(gdal), channels=channels if any(channels) else (), imagej=imagej)


def _items_of_band(metadata: Metadata, old: int, new: int) -> list[str]:
    """GDAL's items for one band, under its new number. Its colour role does not come along."""
    own = (item for item in metadata.gdal if f' sample="{old}"' in item and 'role="colorinterp"' not in item)
    return [item.replace(f' sample="{old}"', f' sample="{new}"', 1) for item in own]


def without_channels(metadata: Metadata) -> Metadata:
    gdal = tuple(item for item in metadata.gdal if " sample=" not in item)
    if metadata.channels or any('role="colorinterp"' not in item for item in set(metadata.gdal) - set(gdal)):
        warn("not kept: the channels' names and settings, since the c axis changes.", MetadataLoss)
    return metadata._replace(channels=(), gdal=gdal, imagej=without(metadata.imagej, _IMAGEJ_BY_CHANNEL))


def without(settings: Mapping[str, Any], keys: frozenset[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in keys}
