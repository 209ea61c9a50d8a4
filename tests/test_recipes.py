"""The README's commands and the recipes run as they are printed, and options match the libraries that they name."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import cv2
import gguf
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests import emulator
from tests.command.running import TILETOOL, distance, noise, resample, save, waves
from tests.command.test_distributions import floats, write_map
from tests.formats.test_phones import save_heic
from tests.test_manual import PAGES, ROOT, blocks

MATCHES = re.findall(r"^\| `(.*)` \| `(--filter .*)` \|$", PAGES["training.md"], re.MULTILINE)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(ROOT / "samples", folder / "samples")
    for name in (
        "phone/a.jpg",
        "images/a.jpg",
        "images/b.png",
        "logo.png",
        "clip.gif",
        "slices/z1.png",
        "slices/z2.png",
    ):
        save(folder / name, waves(30, 80))
    save_heic(folder / "phone/b.heic", waves(16, 64))
    save(folder / "masks/a.png", noise(30, 80) % 3)
    save(folder / "huge.npy", noise(6, 20, 30))
    calibration = {
        "axes": "CZYX",
        "Channel": {"Name": ["DAPI", "GFP"]},
        "PhysicalSizeZ": 2,
        "PhysicalSizeY": 1,
        "PhysicalSizeX": 1,
    }
    tifffile.imwrite(folder / "stack.ome.tif", noise(2, 6, 20, 30), metadata=calibration)
    tifffile.imwrite(
        folder / "slide.svs",
        waves(64, 64),
        tile=(32, 32),
        description="Aperio Image Library\n64x64|MPP = 0.5",
        metadata=None,
    )
    for name in ("scan", "labels"):
        nibabel.save(nibabel.Nifti1Image(noise(5, 6, 7), np.diag([2, 2, 3, 1])), folder / f"{name}.nii.gz")
    for name in ("scene.tif", "scenes/may.tif", "scenes/june.tif"):
        write_map(folder / name, noise(4, 30, 40, dtype=np.uint16), nodata=0)
    write_map(folder / "cover.tif", noise(1, 30, 40) % 4)
    for name, kind in (("q4", gguf.GGMLQuantizationType.Q4_0), ("bf16", gguf.GGMLQuantizationType.BF16)):
        writer = gguf.GGUFWriter(folder / f"model-{name}.gguf", "llama")
        writer.add_tensor("blk.0.ffn_down.weight", gguf.quantize(floats(4, 64), kind), raw_dtype=kind)
        writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    return folder


@pytest.mark.parametrize("page", ["README.md", *sorted(path.name for path in (ROOT / "docs/recipes").iterdir())])
def test_a_pages_commands_run(inputs, tmp_path, monkeypatch, page):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    monkeypatch.setenv("PATH", f"{Path(TILETOOL).parent}:{os.environ['PATH']}")
    commands = [line for line in blocks(page, "sh").replace("\\\n", "").splitlines() if line.startswith("tiletool")]
    assert len(commands) > 3
    for command in commands:
        done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True, check=False)
        assert done.returncode == 0, (command, done.stderr)
        words = shlex.split(command.rpartition("|")[2])
        assert Path(words[words.index("-o") + 1]).exists() if "-o" in words else done.stdout
    exec(blocks(page, "python"), {})


@pytest.mark.parametrize(("call", "options"), MATCHES)
def test_the_options_match_the_library(tmp_path, call, options):
    assert len(MATCHES) == 12
    array, shape = floats(47, 65), (19, 27)
    names = {
        "array": array,
        "image": Image.fromarray(array),
        "Image": Image,
        "cv2": cv2,
        "shape": shape,
        "size": shape[::-1],
    }
    if call.startswith("F."):
        emulator.skip_or_fail(None if importlib.util.find_spec("torch") else "PyTorch is not installed")
        torch = importlib.import_module("torch")
        names |= {"F": torch.nn.functional, "tensor": torch.from_numpy(array)[None, None]}
    resample(save(tmp_path / "a.npy", array), tmp_path / "out.npy", f"--shape 19,27 {options}")
    assert distance(np.load(tmp_path / "out.npy"), np.asarray(eval(call, names)).reshape(shape)) < 1e-4
