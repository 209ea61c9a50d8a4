"""Which inputs each output of an axis reads.

Outputs are taken in bands that share one window of taps, so that a kernel loads and converts each input once for the
whole band. An output's weights are 0 on the part of the window that its filter does not reach.
"""

import math
from typing import NamedTuple, Self

from tile_engine import Expr, Parameter, maximum, minimum
from tiletool.ops.resample.filters import SHAPES
from tiletool.tensor.sampling import Filter, Sampling

_FRACTION_BITS = 24


class Ruler(NamedTuple):
    """A sampling in whole numbers, so that ties fall the same way everywhere. A sample is `2 * unit` long."""

    inputs: int
    outputs: int
    unit: int
    step: int  # Half of an output's length.
    start: int
    stretch: int  # Half of the length that the filter takes as 1.

    @classmethod
    def of(cls, sampling: Sampling, inputs: int, antialias: bool = True) -> Self:
        step, start = sampling.step, sampling.start
        unit = math.lcm(step.denominator, start.denominator)
        whole_step, whole_start = (part.numerator * unit // part.denominator for part in (step, start))
        return cls(inputs, sampling.count, unit, whole_step, 2 * whole_start, max(unit, whole_step * antialias))

    @classmethod
    def unchanged(cls, size: int) -> Self:
        return cls(size, size, unit=1, step=1, start=0, stretch=1)

    def mirrored(self) -> Self:
        """The same outputs, with the inputs and the outputs both read from the other end."""
        return self._replace(start=2 * (self.unit * self.inputs - self.step * self.outputs) - self.start)

    def between(self, inputs: slice, outputs: slice) -> Self:
        """The ruler of some of the outputs, on some of the inputs."""
        start = self.start + 2 * (self.step * outputs.start - self.unit * inputs.start)
        return self._replace(inputs=inputs.stop - inputs.start, outputs=outputs.stop - outputs.start, start=start)

    def covered(self, outputs: slice) -> slice:
        """The inputs that lie under these outputs."""
        low, high = (self.start + 2 * self.step * edge for edge in (outputs.start, outputs.stop))
        first = min(max(low // (2 * self.unit), 0), self.inputs - 1)
        return slice(first, min(max(-(-high // (2 * self.unit)), first + 1), self.inputs))

    @property
    def halves(self) -> bool:
        """Whether each output lies on two inputs of its own."""
        return (self.step, self.start, self.inputs) == (2 * self.unit, 0, 2 * self.outputs)

    def reach(self, filter: Filter) -> int:
        """How far from an output's centre a sample's centre can lie and still count."""
        return self.step + self.unit if filter == "area" else 2 * SHAPES[filter].radius * self.stretch

    def numbers(self, name: str) -> dict[str, int]:
        """The parameters of the `Cells` of this name."""
        return {f"{name}.unit": self.unit, f"{name}.step": self.step, f"{name}.start": self.start}


class Cells(NamedTuple):
    """A `Ruler` as a kernel sees it."""

    name: str

    @property
    def unit(self) -> Expr:
        return Parameter(f"{self.name}.unit", minimum=1)

    @property
    def step(self) -> Expr:
        return Parameter(f"{self.name}.step", minimum=0)

    def centre(self, output: Expr) -> Expr:
        return Parameter(f"{self.name}.start") + (2 * output + 1) * self.step

    def sample_at(self, position: Expr) -> Expr:
        return position // (2 * self.unit)

    def offset(self, output: Expr, sample: Expr) -> Expr:
        return (2 * sample + 1) * self.unit - self.centre(output)

    def overlap(self, output: Expr, sample: Expr) -> Expr:
        reached = self.step + self.unit - abs(self.offset(output, sample))
        return maximum(minimum(reached, 2 * minimum(self.step, self.unit)), 0)


class Taps(NamedTuple):
    """The numbers of one axis's windows. Band `g` starts at `(slope * g + intercept) >> _FRACTION_BITS`."""

    ruler: Ruler
    band: int
    slope: int
    intercept: int
    span: int  # Of a window, were the array endless.
    chunks: int  # A long window is summed in this many parts, to bound float32's drift.
    is_paired: bool = False  # Its weights are int16s, two to a word, and its span is even.

    @classmethod
    def of(cls, ruler: Ruler, filter: Filter, band: int, longest_sum: int | None) -> Self:
        sample, reach = 2 * ruler.unit, ruler.reach(filter)
        # In fixed point a start costs the kernel no division. It may fall early by `drift`, which the window makes up.
        slope, slope_error = divmod(2 * ruler.step * band << _FRACTION_BITS, sample)
        intercept, error = divmod(ruler.start + ruler.step + ruler.unit - reach << _FRACTION_BITS, sample)
        drift = -(-(slope_error * (ruler.outputs // band) + error) >> _FRACTION_BITS)
        span = -(-(2 * reach + 2 * ruler.step * (band - 1) + drift) // sample)
        terms = min(-(-2 * reach // sample), ruler.inputs)
        chunks = 1 if longest_sum is None or terms <= longest_sum else -(-min(span, ruler.inputs) // longest_sum)
        return cls(ruler, band, slope, intercept, span, chunks)

    def paired(self) -> Self:
        """As it is, if its sum is long or the array is shorter than a window."""
        span = self.span + self.span % 2
        return self._replace(span=span, is_paired=True) if self.chunks == 1 and span <= self.ruler.inputs else self

    def windows(self, name: str) -> "Windows":
        return Windows(name, self.band, self.chunks > 1, self.is_paired)

    def piece(self, outputs: slice) -> tuple[Self, slice, slice]:
        """The taps of the bands that hold these outputs, with the inputs that they read and the outputs they make.

        The windows are the whole's own, so the sums round as they do there.
        """
        ruler, first, stop = self.ruler, outputs.start // self.band, -(-outputs.stop // self.band)
        starts = [(self.slope * band + self.intercept) >> _FRACTION_BITS for band in (first, stop - 1)]
        low, high = (max(min(start, ruler.inputs - self.span), 0) for start in starts)
        inputs = slice(low, min(high + self.span, ruler.inputs))
        made = slice(first * self.band, min(stop * self.band, ruler.outputs))
        intercept = self.intercept + self.slope * first - (low << _FRACTION_BITS)
        return self._replace(ruler=ruler.between(inputs, made), intercept=intercept), inputs, made

    @property
    def table_shape(self) -> tuple[int, int, int]:
        """Bands, taps, and outputs in a band."""
        rows = self.span // 2 + 1 if self.is_paired else self.chunk * self.chunks
        return -(-self.ruler.outputs // self.band), rows, self.band

    @property
    def chunk(self) -> int:
        return -(-min(self.span, self.ruler.inputs) // self.chunks)

    def numbers(self, name: str) -> dict[str, int]:
        """The parameters of the `Windows` of this name."""
        values = {"slope": self.slope, "intercept": self.intercept}
        values |= {"pairs": self.span // 2} if self.is_paired else {"span": self.span, "chunk": self.chunk}
        values |= {"chunks": self.chunks} if self.chunks > 1 else {}
        return {f"{name}.{key}": value for key, value in values.items()}


class Windows(NamedTuple):
    """`Taps` as a kernel sees them: launch parameters, so that one kernel serves every size and filter."""

    name: str
    band: int
    is_chunked: bool
    is_paired: bool

    @property
    def span(self) -> Expr:
        return 2 * self.pairs if self.is_paired else Parameter(f"{self.name}.span", minimum=1)

    @property
    def pairs(self) -> Expr:
        return Parameter(f"{self.name}.pairs", minimum=1)

    @property
    def chunk(self) -> Expr:
        return Parameter(f"{self.name}.chunk", minimum=1)

    @property
    def chunks(self) -> Expr | int:
        return Parameter(f"{self.name}.chunks", minimum=1) if self.is_chunked else 1

    def table_shape(self, outputs: Expr) -> tuple[Expr, Expr, int]:
        rows = self.pairs + 1 if self.is_paired else self.chunk * self.chunks
        return (outputs + self.band - 1) // self.band, rows, self.band

    def unclipped_start(self, band_number: Expr) -> Expr:
        slope, intercept = Parameter(f"{self.name}.slope", minimum=0), Parameter(f"{self.name}.intercept")
        return (slope * band_number + intercept) >> _FRACTION_BITS

    def start(self, band_number: Expr, inputs: Expr) -> Expr:
        """Windows at the ends are moved inside the array, so the kernel has no edge to check."""
        return maximum(minimum(self.unclipped_start(band_number), inputs - self.span), 0)
