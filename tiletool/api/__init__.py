"""The public functions, each in a module of its name."""

import sys


def is_cupy(array: object) -> bool:
    """Without importing the engine's CUDA modules. Whoever holds a CuPy array has imported CuPy."""
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_lazy(array: object) -> bool:
    """Without importing the formats, which a program that has only arrays never needs."""
    module = sys.modules.get("tiletool.api.open")
    return module is not None and isinstance(array, module.LazyArray)
