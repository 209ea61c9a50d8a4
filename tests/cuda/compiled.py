"""Compiles generated CUDA, and reads its machine code."""

import re
import subprocess
import sysconfig
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests import emulator
from tile_engine.cuda.nvrtc import compile_cubin

ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_120")
DISASSEMBLER = Path(sysconfig.get_path("platlib"), "nvidia/cu13/bin/nvdisasm")


def kernels_in(text):
    return re.split(r"(?=#ifndef TILE_EMULATOR)", text)[1:]


@cache
def assert_compiles_without_spills(source):
    emulator.skip_or_fail(emulator.missing_nvrtc())
    for architecture in ARCHITECTURES:
        log = compile_cubin(source, architecture).log
        assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}, log
        assert int(re.search(r"Used (\d+) registers", log)[1]) <= 128, log


class MachineCode(NamedTuple):
    instructions: list[str]  # Without their operands.
    innermost_loops: list[list[str]]
    registers: int


@cache
def machine_code(source):
    emulator.skip_or_fail(emulator.missing_nvrtc() or (None if DISASSEMBLER.exists() else "nvdisasm is not installed"))
    cubin = compile_cubin(source, "sm_90")
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(cubin.image)
        listing = subprocess.check_output([DISASSEMBLER, "-c", file.name], text=True)
    instructions, labels, loops = [], {}, []
    for line in listing.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(instructions)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(?:@\S+\s+)?([\w.]+)", line):
            instructions.append(instruction[1])
            if (target := re.search(r"BRA.*(\.L_\w+)", line)) and target[1] in labels:
                loops.append(slice(labels[target[1]], len(instructions)))
    innermost = [own for own in loops if not any(own.start <= each.start and each.stop < own.stop for each in loops)]
    registers = int(re.search(r"Used (\d+) registers", cubin.log)[1])
    return MachineCode(instructions, [instructions[loop] for loop in innermost], registers)


def count(instructions, name):
    return sum(instruction.partition(".")[0] == name for instruction in instructions)


def access_bits(instructions, name):
    found = (re.match(rf"{name}\.E(?:\.[US]?(\d+))?", instruction) for instruction in instructions)
    return [int(match[1] or 32) for match in found if match]


def is_float64(instruction):
    return bool(re.match(r"D(ADD|MUL|FMA|SETP|MNMX)|.*(F64|RCP64|RSQ64)", instruction))
