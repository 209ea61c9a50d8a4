"""A checkpoint's tensor as a `Source`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from tiletool.errors import InputError
from tiletool.formats.description import Description, Source, Stream
from tiletool.formats.npy import color_of, default_axes
from tiletool.ops.decoding.packed import FLOAT32
from tiletool.ops.sample_types import DType
from tiletool.ops.stored import Stored

Readers: TypeAlias = dict[str, Callable[[], Source]]


def source_of(
    stored: Stored, scheme: str | None = None, is_transposed: bool = False, opened: Callable[[], Stored] | None = None
) -> Source:
    """`opened` gives what is read in the place of `stored`, where choosing that takes more than a header."""
    order = tuple(range(len(stored.shape)))[:: -1 if is_transposed else 1]
    stream = Stream(lambda _: opened() if opened else stored, order)
    return _source(tuple(stored.shape[axis] for axis in order), stored.dtype, stream, scheme)


def refused(shape: tuple[int, ...], scheme: str, reason: str | None = None) -> Source:
    """A tensor that is listed, and fails only when its values are asked for."""

    def refuse(_: object) -> Stored:
        cause = reason or f"the scheme {scheme} is not supported."
        raise InputError(f"{cause} The other tensors can be chosen with --tensor.")

    return _source(shape, FLOAT32, Stream(refuse, tuple(range(len(shape)))), scheme)


def _source(shape: tuple[int, ...], dtype: DType, stream: Stream, scheme: str | None) -> Source:
    axes = default_axes(shape)
    return replace(Source.streamed(Description(shape, dtype, axes, color_of(shape, axes)), stream), scheme=scheme)
