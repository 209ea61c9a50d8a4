"""Decoding a quantized tensor to floats, and floats to another float type."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiletool.errors import warn
from tiletool.ops.decode.kernels import decode_piece, launch_of, may_overflow
from tiletool.ops.decode.packed import LARGEST_PIECE, Packed
from tiletool.ops.decode.pieces import PackedPiece
from tiletool.ops.decode.plain import as_packed
from tiletool.ops.decode.position import LONGEST_TILE
from tiletool.runtime.device import on_host
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Computation, Executor, Piece, pieces_of
from tiletool.runtime.launch import Launch
from tiletool.runtime.presets import Preset
from tiletool.tensor.boxes import Box, boxes_in_order, shape_of, whole_box
from tiletool.tensor.readers import ArrayReader
from tiletool.tensor.sample_types import FLOAT32, DType, limits_of
from tiletool.tensor.tensor import Reading, Tensor

_BYTES_PER_VALUE = 24  # At most, for the packed piece, the decoded one and the writer's.


def widen(tensor: Tensor) -> Tensor:
    """A tensor of 16-bit floats as float32, which the next kernel makes as it reads."""
    widened = replace(tensor, open=lambda reading: as_packed(tensor.open(reading)))
    return replace(widened.redescribed(dtype=FLOAT32), scheme=tensor.description.dtype.name)


def trial_launches(preset: Preset, layout: str, target: str) -> list[Launch]:
    packed = as_packed(ArrayReader(np.broadcast_to(np.float32(), (100_003, 100_003))))
    return [launch_of(packed.piece(whole_box(packed.grid), reads=False), np.dtype(np.float16), layout, preset, target)]


@dataclass
class Decoding(Computation):
    packed: Packed
    is_transposed: bool
    shape: tuple[int, ...]  # of the result, as is `dtype`
    dtype: DType
    execution: Execution

    @classmethod
    def of(cls, tensor: Tensor, dtype: DType, execution: Execution) -> "Decoding":
        shape = tensor.description.shape
        if tensor.scheme and isinstance(reader := tensor.open(Reading()), Packed):
            return cls(reader, not tensor.is_in_stored_order, shape, dtype, execution)
        reader = tensor.open_as_described(execution.reading(revisits=False))
        return cls(as_packed(reader, reader.dtype), False, shape, dtype, execution)

    @property
    def summary(self) -> str:
        return f"{self.shape} to {self.dtype}"

    @property
    def memory(self) -> int:
        return min(self.execution.memory, _BYTES_PER_VALUE * math.prod(self.shape))

    def launches(self) -> list[Launch]:
        if 0 in self.shape:
            return []
        piece = self.packed.piece(whole_box(self.packed.grid), reads=False)
        main = self._launch(piece, "transposed" if self.is_transposed else "rows")
        return [main, self._launch(piece, "saturation")] if self._may_overflow else [main]

    def pieces(self, executor: Executor) -> Iterator[Piece]:
        # A transpose is read as a short run from every stored row, so it takes as few pieces as it can.
        parts = list(self._parts(math.inf if self.is_transposed else LARGEST_PIECE))
        starts = itertools.accumulate((math.prod(shape_of(part)) for part in parts), initial=0)
        return executor.map_pieces(self, Decoding._pieces_of, zip(parts, starts, strict=False), ahead=1)

    def _pieces_of(self, work: tuple[Box, int]) -> list[Piece]:
        return list(pieces_of([[self._decode(work[0])]], self.shape, work[1]))

    def fill(self, out: Any) -> None:
        """Decode straight into a flat NumPy or CuPy array."""
        done = 0
        for part in self._parts(math.inf):
            self._decode(part, out[done : (done := done + math.prod(shape_of(part)))])

    def rehearsal(self, most: int) -> Callable[[Execution], Computation]:
        from tiletool.ops.rehearsal import packed_corner, shortened

        corner = packed_corner(self.packed, shortened(self.packed.shape, most))
        shape = corner.shape[:: -1 if self.is_transposed else 1]
        return lambda execution: Decoding(corner, self.is_transposed, shape, self.dtype, execution)

    def _parts(self, largest: float) -> Iterator[Box]:
        """Runs of a flat tensor's values, or else boxes of its grid, that follow each other in the result."""
        packed, most = self.packed, int(min(max(1, self.execution.piece_memory // _BYTES_PER_VALUE), largest))
        if packed.is_flat and not self.is_transposed:
            return boxes_in_order([math.prod(packed.shape)], most, [math.lcm(packed.granules[-1], LONGEST_TILE)])
        turn = slice(None, None, -1 if self.is_transposed else 1)
        return (box[turn] for box in boxes_in_order(packed.grid[turn], most, packed.granules[turn]))

    def _decode(self, part: Box, out: Any = None) -> Any:
        piece = self.packed.piece(part)
        out = np.empty(math.prod(piece.shape), self.dtype) if out is None else out
        decode_piece(piece, out, self.execution, self.is_transposed)
        if self._may_overflow:
            counting = self._launch(piece, "saturation")
            if on_host(counting.kernel.run(counting.arguments, jobs=self.execution.jobs)):
                warn(f"some values are beyond what {self.dtype} holds, and became infinite.")
        return out

    @property
    def _may_overflow(self) -> bool:
        packed, is_narrower = self.packed, limits_of(self.dtype)[1] < limits_of(self.packed.dtype)[1]
        return bool(is_narrower) and may_overflow(packed.packing, len(packed.grid), self.dtype)

    def _launch(self, piece: PackedPiece, layout: str) -> Launch:
        piece = piece if layout == "transposed" else piece.flattened()
        return launch_of(piece, self.dtype, layout, self.execution.preset, self.device)
