"""Runs a kernel on views into poisoned memory, on the device itself, and compares all that it wrote."""

import importlib
import math
from dataclasses import dataclass

import numpy as np

from tile_engine import Definition, Kernel

POISON = 0x7B  # Huge as a float of any width, so no tolerance can hide it.
_GUARD_CELLS = 256


@dataclass(frozen=True)
class View:
    """How an array lies in its allocation. The default is C-ordered and aligned."""

    shift: int = 0  # Elements off alignment.
    steps: tuple[int, ...] = ()
    margin: int = 0  # Unused elements after each dimension.
    order: tuple[int, ...] = ()  # The dimensions in memory, outermost first.

    def cells(self, shape):
        return math.prod(self._outer(shape)) + self.shift + 2 * _GUARD_CELLS

    def of(self, memory, shape):
        """Only slices and transposes, which NumPy and CuPy do alike."""
        outer, order = self._outer(shape), self.order or range(len(shape))
        whole = memory[_GUARD_CELLS + self.shift :][: math.prod(outer)].reshape([outer[at] for at in order])
        whole = whole.transpose(*np.argsort(order).tolist()) if self.order else whole
        stepped = whole[(*(slice(None, None, step) for step in self.steps), ...)]
        return stepped[(*map(slice, shape), ...)]

    def _outer(self, shape):
        steps = self.steps or [1] * len(shape)
        return [extent * abs(step) + self.margin for extent, step in zip(shape, steps, strict=True)]


def random_view(random, rank):
    if random.random() < 0.4:
        return View()
    steps = tuple(random.choice([1, 1, 1, 1, -1, 2, -3]) for _ in range(rank))
    order = tuple(random.sample(range(rank), rank)) if random.random() < 0.3 else ()
    return View(random.choice([0, 0, 1, 2, 3]), steps, random.choice([0, 0, 1, 4]), order)


def to_device(array, device):
    return array if device == "cpu" else importlib.import_module("cupy").asarray(array)


def to_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


class Guarded:
    """An array amid poison. Without `values` it is poison itself."""

    def __init__(self, shape, dtype, device, view, values=None):
        self._shape, self._view = shape, view
        self._before = np.full(view.cells(shape) * dtype.itemsize, POISON, np.uint8).view(dtype)
        if values is not None:
            view.of(self._before, shape)[...] = values
        self._memory = to_device(self._before.copy(), device)
        self.array = view.of(self._memory, shape)

    def written(self):
        """The array's values, once its guard cells are found unchanged."""
        after = to_host(self._memory).copy()
        result = self._view.of(after, self._shape).copy()
        bits = f"u{after.itemsize}"
        self._view.of(after.view(bits), self._shape)[...] = self._view.of(self._before.view(bits), self._shape)
        np.testing.assert_array_equal(after.view(bits), self._before.view(bits), "a guard cell was written")
        return result


def run(definitions, partitioning, device, arguments, shape, views=None):
    """The outputs, which have this shape. One that is among the `arguments` starts with those values."""
    outputs = [definitions] if isinstance(definitions, Definition) else definitions
    views = views or {}
    placed = {
        name: Guarded(value.shape, value.dtype, device, views.get(name, View()), value)
        for name, value in arguments.items()
        if isinstance(value, np.ndarray)
    }
    for output in outputs:
        if output.name not in placed:
            placed[output.name] = Guarded(shape, output.dtype, device, views.get(output.name, View()))
    Kernel(definitions, partitioning, device).run(arguments | {name: each.array for name, each in placed.items()})
    return [placed[output.name].written() for output in outputs]


def check(definitions, partitioning, device, arguments, expected, *, views=None, rtol=0, atol=0):
    """Compares exactly, unless there is a tolerance. Several definitions take a list of expected arrays."""
    wanted = [np.asarray(each) for each in ([expected] if isinstance(definitions, Definition) else expected)]
    results = run(definitions, partitioning, device, arguments, wanted[0].shape, views)
    for result, values in zip(results, wanted, strict=True):
        if rtol or atol:
            np.testing.assert_allclose(result, values, rtol, atol)
        else:
            np.testing.assert_array_equal(result.view(np.uint8) if result.dtype == bool else result, values)
