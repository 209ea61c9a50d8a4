"""Tells the emulator what a driver never learns: the source of a kernel, and the view behind each address."""

import cupy

from . import allocator
from .modules import call


class _Function:
    def __init__(self, function):
        self._function, self.ptr = function, function.ptr

    def __call__(self, grid, block, args, **options):
        call.values = args
        try:
            self._function(grid, block, args, **options)
        finally:
            call.values = ()


class _Module(cupy.cuda.Module):
    def get_function(self, name):
        return _Function(super().get_function(name))


def _load_uncompiled(source, *options, **keywords):
    """CuPy's own kernels are not run, so there is no need to wait for NVRTC."""
    (module := cupy.cuda.function.Module()).load(source.encode())
    return module


cupy.cuda.Module = _Module
cupy.cuda.compiler._compile_module_with_cache = _load_uncompiled
cupy.cuda.set_allocator(allocator.allocate)
