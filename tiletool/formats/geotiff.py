"""GeoTIFF: where the pixels lie on the ground, and GDAL's notes on the bands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np
from tifffile import DATATYPE, TiffPage

from tiletool.formats.description import Spacing
from tiletool.ops.sampling import Sampling

_SCALE, _TIE_POINTS, _MATRIX, _RPC = 33550, 33922, 34264, 50844
_KEYS, _KEY_NUMBERS, _KEY_TEXT = 34735, 34736, 34737
_GDAL_METADATA = 42112
_MODEL_TYPE_KEY, _RASTER_TYPE_KEY, _LINEAR_UNIT_KEY = 1024, 1025, 3076
_GEOGRAPHIC, _PIXEL_IS_POINT = 2, 2
_LINEAR_UNITS = {9001: "m", 9002: "ft", 9003: "US ft"}
# Where a rational polynomial camera keeps the offset and the scale of its rows, then of its columns.
_RPC_PLACES = ((2, 7), (3, 8))

Tag = tuple[int, int, Any]  # code, type and value


@dataclass(frozen=True)
class Georeference:
    """The tags as stored. One that is absent is empty."""

    scale: tuple[float, ...]
    tie_points: tuple[float, ...]  # column, row, height, then x, y and z on the ground, for each
    matrix: tuple[float, ...]
    rpc: tuple[float, ...]
    keys: tuple[int, ...]  # with the next two, the coordinate system
    key_numbers: tuple[float, ...]
    key_text: bytes

    @classmethod
    def of(cls, page: TiffPage, key_text: bytes) -> Self | None:
        def numbers(code: int) -> tuple[Any, ...]:
            return tuple(np.ravel(page.tags.valueof(code, ())).tolist())

        tags = [numbers(code) for code in (_SCALE, _TIE_POINTS, _MATRIX, _RPC, _KEYS, _KEY_NUMBERS)]
        scale, tie_points, matrix, rpc, keys, key_numbers = tags
        if len(scale) == 1 or len(tie_points) % 6 or len(matrix) not in (0, 16) or len(rpc) not in (0, 92):
            raise ValueError("a georeferencing tag has the wrong length")
        return cls(scale, tie_points, matrix, rpc, keys, key_numbers, key_text) if any(tags) else None

    def tags(self) -> list[Tag]:
        numbers = {_SCALE: self.scale, _TIE_POINTS: self.tie_points, _MATRIX: self.matrix, _RPC: self.rpc}
        tags: list[Tag] = [(code, DATATYPE.DOUBLE, value) for code, value in numbers.items()]
        tags += [
            (_KEYS, DATATYPE.SHORT, self.keys),
            (_KEY_NUMBERS, DATATYPE.DOUBLE, self.key_numbers),
            (_KEY_TEXT, DATATYPE.ASCII, self.key_text),
        ]
        return [tag for tag in tags if tag[2]]

    def spacing(self) -> dict[str, Spacing]:
        """The size of a pixel. Control points alone give none."""
        if self.scale:
            sizes = [abs(self.scale[1]), abs(self.scale[0])]
        elif self.matrix:
            sizes = [float(np.hypot(self.matrix[column], self.matrix[4 + column])) for column in (1, 0)]
        else:
            return {}
        is_geographic = self._key(_MODEL_TYPE_KEY) == _GEOGRAPHIC
        unit = "degree" if is_geographic else _LINEAR_UNITS.get(self._key(_LINEAR_UNIT_KEY), "")
        named = zip("yx", sizes, strict=True)
        return {axis: Spacing(Fraction(repr(size)), unit) for axis, size in named if 0 < size < np.inf}

    def moved(self, y: Sampling, x: Sampling) -> Self:
        """The same ground under a new grid."""
        is_point = self._key(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT
        (x_step, x_shift), (y_step, y_shift) = _line(x, is_point), _line(y, is_point)
        points = np.reshape(self.tie_points, (-1, 6)).astype(float)
        if self.scale and len(points) == 1:  # kept at the first pixel, where simple readers assume it is
            column, row = points[0, :2]
            points[0, 3:5] += (x_shift - column) * self.scale[0], (row - y_shift) * self.scale[1]
            points[0, :2] = 0
        else:
            points[:, :2] = (points[:, :2] - (x_shift, y_shift)) / (x_step, y_step)
        to_old = [[x_step, 0, 0, x_shift], [0, y_step, 0, y_shift], [0, 0, 1, 0], [0, 0, 0, 1]]
        rpc = list(self.rpc)
        for (offset, scale), sampling in zip(_RPC_PLACES if rpc else (), (y, x), strict=False):
            step, shift = _line(sampling, counts_centres=True)
            rpc[offset], rpc[scale] = (rpc[offset] - shift) / step, rpc[scale] / step
        return replace(
            self,
            scale=self.scale and (self.scale[0] * x_step, self.scale[1] * y_step, *self.scale[2:]),
            tie_points=tuple(points.ravel().tolist()),
            matrix=self.matrix and tuple((np.reshape(self.matrix, (4, 4)) @ to_old).ravel().tolist()),
            rpc=tuple(rpc),
        )

    def _key(self, key: int) -> int:
        """The value of a key that holds one code, or 0."""
        return dict(zip(self.keys[4::4], self.keys[7::4], strict=False)).get(key, 0)


def _line(sampling: Sampling, counts_centres: bool) -> tuple[float, float]:
    """`step` and `shift` in `old = new * step + shift`, for coordinates whose 0 is a pixel's edge or its centre."""
    return float(sampling.step), float(sampling.start + (sampling.step - 1) / 2 * counts_centres)


def gdal_items(page: TiffPage) -> tuple[str, ...]:
    """GDAL's metadata, without what a change of the samples outdates: cached statistics, and the mark of a palette."""
    text = page.tags.valueof(_GDAL_METADATA, "")
    items = re.findall(r"<Item\b[^>]*/>|<Item\b.*?</Item>", text if isinstance(text, str) else "", re.DOTALL)
    return tuple(
        item for item in items if 'name="STATISTICS_' not in item and 'role="colorinterp">Palette<' not in item
    )


def gdal_tags(items: Sequence[str]) -> list[Tag]:
    text = "\n".join(["<GDALMetadata>", *items, "</GDALMetadata>"])
    return [(_GDAL_METADATA, DATATYPE.ASCII, text.encode())] if items else []


def nodata_in(text: str) -> float | None:
    """A nodata value as GDAL reads it: the number at the start of the text, in any C library's spelling, or else 0."""
    text = text.partition("\0")[0].strip().lower().replace(",", ".")
    if re.fullmatch("[-+]?[0-9]{1,20}", text):
        return int(text)  # a float cannot hold every int64
    text = re.sub(r"1\.#(qnan|snan|ind)", "nan", text).replace("1.#inf", "inf")
    number = re.match(r"[-+]?(nan|inf|([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?)", text)
    return float(number[0]) if number else 0 if text else None
