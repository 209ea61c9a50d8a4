"""The public functions, each in a module of its name."""

import sys

import numpy as np

import tile_engine


def is_cupy(array: object) -> bool:
    return not isinstance(array, np.ndarray) and tile_engine.is_device_array(array)


def is_lazy(array: object) -> bool:
    """Without importing the formats, which a program that has only arrays never needs."""
    module = sys.modules.get("tiletool.api.open")
    return module is not None and isinstance(array, module.LazyArray)
