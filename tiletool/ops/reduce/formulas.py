"""Each op as a formula: the state that it accumulates, and the result that follows from that state."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tile_engine import Expr, Parameter, State, constant, floor, maximum, sqrt, where
from tiletool.errors import InputError, UsageError
from tiletool.ops.reduce import accumulators
from tiletool.ops.reduce.accumulators import NOWHERE, Accumulator
from tiletool.ops.reduce.numbers import converted, working_type
from tiletool.ops.reduce.reduction import Marking, Overflow, Reduction, ResultKey
from tiletool.tensor.sample_types import (
    BOOL,
    FLOAT64,
    INDEX,
    DType,
    as_sample,
    is_float,
    is_saturated,
    is_supported,
    limits_of,
    named_type,
)

T = TypeVar("T")

_POSITIONS: frozenset[str] = frozenset({"argmin", "argmax"})
_COUNTS: frozenset[str] = _POSITIONS | {"count", "count_nonzero"}
_TRUTHS: frozenset[str] = frozenset({"any", "all"})
_NEED_A_SAMPLE: frozenset[str] = _POSITIONS | {"min", "max", "absmax"}

# A function that makes an accumulator, and its arguments. Ops with equal ones share a state.
_Recipe: TypeAlias = tuple[Callable[..., Accumulator], tuple[Hashable, ...]]
_COUNT: _Recipe = accumulators.count, ()


@dataclass(frozen=True)
class Formulas:
    """All of a reduction that its code depends on. `ddof`, `nodata` and the number of `samples` are given at launch."""

    sample: DType
    types: tuple[tuple[ResultKey, DType], ...]
    skips_nan: bool
    skips_nodata: bool
    marks_empty: Marking

    @classmethod
    def of(cls, reduction: Reduction, dtype: DType) -> tuple["Formulas", dict[str, float]]:
        """The formulas, and the numbers that they take from the options."""
        sample = named_type(dtype)
        results = _result_types(reduction, sample)
        watched = [
            op for op, dtype in results if reduction.overflow_type and _may_overflow(op, sample, dtype, reduction)
        ]
        types: tuple[tuple[ResultKey, DType], ...] = (
            *results,
            *((Overflow(op), np.dtype(reduction.overflow_type)) for op in watched),
        )
        nodata = None if reduction.nodata is None else as_sample(reduction.nodata, sample)
        skips_nan = is_float(sample) and (reduction.skip_nan or reduction.nodata != reduction.nodata)
        numbers = {"ddof": reduction.ddof} | ({} if nodata is None else {"nodata": nodata})
        return _interned(cls(sample, types, skips_nan, nodata is not None, reduction.marks_empty)), numbers

    @property
    def skips(self) -> bool:
        return self.skips_nan or self.skips_nodata

    @cached_property
    def has_positions(self) -> bool:
        return any(op in _POSITIONS for op, _ in self.types)

    @cached_property
    def accumulator(self) -> Accumulator:
        return accumulators.together(list(self._parts.values()))

    @cached_property
    def state_types(self) -> tuple[DType, ...]:
        return tuple(item.dtype for item in self.accumulator.start)

    @cached_property
    def state_bytes(self) -> int:
        return sum(dtype.itemsize for dtype in self.state_types)

    @cached_property
    def counts(self) -> bool:
        """Whether the state has the number of samples that are not missing."""
        return bool(self.marks_empty) or (
            self.skips and any(op in ("mean", "rms", "min", "max", "absmax") for op, _ in self.types)
        )

    def is_present(self, sample: Expr) -> Expr:
        present = sample.eq(sample) if self.skips_nan else constant(True)
        return present & sample.ne(self._nodata) if self.skips_nodata else present

    def results(self, state: State) -> list[Expr]:
        states = dict(zip(self._parts, accumulators.apart(list(self._parts.values()), state), strict=True))
        count = states[_COUNT][0] if self.counts else Parameter("samples")
        return [
            self._overflow(key.op, dtype, states, count)
            if isinstance(key, Overflow)
            else self._result(key, dtype, states[self._recipe(key, dtype)], count)
            for key, dtype in self.types
        ]

    def adopted(self, other: "Formulas", states: Sequence[Any], count: Any) -> tuple[Any, ...]:
        """Convert the states of the same ops over samples that were narrower, or of which all `count` were present."""
        parts = accumulators.apart(list(other._parts.values()), tuple(states))
        theirs, results = {_COUNT: (count,)} | dict(zip(other._parts, parts, strict=True)), dict(other.types)
        for key, dtype in self.types:
            op, wanted, had = (key.op, FLOAT64, FLOAT64) if isinstance(key, Overflow) else (key, dtype, results[key])
            state = theirs.get(other._recipe(op, had)) or theirs[other._recipe(op, results[op])]
            theirs.setdefault(self._recipe(op, wanted), state)
        items: list[Any] = [item for recipe in self._parts for item in theirs[recipe]]
        return tuple(item.astype(dtype, copy=False) for item, dtype in zip(items, self.state_types, strict=True))

    def check_count(self, samples: int) -> None:
        """Refuses results that so many samples cannot give."""
        for op, dtype in self.types:
            if op in _NEED_A_SAMPLE and not samples:
                raise InputError(f"there is no {op} of an empty axis. Reduce other axes, or leave this input out.")
            if op in _COUNTS and samples > _last_whole_number(dtype):
                raise InputError(f"{dtype} cannot hold the {op} of {samples:,} samples. Choose a wider dtype.")

    @property
    def _nodata(self) -> Expr:
        return Parameter("nodata", np.uint8 if self.sample == BOOL else working_type(self.sample))

    @cached_property
    def _parts(self) -> dict[_Recipe, Accumulator]:
        recipes = []
        for key, dtype in self.types:
            recipes += self._watching(key.op) if isinstance(key, Overflow) else [self._recipe(key, dtype)]
        return {(make, arguments): make(*arguments) for make, arguments in recipes + [_COUNT] * self.counts}

    def _watching(self, op: str) -> list[_Recipe]:
        """The op as it is accumulated for float64. Where even that can overflow, the largest sample follows."""
        is_unbounded = self.sample.kind != "b" and (op == "prod" or self.sample == FLOAT64)
        largest: _Recipe = accumulators.largest_magnitude, (working_type(self.sample),)
        return [self._recipe(op, FLOAT64), *[largest] * (is_unbounded and is_float(self.sample))]

    def _overflow(self, op: str, dtype: DType, states: dict[_Recipe, State], count: Expr) -> Expr:
        wide, *largest = (states[recipe] for recipe in self._watching(op))
        value, result = self._value(op, wide, count), dict(self.types)[op]
        is_truncated = not is_float(result) and value.dtype.kind == "f"
        is_lost = is_saturated(where(value < 0, -floor(-value), floor(value)) if is_truncated else value, result)
        if is_truncated and op in ("sum", "prod") and not is_float(self.sample):
            # Near the end of 64 bits a float cannot tell, but a result that has wrapped is far from it.
            exact = _stored(op, result, states[self._recipe(op, result)][-1]).astype(FLOAT64)
            is_lost = abs(exact - value) > 2.0 ** (8 * result.itemsize - 1)
        if largest:
            is_lost |= abs(value).eq(np.inf) & (largest[0][0] < np.inf)
        return is_lost if dtype == BOOL else where(is_lost, value.astype(FLOAT64), 0)

    def _recipe(self, op: str, result: DType) -> _Recipe:
        sample = working_type(self.sample)
        match op:
            case "sum" | "prod" if not is_float(result):  # As in NumPy, each sample is converted first.
                term = result if sample.kind == "f" or result == BOOL else sample
                return accumulators.total if op == "sum" else accumulators.product, (term, _wide_integer(term))
            case "sum" | "mean":  # No tensor has enough 16-bit samples to overflow 64 bits.
                is_exact = sample.kind != "f" and sample.itemsize <= 2
                return accumulators.total, (sample, _wide_integer(sample) if is_exact else FLOAT64)
            case "prod":
                return accumulators.product, (sample, FLOAT64)
            case "min" | "max":
                return accumulators.extreme, (sample, op == "max")
            case "argmin" | "argmax":
                return accumulators.position, (sample, op == "argmax")
            case "var" | "std":  # The squares of narrow integers are exact, and a narrow result hides what is lost.
                widths = [sample.itemsize, *(dtype.itemsize for key, dtype in self.types if key in ("var", "std"))]
                return accumulators.spread, (max(widths) > 4 and (sample.kind == "f" or sample.itemsize > 2),)
            case "absmax":
                return accumulators.largest_magnitude, (sample,)
            case "norm" | "rms":
                return accumulators.squares, ()
            case "count":
                return _COUNT
            case "count_nonzero":
                return accumulators.nonzero, ()
            case "any" | "all":
                return accumulators.extreme, (BOOL, op == "any")
        raise ValueError(op)

    def _result(self, op: str, dtype: DType, state: State, count: Expr) -> Expr:
        result = _stored(op, dtype, self._value(op, state, count))
        is_marked = self.marks_empty == "all" or (self.marks_empty and is_float(dtype))
        if not is_marked or (mark := empty_mark(op, self.sample, dtype, self._nodata)) is None:
            return result
        return where(count > 0, result, converted(mark if isinstance(mark, Expr) else constant(mark), dtype))

    def _value(self, op: str, state: State, count: Expr) -> Expr:
        value = state[-1]
        match op:
            case "argmin" | "argmax":
                value = where(value < NOWHERE, value, -1)
            case "mean":
                value = value / count
            case "var" | "std":
                value, freedom = accumulators.squared_deviations(state), state[0] - Parameter("ddof", FLOAT64)
                value = where(freedom > 0, value / freedom, np.nan) if self.skips else value / maximum(freedom, 0)
                value = sqrt(value) if op == "std" else value
            case "norm":
                value = sqrt(value)
            case "rms":
                value = sqrt(value / count)
            case "min" | "max" | "absmax" if self.skips and value.dtype.kind == "f":
                value = where(count > 0, value, np.nan)
            case "min" | "max" if self.skips:
                value = where(count > 0, value, self._nodata.astype(value.dtype))
        return value


def empty_mark(op: str, sample: DType, result: DType, nodata: T) -> T | float | None:
    """What stands for a result whose samples are all missing. A count or a truth has none, since it holds anyway."""
    if op in _POSITIONS:
        return -1
    if op in _COUNTS | _TRUTHS or result == BOOL:
        return None
    if is_float(result):
        return math.nan
    if op in ("min", "max", "mean") or (op == "absmax" and sample.kind == "u"):
        return nodata
    return int(np.iinfo(result).min or np.iinfo(result).max)


def _stored(op: str, dtype: DType, value: Expr) -> Expr:
    wraps = op in ("sum", "prod", "argmin", "argmax") and not is_float(dtype)  # as in NumPy
    return value.astype(dtype) if wraps else converted(value, dtype)


def _may_overflow(op: str, sample: DType, result: DType, reduction: Reduction) -> bool:
    if op in _COUNTS | _TRUTHS or result == BOOL:
        return False
    (least, most), (lowest, highest), count = limits_of(sample), limits_of(result), reduction.samples_at_most
    size = float(max(most, -least))
    match op:
        case "min" | "max":
            return bool(least < lowest or most > highest)
        case "mean":
            return bool(least < lowest or most > highest or sample == FLOAT64)
        case "absmax" | "rms":
            return bool(size > highest or (op == "rms" and sample == FLOAT64))
        case "sum":
            return bool(least * count < lowest or most * count > highest)
        case "std" | "norm":
            return bool(size * math.sqrt(count) > highest)
        case "var":
            return bool(size * size * count > highest)
    return sample != BOOL


@cache
def _interned(formulas: Formulas) -> Formulas:
    """Equal formulas share their cached properties."""
    return formulas


def _result_types(reduction: Reduction, sample: DType) -> tuple[tuple[str, DType], ...]:
    if not is_supported(sample):
        raise InputError(f"samples of type {sample} cannot be reduced. Convert them to integers or floats.")
    types: dict[str, DType] = {op: _default_type(op, sample) for op in reduction.folds}
    if reduction.dtype is not None:
        # Beside other ops, indices, counts and truths keep their types: a dtype for a mean would spoil them.
        values = [op for op in types if op not in _COUNTS | _TRUTHS]
        types |= dict.fromkeys(values or ([] if reduction.quantiles else types), requested_type(reduction.dtype))
    return tuple(types.items())


def _default_type(op: str, sample: DType) -> DType:
    match op:
        case "sum" | "prod":
            return sample if is_float(sample) else _wide_integer(sample)
        case "mean" | "var" | "std" | "norm" | "rms":
            return sample if is_float(sample) else FLOAT64
        case "min" | "max":
            return sample
        case "absmax":
            return accumulators.magnitude_type(sample)
    return BOOL if op in _TRUTHS else INDEX


def requested_type(name: object) -> DType:
    try:
        dtype = named_type(name)
    except TypeError:
        raise UsageError(f"there is no dtype {name!r}. Name one such as float32 or int64.") from None
    if not is_supported(dtype):
        raise UsageError(f"a result cannot be of type {dtype}. Choose bool, an integer or a float of up to 64 bits.")
    return dtype


def _wide_integer(dtype: DType) -> DType:
    return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)


@cache
def _last_whole_number(dtype: DType) -> float:
    """Up to this, the type holds every whole number."""
    if not is_float(dtype):
        return int(limits_of(dtype)[1])
    return {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24}.get(dtype.name, math.inf)
