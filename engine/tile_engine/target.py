"""What the planner knows about a kind of processor."""

from typing import NamedTuple

STAGE_ALIGNMENT = 64  # A cache line, and a multiple of every vector.


class Target(NamedTuple):
    name: str
    vector_bytes: int
    registers: int  # Vectors to accumulate in, leaving some for operands.
    stage_bytes: int
    alignment: int  # A wide access needs an address that is a multiple of its size, up to this many bytes.

    @property
    def lanes(self) -> int:
        return self.vector_bytes // 4


# 48 KiB of shared memory is what every GPU gives a block.
CUDA = Target("cuda", vector_bytes=16, registers=16, stage_bytes=48 << 10, alignment=16)
