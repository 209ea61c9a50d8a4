"""The values that ImageJ shows for samples, which depend on the samples' type.

ImageJ holds 16 bits unsigned. It adds 32,768 to signed samples as it reads them, and its display range and calibration
function are about those sums. It saves them as they are, with a function that takes 32,768 off again. To floats it
applies no function at all.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tiletool.errors import MetadataLoss, warn
from tiletool.ops.convert import levels
from tiletool.tensor.boxes import Runs
from tiletool.tensor.calibration import FUNCTION_KEYS, OFFSET_KEY, RANGE_KEYS, without
from tiletool.tensor.description import Description
from tiletool.tensor.pointwise import converted
from tiletool.tensor.tensor import Tensor

_SIGNED_OFFSET = 32768
_NO_UNIT = "Gray Value"


def as_shown(source: Tensor) -> Tensor:
    """With signed samples as int16 however they were saved, and without a function that ImageJ would ignore."""
    stored = source.description
    settings = dict(stored.metadata.imagej)
    hides_sign = stored.dtype == "uint16" and stored.color == "gray" and _line_in(settings) == (-_SIGNED_OFFSET, 1)
    if hides_sign or stored.dtype.kind == "f":
        settings = without(settings, FUNCTION_KEYS)
    if settings.get("vunit") == _NO_UNIT and "cf" not in settings:
        del settings["vunit"]
    if (hides_sign or stored.dtype == "int16") and settings.keys() & (FUNCTION_KEYS | RANGE_KEYS):
        settings[OFFSET_KEY] = _SIGNED_OFFSET
    shown = stored.with_metadata(imagej=settings)
    if not hides_sign:
        return replace(source, description=shown)
    signed = shown._replace(dtype=np.dtype(np.int16))
    return converted(source, signed, lambda samples: levels.flip_bits(samples, _SIGNED_OFFSET).view(np.int16))


def as_saved(result: Description, runs: Runs) -> tuple[Description, Runs]:
    """So that ImageJ shows the input's values in the result's type."""
    settings = dict(result.metadata.imagej)
    offset = settings.pop(OFFSET_KEY, 0) - (_SIGNED_OFFSET if result.dtype == "int16" else 0)
    is_float, line = result.dtype.kind == "f", _line_in(settings)
    settings = _with_ranges(settings, lambda end: end - offset)
    if "cf" not in settings or not (offset or is_float):
        return result.with_metadata(imagej=settings), runs
    if line is None or (is_float and result.metadata.nodata is not None):
        warn(
            f"not kept with {result.dtype} samples: ImageJ's calibration function. The result holds raw values.",
            MetadataLoss,
        )
        return result.with_metadata(imagej=without(settings, FUNCTION_KEYS | {"vunit"})), runs
    intercept, slope = line[0] + line[1] * offset, line[1]
    if not is_float:
        return result.with_metadata(imagej=settings | {"c0": intercept}), runs
    warn("ImageJ applies no calibration function to floats, so the result holds the calibrated values themselves.")
    settings = _with_ranges(without(settings, FUNCTION_KEYS), lambda end: intercept + slope * end)
    calibrated = (levels.on_line(run, intercept, slope) for run in runs)
    return result.with_metadata(imagej=settings if slope > 0 else without(settings, RANGE_KEYS)), calibrated


def _line_in(settings: Mapping[str, Any]) -> tuple[float, float] | None:
    """The function's intercept and slope, if it is a straight line."""
    intercept, slope = settings.get("c0"), settings.get("c1")
    if settings.get("cf") != 0 or settings.get("zeroclip") == "true":
        return None
    return (intercept, slope) if isinstance(intercept, int | float) and isinstance(slope, int | float) else None


def _with_ranges(settings: dict[str, Any], move: Callable[[float], float]) -> dict[str, Any]:
    ends = {key: move(settings[key]) for key in ("min", "max") if isinstance(settings.get(key), int | float)}
    return settings | ends | ({"Ranges": tuple(map(move, settings["Ranges"]))} if "Ranges" in settings else {})
