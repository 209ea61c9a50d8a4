"""Checks a launch's arguments against a kernel, and finds the parameters that its arrays' shapes settle."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tile_engine.definition import Array, Definition, sources_of
from tile_engine.errors import EngineError, unknown_name
from tile_engine.evaluation import Evaluator
from tile_engine.expr import Counter, Expr, Op, Parameter, walk
from tile_engine.ranges import type_range
from tile_engine.simplify import simplify


@dataclass(frozen=True)
class Placeholder:
    """Stands for a C-ordered array where only a plan or the source is wanted."""

    shape: tuple[int, ...]
    dtype: DTypeLike

    @property
    def strides(self) -> tuple[int, ...]:
        strides = [np.dtype(self.dtype).itemsize]
        for extent in reversed(self.shape):
            strides.insert(0, strides[0] * extent)
        return tuple(strides[1:])


def parameters_in(values: Iterable[Expr]) -> list[Parameter]:
    """In order of name, with those in the extents of axes."""
    nodes = list(walk(values))
    counters = [node for node in nodes if isinstance(node, Counter)]
    counters += [counter for node in nodes if node.op in (Op.FOLD, Op.LOOP) for counter in node.data[0]]
    found = {node for node in (*nodes, *walk(counter.extent for counter in counters)) if isinstance(node, Parameter)}
    return sorted(found, key=lambda parameter: (parameter.name, parameter.digest))


def names_in(definitions: Sequence[Definition]) -> set[str]:
    """Of every array and parameter as these are written, though some may be simplified away."""
    sources = [*definitions, *sources_of(definitions)]
    values = [source.value for source in sources if isinstance(source, Definition)]
    parameters = parameters_in([*values, *(extent for source in sources for extent in source.shape)])
    return {source.name for source in sources if isinstance(source, Array)} | {each.name for each in parameters}


class Signature:
    def __init__(self, arrays: Mapping[str, Array], outputs: Sequence[str], parameters: Sequence[Parameter]) -> None:
        self.arrays, self.outputs = arrays, outputs
        self.parameters = {parameter.name: parameter for parameter in parameters}
        names = [*arrays, *(parameter.name for parameter in parameters)]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise EngineError(f"{repeated[0]} names two different arrays, axes or parameters.")
        self._ranges = {parameter.name: _integers_of(parameter) for parameter in parameters}
        self._shapes = Evaluator([simplify(extent) for array in arrays.values() for extent in array.shape])

    def bind(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, tuple[int, ...]]]:
        """Every parameter's value, and every array's shape."""
        for name in arguments.keys() - self.arrays.keys() - self.parameters.keys():
            raise EngineError(unknown_name("array or parameter", name, [*self.arrays, *self.parameters]))
        given = {
            name: _checked_array(array, arguments[name]) for name, array in self.arrays.items() if name in arguments
        }
        values = {name: arguments[name] for name in self.parameters if name in arguments}
        for name, shape in given.items():
            for extent, size in zip(self.arrays[name].shape, shape, strict=True):
                if isinstance(extent, Parameter):
                    values.setdefault(extent.name, size)
        needed = [*(name for name in self.arrays if name not in self.outputs), *self.parameters]
        if missing := [name for name in needed if name not in given and name not in values]:
            raise EngineError(f"the launch needs {', '.join(missing)}.")
        for name, value in values.items():
            if type(value) is not int or value not in self._ranges[name]:  # The usual case takes no call.
                values[name] = _checked_number(self.parameters[name], value)

        sizes = iter(self._shapes.evaluate(values))
        shapes = {name: tuple(islice(sizes, len(array.shape))) for name, array in self.arrays.items()}
        for name, shape in shapes.items():
            if min(shape, default=0) < 0:
                raise EngineError(f"these parameters give {name} the shape {shape}.")
            if given.get(name, shape) != shape:
                raise EngineError(f"{name} has the shape {given[name]}, and this launch needs {shape}.")
        return values, shapes


def _checked_array(declared: Array, array: Any) -> tuple[int, ...]:
    if not isinstance(array, np.ndarray | Placeholder) and (not hasattr(array, "strides") or np.isscalar(array)):
        raise EngineError(f"{declared.name} must be an array, not {type(array).__name__}.")
    if array.dtype != declared.dtype or len(array.shape) != len(declared.shape):
        found = f"{len(array.shape)}-dimensional {np.dtype(array.dtype)}"
        raise EngineError(f"{declared.name} must be {len(declared.shape)}-dimensional {declared.dtype}, not {found}.")
    if not isinstance(array, Placeholder) and math.gcd(*array.strides) % declared.dtype.itemsize:
        raise EngineError(f"the strides of {declared.name}, {array.strides}, are not whole elements. Copy it first.")
    return tuple(array.shape)


def _checked_number(parameter: Parameter, value: Any) -> Any:
    is_float = parameter.dtype.kind == "f"
    if not issubclass(type(value), numbers.Real if is_float else numbers.Integral | np.bool_):
        raise EngineError(f"{parameter.name} must be a number of type {parameter.dtype}, not {value!r}.")
    if is_float:
        return float(value)
    if (number := int(value)) not in (allowed := _integers_of(parameter)):
        raise EngineError(f"{parameter.name} is {number:,}, and must be from {allowed[0]:,} to {allowed[-1]:,}.")
    return number


def _integers_of(parameter: Parameter) -> range:
    if parameter.dtype.kind == "f":
        return range(0)
    lowest, highest = type_range(parameter.dtype)
    return range(lowest if parameter.data[1] is None else max(lowest, parameter.data[1]), highest + 1)
