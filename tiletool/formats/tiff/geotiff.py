"""GeoTIFF: where the pixels lie on the ground, and GDAL's notes on the bands."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tiletool.tensor.georeference import Georeference

if TYPE_CHECKING:
    from tifffile import TiffPage

DECIMAL = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_SCALE, _TIE_POINTS, _MATRIX, _RPC = 33550, 33922, 34264, 50844
_KEYS, _KEY_NUMBERS, _KEY_TEXT = 34735, 34736, 34737
_GDAL_METADATA = 42112
_ASCII, _SHORT, _DOUBLE = 2, 3, 12

Tag = tuple[int, int, Any]  # code, type and value


def georeference_in(page: "TiffPage", key_text: bytes) -> Georeference | None:
    def numbers(code: int) -> tuple[Any, ...]:
        return tuple(np.ravel(page.tags.valueof(code, ())).tolist())

    tags = [numbers(code) for code in (_SCALE, _TIE_POINTS, _MATRIX, _RPC, _KEYS, _KEY_NUMBERS)]
    scale, tie_points, matrix, rpc, keys, key_numbers = tags
    if len(scale) == 1 or len(tie_points) % 6 or len(matrix) not in (0, 16) or len(rpc) not in (0, 92):
        raise ValueError("a georeferencing tag has the wrong length")
    scale = scale and (scale[0], abs(scale[1]), *scale[2:])  # GDAL takes north to be up, whatever the sign
    return Georeference(scale, tie_points, matrix, rpc, keys, key_numbers, key_text) if any(tags) else None


def tags_of(geo: Georeference) -> list[Tag]:
    numbers = {_SCALE: geo.scale, _TIE_POINTS: geo.tie_points, _MATRIX: geo.matrix, _RPC: geo.rpc}
    tags: list[Tag] = [(code, _DOUBLE, value) for code, value in numbers.items()]
    tags += [
        (_KEYS, _SHORT, geo.keys),
        (_KEY_NUMBERS, _DOUBLE, geo.key_numbers),
        (_KEY_TEXT, _ASCII, geo.key_text),
    ]
    return [tag for tag in tags if tag[2]]


def gdal_items(page: "TiffPage") -> tuple[str, ...]:
    text = page.tags.valueof(_GDAL_METADATA, "")
    return lasting(re.findall(r"<Item\b[^>]*/>|<Item\b.*?</Item>", text if isinstance(text, str) else "", re.DOTALL))


def lasting(items: Iterable[str]) -> tuple[str, ...]:
    """GDAL's metadata, without what a change of the samples outdates: cached statistics, and the mark of a palette."""
    return tuple(
        item for item in items if 'name="STATISTICS_' not in item and 'role="colorinterp">Palette<' not in item
    )


def gdal_tags(items: Sequence[str]) -> list[Tag]:
    text = "\n".join(["<GDALMetadata>", *items, "</GDALMetadata>"])
    return [(_GDAL_METADATA, _ASCII, text.encode())] if items else []


def nodata_in(text: str) -> float | None:
    """A nodata value as GDAL reads it: the number at the start of the text, in any C library's spelling, or else 0."""
    text = text.partition("\0")[0].strip().lower().replace(",", ".")
    if re.fullmatch("[-+]?[0-9]{1,20}", text):
        return int(text)  # a float cannot hold every int64
    text = re.sub(r"1\.#(qnan|snan|ind)", "nan", text).replace("1.#inf", "inf")
    number = re.match(f"[-+]?(nan|inf)|{DECIMAL}", text)
    return float(number[0]) if number else 0 if text else None
