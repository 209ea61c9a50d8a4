"""The eight EXIF orientations."""

from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Orientation(NamedTuple):
    """How stored samples are made upright: swap `y` and `x` or not, then reverse some of the resulting axes."""

    is_transposed: bool = False
    reversed_axes: str = ""

    def ordered(self, values: tuple[T, ...], axes: str) -> tuple[T, ...]:
        """One value per stored axis, in the order of the upright axes."""
        if not self.is_transposed:
            return values
        swapped = list(values)
        y, x = axes.index("y"), axes.index("x")
        swapped[y], swapped[x] = values[x], values[y]
        return tuple(swapped)


ORIENTATIONS = {
    1: Orientation(),
    2: Orientation(reversed_axes="x"),
    3: Orientation(reversed_axes="yx"),
    4: Orientation(reversed_axes="y"),
    5: Orientation(is_transposed=True),
    6: Orientation(is_transposed=True, reversed_axes="x"),
    7: Orientation(is_transposed=True, reversed_axes="yx"),
    8: Orientation(is_transposed=True, reversed_axes="y"),
}
