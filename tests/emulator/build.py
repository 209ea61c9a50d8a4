"""Builds the emulator's runtime and its kernels with g++, each once per content."""

import functools
import hashlib
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

_NATIVE = Path(__file__).resolve().parent / "native"
_BUILDS = _NATIVE.parents[2] / "build" / "emulator"

_RUNTIME_PARTS = ("fibres", "half", "hooks", "memory", "scheduler", "traffic")
# A fortified longjmp refuses to change stacks, and so would a shadow stack.
_RUNTIME_OPTIONS = ("-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-fno-semantic-interposition", "-Wall")
_KERNEL_OPTIONS = (
    # Unoptimised, every access in the text is made: once, at its own width, even if its value is unused.
    "-O0",
    "-gdwarf-4",  # addr2line mistakes the file names in version 5.
    "-g1",
    "-w",
    "-pipe",
    "-ffp-contract=off",
    "-fno-exceptions",
    # The sanitizers only add calls. -nostdlib keeps their libraries out, and hooks.cpp answers instead.
    "-fsanitize=thread,bounds-strict,integer-divide-by-zero",
    "--param=tsan-instrument-func-entry-exit=0",
    "-nostdlib",
    f"-include{_NATIVE / 'vocabulary.h'}",
)

_DECLARATION = re.compile(r"__global__\s+void\s+(?:__launch_bounds__\((\d+)[^)]*\)\s*)?(\w+)\s*\(([^)]*)\)")


@dataclass(frozen=True)
class Declaration:
    name: str
    parameter_names: tuple[str, ...]
    max_threads: int


@dataclass(frozen=True)
class KernelLibrary:
    path: Path
    source: str
    declarations: dict[str, Declaration]

    def line_at(self, offset):
        """The numbered line of the kernel's body that an instruction came from."""
        places = _run("addr2line", "--inlines", "--exe", self.path, hex(offset))
        number = int(re.findall(r"kernel\.cu:(\d+)", places)[-1])
        return f"line {number}: {self.source.splitlines()[number - 1].strip()}"


@functools.cache
def build_runtime():
    # As one translation unit the standard headers are read once, and the checks inline into their hooks.
    return _build("".join(f'#include "{part}.cpp"\n' for part in _RUNTIME_PARTS), _RUNTIME_OPTIONS, ["-ldl"])


def build_driver():
    return _build('#include "driver.cpp"\n')


def build_forwarders(signatures):
    """Each signature is the C type of a result, and then those of the parameters."""
    lines = (f"FORWARD({number}, {', '.join(types)})\n" for number, types in enumerate(signatures))
    return _build('#include "forward.h"\n' + "".join(lines))


def build_kernels(source):
    declarations = {
        name: Declaration(name, tuple(re.findall(r"(\w+)\s*(?:,|$)", parameters)), int(bound or 1024))
        for bound, name, parameters in _DECLARATION.findall(source)
    }
    exports = "".join(f"EXPORT_KERNEL({name})\n" for name in declarations)
    path = _build(f'#line 1 "kernel.cu"\n{source}\n{exports}', _KERNEL_OPTIONS, [build_runtime(), "-lm"])
    return KernelLibrary(path, source, declarations)


def _build(text, options=(), libraries=()):
    key = repr((_toolchain(), text, options, libraries))
    path = _BUILDS / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
    if not path.exists():
        _BUILDS.mkdir(parents=True, exist_ok=True)
        # Other test processes share the folder, so a library appears by rename.
        with tempfile.TemporaryDirectory(dir=_BUILDS) as scratch:
            source, library = Path(scratch, "source.cpp"), Path(scratch, "library.so")
            source.write_text(text)
            _run("g++", "-std=c++17", "-shared", "-fPIC", f"-I{_NATIVE}", *options, source, *libraries, "-o", library)
            library.replace(path)
    return path


@functools.cache
def _toolchain():
    sources = b"".join(path.read_bytes() for path in sorted(_NATIVE.iterdir()))
    return _run("g++", "-dumpfullversion"), _run("g++", "-dumpmachine"), hashlib.sha256(sources).hexdigest()


def _run(*command):
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        # Not a RuntimeError, which the runner would pass off as a fault of the device.
        raise OSError(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout
