"""Fast, exact resampling of pictures and tensors. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tiletool.api import resample

__all__ = ["resample"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `tiletool --help` does not wait for NumPy.
    if name not in __all__:
        raise AttributeError(f"module 'tiletool' has no attribute {name!r}")
    from tiletool import api

    return globals().setdefault(name, getattr(api, name))
