"""`tiletool.decode`."""

import contextlib
import numbers
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import DTypeLike

from tile_engine import may_overlap, unknown_name
from tiletool.api import is_cupy
from tiletool.api.interchange import plain_type, with_arrays
from tiletool.api.keywords import public
from tiletool.api.open import one_tensor
from tiletool.commands.decode.plan import RawOptions, decoding_of, quantized, with_terms_open
from tiletool.commands.inputs import InputOptions
from tiletool.errors import UsageError, blaming
from tiletool.formats.opening import blaming_tensor
from tiletool.ops.decode.operation import Decoding
from tiletool.ops.decode.packed import Part
from tiletool.ops.decode.schemes import RAW_SCHEMES, FloatName, RawScheme
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Executor
from tiletool.tensor.readers import ArrayReader
from tiletool.tensor.sample_types import DType, as_stored, is_supported, named_type
from tiletool.tensor.tensor import Tensor
from tiletool.tuning.choice import choose_execution


@public
def decode(
    source: Any,
    tensor: str | None = None,
    out: Any = None,
    *,
    dtype: DTypeLike | None = None,
    scheme: RawScheme | None = None,
    scales: Any = None,
    block: int | Sequence[int] | None = None,
    global_scale: Any = None,
    zero_point: Any = None,
    table: Any = None,
    length: int | None = None,
    device: str = "auto",
    jobs: int | None = None,
    preset: str | Path | None = None,
) -> Any:
    """Decode one tensor of the checkpoint at a path, or, given a `scheme`, any library's array of packed integers.

    The other arguments are the options of `tiletool decode`. A wrong argument or a bad file raises ValueError.
    """
    execution = choose_execution(device, jobs, preset)
    arrays = source, scales, global_scale, zero_point, table
    return with_arrays(arrays, partial(_decode, tensor, plain_type(dtype), (scheme, block, length), execution), out)


def _decode(tensor: str | None, dtype: Any, packing: tuple[Any, Any, Any], execution: Execution, *arrays: Any) -> Any:
    source, *values, out = arrays
    if out is not None and not isinstance(out, np.ndarray) and not is_cupy(out):
        raise UsageError(f"out must be an array, not {type(out).__name__}.")
    wanted = _float_type(dtype, out)
    raw = _raw_options(dict(zip(("scales", "global_scale", "zero_point", "table"), values, strict=True)), *packing)
    if (resident := next(filter(is_cupy, arrays), None)) is not None:
        execution = replace(execution, device=execution.home_of(resident))
    with contextlib.ExitStack() as stack:
        raw = raw and with_terms_open(raw, stack)
        if isinstance(source, str | os.PathLike):
            stack.enter_context(blaming(os.fspath(source)))
            name, stored = stack.enter_context(one_tensor(os.fspath(source), tensor, InputOptions(orients=False)))
            stack.enter_context(blaming_tensor(name))
        elif raw is None or tensor is not None:
            raise UsageError("an array needs a scheme, and has no tensors to choose among.")
        else:
            name, stored = None, Tensor.of(_array("the array", source))
        decoding = decoding_of(stored := quantized(stored, raw), name is not None, wanted, execution)
        return _decoded(stored, decoding, out, resident, [source, *values])


def _float_type(dtype: DTypeLike | None, out: Any) -> DType:
    names = get_args(FloatName)
    if dtype is None:
        return named_type(out.dtype if out is not None and out.dtype.name in names else np.float32)
    with contextlib.suppress(TypeError):
        if (wanted := named_type(dtype)).name in names:
            return wanted
    raise UsageError(f"dtype must be float32, float16 or bfloat16, not {dtype!r}.")


def _raw_options(terms: dict[str, Any], scheme: RawScheme | None, block: Any, length: int | None) -> RawOptions | None:
    if scheme is None:
        if given := [name for name, value in (terms | {"block": block, "length": length}).items() if value is not None]:
            raise UsageError(f"{given[0]} describes a raw array, and needs a scheme.")
        return None
    if scheme not in RAW_SCHEMES:
        raise UsageError(unknown_name("scheme", scheme, RAW_SCHEMES))
    if not isinstance(length, int | np.integer | None):
        raise UsageError(f"length must be an integer, not {length!r}.")
    given_terms = {name: _term(name, value) for name, value in terms.items() if value is not None}
    return RawOptions(scheme, given_terms, _block(block), length)


def _block(block: Any) -> tuple[int, ...] | None:
    if block is None:
        return None
    lengths = list(block) if np.iterable(block) else [block]
    if not lengths or not all(isinstance(length, int | np.integer) and length >= 1 for length in lengths):
        raise UsageError(f"block must be whole lengths of at least 1, not {block!r}.")
    return tuple(map(int, lengths))


def _term(name: str, value: Any) -> str | float | Part:
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, numbers.Real) and name != "table":
        return float(value)
    return Part(name, ArrayReader(_array(name, value)))


def _array(name: str, value: Any) -> Any:
    if is_cupy(value):
        return sys.modules["cupy"].ascontiguousarray(value)
    if isinstance(value, np.ma.MaskedArray):
        raise UsageError(f"{name} has a mask, which would be lost. Fill it first, with `filled`.")
    if not is_supported((array := np.asarray(value)).dtype):
        raise UsageError(f"{name} must be integers or floats, not {array.dtype}.")
    return array


def _decoded(source: Tensor, decoding: Decoding | None, out: Any, resident: Any, inputs: Sequence[Any]) -> Any:
    shape, dtype = source.description.shape, (decoding or source.description).dtype
    if out is not None and (out.shape != shape or named_type(out.dtype) != dtype):
        raise UsageError(f"out must be {dtype} {shape}, not {out.dtype} {out.shape}.")
    library = np if resident is None or isinstance(out, np.ndarray) else sys.modules["cupy"]
    overlaps = out is not None and any(isinstance(each, type(out)) and may_overlap(each, out) for each in inputs)
    in_place = out is not None and out.flags.c_contiguous and out.dtype.isnative and not overlaps
    result = out if in_place else library.empty(shape, dtype)
    if decoding is not None:
        decoding.fill(result.reshape(-1))
    elif library is np:
        Executor().array(source, Execution(), result)
    else:
        as_stored(result)[...] = library.asarray(as_stored(source.samples()))
    if out is None or in_place:
        return result
    as_stored(out)[...] = as_stored(result)
    return out
