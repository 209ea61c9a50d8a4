"""A pyramid's full level from an uncompressed file, by beams: lines of chunks that span its width.

Runs come a plane at a time, so all the planes of a chunk's depth have to be gathered. A beam is a small part of those.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tiletool.ops.pyramid.levels import Pyramid
from tiletool.runtime.execution import Execution
from tiletool.runtime.threads import in_turns
from tiletool.tensor.boxes import Box, Samples, box_within, hull, shape_of
from tiletool.tensor.readers import Reader, read_box

_SHORTEST_READ, _LEAST_BEAM = 64 << 10, 4 << 20  # bytes
_MOST_MARGIN = 1 / 4  # of a beam, which halving makes its neighbours read too
_COPIES = 4  # of a beam's size, with what halving and the codec hold


class Beams:
    def __init__(self, pyramid: Pyramid, execution: Execution) -> None:
        self._pyramid, self._memory, size = pyramid, execution.memory, pyramid.dtype.itemsize
        chunk = pyramid.chunk[pyramid.lead :]
        shape = [-(-length // side) * side for length, side in zip(pyramid.inner_shape(0), chunk, strict=True)]
        reads = [side * math.prod(shape[axis + 1 :]) * size for axis, side in enumerate(chunk)]
        cut = max((axis for axis, read in enumerate(reads) if read >= _SHORTEST_READ), default=0)
        self._bytes = max(math.prod(chunk[:cut]) * reads[cut], min(_LEAST_BEAM, execution.memory // 32))
        self._slab_bytes = max(reads[0], self._bytes)
        halving = replace(execution, jobs=1, memory=16 * self._bytes)  # so that it takes a beam in one piece
        self._halving = pyramid.halving(1, halving) if pyramid.shapes[1:] else None
        self._at_once = min(max(2, execution.jobs), self._room() // (_COPIES * self._bytes))

    @property
    def are_affordable(self) -> bool:
        beam = next(self._pyramid.boxes(0, self._bytes))
        own, needed = (math.prod(shape_of(box)) for box in (beam, self._needed(beam)))
        return self._at_once > 1 and needed <= own * (1 + _MOST_MARGIN)

    def halves(
        self, reader: Reader, write: Callable[[Box, Samples], None], tell: Callable[[float], None]
    ) -> Iterator[Samples]:
        """Writes the full level on every core, and gives the runs of the next."""
        pyramid, done = self._pyramid, 0

        def work(item: tuple[Box, Box, Box]) -> tuple[Box, Box, Samples | None]:
            entry, slab, beam = item
            samples = read_box(reader, (*entry, *(needed := self._needed(beam)))).reshape(shape_of(needed))
            halved = None
            if self._halving and (half := self._half_of(beam)):  # first, while the samples are in the cache
                _, halved = self._halving.piece(half, lambda box: samples[box_within(box, needed)])
            write((*entry, *beam), samples[box_within(beam, needed)][(None,) * len(entry)])
            return slab, beam, halved

        slabs = ((entry, slab) for entry in pyramid.entries() for slab in pyramid.boxes(0, self._slab_bytes))
        beams = ((entry, slab, beam) for entry, slab in slabs for beam in pyramid.boxes(0, self._bytes, slab))
        gathered = None
        for slab, beam, halved in in_turns(work, beams, self._at_once):
            tell((done := done + math.prod(shape_of(beam))) / (math.prod(reader.shape) + 1))
            if halved is not None:
                whole, part = pyramid.halved(0, slab), pyramid.halved(0, beam)
                gathered = np.empty(shape_of(whole), pyramid.dtype) if gathered is None else gathered
                gathered[box_within(part, whole)] = halved
                if all(own.stop == each.stop for own, each in zip(part, whole, strict=True)):
                    yield gathered
                    gathered = None

    def _room(self) -> int:
        """For the beams. The other levels have half of the memory, and one slab's halves wait for them."""
        first, *others = map(math.prod, self._pyramid.shapes)
        return self._memory // 2 - self._slab_bytes * max(others, default=0) // first

    def _half_of(self, beam: Box) -> Box | None:
        return half if self._halving and all(shape_of(half := self._pyramid.halved(0, beam))) else None

    def _needed(self, beam: Box) -> Box:
        return hull(beam, self._halving.reads(half)) if self._halving and (half := self._half_of(beam)) else beam
