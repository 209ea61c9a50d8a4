"""Checks tiletool on this machine's GPU, and leaves one report. Run it with the Python that has CuPy and PyTorch."""

import argparse
import contextlib
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

BUNDLE = Path(__file__).resolve().parent
STAGE_SECONDS = 570

_TILETOOL = [sys.executable, "-m", "tiletool"]
_PYTEST = [sys.executable, "-m", "pytest", "--gpu", "-q", "--tb=short", "-p", "no:cacheprovider"]
_MOST_WORKERS = 12  # Each has a context of its own on the GPU.
_DOCTOR_WITHOUT_POOL = "import cupy; cupy.cuda.set_allocator(None); from tiletool.cli import main; main()"
_WHY_NO_GPU = "import sys, tile_engine; sys.exit(tile_engine.why_no_gpu())"
# Between them they use each CUDA table whose speed matters much.
_TUNED = [
    "resample pixels.npy --shape {third},{third},3",
    "resample pixels.npy --shape {sixteenth},{sixteenth},3",
    "reduce values.npy --op sum --axis 0",
    "reduce values.npy --op sum --axis 1",
    "decode words.npy --scheme q4 --scales 0.5",
]


class Stage:
    """Runs commands within the stage's time, and copies all that they print to the report."""

    def __init__(self, report: TextIO, checkout: Path, seconds: float) -> None:
        self._report, self._checkout, self._deadline = report, checkout, time.monotonic() + seconds
        self.has_failed = False

    def tell(self, text: str) -> None:
        for stream in (sys.stdout, self._report):
            print(text, file=stream, flush=True)

    def run(self, command: Sequence[str], folder: Path | None = None, at_most: float = STAGE_SECONDS) -> bool:
        self.tell(f"$ {shlex.join([Path(command[0]).name, *command[1:]])}")
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            try:
                process = subprocess.Popen(
                    command, cwd=folder or self._checkout, stdout=output, stderr=output, start_new_session=True
                )
            except FileNotFoundError:
                failure: str | None = f"{command[0]} is not on the PATH"
            else:
                failure = _failure_of(process, min(at_most, self._deadline - time.monotonic()))
            output.seek(0)
            self.tell(output.read() + (f"FAILED: {failure}\n" if failure else ""))
        self.has_failed |= failure is not None
        return failure is None

    def has_gpu(self) -> bool:
        return self.run([sys.executable, "-c", _WHY_NO_GPU])


def _failure_of(process: subprocess.Popen[bytes], seconds: float) -> str | None:
    try:
        return f"status {status}" if (status := process.wait(seconds)) else None
    except subprocess.TimeoutExpired:
        return "the time ran out"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test(stage: Stage) -> None:
    stage.run([*_TILETOOL, "doctor"], at_most=120)
    if stage.has_gpu():
        stage.run([*_PYTEST, "-n", _workers()])


def sanitize(stage: Stage) -> None:
    """CuPy's pool is off, so that each array ends where its allocation does."""
    if not stage.has_gpu():
        return
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    sanitizer = [
        shutil.which("compute-sanitizer", path=toolkit) or "compute-sanitizer",
        "--error-exitcode",
        "9",
        "--report-api-errors",
        "no",
    ]
    for tool in ("memcheck", "racecheck", "initcheck", "synccheck"):
        stage.run([*sanitizer, "--tool", tool, sys.executable, "-c", _DOCTOR_WITHOUT_POOL, "doctor"], at_most=70)
    operations = ["tests/resample", "tests/reduce", "tests/decode", "tests/engine/test_many_sizes.py"]
    stage.run([*sanitizer, "--target-processes", "all", *_PYTEST, "--no-pool", "-n", _workers(), *operations])


def bench(stage: Stage) -> None:
    stage.run([sys.executable, "-m", "benchmarks", "gpu"])


def tune(stage: Stage, side: int = 8192, seconds: int = 70) -> None:
    if not stage.has_gpu():
        return
    import numpy as np

    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        np.save(folder / "pixels.npy", random.integers(0, 256, (side, side, 3), np.uint8))
        np.save(folder / "values.npy", random.random((side, side), np.float32))
        np.save(folder / "words.npy", random.integers(0, 256, (side, side), np.uint8))
        for work in _TUNED:
            options = f"{work} --device cuda --memory 16G --seconds {seconds} --save -"
            stage.run([*_TILETOOL, "tune", *options.format(third=side // 3, sixteenth=side // 16).split()], folder)


STAGES: dict[str, Callable[[Stage], None]] = {"test": test, "sanitize": sanitize, "bench": bench, "tune": tune}


def _workers() -> str:
    return str(min(len(os.sched_getaffinity(0)), _MOST_WORKERS))


def unpack() -> Path:
    """Puts the bundle's packages before this Python's own, for every command that follows. Gives the checkout."""
    if (wanted := (BUNDLE / "python-version").read_text()) != (own := "{}.{}".format(*sys.version_info)):
        raise SystemExit(f"this bundle is for Python {wanted}. Make another: make gpu-bundle BUNDLE_PYTHON={own}")
    archive = BUNDLE / "content.tar.xz"
    if not (folder := BUNDLE / f"unpacked-{archive.stat().st_size}").is_dir():
        shutil.rmtree(partial := folder.with_suffix(".part"), ignore_errors=True)
        with tarfile.open(archive, "r|xz") as content:
            content.extractall(partial, filter="data")
        partial.rename(folder)
    (command := folder / "tiletool").write_text(f'#!/bin/sh\nexec {shlex.join(_TILETOOL)} "$@"\n')
    command.chmod(0o755)
    for variable, first in (("PYTHONPATH", folder / "site"), ("PATH", folder)):
        os.environ[variable] = os.pathsep.join(filter(None, [str(first), os.environ.get(variable)]))
    os.environ["TILETOOL_CACHE_DIR"] = str(folder / "kernels")
    return folder / "checkout"


def check(names: Sequence[str], checkout: Path, report: TextIO) -> bool:
    """Whether every stage passed."""
    verdicts = []
    for name in names:
        stage, start = Stage(report, checkout, STAGE_SECONDS), time.monotonic()
        stage.tell(f"# {name}: {time.strftime('%Y-%m-%d %H:%M')}, {platform.platform()}\n")
        STAGES[name](stage)
        stage.tell(f"# {name} {'FAILED' if stage.has_failed else 'passed'} in {time.monotonic() - start:.0f} s\n")
        verdicts.append(not stage.has_failed)
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"any of {', '.join(STAGES)}; the default is all")
    parser.add_argument("--report", type=Path, default=Path("gpu-report.txt"), help="the file to append to")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"there is no stage {unknown.pop()}")
    os.environ["PYTHONUNBUFFERED"] = "1"  # What a command printed is kept if its time runs out.
    with arguments.report.open("a", encoding="utf-8") as report:
        has_passed = check(arguments.stages or list(STAGES), unpack(), report)
    print(f"The report is {arguments.report}.")
    return 0 if has_passed else 1


if __name__ == "__main__":
    raise SystemExit(main())
