"""The physical values that a file declares: by GDAL's scale and offset, NIfTI's slope or ImageJ's calibration."""

import math
from dataclasses import replace
from functools import partial

from tiletool.commands import missing
from tiletool.errors import InputError, ignoring
from tiletool.ops.convert.physical import IMAGEJ_CURVES, TERMS, Calibration, line, measured
from tiletool.tensor import calibration
from tiletool.tensor.description import Description
from tiletool.tensor.pointwise import converted
from tiletool.tensor.sample_types import DType, as_sample
from tiletool.tensor.tensor import Tensor
from tiletool.tensor.views import with_axis_moved


def in_physical_values(source: Tensor, nodata: float | None, dtype: DType) -> Tensor:
    """Floats, in which missing samples are NaN."""
    stored = source.description
    curve, terms = _curve_of(stored)
    if "c" in stored.axes[:-1] and any(own != terms[0] for own in terms):  # A conversion tells only a last axis apart.
        place, last = stored.axes.index("c"), len(stored.axes) - 1
        return with_axis_moved(in_physical_values(with_axis_moved(source, place, last), nodata, dtype), last, place)
    terms = terms[: stored.channels]
    settings = stored.metadata.imagej if "cf" in stored.metadata.imagej else {}
    start, least = (
        settings.get(calibration.OFFSET_KEY, 0),
        0 if str(settings.get("zeroclip")).lower() == "true" else -math.inf,
    )
    with ignoring():
        metadata = calibration.with_new_values(stored.metadata)
    if "vunit" in settings:
        metadata = metadata._replace(imagej={**metadata.imagej, "vunit": settings["vunit"]})
    nodata = nodata if nodata is None or nodata != nodata else as_sample(nodata, stored.dtype)
    convert = partial(measured, curve=curve, terms=terms, start=start, least=least, nodata=nodata, dtype=dtype)
    return with_nan(
        converted(source, as_numbers(stored._replace(metadata=metadata), dtype), convert), nodata is not None
    )


def as_numbers(stored: Description, dtype: DType) -> Description:
    """For samples that no longer are levels of colour or indices."""
    color, storage = "gray" if stored.palette is not None else stored.color, stored.storage._replace(has_labels=False)
    return stored._replace(dtype=dtype, color=color, palette=None, storage=storage, white=None, is_inverted=False)


def with_nan(floats: Tensor, has_nan: bool) -> Tensor:
    """With NaN under its mask, and as its nodata if any may be missing."""
    nodata = math.nan if has_nan or floats.mask else None
    floats = missing.filled(floats, math.nan, floats.description.dtype) if floats.mask else floats
    return replace(floats, description=floats.description.with_metadata(nodata=nodata))


def _curve_of(stored: Description) -> tuple[Calibration, list[list[float]]]:
    settings, bands = stored.metadata.imagej, range(stored.length("c"))
    try:
        if "cf" not in settings:
            scales, offsets = (calibration.by_band(stored.metadata, role) for role in ("scale", "offset"))
            return line, [[float(offsets.get(band, 0)), float(scales.get(band, 1)), 0, 0, 0] for band in bands]
        terms = [float(settings.get(f"c{power}", 0)) for power in range(TERMS)]
    except ValueError as error:
        raise InputError(f"its scale, offset or calibration is damaged: {error}.") from None
    if settings["cf"] not in IMAGEJ_CURVES:
        raise InputError(f"ImageJ's calibration function {settings['cf']} is not supported. Make it 32-bit in ImageJ.")
    return IMAGEJ_CURVES[settings["cf"]], [terms for _ in bands]
