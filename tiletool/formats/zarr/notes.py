"""Our own attribute, for what neither Zarr nor OME-Zarr has a place for."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any, get_args

from tiletool.tensor.description import COLOR_CHANNELS, Description
from tiletool.tensor.sampling import Alpha
from tiletool.tensor.tensor import Tensor
from tiletool.tensor.units import Spacing

KEY = "tiletool"


def attributes_of(result: Description, is_ome: bool) -> dict[str, Any]:
    metadata, nodata = result.metadata, result.metadata.nodata
    notes: dict[str, Any] = {"labels": result.holds_labels and result.dtype != bool, "gdal": metadata.gdal}
    if result.color in ("rgb", "cmyk") or result.alpha != "none":
        notes["color"] = {"model": result.color, "alpha": result.alpha, "alpha_band": result.alpha_band}
    if not is_ome:
        spacing = metadata.spacing.items()
        notes["spacing"] = {
            axis: (float(size), unit, float(metadata.origin.get(axis, 0))) for axis, (size, unit) in spacing
        }
        notes |= {"channels": metadata.channels, "image": metadata.ome}
    notes = {key: value for key, value in notes.items() if value}
    if nodata is not None:
        notes["nodata"] = nodata if math.isfinite(nodata) else str(nodata)
    return {KEY: notes} if notes else {}


def applied(notes: dict[str, Any], tensor: Tensor) -> Tensor:
    stored, nodata = tensor.description, notes.get("nodata", tensor.description.metadata.nodata)
    placed = {axis: each for axis, each in notes.get("spacing", {}).items() if axis in stored.axes}
    metadata = stored.metadata._replace(
        nodata=nodata if isinstance(nodata, int | None) else float(nodata),
        gdal=tuple(map(str, notes.get("gdal", ()))),
        spacing={axis: Spacing(Fraction(repr(size)), unit) for axis, (size, unit, _) in placed.items()}
        or stored.metadata.spacing,
        origin={axis: Fraction(repr(at)) for axis, (_, _, at) in placed.items()} or stored.metadata.origin,
        channels=tuple(map(dict, notes.get("channels", stored.metadata.channels))),
        ome=dict(notes.get("image", stored.metadata.ome)),
    )
    storage = stored.storage._replace(has_labels=stored.storage.has_labels or bool(notes.get("labels")))
    tensor = tensor.redescribed(metadata=metadata, storage=storage)
    if not (color := notes.get("color")) or stored.length("c") < COLOR_CHANNELS[color["model"]]:
        return tensor
    if color["alpha"] not in get_args(Alpha):
        raise ValueError(f"there is no alpha called {color['alpha']}")
    # A colour's channels come last, though OME-Zarr stores them first.
    order = tuple(sorted(range(len(stored.axes)), key=lambda axis: stored.axes[axis] == "c"))

    def ordered(values: Any) -> Any:
        return tuple(values[axis] for axis in order)

    return replace(tensor, order=order).redescribed(
        shape=ordered(stored.shape),
        axes="".join(ordered(stored.axes)),
        color=color["model"],
        alpha=color["alpha"],
        alpha_band=int(color["alpha_band"]),
        metadata=metadata._replace(channels=()) if color["model"] == "rgb" else metadata,
        storage=storage._replace(chunk=ordered(storage.chunk), levels=tuple(map(ordered, storage.levels))),
    )
