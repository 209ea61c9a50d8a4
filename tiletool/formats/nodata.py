"""A result's nodata value as each format says it: by a tag, a transparent colour, alpha or NaN."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tiletool.errors import InputError
from tiletool.formats.registry import GIF, PNG, TIFF, Format
from tiletool.ops.convert import masking
from tiletool.ops.convert.color import with_opaque_alpha
from tiletool.runtime.temporary import CHUNK
from tiletool.tensor.boxes import Runs, Samples
from tiletool.tensor.description import Description
from tiletool.tensor.sample_types import as_stored, can_hold, is_float
from tiletool.tensor.tensor import Tensor


def with_missing_marked(runs: Runs, result: Description, target: Format) -> tuple[Runs, Description]:
    """What `target`'s writer is to store. A picture is a single run."""
    nodata, untagged = result.metadata.nodata, result.with_metadata(nodata=None)
    if nodata is not None and (math.isnan(nodata) or not can_hold(result.dtype, nodata)):
        nodata = None  # which needs no mark
    if result.palette is not None and target in (TIFF, PNG, GIF):
        return runs, _with_one_clear_entry(result, nodata, target)
    if target.has_nodata:
        return runs, result
    if nodata is None:
        return runs, untagged
    if not target.picture_types:
        return _in_array(runs, nodata, target), untagged
    if target is PNG and result.channels in (1, 3) and nodata <= (result.white or nodata):
        return runs, result  # whose writer makes it the transparent colour
    return _in_picture(next(iter(runs)), untagged, nodata, target)


def _with_one_clear_entry(result: Description, nodata: float | None, target: Format) -> Description:
    """To GDAL, a palette's one transparent entry and its nodata value are the same thing."""
    assert result.palette is not None
    clear = np.flatnonzero(result.palette[:, 3:] == 0).tolist()
    if nodata is not None and clear not in ([], [nodata]) and target is not PNG:
        raise InputError(
            f"{target.name} cannot mark both the missing index {nodata:g} and the transparent index {clear[0]}. "
            "Use --format png, or --nodata none."
        )
    if target is TIFF:
        return result.with_metadata(nodata=clear[0]) if clear else result
    if nodata is None:
        return result.with_metadata(nodata=None)
    palette = np.tile(np.array([0, 0, 0, 0xFFFF], np.uint16), (max(len(result.palette), int(nodata) + 1), 1))
    palette[: len(result.palette), : result.palette.shape[1]] = result.palette
    palette[int(nodata), 3] = 0
    return result.with_metadata(nodata=None)._replace(palette=palette)


def _in_array(runs: Runs, nodata: float, target: Format) -> Iterator[Samples]:
    for part in (run.reshape(-1, 1)[start : start + CHUNK] for run in runs for start in range(0, run.size, CHUNK)):
        stored = as_stored(part)
        if (is_valid := masking.mask_by_band(stored, [_as_stored(nodata, part)])).all():
            yield part
        elif is_float(part.dtype):
            yield masking.fill(stored, is_valid, _as_stored(math.nan, part), stored.dtype).view(part.dtype)
        else:
            raise _refusal(target, nodata, "--format tif, or --dtype float32, in which they are NaN")


def _as_stored(value: float, among: Samples) -> Any:
    return as_stored(np.array(value, among.dtype)).item()


def _in_picture(samples: Samples, result: Description, nodata: float, target: Format) -> tuple[Runs, Description]:
    """As in GDAL's PNG, a pixel is missing only if all its bands are."""
    is_valid = masking.mask_by_color(samples.reshape(-1, result.channels), [nodata] * result.channels)
    if is_valid.all():
        return [samples], result
    if not target.has_alpha or result.color == "palette" or result.white or result.dtype.kind != "u":
        raise _refusal(target, nodata, "--format tif or png")
    picture = Tensor.whole(result, lambda _shrink: samples.reshape(result.shape))
    if result.channels in (1, 3):
        picture = with_opaque_alpha(picture)
    pixels = picture.samples().reshape(len(is_valid), -1)
    return [masking.fill(pixels, is_valid, 0, result.dtype)], picture.description


def _refusal(target: Format, nodata: float, way_out: str) -> InputError:
    return InputError(
        f"some samples are missing, and {target.name} cannot mark them. Use {way_out}. "
        f"Or write them as plain values with --nodata {nodata:.17g}, or count them as valid with --nodata none."
    )
