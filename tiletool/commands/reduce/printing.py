"""The sink that prints a reduction's results as strict JSON."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiletool.batch.outputs import Delivery, Item, Sink, naming
from tiletool.commands.reduce.statistics import Statistics
from tiletool.errors import InputError
from tiletool.ops.reduce.operation import warn_of_overflow
from tiletool.ops.reduce.reduction import COUNTS, MOST_BINS, Overflow, keys_of

_MAX_PRINTED = 10_000


@dataclass(frozen=True)
class PrintSink(Sink):
    statistics: Statistics

    def check(self, items: Sequence[Item]) -> None:
        with naming(items[0]):
            if (count := math.prod(self.statistics.shape)) > _MAX_PRINTED:
                raise InputError(f"the result has {count:,} values, and at most {_MAX_PRINTED:,} are printed. Give -o.")
            if COUNTS in self.statistics.types and (count := count * self.statistics.reduction.bins) > MOST_BINS:
                raise InputError(f"the result has {count:,} bins, and at most {MOST_BINS:,} are printed. Give -o.")

    def take(self, items: Sequence[Item], delivery: Delivery) -> None:
        """A value that its type cannot hold is printed as a float64, unless that type was asked for."""
        [item], own = items, self.statistics
        flat = {
            key: [each for run in delivery.runs(item, key) for each in run.ravel().tolist()] for key in item.results
        }
        values: dict[str, Any] = {} if item.name is None else {"tensor": item.name}
        for key in keys_of(own.reduction.ops):
            op, _, part = key.partition("/")
            if part:
                values.setdefault(op, {})[part] = _nested(flat[key], item.results[key].description.shape)
                continue
            true = flat.get(Overflow(op), [0] * len(flat[op]))
            if any(true) if own.has_chosen_type else any(map(math.isinf, true)):
                warn_of_overflow(Overflow(op), own.types[op] if own.has_chosen_type else "float64")
            mended = [
                narrow if own.has_chosen_type else wide or narrow for narrow, wide in zip(flat[op], true, strict=True)
            ]
            values[op] = _nested([math.nan if each == own.marker_in(op) else each for each in mended], own.shape)
        delivery.print_values(values)


def _nested(flat: list[Any], shape: tuple[int, ...]) -> Any:
    """Strict JSON has no NaN and no infinity, so those are the strings "nan", "inf" and "-inf"."""
    if not shape:
        return flat[0] if math.isfinite(flat[0]) else str(flat[0])
    size = math.prod(shape[1:])
    return [_nested(flat[index * size : (index + 1) * size], shape[1:]) for index in range(shape[0])]
