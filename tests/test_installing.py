"""An installed copy does the main job from another folder, with no compiler and no CuPy."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ["pyproject.toml", "README.md", "LICENSE", "engine", "tiletool", "presets"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    folder.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, folder)
    return folder


def wheel_of(checkout):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", checkout / "dist", checkout)
    return next((checkout / "dist").glob("*.whl"))


def git_address_of(checkout):
    git = ["git", "-C", checkout, "-c", "user.name=tests", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Copy the sources"]):
        run(*git, *arguments)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("package", [wheel_of, git_address_of])
def test_an_installed_copy_resizes_the_samples(package, checkout, tmp_path):
    venv.create(tmp_path / "env")
    programs = tmp_path / "env/bin"
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "--no-compile", package(checkout))
    shutil.rmtree(checkout)

    bare = {"cwd": tmp_path, "env": {"PATH": str(programs), "TILETOOL_CACHE_DIR": str(tmp_path / "cache")}}
    run("tiletool", "resample", ROOT / "samples/pictures", "-o", "out", "--size", "64", **bare)
    outputs = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert outputs == sorted(path.name for path in (ROOT / "samples/pictures").iterdir())
    assert {max(Image.open(path).size) for path in (tmp_path / "out").glob("*.jpg")} == {64}
    assert "default" in run("tiletool", "presets", **bare)
    assert run("python", "-c", "import importlib.util as u; print(u.find_spec('cupy'))", **bare) == "None\n"
