"""How a kernel's work is divided: frozen data, written from the leaf tile outwards."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

from tile_engine.errors import EngineError

LevelKind = Literal["walk", "walk_every", "units", "planes", "cubes"]
UNITS_IN_A_PLANE = 32
MOST_THREADS = 1024
_MOST_UNROLLED = 32

Size: TypeAlias = int | str
"""A number of elements, or of the target's vectors: "1 vector", "4 vectors"."""


@dataclass(frozen=True)
class Tile:
    """What one worker computes at a time, and how it is laid over vectors."""

    sizes: tuple[tuple[str, Size], ...] = ()
    vector: tuple[str, ...] = ()  # The lanes run through these axes, the last fastest.
    width: int | None = None

    def __post_init__(self) -> None:
        for axis, size in self.sizes:
            if vectors_in(size) is None:
                _check_count(f"leaf.{axis}", size, ' or a count such as "2 vectors"')
        _check_names("vector", self.vector)
        if self.width is not None:
            _check_count("width", self.width)
            if self.width > 64:
                raise EngineError(f"width is {self.width}, and a vector has at most 64 lanes.")


@dataclass(frozen=True)
class Level:
    """One cut. A count is of the tiles beneath; None takes as many as the axis holds."""

    kind: LevelKind
    counts: tuple[tuple[str, int | None], ...]
    interleaved: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_names(self.kind, self.axes)
        for axis, count in self.counts:
            if count is not None:
                _check_count(f"{'across' if self.kind == 'cubes' else self.kind}.{axis}", count)
        if self.kind == "units" and UNITS_IN_A_PLANE % self.workers:
            raise EngineError(
                f"units make {self.workers} threads, which does not divide a plane of {UNITS_IN_A_PLANE}."
            )
        for axis in self.interleaved:
            if self.kind.startswith("walk") or axis not in self.axes:
                raise EngineError(f"interleaved names {axis}, which its level does not share among workers.")

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis for axis, _ in self.counts)

    @property
    def workers(self) -> int:
        return math.prod(count or 1 for _, count in self.counts)


@dataclass(frozen=True)
class Stage:
    """A window of an array or a definition, computed into fast memory once for each step of a level."""

    source: str
    level: int
    depth: int = 1  # Slots in a ring: the next windows are filled while this one is read.
    order: tuple[str, ...] = ()  # Its axes in memory, outermost first.
    padding: int = 0  # Elements added to each row, which moves rows apart in the memory's banks.
    align: int = 1  # Along the first vector axis, the window's start and its size in memory are multiples of this.
    tile: Tile = field(default_factory=Tile)

    def __post_init__(self) -> None:
        _check_count(f"stages.{self.source}.depth", self.depth)
        _check_count(f"stages.{self.source}.align", self.align)
        _check_count(f"stages.{self.source}.padding", self.padding, lowest=0)
        _check_names(f"stages.{self.source}.order", self.order)


