"""Quantiles of short columns. A sample of a given rank is found bit by bit, by counting the smaller ones.

No step depends on a branch or an address from the data, so a vector's lanes each take a column.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from tile_engine import MAX, MIN, SUM, Axis, Definition, Expr, Kernel, Monoid, State, constant, fold, where
from tiletool.ops.distribution.columns import ColumnTypes, Sample, key_type
from tiletool.ops.distribution.launching import kernel_under, table_for
from tiletool.ops.distribution.population import Population
from tiletool.ops.distribution.quantiles import QUANTILE, Quantiles, ranks_among, results_of
from tiletool.runtime.device import device_named
from tiletool.runtime.execution import Execution
from tiletool.runtime.launch import Launch, taken_by
from tiletool.runtime.presets import Table
from tiletool.tensor.sample_types import DType, as_stored

LONGEST_BISECTED = 8192  # A few vectors of such columns stay in the cache.
_ENOUGH_LANES = 32


def bisect(quantiles: Quantiles, population: Population) -> list[Any]:
    """`results_of`, each as `[quantile, column]`, where the samples are."""
    columns, execution = population.columns(), population.execution
    name, (outer, _, inner) = execution.one_pass_device, columns.samples.shape
    turn = (2, 1, 0) if inner < min(outer, _ENOUGH_LANES) else (0, 1, 2)
    with (device := device_named(name, not isinstance(columns.samples, np.ndarray))).active():
        if name != "cpu":
            columns = columns.view(lambda array: device.upload(as_stored(array)))
        launch = launch_of(quantiles, columns.types, columns.view(lambda a: a.transpose(turn)).arguments, execution)
        results = {
            each.name: device.empty((len(quantiles.ops), outer, inner), each.dtype)
            for each in launch.kernel.definitions
        }
        outputs = {key: array.swapaxes(1, 2) if turn[0] else array for key, array in results.items()}
        launch.kernel.run({**launch.arguments, **outputs}, jobs=execution.jobs)
        return [device.download(array).reshape(len(quantiles.ops), -1) for array in results.values()]


def launch_of(quantiles: Quantiles, types: ColumnTypes, arguments: Mapping[str, Any], execution: Execution) -> Launch:
    table = table_for("bisect", execution)
    kernel = _kernel(types, quantiles.dtype, table, execution.one_pass_device)
    return Launch(kernel, table, taken_by(kernel, {**arguments, **quantiles.arguments}))


@lru_cache(maxsize=128)
def _kernel(types: ColumnTypes, result: DType, table: Table, device: str) -> Kernel:
    outer, reduced, inner = axes = Axis("outer"), Axis("reduced"), Axis("inner")
    # Counts have the keys' type, so that the two fill a vector alike.
    sample, word = Sample(types, axes), np.promote_types(key_type(types.dtype), np.uint16)
    last = constant(np.iinfo(key_type(types.dtype)).max, word)
    key = Definition("keys", axes, where(sample.is_present, sample.key.astype(word), last))[outer, reduced, inner]

    def how_many(condition: Expr) -> Expr:
        return fold(SUM, reduced, constant(1, word), where=condition)

    is_complete = not (types.skips_nan or types.skips_nodata or types.weight)
    count = reduced.extent if is_complete else how_many(sample.is_present)
    lower_rank, upper_rank = (rank.astype(word) for rank in ranks_among(count))

    def with_next_bit(state: State) -> State:
        found, bit = state
        return where(how_many(key < (found | bit)) <= lower_rank, found | bit, found), bit >> 1

    search = Monoid(lambda: (constant(0, word), (last >> 1) + 1), with_next_bit, lambda a, _: a, lambda state: state[0])
    lower = fold(search, Axis("bit", 8 * types.dtype.itemsize))
    upper = where(how_many(key <= lower) > upper_rank, lower, fold(MIN, reduced, key, where=key > lower))
    may_have_nan = sample.is_nan.free and not types.skips_nan
    has_nan = fold(MAX, reduced, sample.is_nan & sample.is_present) if may_have_nan else constant(False)
    values = results_of((lower, upper), count, has_nan, types.dtype, result)
    definitions = [Definition(name, (QUANTILE, outer, inner), value) for name, value in values.items()]
    return kernel_under(table, definitions, device, word.itemsize)
