"""What happens to each sample before the first sum and after the last: alpha, light, nodata, scale and type."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from tile_engine import Array, Axis, Expr, Parameter, fma, maximum, minimum, where
from tiletool.ops.resample.light import from_linear, to_linear
from tiletool.tensor.sample_types import DType, full_scale, is_float, limits_of, loaded, rounded, stored_as
from tiletool.tensor.sampling import Alpha, Method

Load: TypeAlias = Callable[[Any], Expr]

# An output that is exactly half valid is valid, however its weights have rounded.
_MOST_MISSING = 0.5 + 1e-5
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Pixels(NamedTuple):
    source: DType
    out: DType
    work: DType  # Of the sums.
    alpha: Alpha
    alpha_channel: int
    channels: int  # Those that must be seen together: all if they are told apart, and otherwise one.
    flattens: bool
    has_nodata: bool
    scales_range: bool
    is_linear: bool
    normalized: int = 0  # The channels that each have a mean and a deviation.

    @classmethod
    def of(cls, source: DType, channels: int, method: Method, is_filtered: bool) -> Self:
        out = source if method.dtype is None else np.dtype(method.dtype)
        flattens = method.background is not None
        alpha = method.alpha if is_filtered or flattens or method.alpha == "premultiplied" else "none"
        work = _FLOAT32 if all(dtype.itemsize < 4 or dtype == _FLOAT32 for dtype in (source, out)) else _FLOAT64
        if not (is_filtered or is_float(source) or alpha != "none" or method.scales_range or method.normalization):
            work = source  # Integers that only change type stay exact.
        is_linear = method.is_linear and is_filtered
        if is_linear and max(source.itemsize, out.itemsize) > 1:
            work = _FLOAT64  # Near black the curve magnifies a sum's error 13 times, which only 8 bits have room for.
        normalized = len(method.normalization.means) if method.normalization else 0
        channels = 1 if alpha == "none" and normalized < 2 else channels
        # A wider float keeps the rounding of the narrower one's mark, and so would no longer equal it.
        is_widened = is_float(source) and is_float(out) and out.itemsize > source.itemsize
        moves_mark = alpha == "none" and (method.scales_range or (is_widened and method.nodata == method.nodata))
        has_nodata = method.nodata is not None and (is_filtered or moves_mark)
        alpha_channel = method.alpha_band % channels
        return cls(
            source,
            out,
            work,
            alpha,
            alpha_channel,
            channels,
            flattens,
            has_nodata,
            method.scales_range,
            is_linear,
            normalized,
        )

    @property
    def parts(self) -> int:
        """The sums for each channel: of its valid values, and with nodata also of the weight that is missing."""
        return 1 + self.has_nodata

    @property
    def are_bytes(self) -> bool:
        return self.source.itemsize == self.out.itemsize == 1

    @property
    def are_plain_bytes(self) -> bool:
        """Whether bytes are summed as they are, into bytes."""
        is_plain = self.alpha == "none" and not (self.has_nodata or self.is_linear)
        return is_plain and self.source.kind in "iu" and self.are_bytes

    @property
    def may_saturate(self) -> bool:
        """Whether the result's type lacks some of the input's range."""
        if self.scales_range or self.normalized or self.source == self.out:
            return False
        (least, most), (lowest, highest) = limits_of(self.source), limits_of(self.out)
        return bool(least < lowest or most > highest or is_float(self.source) > is_float(self.out))

    def summand(self, read: Load, position: Expr, channels: int, dtype: DType) -> Expr:
        """What is summed at a position in a row of pixels and their parts."""
        sample = loaded(read(position // self.parts), self.source)
        value = sample.astype(dtype)
        if self.has_nodata:
            nodata = self._number("nodata", self.source)
            is_missing = sample.eq(nodata) | (sample.ne(sample) & nodata.ne(nodata))
            summed = self._as_summed(value)
            if self.alpha != "none":
                summed = where((position // 2 % channels).eq(self.alpha_channel), value, summed)
            return where((position % 2).eq(0), where(is_missing, 0, summed), is_missing.astype(dtype))
        if self.alpha == "none" or (self.alpha == "premultiplied" and not self.is_linear):
            return self._as_summed(value)
        opacity = loaded(read(position // channels * channels + self.alpha_channel), self.source).astype(dtype)
        is_alpha = (position % channels).eq(self.alpha_channel)
        if not self.is_linear:
            return value * where(is_alpha, 1, opacity)
        if self.alpha == "premultiplied":
            value *= where(opacity <= 0, 0, self._full / opacity)
        if not self.flattens:
            return where(is_alpha, opacity, self._as_summed(value) * opacity)
        # Viewers blend in sRGB, so the background comes in before the curve. Alpha's sum is then the weight in range.
        under = self._background(position % channels).astype(dtype)
        return where(is_alpha, 1, self._as_summed(under + (value - under) * (opacity * (1 / self._full))))

    def result(self, sums: Load, c: Axis) -> tuple[Expr, Expr | None]:
        """Channel `c` before it is rounded, and whether it is missing."""
        value, is_missing = sums(c * self.parts), None
        if self.has_nodata:
            missing = sums(c * 2 + 1)
            value, is_missing = value / (1 - missing), missing > _MOST_MISSING
        elif self.alpha != "none":
            value = self._without_premultiplying(value, sums(self.alpha_channel), c)
        if self.is_linear:
            coded = from_linear(value) * self._full
            value = coded if self.alpha == "none" else where(c.eq(self.alpha_channel), value, coded)
        if self.scales_range:
            value *= limits_of(self.out)[1] / limits_of(self.source)[1]
        return self._normalized(value, c) if self.normalized else value, is_missing

    def stored(self, sums: Load, c: Axis) -> Expr:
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
        if self.flattens and (is_last or (is_first and self.is_linear)):
            arguments["background"] = np.array(method.background, self.work)
        if method.normalization and is_last:
            lowest, highest = self._range
            for channel, (mean, deviation) in enumerate(zip(*method.normalization, strict=True)):
                gain = 1 / (highest - lowest) / deviation
                arguments |= {f"gain.{channel}": gain, f"bias.{channel}": -lowest * gain - mean / deviation}
        return arguments

    @property
    def _range(self) -> tuple[float, float]:
        return (0, 1) if is_float(self.source) else limits_of(self.source)

    def _normalized(self, value: Expr, c: Axis) -> Expr:
        def own(name: str) -> Expr:
            number: Expr = Parameter(f"{name}.0", value.dtype)
            for channel in range(1, self.normalized):
                number = where(c.eq(channel), Parameter(f"{name}.{channel}", value.dtype), number)
            return number

        lowest, highest = map(float, self._range)
        return fma(
            value if is_float(self.source) else maximum(minimum(value, highest), lowest), own("gain"), own("bias")
        )

    @property
    def _full(self) -> float:
        return float(full_scale(self.source))

    def _as_summed(self, value: Expr) -> Expr:
        return to_linear(value * (1 / self._full)) if self.is_linear else value

    def _background(self, channel: Expr) -> Expr:
        return Array("background", self.work, (self.channels - 1,)).read(channel, boundary="clamp")

    def _without_premultiplying(self, value: Expr, opacity: Expr, c: Axis) -> Expr:
        if self.flattens and self.is_linear:
            return value + self._as_summed(self._background(c)) * (1 - opacity)
        # We multiply by alpha as it is stored; a file that has premultiplied did so by its share of the full scale.
        scale = self._full if self.alpha == "straight" or self.is_linear else 1.0
        if self.flattens:
            return value / scale + self._background(c) * (1 - opacity / self._full)
        return where(c.eq(self.alpha_channel), value, value * where(opacity <= 0, 0, self._full / scale / opacity))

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
