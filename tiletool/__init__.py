"""Fast, exact resampling, reduction and decoding of pictures and tensors. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tiletool.api.decode import decode
    from tiletool.api.info import info
    from tiletool.api.open import open
    from tiletool.api.reduce import reduce
    from tiletool.api.resample import resample
    from tiletool.api.resample_batch import resample_batch

__all__ = ["decode", "info", "open", "reduce", "resample", "resample_batch"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `tiletool --help` does not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'tiletool' has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(f"tiletool.api.{name}"), name))