@dataclass(frozen=True)
class Partitioning:
    """Built by chaining, innermost level first. Only `leaf` takes sizes in elements; axes go by name.

    >>> Partitioning().leaf(k=4).vector("k").units(k=32).walk_every("k").planes(m=8).cubes("m")

    The empty partitioning is one thread that visits every element.
    """

    tile: Tile = field(default_factory=Tile)
    levels: tuple[Level, ...] = ()
    stages: tuple[Stage, ...] = ()
    register_budget: int | None = None
    stage_budget: int | None = None
    prefetched: tuple[tuple[str, int], ...] = ()
    unrolled: int = 1

    def __post_init__(self) -> None:
        closed: set[str] = set()
        for position, level in enumerate(self.levels):
            if not level.kind.startswith("walk") and any(inner.kind == level.kind for inner in self.levels[:position]):
                raise EngineError(f"there are two {level.kind} levels. Name all their axes in one.")
            for axis, count in level.counts:
                if axis in closed and (level.kind != "cubes" or count is None):
                    raise EngineError(f"{level.kind} cuts {axis}, of which an inner level already takes every tile.")
                if count is None or level.kind == "cubes":
                    closed.add(axis)
        if self.threads > MOST_THREADS:
            raise EngineError(f"units and planes make {self.threads:,} threads, and a block has {MOST_THREADS:,}.")
        _check_names("stages", [stage.source for stage in self.stages])
        for stage in self.stages:
            if not -1 <= stage.level < len(self.levels):
                raise EngineError(
                    f"stages.{stage.source}.level is {stage.level}, of {len(self.levels)} counted from 0."
                )
        for array, distance in self.prefetched:
            _check_count(f"prefetch.{array}", distance)
        _check_count("unroll", self.unrolled)
        if self.unrolled > _MOST_UNROLLED:
            raise EngineError(f"unroll is {self.unrolled}, and may be at most {_MOST_UNROLLED}.")
        for name, budget in (("registers", self.register_budget), ("stage_bytes", self.stage_budget)):
            if budget is not None:
                _check_count(name, budget)

    @property
    def threads(self) -> int:
        return math.prod(level.workers for level in self.levels if level.kind in ("units", "planes"))

    def leaf(self, **sizes: Size) -> Self:
        """The innermost tile. An axis that only a level names starts at 1, and one named nowhere is whole."""
        return replace(self, tile=replace(self.tile, sizes=tuple(sizes.items())))

    def vector(self, *axes: str, width: int | None = None) -> Self:
        """Lay vector lanes along these axes of the leaf, kept or reduced. `width` defaults to the target's."""
        return replace(self, tile=replace(self.tile, vector=axes, width=width))

    def walk(self, **counts: int) -> Self:
        """One worker visits this many tiles in turn."""
        return self._with_level("walk", counts)

    def walk_every(self, *axes: str) -> Self:
        """One worker visits all the tiles of these axes."""
        return self._with_level("walk_every", _every(axes))

    def units(self, **counts: int) -> Self:
        """One tile for each thread of a warp, the last axis fastest. The counts' product divides 32."""
        return self._with_level("units", counts)

    def planes(self, **counts: int) -> Self:
        """One tile for each group of units in a block."""
        return self._with_level("planes", counts)

    def cubes(self, *axes: str, across: Mapping[str, int] | None = None) -> Self:
        """One block for each tile of `axes`, the first fastest. Each axis of `across` is shared by that many blocks."""
        _check_names("cubes", [*axes, *(across or {})])
        return self._with_level("cubes", {**_every(axes), **(across or {})})

    def interleaved(self, *axes: str) -> Self:
        """The last level's workers take turns at the tiles of the walk beneath, instead of a run each."""
        if not self.levels:
            raise EngineError("interleaved follows a level of units, planes or cubes.")
        return replace(self, levels=(*self.levels[:-1], replace(self.levels[-1], interleaved=axes)))

    def stage(
        self,
        source: str,
        *,
        depth: int = 1,
        order: Sequence[str] = (),
        padding: int = 0,
        align: int = 1,
        leaf: Mapping[str, Size] | None = None,
        vector: Sequence[str] = (),
        width: int | None = None,
    ) -> Self:
        """Stage an array or a definition at the last level. `leaf`, `vector` and `width` say how it is filled.

        An array's axes are named by their positions: "0", "1", ...
        """
        tile = Tile(tuple((leaf or {}).items()), tuple(vector), width)
        stage = Stage(source, len(self.levels) - 1, depth, tuple(order), padding, align, tile)
        return replace(self, stages=(*self.stages, stage))

    def budget(self, *, registers: int | None = None, stage_bytes: int | None = None) -> Self:
        """How many vectors a loop may accumulate in, and how much a block may stage. The defaults are the target's."""
        return replace(self, register_budget=registers, stage_budget=stage_bytes)

    def prefetch(self, **distances: int) -> Self:
        """Have a CPU fetch each of these arrays this many bytes beyond its vector loads.

        A processor follows only a few streams by itself, and a fold down the rows reads from many.
        """
        return replace(self, prefetched=tuple(distances.items()))

    def unroll(self, steps: int) -> Self:
        """Take this many steps of each innermost fold at a time, so that their loads are in flight together."""
        return replace(self, unrolled=steps)

    def _with_level(self, kind: LevelKind, counts: Mapping[str, int | None]) -> Self:
        return replace(self, levels=(*self.levels, Level(kind, tuple(counts.items()))))


def vectors_in(size: Size) -> int | None:
    """The count in a size such as "4 vectors"."""
    count, _, unit = str(size).partition(" ")
    return int(count) if unit in ("vector", "vectors") and count.isdecimal() and int(count) > 0 else None


def _every(axes: Sequence[str]) -> dict[str, None]:
    _check_names("a level", axes)
    return dict.fromkeys(axes)


def _check_count(key: str, count: object, alternative: str = "", lowest: int = 1) -> None:
    if type(count) is not int or not lowest <= count < 1 << 31:
        raise EngineError(f"{key} is {count!r}. It must be a whole number from {lowest} to 2^31 - 1{alternative}.")


def _check_names(key: str, names: Sequence[str]) -> None:
    for position, name in enumerate(names):
        if not isinstance(name, str):
            raise EngineError(f"{key} takes names, not {name!r}.")
        if name in names[:position]:
            raise EngineError(f"{key} names {name} twice.")
