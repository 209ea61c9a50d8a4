"""PNG's row filter, which leaves each byte's difference from a guess for the compressor."""

from functools import cache

import numpy as np

from tile_engine import Array, Axis, Definition, Expr, Kernel, Parameter, Partitioning, where
from tiletool.tensor.boxes import Samples

_PARTITIONING = Partitioning().leaf(byte=32).vector("byte", width=32).walk_every("byte").cubes("row")


def paeth_differences(rows: Samples, pixel_bytes: int, out: Samples) -> None:
    """Both arrays are rows of bytes."""
    _kernel().run({"rows": rows, "pixel": pixel_bytes, "differences": out}, jobs=1)


@cache
def _kernel() -> Kernel:
    row, byte, pixel = Axis("row"), Axis("byte"), Parameter("pixel", minimum=1)
    rows = Array("rows", np.uint8, (row, byte))

    def before(up: int, back: Expr | int) -> Expr:
        return rows.read(row - up, byte - back, boundary="zero").astype(np.int16)

    # The guess is the neighbour that is nearest to `left + above - corner`.
    left, above, corner = before(0, pixel), before(1, 0), before(1, pixel)
    to_left, to_above, to_corner = abs(above - corner), abs(left - corner), abs(left + above - 2 * corner)
    guess = where((to_left <= to_above) & (to_left <= to_corner), left, where(to_above <= to_corner, above, corner))
    return Kernel(Definition("differences", (row, byte), rows[row, byte] - guess.astype(np.uint8)), _PARTITIONING)
