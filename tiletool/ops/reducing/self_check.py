"""Small reductions with known results, one for each layout."""

import numpy as np

from tile_engine import DeviceError
from tiletool.ops.execution import Execution
from tiletool.ops.reduce import reduce_array
from tiletool.ops.reduction import Reduction

# Shapes whose middle axis is reduced.
FAMILIES = {
    "short": (301, 3, 1),
    "small": (37, 29, 1),
    "inner": (5, 1004, 1),
    "channels": (5, 1001, 3),
    "narrow": (3, 41, 19),
    "outer": (2, 13, 1061),
}


def fault_in(shape: tuple[int, int, int], device: str) -> str | None:
    """What is wrong with this family's result on a device, if anything."""
    source = np.random.default_rng(0).integers(0, 256, shape).astype(np.float32)  # Whole numbers sum exactly.
    try:
        results = reduce_array(source, Reduction(("sum", "argmax"), (1,)), Execution.choose(device, jobs=1))
    except (DeviceError, ValueError) as error:
        return str(error)
    is_wrong = (results["sum"] != source.sum(1)) | (results["argmax"] != source.argmax(1))
    return f"{is_wrong.sum():,} of {is_wrong.size:,} results are wrong" if is_wrong.any() else None
