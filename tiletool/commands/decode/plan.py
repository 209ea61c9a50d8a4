"""What a tensor becomes under `decode`, decided and checked from its header."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tiletool.commands import missing
from tiletool.errors import InputError, blaming, ignoring
from tiletool.formats.opening import opened
from tiletool.ops.decode.operation import Decoding
from tiletool.ops.decode.packed import Part
from tiletool.ops.decode.raw import packed_array
from tiletool.ops.decode.schemes import RawScheme
from tiletool.runtime.execution import Execution
from tiletool.tensor import calibration
from tiletool.tensor.sample_types import FLOAT32, DType, is_float
from tiletool.tensor.tensor import Reading, Tensor


@dataclass(frozen=True)
class RawOptions:
    """The scheme of a bare array."""

    scheme: RawScheme
    terms: Mapping[str, Any]  # those that are given; each is a number, an open part, or the path of an `.npy`
    block: tuple[int, ...] | None
    length: int | None

    @property
    def files(self) -> dict[str, str]:
        return {name: term for name, term in self.terms.items() if isinstance(term, str)}


def with_terms_open(raw: RawOptions, stack: contextlib.ExitStack) -> RawOptions:
    def opened_part(path: str) -> Part:
        try:
            with blaming(path), ignoring():
                _, tensor = stack.enter_context(opened(path, ())).sole_tensor("Give an .npy of one.")
                return Part(path, quantized(tensor, None).open_as_described(Reading(revisits=True)))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}.") from None

    return replace(raw, terms={**raw.terms, **{name: opened_part(path) for name, path in raw.files.items()}})


def has_physical_values(source: Tensor) -> bool:
    stored = source.description
    return bool(calibration.value_terms(stored) or source.mask) or stored.metadata.nodata is not None


def quantized(source: Tensor, raw: RawOptions | None) -> Tensor:
    """As the user says that it is stored, if the file does not. `raw` has its terms open."""
    if raw is None and has_physical_values(source):
        from tiletool.commands.physical import in_physical_values

        return in_physical_values(*missing.with_nodata(source, "tag"), FLOAT32)
    if source.is_whole:
        raise InputError("a picture is not quantized. Give a checkpoint or an array.")
    if raw is None:
        return source
    if source.scheme:
        raise InputError(f"the file says that it is {source.scheme}. Leave --scheme out.")
    codes = Part("the array", source.open_as_described(Reading()))
    packed = packed_array(codes, raw.scheme, raw.terms, raw.block, raw.length)
    described = source.description._replace(shape=packed.shape, dtype=packed.dtype)
    return Tensor(described, lambda _: packed, scheme=raw.scheme)


def decoding_of(source: Tensor, is_named: bool, dtype: DType, execution: Execution) -> Decoding | None:
    """None for a tensor that is carried along as it is."""
    stored = source.description.dtype
    if not (source.scheme or is_float(stored) or is_named):
        raise InputError(f"nothing in the file says how its {stored} values are quantized. Give --scheme.")
    return Decoding.of(source, dtype, execution) if source.scheme or (is_float(stored) and stored != dtype) else None
