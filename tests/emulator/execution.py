"""Runs one launch in the native runtime."""

import ctypes
import functools
import threading
from ctypes import POINTER, c_char_p, c_int64, c_void_p
from dataclasses import dataclass

import numpy as np

from .build import build_runtime
from .counters import Flow, LaunchRecord
from .storage import Storage


class KernelFault(Exception):
    """The kernel did what is undefined on a GPU."""


@dataclass(frozen=True)
class ArrayArgument:
    storage: Storage
    view: np.ndarray


@dataclass(frozen=True)
class Grid:
    device: int
    blocks: int
    threads: int
    shared_bytes: int


def _integers(names):
    return [(name, c_int64) for name in names.split()]


class _Allocation(ctypes.Structure):
    _fields_ = (
        ("bytes", c_void_p),
        ("size", c_int64),
        ("written", c_void_p),
        ("argument", c_void_p),
        ("is_writable", c_int64),
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("slots", c_char_p),
        ("argument_names", POINTER(c_char_p)),
        ("allocations", POINTER(_Allocation)),
        *_integers("allocation_count blocks threads shared_bytes counts_traffic"),
    )


class _Traffic(ctypes.Structure):
    _fields_ = _integers("block is_shared array is_store requests bytes_used sectors worst_conflict widest_access")


class _Outcome(ctypes.Structure):
    _fields_ = (
        ("fault", c_char_p),
        *_integers("fault_offset barriers shuffles"),
        ("traffic", POINTER(_Traffic)),
        ("traffic_count", c_int64),
    )


_runtime_lock = threading.Lock()


@functools.cache
def _runtime():
    runtime = ctypes.CDLL(str(build_runtime()))
    runtime.emulator_launch.restype = POINTER(_Outcome)
    return runtime


class Kernel:
    def __init__(self, library, name):
        self._library = library
        self.declaration = library.declarations[name]
        loaded = ctypes.CDLL(str(library.path))
        self._entry = ctypes.cast(loaded[f"run_{name}"], c_void_p)
        signature = ctypes.CFUNCTYPE(c_char_p)((f"signature_{name}", loaded))().decode()
        self._codes = [signature[start : start + 2] for start in range(0, len(signature), 2)]

    def check_arguments(self, arguments):
        """A GPU would run with the wrong arguments, on rubbish."""
        name = self.declaration.name
        if len(arguments) != len(self._codes):
            raise TypeError(f"{name} declares {len(self._codes)} parameters and was given {len(arguments)}")
        for parameter, code, argument in zip(self.declaration.parameter_names, self._codes, arguments, strict=True):
            if code not in _codes_that_take(argument):
                given = "an array" if isinstance(argument, ArrayArgument) else argument.dtype
                raise TypeError(f"{name} declares {parameter} as {_describe(code)} and was given {given}")

    def run(self, grid, arguments, further_arrays, counts_traffic):
        """Returns a LaunchRecord, or raises KernelFault. The kernel finds the further arrays through a table."""
        labels = [*self.declaration.parameter_names, *(f"array {number}" for number in range(len(further_arrays)))]
        codes, arguments = [*self._codes, *["w8"] * len(further_arrays)], [*arguments, *further_arrays]
        names = [
            label.encode() if isinstance(argument, ArrayArgument) else b""
            for label, argument in zip(labels, arguments, strict=True)
        ]
        owners, writable = self._owners(codes, arguments)
        allocations = [
            _Allocation(
                storage.address, owner.size, storage.written.ctypes.data, owner.ctypes.data, storage in writable
            )
            for storage, owner in owners.items()
        ]
        request = _Launch(
            self._entry,
            b"".join(map(_slot, arguments)),
            (c_char_p * (len(names) + 1))(*names, None),
            (_Allocation * len(allocations))(*allocations),
            len(allocations),
            grid.blocks,
            grid.threads,
            grid.shared_bytes,
            counts_traffic,
        )
        with _runtime_lock:
            return self._record(grid, labels, _runtime().emulator_launch(ctypes.byref(request)).contents)

    def _owners(self, codes, arguments):
        """For each storage, which argument views each of its bytes; and the storages that may be stored to."""
        owners, writable = {}, set()
        for position, (code, argument) in enumerate(zip(codes, arguments, strict=True)):
            if isinstance(argument, ArrayArgument):
                storage, view = argument.storage, argument.view
                # A broadcast axis can be far longer than the memory under it.
                distinct = view[(*(slice(None if stride else 1) for stride in view.strides), ...)]
                if storage not in owners:
                    owners[storage] = np.zeros(storage.bytes.size, np.uint16)
                storage.select(owners[storage], distinct)[...] = position + 1
                if code.startswith("w"):
                    writable.add(storage)
        return owners, writable

    def _record(self, grid, labels, outcome):
        name = self.declaration.name
        if outcome.fault:
            raise KernelFault(f"{name}, {outcome.fault.decode()} ({self._library.line_at(outcome.fault_offset)})")
        flows = tuple(self._flow(labels, outcome.traffic[index]) for index in range(outcome.traffic_count))
        return LaunchRecord(name, **vars(grid), barriers=outcome.barriers, shuffles=outcome.shuffles, flows=flows)

    def _flow(self, labels, traffic):
        fields = {field: getattr(traffic, field) for field, _ in _Traffic._fields_}
        array = f"shared+{traffic.array}" if traffic.is_shared else labels[traffic.array]
        return Flow(
            **fields | {"array": array, "is_shared": bool(traffic.is_shared), "is_store": bool(traffic.is_store)}
        )


def _codes_that_take(argument):
    if isinstance(argument, ArrayArgument):
        return ("r8", "w8")
    # A float16 travels as its bits.
    is_float = argument.dtype in (np.float32, np.float64)
    return (f"{'f' if is_float else 'i'}{argument.itemsize}",)


def _describe(code):
    kind, size = code
    return {"i": f"a {size}-byte integer", "f": f"a {size}-byte float"}.get(kind, "a pointer")


def _slot(argument):
    value = np.uint64(argument.view.ctypes.data) if isinstance(argument, ArrayArgument) else argument
    return value.tobytes().ljust(8, b"\0")
