"""A quantized weight of a safetensors checkpoint: several tensors, tied together by their names."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeVar

from tiletool.errors import InputError
from tiletool.formats.checkpoints.entry_types import FLOATS
from tiletool.formats.checkpoints.files import Entry
from tiletool.formats.checkpoints.settings import Settings
from tiletool.formats.checkpoints.shards import Shards
from tiletool.ops.decode.packed import Packed, Part
from tiletool.ops.decode.position import WHOLE

T = TypeVar("T")

CODES = "codes"
# These belong to a layer's inputs and outputs, and leave its weight as it is.
ACTIVATION_ROLES = (
    *(f"{side}_{term}" for side in ("input", "output") for term in ("scale", "global_scale", "zero_point")),
    *("_input_scale", "activation_scale", "scale_input", "k_scale", "v_scale"),
)
MAX_LAYOUTS = 64


class UnsupportedError(InputError):
    """The weight is listed under this scheme, and refused if its values are asked for."""

    def __init__(self, scheme: str, shape: tuple[int, ...] | None = None, reason: str | None = None) -> None:
        super().__init__(scheme)
        self.scheme, self.shape, self.reason = scheme, shape, reason


class Recognised(NamedTuple):
    scheme: str
    packed: Packed
    is_transposed: bool = False
    opened: Callable[[], Packed] | None = None  # Gives what to read, where that depends on more than headers.


def name_of_role(weight: str, role: str) -> str:
    """A role that starts with "_" or "." extends the weight's name. Any other takes the place of "weight"."""
    return weight + role if role[0] in "_." else weight.removesuffix("weight") + role


@dataclass(frozen=True)
class Weight:
    name: str  # As it would be unquantized.
    members: Mapping[str, str]  # The name of the tensor in each role.
    tensors: Shards

    def entry(self, role: str) -> Entry:
        if role not in self.members:
            raise InputError(
                f"{name_of_role(self.name, role)} is missing. "
                "If it is in another shard, put that and the model's index in the same folder."
            )
        return self.tensors[self.members[role]]

    def part(
        self, role: str, types: Collection[str] = FLOATS, read_as: str | None = None, shape: Iterable[int] | None = None
    ) -> Part:
        """The tensor in a role, which has one of these types, seen with another type or shape of the same size."""
        entry, label = self.entry(role), self.members[role]
        if entry.type not in types:
            raise InputError(f"{label} has the type {entry.type}, and must have {' or '.join(types)}.")
        stored = entry._replace(type=read_as or entry.type, shape=entry.shape if shape is None else tuple(shape))
        if math.prod(stored.shape) * stored.dtype.itemsize != entry.size:
            raise InputError(f"{label} has the shape {entry.shape}, and must have {stored.shape}.")
        return Part(label, stored)

    def exponents(self, role: str) -> Part:
        """E8M0 scales, which most writers label as bytes."""
        return self.part(role, ("U8", "F8_E8M0"), "F8_E8M0")

    def shape(self, role: str = CODES, ranks: Collection[int] = range(1, 9)) -> tuple[int, ...]:
        if len(shape := self.entry(role).shape) not in ranks:
            raise InputError(f"{self.members[role]} has the shape {shape}, which has the wrong number of axes.")
        return shape

    def unpacked_shape(self, values: int, words: int = 1) -> tuple[int, ...]:
        """If so many values take so many words along the last axis."""
        *outer, length = self.shape()
        if length * values % words:
            raise InputError(f"{self.members[CODES]} has rows of {length:,} words, which no number of values fills.")
        return *outer, length * values // words

    def allow_only(self, scheme: str, shape: tuple[int, ...], *roles: str) -> None:
        """A tensor that the scheme does not use might change the values, so it is not passed over."""
        if unused := sorted(self.members.keys() - {CODES, *roles, *ACTIVATION_ROLES}):
            raise UnsupportedError(f"{scheme} with {self.members[unused[0]].rpartition('.')[2]}", shape)


def block_along(length: int, size: int) -> int:
    """A block that covers its axis is the same as no block, whatever its length."""
    return WHOLE if length >= size and length != 1 else length


@lru_cache(maxsize=4)  # Each of a model's weights asks.
def _distinct(layouts_in: Callable[[Settings], Iterable[T]], settings: Settings) -> tuple[T, ...]:
    if len(distinct := tuple(dict.fromkeys(layouts_in(settings)))) > MAX_LAYOUTS:
        raise InputError(f"the config has {len(distinct):,} different layouts, over the limit of {MAX_LAYOUTS}.")
    return distinct


def fitting(
    layouts_in: Callable[[Settings], Iterable[T]], settings: Settings, recognise: Callable[[T], Recognised]
) -> Recognised:
    """The one layout that a weight's types and shapes allow.

    Configs assign layouts by the classes of modules, which no file records, and by regular expressions, which may
    never finish. The shapes say as much.
    """
    found, errors = {}, []
    for layout in _distinct(layouts_in, settings):
        try:
            recognised = recognise(layout)
        except InputError as error:
            errors.append(error)
        else:
            found[recognised.packed.packing] = recognised
    if len(found) > 1:
        raise InputError("it fits several of the layouts in the config. Leave only its own there.")
    if not found:
        raise max(errors, key=lambda error: isinstance(error, UnsupportedError))
    return found.popitem()[1]
