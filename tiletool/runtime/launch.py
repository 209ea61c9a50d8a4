"""A kernel with its arguments, known before there is any data or device."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from tile_engine import Kernel, Placeholder, parameters_in, sources_of
from tiletool.runtime.device import Device
from tiletool.runtime.presets import Table


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    table: Table
    arguments: Mapping[str, Any]  # numbers and small constant arrays, and placeholders for the data
    out: Placeholder = field(default_factory=lambda: Placeholder((), np.int64))
    weights: Mapping[str, "Launch"] = field(default_factory=dict)  # the launches that make further arguments
    saturation: "Launch | None" = None  # one that counts, from the same source, the results that this one saturates
    # Runs it, with further launches that depend on its result. It takes the arguments, the device and the threads.
    runner: Callable[[Mapping[str, Any], Device, int], Any] | None = None

    @property
    def placeholders(self) -> dict[str, Any]:
        """Its arguments, for a plan or the generated source."""
        return {**self.arguments, **{name: launch.out for name, launch in self.weights.items()}}

    @property
    def source_shape(self) -> tuple[int, ...]:
        return tuple(self.arguments["source"].shape)


def with_helpers(launches: Iterable[Launch]) -> list[Launch]:
    return [each for launch in launches for each in (*launch.weights.values(), launch, launch.saturation) if each]


def explain(launches: Iterable[Launch]) -> str:
    """Each launch's table and plan."""
    plans = (
        f"{each.table.origin}\n{plan}"
        for each in with_helpers(launches)
        for plan in each.kernel.plan(each.placeholders)
    )
    return "\n".join(plans) or "No kernel runs: the samples are copied as they are."


def emit(launches: Iterable[Launch]) -> str:
    """The generated source, each kernel once."""
    texts = (text for each in with_helpers(launches) for text in each.kernel.source(each.placeholders))
    return "\n".join(dict.fromkeys(texts))


def taken_by(kernel: Kernel, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the arguments that it has a use for."""
    names = _names_in(kernel)
    return {name: value for name, value in arguments.items() if name in names}


@lru_cache(maxsize=256)
def _names_in(kernel: Kernel) -> frozenset[str]:
    own = kernel.definitions
    values = [*(each.value for each in own), *(axis.extent for each in own for axis in each.axes)]
    return frozenset(
        [*(each.name for each in (*own, *sources_of(own))), *(each.name for each in parameters_in(values))]
    )
