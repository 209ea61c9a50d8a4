"""Packs all that checking tiletool needs on a machine with CuPy and PyTorch, and no network."""

import argparse
import lzma
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Collection
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 50_000_000

_CHECKOUT = ["benchmarks", "docs", "gpu_bundle", "samples", "tests", "pyproject.toml"]
_PLATFORMS = ["manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux2014_x86_64"]
# LLVM is two thirds of the bundle, and its later releases are larger.
_SMALLEST_LLVM = "llvmlite<0.47"
# The checks read few kinds of file. These are the extension modules that stay, by package and its folder of libraries.
_CODECS = {
    ("imagecodecs", "imagecodecs.libs"): ["_shared", "_shared_cython", "_imcd", "_deflate", "_zlib", "_png"],
    ("PIL", "pillow.libs"): ["_imaging"],
}
_COMPRESSION = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": 64 << 20}]


def pack(folder: Path, python_version: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        content = Path(scratch, "content")
        _install(content / "site", python_version, wheels=Path(scratch, "wheels"))
        for name in _output_of("git", "-C", ROOT, "ls-files", *_CHECKOUT).splitlines():
            (target := content / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, target)
        if (quantized := ROOT.parent / "shared/data/quantized").is_dir():
            shutil.copytree(quantized, content / "shared/data/quantized", copy_function=shutil.copyfile)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with (
            lzma.open(folder / "content.tar.xz", "w", filters=_COMPRESSION) as compressed,
            tarfile.open(fileobj=compressed, mode="w|") as archive,
        ):
            archive.add(content, ".")
    shutil.copyfile(ROOT / "gpu_bundle/check.py", folder / "check.py")
    (folder / "python-version").write_text(python_version)
    if (size := sum(path.stat().st_size for path in folder.iterdir())) > MOST_BYTES:
        raise SystemExit(f"the bundle has {size:,} bytes, and may have {MOST_BYTES:,}")
    print(f"{folder}: {size:,} bytes. On the GPU's machine, run `python check.py` there.")


def _install(site: Path, python_version: str, wheels: Path) -> None:
    pip = [sys.executable, "-m", "pip", "--quiet"]
    _output_of(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
    target = ["--python-version", python_version, *(f"--platform={name}" for name in _PLATFORMS)]
    packages = [f"{next(wheels.iterdir())}[gpu-test]", _SMALLEST_LLVM]
    _output_of(*pip, "install", "--no-compile", "--only-binary=:all:", "--target", site, *target, *packages)
    # NumPy must be the one that the machine's CuPy and PyTorch use, and the scripts name this machine's Python.
    for path in [*site.glob("numpy"), *site.glob("numpy[.-]*"), site / "bin"]:
        shutil.rmtree(path)
    for (package, libraries), kept in _CODECS.items():
        _prune(site / package, site / libraries, kept)


def _prune(package: Path, libraries: Path, kept: Collection[str]) -> None:
    """Remove the other extension modules, and each library that no kept file names."""
    needed = [path for path in package.glob("*.so") if path.name.partition(".")[0] in kept]
    for user in needed:
        content = user.read_bytes()
        needed += [path for path in libraries.iterdir() if path not in needed and path.name.encode() in content]
    for path in {*package.glob("*.so"), *libraries.iterdir()}.difference(needed):
        path.unlink()


def _output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("python_version", help="on the GPU's machine, such as 3.12")
    pack(**vars(parser.parse_args()))
