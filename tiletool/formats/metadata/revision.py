"""What has been done to a picture, as far as its metadata has to follow."""

from fractions import Fraction
from typing import NamedTuple

from tiletool.tensor.orientation import Orientation

Factors = tuple[Fraction, Fraction]  # on x and y
UNCHANGED = Fraction(1), Fraction(1)


class Revision(NamedTuple):
    size: tuple[int, int]  # the result's width and height
    scale: Factors  # the result's pixels to one of the upright input's
    dots: Factors  # by which the upright input's dots per inch change
    orientation: Orientation | None  # that has been applied; None if it is still to be
    is_cropped: bool  # or padded
    is_recolored: bool
    keeps_private: bool
    keeps_gain_map: bool = False

    @property
    def is_transposed(self) -> bool:
        return self.orientation is not None and self.orientation.is_transposed

    @property
    def is_reframed(self) -> bool:
        """Whether a position that is given as a share of the width and height now shows something else."""
        return self.is_cropped or self.orientation not in (None, Orientation())

    @property
    def moves_pixels(self) -> bool:
        """The same for a position that is given in pixels."""
        return self.is_reframed or self.scale != UNCHANGED

    def densities(self, x: Fraction, y: Fraction, factors: Factors) -> Factors:
        """The input's pixels per unit of length as the result's."""
        x, y = (y, x) if self.is_transposed else (x, y)
        return x * factors[0], y * factors[1]


class Revised(NamedTuple):
    content: bytes
    has_lost_location: bool = False
