"""A raster as GDAL sees it: with the mask, nodata and georeferencing that its sidecars and GDAL's own items give."""

import contextlib
import html
import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.sidecars import CAMERAS, MAPINFO, MASK, NOTES
from tiletool.formats.tiff import geotiff
from tiletool.ops.convert import masking
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description
from tiletool.tensor.georeference import Georeference, Transform, shifted
from tiletool.tensor.pointwise import converted, with_channels
from tiletool.tensor.sample_types import can_hold
from tiletool.tensor.tensor import Tensor

_ROLES = {"Description": "description", "Offset": "offset", "Scale": "scale", "UnitType": "unittype"}
_NOT_KEPT = {"CategoryNames": "the classes' names", "GDALRasterAttributeTable": "the attribute table"}
_DERIVED_DOMAINS = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "Esri", "RPC")
_NODATA_COLOR = re.compile(r'<Item name="NODATA_VALUES"[^>]*>([^<]*)')
_MASK_FLAGS = re.compile(r'<Item name="INTERNAL_MASK_FLAGS_[0-9]+"[^>]*>([0-9]+)')
_ALL_VALID, _SHARED = 1, 2
# The terms of a rational polynomial camera, in the order of GeoTIFF's tag, and how many numbers each has.
_CAMERA_TERMS = {
    **dict.fromkeys(("errbias", "errrand", "lineoff", "sampoff", "latoff", "longoff", "heightoff"), 1),
    **dict.fromkeys(("linescale", "sampscale", "latscale", "longscale", "heightscale"), 1),
    **dict.fromkeys(("linenumcoef", "linedencoef", "sampnumcoef", "sampdencoef"), 20),
}


def with_sidecars(source: Tensor, sidecars: Sequence[str], read_tiff: Callable[[str], Tensor]) -> Tensor:
    """As in GDAL, the notes outrank the file's own tags, and those a world file or a mask beside it."""
    notes, masks, cameras = (
        [path for path in sidecars if path.lower().endswith(end)] for end in (NOTES, MASK, CAMERAS)
    )
    worlds = [path for path in sidecars if path not in (*notes, *masks, *cameras)]
    geo = source.description.metadata.geo or Georeference()
    if worlds and not geo.transform and not geo.tie_points:
        with _blaming(worlds[0]):
            source = _with_metadata(source, geo=(geo := geo.with_transform(_world_transform(worlds[0]))))
    if cameras:
        with _blaming(cameras[0]):
            source = _with_metadata(source, geo=replace(geo, rpc=_camera(Path(cameras[0]).read_text("latin-1"))))
    for path in notes:
        with _blaming(path):
            source = _with_notes(source, ElementTree.parse(path).getroot())
    if (stored := source.description).storage.clear_color and stored.metadata.geo and "t" not in stored.axes:
        source = _with_clear_color_as_nodata(source, stored.storage.clear_color)
    return source if not masks else _with_mask_file(source, masks[0], read_tiff)


def with_nodata_color(source: Tensor) -> Tensor:
    """GDAL's `NODATA_VALUES` as a mask, which is then what the output says."""
    stored = source.description
    found = next(filter(None, map(_NODATA_COLOR.match, stored.metadata.gdal)), None)
    if found is None:
        return source
    source = _with_metadata(source, gdal=tuple(item for item in stored.metadata.gdal if item != found.string))
    color = [geotiff.nodata_in(word) or 0 for word in found[1].split()]
    if source.mask or len(color) != stored.channels or not all(can_hold(stored.dtype, part) for part in color):
        return source
    return with_computed_mask(source, 1, partial(masking.mask_by_color, color=color))


def with_computed_mask(source: Tensor, bands: int, compute: Callable[[Samples], Samples]) -> Tensor:
    mask = with_channels(source.description, bands, dtype=np.dtype(np.bool_))
    return replace(source, mask=lambda: converted(replace(source, shrinks=()), mask, compute))


