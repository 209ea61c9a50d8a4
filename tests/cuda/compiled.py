import re
from functools import cache

from tests import emulator
from tile_engine.cuda.nvrtc import compile_cubin

ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_120")


@cache
def assert_compiles_without_spills(source):
    emulator.skip_or_fail(emulator.missing_nvrtc())
    for architecture in ARCHITECTURES:
        log = compile_cubin(source, architecture).log
        assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}, log
        assert int(re.search(r"Used (\d+) registers", log)[1]) <= 128, log
