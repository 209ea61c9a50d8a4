"""Files of many named tensors under `reduce` and `resample`."""

import os
import pty
import subprocess
import zipfile
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.numpy

from tests import reference
from tests.command.running import TILETOOL, distance, files_in, lines, messages, noise, reduce, resample, run

MODEL = Path(__file__).parents[2] / "samples/model.gguf"


@pytest.fixture
def mixed(tmp_path):
    """One tensor's header is bad, and another's data."""
    arrays = {"first": noise(3, 4), "text": np.array(["a"]), "damaged": noise(200, 300), "last": noise(5)}
    np.savez_compressed(path := tmp_path / "mixed.npz", **arrays)
    with zipfile.ZipFile(path) as archive, path.open("r+b") as file:
        file.seek(archive.getinfo("last.npy").header_offset - 100)
        file.write(bytes(50))
    return path


def test_a_bad_tensor_fails_alone_when_results_are_printed(mixed):
    process = reduce(mixed, "--op sum", status=1)
    sums = {line["tensor"]: line["sum"] for line in lines(process)}
    assert sums == {"first": noise(3, 4).sum(), "last": noise(5).sum()}
    assert "tensor text: " in messages(process, "error")["mixed.npz"]
    assert "tensor damaged: " in messages(process, "error")["mixed.npz"]
    assert [line["tensor"] for line in lines(run("info", mixed, "--json", status=1))] == ["first", "damaged", "last"]


def test_a_bad_tensor_fails_a_file_of_results(mixed, tmp_path):
    process = reduce(mixed, f"--op sum --tensor first --tensor damaged -o {tmp_path}/out.npz", status=1)
    assert "tensor damaged: " in process.stderr
    assert files_in(tmp_path) == ["mixed.npz"]


def test_a_gguf_gives_safetensors_unless_told_otherwise(tmp_path):
    name = "blk.0.attn_q.weight"
    [tensor] = [tensor for tensor in gguf.GGUFReader(MODEL).tensors if tensor.name == name]
    values = gguf.dequantize(tensor.data, tensor.tensor_type)
    assert lines(run("info", MODEL, "--json", "--tensor", name))[0]["scheme"] == "Q8_0"

    resample(MODEL, tmp_path / "small", f"--shape y=16 --tensor {name}")
    small = safetensors.numpy.load_file(tmp_path / "small/model.safetensors")
    assert distance(small[name], reference.resample(values, (16, 64))) <= 1e-5 * np.abs(values).max()

    reduce(MODEL, f"--op min,max --axis x --tensor {name} --tensor token* -o {tmp_path}/range.safetensors")
    ranges = safetensors.numpy.load_file(tmp_path / "range.safetensors")
    assert len(ranges) == 4
    assert np.array_equal(ranges[f"{name}/min"], values.min(1))
    assert np.array_equal(ranges[f"{name}/max"], values.max(1))


def test_a_checkpoint_is_redone_when_the_settings_beside_it_change(tmp_path):
    safetensors.numpy.save_file({"weight": noise(3, 4)}, tmp_path / "model.safetensors")
    (settings := tmp_path / "config.json").write_text("{}")

    def status():
        return lines(reduce("model.safetensors", "--op sum -o out --resume --report -", cwd=tmp_path))[0]["status"]

    assert [status(), status()] == ["ok", "skipped"]
    settings.write_text('{"torch_dtype": "float32"}')
    assert status() == "ok"


def test_one_input_of_several_tensors_shows_its_progress_on_a_terminal(tmp_path):
    np.savez(tmp_path / "in.npz", first=noise(3, 4), second=noise(9, 4))
    screen, terminal = pty.openpty()
    command = [TILETOOL, "reduce", "in.npz", "--op", "sum", "-o", "out.npz"]
    subprocess.check_call(command, stderr=terminal, cwd=tmp_path, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    while b"written" not in shown:
        shown += os.read(screen, 65536)
    os.close(screen)
    assert b"25%" in shown
