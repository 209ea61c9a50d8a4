"""The commands in the manual of release 0.1.0 still run, one after the other in one folder."""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import tifffile

from tests.checkpoints import building
from tests.command.running import TILETOOL, noise, save, waves
from tests.command.test_clusters import Cluster

ROOT = Path(__file__).resolve().parents[2]


def lay_out(folder):
    shutil.copytree(ROOT / "samples", folder / "samples")
    shutil.copy(ROOT / "samples/model.gguf", folder)
    for name in ("photos/a.jpg", "images/a.png", "data/photos/a.jpg", "photo.jpg", "logo.png"):
        save(folder / name, waves(60, 80))
    save(folder / "masks/a.png", noise(60, 80) % 3)
    for name in ("volume.npy", "big.npy", "data/huge.npy"):
        save(folder / name, noise(6, 20, 30))
    sizes = {"PhysicalSizeZ": 2, "PhysicalSizeY": 1, "PhysicalSizeX": 1}
    tifffile.imwrite(folder / "stack.ome.tif", noise(6, 20, 30), metadata={"axes": "ZYX"} | sizes)
    save(folder / "values.npy", noise(8, 8))
    save(folder / "scales.npy", np.ones((2, 2), np.float32))
    for name in ("model", "my-gptq-model"):
        (folder / name).mkdir()
        (folder / name / "config.json").write_text("{}")
        building.save(folder / name / "model.safetensors", {"mlp.down_proj.weight": building.normal(4, 4)})


def test_every_command_runs(tmp_path):
    lay_out(tmp_path)
    commands = (ROOT / "tests/stored/commands-0.1.0.sh").read_text().splitlines()
    environment = os.environ | {"PATH": f"{Path(TILETOOL).parent}:{os.environ['PATH']}", "SLURM_ARRAY_TASK_ID": "3"}
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        cluster.have_workers(1)
        for command in commands:
            # Only the machines differ from the manual's, and a search is not given a minute.
            here = command.replace("/data/", "data/").replace("tcp://head:8786", cluster.option[1])
            here = re.sub("parallel .*? tiletool", "xargs -I{} tiletool", here).replace("--save", "--seconds 0 --save")
            shell = ["bash", "-o", "pipefail", "-c", here]
            done = subprocess.run(shell, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
            assert done.returncode == 0, (command, done.stderr)
    assert len(commands) == 32