def without_alpha(source: Tensor) -> Tensor:
    """For an alpha that is the last band, and only marks missing samples."""
    bands = source.description.channels - 1
    items = tuple(item for item in source.description.metadata.gdal if f'sample="{bands}"' not in item)
    colors = with_channels(_with_metadata(source, gdal=items).description, bands, alpha="none")
    return converted(source, colors, lambda samples: np.ascontiguousarray(samples[..., :bands]))


def _with_clear_color_as_nodata(source: Tensor, color: tuple[int, ...]) -> Tensor:
    if source.description.alpha != "none":
        source = without_alpha(replace(source, mask=None))
    if len(color) == 1:
        return _with_metadata(source, nodata=color[0])
    item = f'<Item name="NODATA_VALUES">{" ".join(map(str, color))}</Item>'
    others = (each for each in source.description.metadata.gdal if not _NODATA_COLOR.match(each))
    return _with_metadata(source, gdal=(item, *others))


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, OSError, ElementTree.ParseError, struct.error) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(
            f"{Path(path).name} belongs to it and cannot be used ({cause}). Mend that file, or move it away."
        ) from None


def _with_metadata(source: Tensor, **changes: Any) -> Tensor:
    return replace(source, description=source.description.with_metadata(**changes))


def _world_transform(path: str) -> Transform:
    """A world file places the centre of the first pixel."""
    if path.lower().endswith(MAPINFO):
        raise ValueError("it holds MapInfo's georeferencing, which `gdal_translate` can move into the file")
    numbers = [float(line.replace(",", ".")) for line in Path(path).read_text("utf-8-sig").split()[:6]]
    if len(numbers) < 6 or not all(map(math.isfinite, numbers)):
        raise ValueError("it does not hold six numbers")
    x_by_column, y_by_column, x_by_row, y_by_row, x, y = numbers
    if not (x_by_column or x_by_row) or not (y_by_column or y_by_row):
        raise ValueError("its pixels have no size")
    return shifted((x, x_by_column, x_by_row, y, y_by_column, y_by_row), -0.5)


def _camera(text: str) -> tuple[float, ...]:
    """RPCs, from entries such as `lineNumCoef = (1, 0.5);` or such as `LINE_NUM_COEFF_2: 0.5`."""
    text = text.lower().replace("_", "").replace("offset", "off").replace("coeff", "coef")
    entries = {"errbias": "-1", "errrand": "-1"} | dict(re.findall(r"(\w+)\s*[:=](\s*\([^)]*\)|[^;\n]*)", text))
    numbers: list[float] = []
    for term, count in _CAMERA_TERMS.items():
        entry = entries.get(term) or " ".join(entries.get(f"{term}{place + 1}", "") for place in range(count))
        if len(found := re.findall(geotiff.DECIMAL, entry)) != count:
            raise ValueError("its RPCs are incomplete")
        numbers += map(float, found)
    return tuple(numbers)


def _with_mask_file(source: Tensor, path: str, read_tiff: Callable[[str], Tensor]) -> Tensor:
    if source.mask is not None:
        return source
    with _blaming(path):
        mask = read_tiff(path)
    # Without these flags, GDAL does not take the file for a mask.
    flags = {int(found[1]) for found in map(_MASK_FLAGS.match, mask.description.metadata.gdal) if found}
    if not flags or flags == {_ALL_VALID}:
        return source
    stored, bands = source.description, mask.description.channels
    shape = with_channels(stored, bands).shape
    with _blaming(path):
        if mask.description.shape != shape or bands not in (1, stored.channels):
            raise ValueError(f"its shape is {mask.description.shape}, and the raster's {stored.shape}")
        if len(flags) > 1 or (bands > 1) == bool(min(flags) & _SHARED) != (stored.channels == 1):
            raise ValueError("it applies to some of the bands only")
    return replace(source, mask=lambda: mask)


