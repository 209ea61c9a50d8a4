"""A checkpoint's tensor as a `Tensor`."""

from collections.abc import Callable
from typing import TypeAlias

from tiletool.errors import InputError
from tiletool.tensor.description import bare_array
from tiletool.tensor.readers import Reader
from tiletool.tensor.sample_types import FLOAT32
from tiletool.tensor.tensor import Tensor

Openers: TypeAlias = dict[str, Callable[[], Tensor]]


def source_of(
    stored: Reader, scheme: str | None = None, is_transposed: bool = False, opened: Callable[[], Reader] | None = None
) -> Tensor:
    """`opened` gives what is read in the place of `stored`, where choosing that takes more than a header."""
    order = tuple(range(len(stored.shape)))[:: -1 if is_transposed else 1]
    description = bare_array(tuple(stored.shape[axis] for axis in order), stored.dtype)
    return Tensor(description, lambda _: opened() if opened else stored, order, scheme=scheme)


def refused(shape: tuple[int, ...], scheme: str, reason: str | None = None) -> Tensor:
    """A tensor that is listed, and fails only when its values are asked for."""

    def refuse(_: object) -> Reader:
        raise InputError(reason or f"the scheme {scheme} is not supported.")

    return Tensor(bare_array(shape, FLOAT32), refuse, scheme=scheme)
