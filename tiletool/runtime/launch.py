"""A kernel with its arguments, known before there is any data or device."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tile_engine import Kernel, Placeholder
from tiletool.runtime.presets import Table


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    table: Table
    arguments: Mapping[str, Any]  # numbers and small constant arrays, and placeholders for the data
    out: Placeholder = field(default_factory=lambda: Placeholder((), np.int64))
    weights: Mapping[str, "Launch"] = field(default_factory=dict)  # the launches that make further arguments
    saturation: "Launch | None" = None  # one that counts, from the same source, the results that this one saturates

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
