"""The lazy tensor. Files, views and the results of operations are all of this one kind."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

from tiletool.errors import InputError
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, bare_array
from tiletool.tensor.orientation import Orientation
from tiletool.tensor.readers import ArrayReader, Reader, Rearranged, read_all

T = TypeVar("T")


class Reading(NamedTuple):
    """What a reader may use, and what it must expect."""

    memory: int = 0  # bytes, for decoded strips and tiles that the next box may need too
    jobs: int = 1
    revisits: bool = False  # whether boxes may overlap, or come out of turn
    shrink: int = 1  # 1, or one of `shrinks`, by which `y` and `x` are divided and rounded up


@dataclass(frozen=True)
class Tensor:
    """Its description is known, and no sample is read until it is opened."""

    description: Description
    open: Callable[[Reading], Reader]
    order: tuple[int, ...] = ()  # the reader's axis behind each described one; default: the same
    is_whole: bool = False  # whether opening it decodes every sample
    is_raw: bool = False  # whether it lies uncompressed in a file, so that boxes cost the same in any order
    shrinks: tuple[int, ...] = ()  # the factors by which it can be read smaller, and faster
    segment: tuple[int, int] = (0, 0)  # the height and width of the strips or tiles that are decoded whole
    codec_bytes: int = 0  # what reading it takes, beside the samples and one copy of them
    scheme: str | None = None  # how a quantized tensor is stored
    # Opens a tensor that is 0 where samples are missing. It has the same axes, or no `c` if all the bands share it.
    mask: "Callable[[], Tensor] | None" = None
    orientation: Orientation | None = None  # that has been applied

    def __post_init__(self) -> None:
        if not self.order:
            object.__setattr__(self, "order", tuple(range(len(self.description.shape))))

    @classmethod
    def of(cls, samples: Samples) -> Self:
        return cls(bare_array(samples.shape, samples.dtype), lambda _: ArrayReader(samples))

    @classmethod
    def whole(
        cls,
        description: Description,
        decode: Callable[[int], Samples],
        shrinks: tuple[int, ...] = (),
        codec_bytes: int = 0,
    ) -> Self:
        """A picture that `decode` gives all at once, shrunk by the factor that it is passed."""

        def open(reading: Reading) -> Reader:
            samples, promised = decode(reading.shrink), shrunk_shape(description, reading.shrink)
            if samples.shape != promised:
                raise InputError(f"the file is damaged: its header gives {promised}, its data {samples.shape}.")
            return ArrayReader(samples)

        return cls(description, open, is_whole=True, shrinks=shrinks, codec_bytes=codec_bytes)

    @property
    def is_in_stored_order(self) -> bool:
        return list(self.order) == sorted(self.order)

    def in_stored_order(self, values: Iterable[T]) -> tuple[T, ...]:
        """One value for each described axis, rearranged."""
        by_axis = dict(zip(self.order, values, strict=True))
        return tuple(by_axis[axis] for axis in range(len(by_axis)))

    def open_as_described(self, reading: Reading) -> Reader:
        return self.open(reading) if self.is_in_stored_order else Rearranged(self.open(reading), self.order)

    def samples(self) -> Samples:
        return read_all(self.open(Reading())).transpose(self.order)

    def redescribed(self, **changes: Any) -> Self:
        return replace(self, description=self.description._replace(**changes))


def shrunk_shape(description: Description, shrink: int) -> tuple[int, ...]:
    pairs = zip(description.shape, description.axes, strict=True)
    return tuple(-(-length // shrink) if name in "yx" else length for length, name in pairs)
