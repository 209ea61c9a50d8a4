"""Where each output sample lies on what the decoder delivers."""

import functools
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from tiletool.commands.resample.sizing import Framing, Placement, Sizing, Steps
from tiletool.tensor.sampling import Sampling


class Geometry(NamedTuple):
    """The sizes of one resampling. Every shape is upright."""

    shrink: int  # by the decoder, on y and x
    decoded_shape: tuple[int, ...]
    grid: tuple[Sampling, ...]
    final_shape: tuple[int, ...]
    window: tuple[slice, ...] | None  # the part of a padded result that the grid fills
    dropped: tuple[int, ...]  # samples at the end of each axis that fill no whole bin

    def changes(self, shape: tuple[int, ...], axes: str, mirrored: str) -> dict[str, Sampling]:
        """Where the whole result, padding included, lies on each of the input's axes that changes."""
        placed = zip(axes, shape, self.on_input(shape, axes, mirrored), strict=True)
        return {name: each for name, length, each in placed if each != Sampling.spanning(length, length)}

    def on_input(self, shape: tuple[int, ...], axes: str, mirrored: str) -> Iterator[Sampling]:
        for axis, (name, length, sampling, after) in enumerate(
            zip(axes, shape, self.grid, self.final_shape, strict=False)
        ):
            shrink = self.shrink if name in "yx" else 1
            # A lone sample with aligned corners has no step, and stands for the whole axis.
            placed = sampling if sampling.step else Sampling.spanning(Fraction(length, shrink), 1)
            padded = self.window[axis].start if self.window else 0
            blank = -length % shrink if name in mirrored and sampling.step else 0
            step = placed.step * shrink
            yield Sampling(after, step, placed.start * shrink - blank - padded * step)

    def mapping(self, shape: tuple[int, ...], axes: str, mirrored: str) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The scales and offsets from the input's pixel edges to the result's, whatever the decoder has shrunk."""
        changes = list(self.on_input(shape, axes, mirrored))
        return tuple(float(1 / each.step) for each in changes), tuple(
            float(-each.start / each.step) for each in changes
        )


# A folder has few different sizes, and fractions are slow enough to show beside a small picture's decoding.
@functools.lru_cache(maxsize=4096)
def geometry_of(
    shape: tuple[int, ...],
    axes: str,
    mirrored: str,
    sizing: Sizing,
    framing: Framing,
    shrinks: tuple[int, ...],
    aligns: bool,
) -> Geometry:
    """The `mirrored` axes are reversed after decoding. With `aligns`, an axis's first and last samples stay put."""
    placements = framing.applied(sizing.place(shape, axes), axes)
    shrink = 1
    if shrinks and not isinstance(sizing, Steps):
        most = min(shape[axis] // (2 * placements[axis].resized) for axis in map(axes.index, "yx"))
        shrink = max((each for each in shrinks if each <= most), default=1)
    divisors = [shrink if name in "yx" else 1 for name in axes]
    is_padded = any(placement.final > placement.kept for placement in placements)
    window = tuple(slice(placed.padded_before, placed.padded_before + placed.kept) for placed in placements)
    return Geometry(
        shrink=shrink,
        decoded_shape=tuple(-(-length // divisor) for length, divisor in zip(shape, divisors, strict=True)),
        grid=tuple(
            _sampling(length, divisor, placement, name in mirrored, aligns)
            for length, divisor, placement, name in zip(shape, divisors, placements, axes, strict=True)
        ),
        final_shape=tuple(placement.final for placement in placements),
        window=window if is_padded else None,
        dropped=tuple(placement.dropped for placement in placements),
    )


def _sampling(length: int, shrink: int, placement: Placement, is_reversed: bool, aligns: bool) -> Sampling:
    # A shrunk axis ends in a partly covered pixel. Reversed, it starts with that pixel's empty part.
    origin = Fraction(-length % shrink * is_reversed, shrink)
    step = placement.step or Fraction(length - placement.dropped * shrink, shrink * placement.resized)
    if aligns:
        aligned = Sampling.corners_aligned(length // shrink, placement.resized)
        origin, step = aligned.start, aligned.step
    cropped = placement.cropped_before
    return Sampling(placement.kept, step, origin + cropped * step if cropped else origin)