def _with_notes(source: Tensor, root: Element) -> Tensor:
    stored = source.description
    bands = {int(band.get("band", "0")) - 1: band for band in root.iterfind("PAMRasterBand")}
    bands = {number: band for number, band in bands.items() if 0 <= number < stored.channels}
    for tag, name in _NOT_KEPT.items():
        if any(band.find(tag) is not None for band in bands.values()):
            warn(f"not kept: {name}.", MetadataLoss)
    items = {item.partition(">")[0]: item for item in (*stored.metadata.gdal, *_items(root, bands))}
    source = _with_metadata(source, geo=_georeference(stored.metadata.geo, root), gdal=geotiff.lasting(items.values()))
    if 0 in bands and (entries := bands[0].findall("ColorTable/Entry")) and stored.channels == 1:
        source = replace(source, description=_with_palette(source.description, entries))
    values = [_nodata(bands.get(number), stored) for number in range(stored.channels)]
    if len(set(map(repr, values))) == 1:
        return _with_metadata(source, nodata=values[0])
    held = [value if value is not None and can_hold(stored.dtype, value) else None for value in values]
    source = _with_metadata(source, nodata=None)
    if source.mask is not None:
        raise ValueError("it gives the bands different nodata values, and the raster has a mask too")
    return with_computed_mask(source, stored.channels, partial(masking.mask_by_band, values=held))


def _nodata(band: Element | None, stored: Description) -> float | None:
    found = None if band is None else band.find("NoDataValue")
    if found is None:
        value = stored.metadata.nodata
    elif exact := found.get("le_hex_equiv"):
        (value,) = struct.unpack("<d", bytes.fromhex(exact))
    else:
        value = geotiff.nodata_in(found.text or "")
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _items(root: Element, bands: dict[int, Element]) -> Iterator[str]:
    """The notes as GDAL would store them in a TIFF."""

    def item(text: str, **attributes: object) -> str:
        element = Element("Item", {key: str(value) for key, value in attributes.items() if value not in (None, "")})
        element.text = html.escape(text, quote=False)  # GDAL escapes it twice
        return ElementTree.tostring(element, "unicode", short_empty_elements=False)

    for number, holder in ((None, root), *bands.items()):
        for group in holder.iterfind("Metadata"):
            for entry in group.iterfind("MDI") if group.get("domain") not in _DERIVED_DOMAINS else ():
                if entry.get("key") != "AREA_OR_POINT":
                    yield item(entry.text or "", name=entry.get("key"), sample=number, domain=group.get("domain"))
        for tag, role in _ROLES.items() if number is not None else ():
            if text := holder.findtext(tag):
                yield item(text, name=role.upper(), sample=number, role=role)


def _with_palette(stored: Description, entries: list[Element]) -> Description:
    if stored.dtype.kind != "u" or len(entries) > 256 ** min(stored.dtype.itemsize, 2):
        raise ValueError(f"its colour table does not fit samples of {stored.dtype}")
    colors = bytes(int(entry.get(part, "0")) for entry in entries for part in ("c1", "c2", "c3"))
    palette = np.frombuffer(colors, np.uint8).reshape(-1, 3) * np.uint16(257)
    return stored._replace(color="palette", palette=palette, white=None, is_inverted=False)


def _georeference(stored: Georeference | None, root: Element) -> Georeference | None:
    geo, points, esri = stored or Georeference(), root.find("GCPList"), root.find("Metadata/GeodataXform")
    system = root.findtext("SRS")
    if transform := root.findtext("GeoTransform"):
        geo = geo.with_transform([float(number) for number in transform.split(",")])
    elif points is not None and len(points):
        keys = ("Pixel", "Line", "X", "Y", "Z")
        geo = geo.with_control_points([[float(point.get(key, "0")) for key in keys] for point in points])
        system = points.get("Projection")
    elif esri is not None and esri.find("SourceGCPs") is not None:
        raise ValueError("it holds ArcGIS's control points, which `gdal_translate` can move into the file")
    if not geo.rpc and (entries := root.findall("Metadata[@domain='RPC']/MDI")):
        geo = replace(geo, rpc=_camera("".join(f"{entry.get('key')}=({entry.text})" for entry in entries)))
    if system := system or (esri is not None and esri.findtext("SpatialReference/WKT")) or "":
        geo = geo.with_system(system)
    return geo if geo != Georeference() else None
