"""What a resampling is asked to do. Plain data: importing it loads neither NumPy nor a compiler."""

from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

if TYPE_CHECKING:
    import numpy as np

Filter = Literal[
    "lanczos", "lanczos2", "bicubic", "mitchell", "bilinear", "hamming", "gaussian", "area", "nearest", "mode"
]
Edge = Literal["renormalize", "zero", "clamp", "reflect"]
Alpha = Literal["none", "straight", "premultiplied"]


@dataclass(frozen=True)
class Sampling:
    """Where the outputs lie on one input axis: output `i` covers `start + i * step` to `start + (i + 1) * step`.

    Positions are pixel edges. A `start` above 0 crops; a fractional extent describes what a JPEG decoder has shrunk.
    """

    count: int
    step: Fraction
    start: Fraction = Fraction(0)

    def __hash__(self) -> int:
        return hash((self.count, self.step.as_integer_ratio()))  # A Fraction's own hash takes a modular power.

    @classmethod
    def spanning(cls, extent: int | Fraction, count: int) -> Self:
        """`count` outputs that cover an input of this extent."""
        return cls(count, Fraction(extent, count))

    @classmethod
    def corners_aligned(cls, extent: int, count: int) -> Self:
        """`count` outputs, of which the first and the last are centred on the input's first and last."""
        step = Fraction(1) if count == extent else Fraction(extent - 1, count - 1) if count > 1 else Fraction(0)
        return cls(count, step, (1 - step) / 2)

    @property
    def is_slice(self) -> bool:
        """Whether the outputs are input samples, which are then left untouched."""
        return self.step == 1 and self.start.denominator == 1


class Normalization(NamedTuple):
    """For samples that are scaled to run from 0 to 1. Each has a number for every channel, or one for all."""

    means: tuple[float, ...]
    deviations: tuple[float, ...]


class Method(NamedTuple):
    """The arithmetic of a resampling.

    Unless `alpha` is "none", entry `alpha_band` of the last axis is alpha, and `alpha` says how the input stores
    colour. The result's colour is always straight. With a `background` (one value per colour channel, in the samples'
    own range) alpha must be the last entry; the result is laid over the background and has no alpha channel.
    """

    filter: Filter = "lanczos"
    edge: Edge = "renormalize"
    alpha: Alpha = "none"
    background: tuple[float, ...] | None = None
    antialias: bool = True
    nodata: float | None = None  # Samples of this value are missing. Alpha is then a band like any other.
    dtype: "np.dtype[Any] | None" = None  # Of the result; the default is the input's.
    scales_range: bool = False  # Whether the largest value of the input's type becomes that of the result's.
    is_linear: bool = False  # Whether all samples but alpha are sRGB, to be filtered in linear light.
    alpha_band: int = -1
    normalization: Normalization | None = None

    @property
    def tells_channels_apart(self) -> bool:
        """Whether the last axis has to stay last."""
        return self.alpha != "none" or (self.normalization is not None and len(self.normalization.means) > 1)

    @property
    def keeps_labels(self) -> bool:
        return self.filter in ("nearest", "mode")
