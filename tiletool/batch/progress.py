"""How far the work on one input has got."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tiletool.formats.description import Samples
from tiletool.ops.stored import Box, Stored


class Progress:
    """Counts bytes towards a total, and tells the fraction until that is reached. The job's end tells the rest."""

    def __init__(self, total: int, tell: Callable[[float], None]) -> None:
        self._total, self._tell, self._done = total, tell, 0

    def add(self, size: int) -> None:
        self._done += size
        if self._done < self._total:
            self._tell(self._done / self._total)

    @contextlib.contextmanager
    def step(self, size: int) -> Iterator[None]:
        """The block counts for this much, whatever is added inside."""
        end = self._done + size
        try:
            yield
        finally:
            self.add(end - self._done)

    def counting(self, stored: Stored) -> Stored:
        """The same tensor, which adds what is read from it."""
        return _Counted(stored, self)


class _Counted(NamedTuple):
    stored: Stored
    progress: Progress

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype

    def read_into(self, box: Box, out: Samples) -> None:
        self.stored.read_into(box, out)
        self.progress.add(out.nbytes)
