"""What happens to each sample before the first sum and after the last: alpha, missing values and the result's type."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

from tile_engine import Array, Axis, Expr, Parameter, where
from tiletool.ops.sample_types import DType, is_float, limits_of, loaded, rounded, stored_as
from tiletool.ops.sampling import Alpha, Method

Reader: TypeAlias = Callable[[Any], Expr]

# An output that is exactly half valid is valid, however its weights have rounded.
_MOST_MISSING = 0.5 + 1e-5
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(frozen=True)
class Pixels:
    source: DType
    out: DType
    work: DType  # Of the sums.
    alpha: Alpha
    alpha_channel: int
    flattens: bool
    has_nodata: bool
    scales_range: bool

    @classmethod
    def of(cls, source: DType, channels: int, method: Method, is_filtered: bool) -> Self:
        out = source if method.dtype is None else np.dtype(method.dtype)
        flattens = method.background is not None
        alpha = method.alpha if is_filtered or flattens or method.alpha == "premultiplied" else "none"
        work = _FLOAT32 if all(dtype.itemsize < 4 or dtype == _FLOAT32 for dtype in (source, out)) else _FLOAT64
        if not (is_filtered or is_float(source) or alpha != "none" or method.scales_range):
            work = source  # Integers that only change type stay exact.
        alpha_channel = 0 if alpha == "none" else channels - 1
        has_nodata = is_filtered and method.nodata is not None
        return cls(source, out, work, alpha, alpha_channel, flattens, has_nodata, method.scales_range)

    @property
    def parts(self) -> int:
        """The sums for each channel: of its valid values, and with nodata also of the weight that is missing."""
        return 1 + self.has_nodata

    @property
    def may_saturate(self) -> bool:
        """Whether the result's type lacks some of the input's range."""
        if self.scales_range or self.source == self.out:
            return False
        (least, most), (lowest, highest) = limits_of(self.source), limits_of(self.out)
        return bool(least < lowest or most > highest or is_float(self.source) > is_float(self.out))

    def summand(self, read: Reader, position: Expr, channels: int, dtype: DType) -> Expr:
        """What is summed at a position in a row of pixels and their parts."""
        sample = loaded(read(position // self.parts), self.source)
        value = sample.astype(dtype)
        if self.has_nodata:
            nodata = self._number("nodata", self.source)
            is_missing = sample.eq(nodata) | (sample.ne(sample) & nodata.ne(nodata))
            return where((position % 2).eq(0), where(is_missing, 0, value), is_missing.astype(dtype))
        if self.alpha != "straight":
            return value
        opacity = loaded(read(position // channels * channels + self.alpha_channel), self.source).astype(dtype)
        return value * where((position % channels).eq(self.alpha_channel), 1, opacity)

    def result(self, sums: Reader, c: Axis) -> tuple[Expr, Expr | None]:
        """Channel `c` before it is rounded, and whether it is missing."""
        value, is_missing = sums(c * self.parts), None
        if self.has_nodata:
            missing = sums(c * 2 + 1)
            value, is_missing = value / (1 - missing), missing > _MOST_MISSING
        elif self.alpha != "none":
            value = self._without_premultiplying(value, sums(self.alpha_channel), c)
        if self.scales_range:
            value *= limits_of(self.out)[1] / limits_of(self.source)[1]
        return value, is_missing

    def stored(self, sums: Reader, c: Axis) -> Expr:
        value, is_missing = self.result(sums, c)
        sample = rounded(value, self.out)
        if is_missing is None:
            return sample
        nodata, below, above = (self._number(f"nodata.{name}", self.out) for name in ("out", "below", "above"))
        kept = loaded(sample, self.out)
        kept = where(kept.eq(nodata), where(value < nodata.astype(value.dtype), below, above), kept)
        return rounded(where(is_missing, nodata, kept), self.out)

    def arguments(self, method: Method, is_first: bool, is_last: bool) -> dict[str, Any]:
        """The launch's own values for `summand` and `stored`."""
        arguments: dict[str, Any] = {}
        if self.has_nodata and is_first:
            arguments["nodata"] = _plain(method.nodata, self.source)
        if self.has_nodata and is_last:
            nodata = _plain(method.nodata, self.out)
            neighbours = _neighbours(nodata, self.out)
            arguments |= {"nodata.out": nodata, "nodata.below": neighbours[0], "nodata.above": neighbours[-1]}
        if self.flattens and is_last:
            arguments["background"] = np.array(method.background, self.work)
        return arguments

    def _without_premultiplying(self, value: Expr, opacity: Expr, c: Axis) -> Expr:
        opaque = 1 if is_float(self.source) else limits_of(self.source)[1]
        # We multiply by alpha as it is stored; a file that has premultiplied did so by its share of `opaque`.
        scale = float(opaque if self.alpha == "straight" else 1)
        if self.flattens:
            return value / scale + Array("background", self.work, (c,))[c] * (1 - opacity / float(opaque))
        return where(c.eq(self.alpha_channel), value, value * where(opacity <= 0, 0, opaque / scale / opacity))

    @staticmethod
    def _number(name: str, dtype: DType) -> Expr:
        return Parameter(name, _FLOAT32 if is_float(dtype) and dtype.itemsize == 2 else stored_as(dtype))


def _plain(value: Any, dtype: DType) -> Any:
    return float(dtype.type(value)) if is_float(dtype) else int(value)


def _neighbours(value: Any, dtype: DType) -> list[Any]:
    """The values of this type next to `value`, the lower first. At an end of the range there is only one."""
    lowest, highest = limits_of(dtype)
    if not is_float(dtype):
        return [next_to for next_to in (value - 1, value + 1) if lowest <= next_to <= highest]
    with np.errstate(all="ignore"):
        nearest = [float(np.nextafter(dtype.type(value), dtype.type(end))) for end in (lowest, highest)]
    return [next_to for next_to in nearest if next_to != value]
