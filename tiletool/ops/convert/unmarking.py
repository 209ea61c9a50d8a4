"""Floats in which NaN is missing, as integers and a mask."""

from collections.abc import Iterator
from dataclasses import replace

from tiletool.errors import warn
from tiletool.ops.convert import masking
from tiletool.runtime.executor import Computation, Executor, Piece, pieces_of
from tiletool.runtime.temporary import CHUNK
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, Storage
from tiletool.tensor.sample_types import BOOL, DType
from tiletool.tensor.selection import select
from tiletool.tensor.tensor import Tensor


def unmarked(main: Computation, marked: Description, result: Description, stored: DType) -> tuple[Tensor, Tensor]:
    """The result of `main`, which is `marked`, and the mask that its bands share. `stored` is the input's type."""
    samples, valid = _Unmarking(main, marked, result, stored).results(
        [result, Description(result.shape, BOOL, result.axes)]
    )
    mask = Description(result.shape[:2], BOOL, "yx", storage=Storage(compression="lossless", is_mask=True))
    return samples, replace(select(valid, {2: 0}), description=mask)


class _Unmarking(Computation):
    summary, is_in_order = "", True

    def __init__(self, main: Computation, marked: Description, result: Description, stored: DType) -> None:
        self.execution, self._main, self._marked, self._result = main.execution, main, marked, result
        self._stored = stored

    @property
    def main(self) -> Computation:
        return self._main

    @property
    def memory(self) -> int:
        return self._main.memory

    def pieces(self, executor: Executor) -> Iterator[Piece]:
        runs = executor.runs(self._main.results([self._marked])[0], self.execution)
        parts = (run.reshape(-1)[start : start + CHUNK] for run in runs for start in range(0, run.size, CHUNK))
        return pieces_of(map(self._split, parts), self._result.shape)

    def _split(self, part: Samples) -> tuple[Samples, Samples]:
        if (dtype := self._result.dtype) != self._stored and masking.saturates(part, dtype):
            warn(f"some values are beyond what {dtype} holds, and were saturated.")
        return masking.split(part, dtype)
