"""Where a map's pixels lie on the ground, in GeoTIFF's terms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np

from tiletool.tensor.sampling import Sampling
from tiletool.tensor.units import Spacing

_KEY_TEXT = 34737  # the tag in which a key's text lies
_MODEL_TYPE_KEY, _RASTER_TYPE_KEY, _LINEAR_UNIT_KEY = 1024, 1025, 3076
_GEOGRAPHIC_CODE_KEY, _PROJECTED_CODE_KEY, _PROJECTED_TEXT_KEY = 2048, 3072, 3073
_PROJECTED, _GEOGRAPHIC, _USER_DEFINED = 1, 2, 32767
_PIXEL_IS_AREA, _PIXEL_IS_POINT = 1, 2
# After these words, GDAL and ArcGIS read a whole coordinate system from a key's text, up to this length.
_TEXT_PREFIX, _LONGEST_TEXT = "ESRI PE String = ", 2399
_METRE = 9001
_LINEAR_UNITS = {_METRE: "m", 9002: "ft", 9003: "US ft"}
# Runs of EPSG's projected systems that are all in metres: UTM, Web Mercator, polar and most national grids.
_METRIC_CODES = (
    *((2137, 2154), (2315, 2866), (2995, 3079), (3168, 3358), (3366, 3403), (3761, 3989), (7692, 8032)),
    *((20064, 22293), (24600, 26722), (26891, 27260), (27391, 29333), (30339, 32000), (32180, 32663), (32700, 32766)),
)
# Where a rational polynomial camera keeps the offset and the scale of its rows, then of its columns.
_RPC_PLACES = ((2, 7), (3, 8))

Transform = Sequence[float]  # as GDAL's: x of the first corner, and by column and row; then the same for y


@dataclass(frozen=True)
class Georeference:
    """The tags as stored. One that is absent is empty."""

    scale: tuple[float, ...] = ()
    tie_points: tuple[float, ...] = ()  # column, row, height, then x, y and z on the ground, for each
    matrix: tuple[float, ...] = ()
    rpc: tuple[float, ...] = ()
    keys: tuple[int, ...] = ()  # with the next two, the coordinate system
    key_numbers: tuple[float, ...] = ()
    key_text: bytes = b""

    def spacing(self) -> dict[str, Spacing]:
        """The size of a pixel. Control points alone give none."""
        if self.scale:
            sizes = [self.scale[1], abs(self.scale[0])]
        elif self.matrix:
            sizes = [float(np.hypot(self.matrix[column], self.matrix[4 + column])) for column in (1, 0)]
        else:
            return {}
        is_geographic = self._key(_MODEL_TYPE_KEY) == _GEOGRAPHIC or f"{_TEXT_PREFIX}GEOG".encode() in self.key_text
        is_metric = any(first <= self._key(_PROJECTED_CODE_KEY) <= last for first, last in _METRIC_CODES)
        unit = "degree" if is_geographic else _LINEAR_UNITS.get(self._key(_LINEAR_UNIT_KEY) or _METRE * is_metric, "")
        named = zip("yx", sizes, strict=True)
        return {axis: Spacing(Fraction(repr(size)), unit) for axis, size in named if 0 < size < np.inf}

    def moved(self, y: Sampling, x: Sampling) -> Self:
        """The same ground under a new grid."""
        (x_step, x_shift), (y_step, y_shift) = _line(x, self._is_point), _line(y, self._is_point)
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
            scale=self.scale and (_times(self.scale[0], x.step), _times(self.scale[1], y.step), *self.scale[2:]),
            tie_points=tuple(points.ravel().tolist()),
            matrix=self.matrix and tuple((np.reshape(self.matrix, (4, 4)) @ to_old).ravel().tolist()),
            rpc=tuple(rpc),
        )

    @property
    def transform(self) -> Transform | None:
        """None if control points or a camera alone say where the pixels lie."""
        numbers: Transform
        if self.scale and self.tie_points:
            (column, row, _, x, y), (width, height) = self.tie_points[:5], self.scale[:2]
            numbers = (x - column * width, width, 0, y + row * height, 0, -height)
        elif self.matrix:
            numbers = (self.matrix[3], self.matrix[0], self.matrix[1], self.matrix[7], self.matrix[4], self.matrix[5])
        else:
            return None
        return shifted(numbers, -0.5 * self._is_point)

    @property
    def system(self) -> object:
        """What is equal for equal coordinate systems, whatever they are called. Empty if there is none."""
        code = self._key(_PROJECTED_CODE_KEY) or self._key(_GEOGRAPHIC_CODE_KEY)
        if code not in (0, _USER_DEFINED):
            return code
        codes = [self._key(key) for key in self.keys[4::4] if key != _RASTER_TYPE_KEY]
        return codes and (codes, self.key_numbers, self.key_text.partition(_TEXT_PREFIX.encode())[2])

    def with_transform(self, transform: Transform) -> Self:
        x, x_by_column, x_by_row, y, y_by_column, y_by_row = shifted(transform, 0.5 * self._is_point)
        if x_by_row == y_by_column == 0 and y_by_row < 0:
            return replace(self, scale=(x_by_column, -y_by_row, 0), tie_points=(0, 0, 0, x, y, 0), matrix=())
        matrix = (x_by_column, x_by_row, 0, x, y_by_column, y_by_row, 0, y, *[0] * 7, 1)
        return replace(self, scale=(), tie_points=(), matrix=matrix)

    def with_control_points(self, points: Sequence[Sequence[float]]) -> Self:
        """Each is a column and a row, counted from the first corner, then x, y and z."""
        half = 0.5 * self._is_point
        tie_points = (number for column, row, *ground in points for number in (column - half, row - half, 0, *ground))
        return replace(self, scale=(), tie_points=tuple(tie_points), matrix=())

    def with_system(self, name: str) -> Self:
        """`name` is well-known text, or such as `EPSG:4326`."""
        kind, text = name.partition("[")[0].strip().upper(), ""
        found = re.search(r"""(?:^EPSG:|(?:AUTHORITY|ID)\["EPSG", ?"?)([0-9]+)(?:"?\]\s*\])?$""", name.strip(), re.I)
        code = int(found[1]) if found else _USER_DEFINED
        keys = {_RASTER_TYPE_KEY: (0, 1, self._key(_RASTER_TYPE_KEY) or _PIXEL_IS_AREA)}
        if code < _USER_DEFINED and kind.startswith(("GEOG", "PROJ", "EPSG")):
            is_geographic = kind.startswith("GEOG") or (kind.startswith("EPSG") and 4000 <= code < 5000)
            keys[_MODEL_TYPE_KEY] = 0, 1, _GEOGRAPHIC if is_geographic else _PROJECTED
            keys[_GEOGRAPHIC_CODE_KEY if is_geographic else _PROJECTED_CODE_KEY] = 0, 1, code
        else:
            text = f"{_TEXT_PREFIX}{name.strip().replace('|', '/')}|"
            if "[" not in name or len(text.encode()) > _LONGEST_TEXT:
                raise ValueError("its coordinate system does not fit a GeoTIFF's keys")
            keys |= {_MODEL_TYPE_KEY: (0, 1, _USER_DEFINED), _PROJECTED_TEXT_KEY: (_KEY_TEXT, len(text.encode()), 0)}
        if re.findall(r'UNIT\["([^"]*)"', name.upper())[-1:] in (["METRE"], ["METER"]) and kind.startswith("PROJ"):
            keys[_LINEAR_UNIT_KEY] = 0, 1, _METRE
        directory = (1, 1, 0, len(keys), *(number for key in sorted(keys) for number in (key, *keys[key])))
        return replace(self, keys=directory, key_numbers=(), key_text=text.encode())

    @property
    def _is_point(self) -> bool:
        return self._key(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT

    def _key(self, key: int) -> int:
        """The value of a key that holds one code, or 0."""
        return dict(zip(self.keys[4::4], self.keys[7::4], strict=False)).get(key, 0)


def shifted(transform: Transform, pixels: float) -> Transform:
    """With its origin this far along both the rows and the columns."""
    x, x_by_column, x_by_row, y, y_by_column, y_by_row = transform
    x, y = x + pixels * (x_by_column + x_by_row), y + pixels * (y_by_column + y_by_row)
    return x, x_by_column, x_by_row, y, y_by_column, y_by_row


def _times(size: float, step: Fraction) -> float:
    """From the decimal that `spacing` gives, so that a spacing which was asked for comes out exactly."""
    return float(Fraction(repr(size)) * step) if np.isfinite(size) else size


def _line(sampling: Sampling, counts_centres: bool) -> tuple[float, float]:
    """`step` and `shift` in `old = new * step + shift`, for coordinates whose 0 is a pixel's edge or its centre."""
    return float(sampling.step), float(sampling.start + (sampling.step - 1) / 2 * counts_centres)
