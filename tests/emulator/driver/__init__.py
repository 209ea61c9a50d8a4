"""The CUDA driver and runtime under the real CuPy. Importing this package puts them in place, for good."""

from . import bindings, devices, memory, modules, streams

bindings.bind()

# Only now, since each of CuPy's modules copies the addresses of the functions that it calls as it loads.
from . import allocator, watching  # noqa: E402

__all__ = ["allocator", "bindings", "devices", "memory", "modules", "streams", "watching"]
