"""The operations on arrays, each in a module of its name."""

import numpy as np


def is_cupy(array: object) -> bool:
    if isinstance(array, np.ndarray):
        return False
    from tile_engine.cuda.gpu import is_device_array

    return is_device_array(array)
