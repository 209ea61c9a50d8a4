"""From a kernel's key to a function that can be called. LLVM is imported only if there is work for it."""

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite

from tile_engine.cache import cached
from tile_engine.cpu.linking import can_link, linked
from tile_engine.cpu.processor import Processor
from tile_engine.locks import fork_safe_lock

_lock = fork_safe_lock()  # LLVM's context is shared, and so is the work if several threads want one kernel.


def load(key: str, source: Callable[[], str], processor: Processor, arrays: int) -> Callable[..., None]:
    """The kernel with this key. `source` is called only if its machine code is not in the cache."""

    def compiled() -> bytes:
        from tile_engine.cpu.compiler import object_code

        return object_code(source(), processor)

    with _lock:
        code = cached(f"{key} {llvmlite.__version__} {processor}", compiled)
        if can_link(code):
            entry, owner = linked(code)
        else:
            from tile_engine.cpu.compiler import linked_by_llvm

            entry, owner = linked_by_llvm(code, processor)
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    function: Any = ctypes.CFUNCTYPE(None, pointer, pointer, pointer, number, number, *[pointer] * arrays)(entry)
    function.owner = owner
    return function  # type: ignore[no-any-return]
