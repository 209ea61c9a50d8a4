"""The processor that code is compiled for."""

import contextlib
import os
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import llvmlite

from tile_engine.cache import cached
from tile_engine.target import Target

_DECISIVE = ("vendor_id", "cpu family", "model", "flags")
_NEVER = ("sse4a",)  # AMD's. It has no AVX encoding, and each use among AVX instructions stalls for 100 cycles or more.


class Processor(NamedTuple):
    triple: str
    name: str
    features: str  # As LLVM lists them: "+avx2,-avx512f".

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def target(self) -> Target:
        vector_bytes = 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16
        has_32_registers = vector_bytes == 64 or not self.triple.startswith("x86")
        return Target("cpu", vector_bytes, 24 if has_32_registers else 12, stage_bytes=4 << 20, alignment=1)

    @property
    def converts_halves(self) -> bool:
        return self.has("f16c") or self.triple.startswith(("aarch64", "arm64"))

    @property
    def smallest_masked(self) -> int:
        """The size of the smallest element for which it has masked loads and stores."""
        return 1 if self.has("avx512bw") else 4 if self.has("avx2") else 16

    @property
    def guards_only_pages(self) -> bool:
        """Whether all of a page can be read if some of it can. Arm may tag every 16 bytes."""
        return self.triple.startswith("x86")

    def permute_of(self, lanes: int) -> str | None:
        """The intrinsic that rearranges so many float32s by a vector of indices."""
        if lanes == 16 and self.has("avx512f"):
            return "llvm.x86.avx512.permvar.sf.512"
        return "llvm.x86.avx2.permps" if lanes == 8 and self.has("avx2") else None

    def paired_products_of(self, lanes: int) -> str | None:
        """The intrinsic that multiplies int16s and adds neighbours into so many int32s. LLVM makes VNNI's of it."""
        names = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
        is_there = self.triple.startswith("x86") and lanes in names and lanes <= self.target.lanes
        return f"llvm.x86.{names[lanes]}" if is_there else None


@cache
def host() -> Processor:
    """This processor, less the features whose names start with one of those in `TILETOOL_WITHOUT`."""
    model = _model()
    described = cached(f"{llvmlite.__version__} {model}", _described) if model else _described()
    triple, name, features = described.decode().split(" ")
    unwanted = (*_NEVER, *filter(None, os.environ.get("TILETOOL_WITHOUT", "").split(",")))
    chosen = (f"-{each[1:]}" if each[1:].startswith(unwanted) else each for each in features.split(","))
    return Processor(triple, name, ",".join(chosen))


def _described() -> bytes:
    from llvmlite import binding

    features = binding.get_host_cpu_features().flatten()
    return f"{binding.get_process_triple()} {binding.get_host_cpu_name()} {features}".encode()


def _model() -> list[str]:
    """What Linux says of an x86 processor. That decides what LLVM would say, so a cached kernel need not load it."""
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
        return [line for line in takewhile(str.strip, lines) if line.partition("\t")[0] in _DECISIVE]
    return []
