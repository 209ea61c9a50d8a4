"""Replaces functions of the two modules through which CuPy makes every call to CUDA.

They are Cython modules, which export their functions as capsules of an address, named by the C signature. That is no
public interface, so pyproject.toml pins CuPy. A function that is not replaced fails, for lack of a driver.
"""

import ctypes
import inspect
import re
import sys
from collections import Counter

from cupy_backends.cuda.api import driver, runtime

from ..build import build_forwarders

calls = Counter()
"""How often each replaced function has been called."""

_replacements = {}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_set_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
    ("PyCapsule_SetPointer", ctypes.pythonapi)
)


def replaces(name):
    """Marks the function that takes the place of CuPy's of this name. It may leave out trailing parameters."""

    def register(function):
        def counted(*arguments, is_finalizing=sys.is_finalizing):
            if is_finalizing():  # CuPy's pools outlive the emulator's modules.
                return 0
            calls[name] += 1
            return function(*arguments)

        _replacements[name] = counted, len(inspect.signature(function).parameters)
        return function

    return register


def failure(status, message, kind=runtime.CUDARuntimeError):
    """One of CuPy's errors with a message of ours. Its constructor would ask the driver for one."""
    error = kind.__new__(kind, message)
    error.status = status
    return error


def bind():
    assert "cupy" not in sys.modules, "CuPy was imported before the emulator"
    modules = {name: runtime if name in runtime.__pyx_capi__ else driver for name in _replacements}
    signatures = [_types_of(modules[name].__pyx_capi__[name], count) for name, (_, count) in _replacements.items()]
    library = ctypes.PyDLL(str(build_forwarders(signatures)))
    for number, (name, (function, _)) in enumerate(_replacements.items()):
        address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)((f"bind_{number}", library))(function)
        _set_capsule(modules[name].__pyx_capi__[name], address)
        setattr(modules[name], name, function)


def _types_of(capsule, parameter_count):
    result, parameters = re.fullmatch(r"(.*?) ?\((.*)\)", _capsule_name(capsule).decode()).groups()
    return [result, *parameters.split(", ")[:parameter_count]]
