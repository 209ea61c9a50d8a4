"""`.npz` archives, and arrays that cannot be read."""

import io
import zipfile

import numpy as np
import pytest

from tests.command.running import files_in, lines, messages, noise, pixels, reduce, resample, run, save

TENSORS = {"image": noise(8, 12), "layer.0": noise(4, 6, dtype=np.int32), "layer.1": noise(2, 2)}


@pytest.fixture
def archive(tmp_path):
    np.savez_compressed(tmp_path / "in.npz", **TENSORS)
    return tmp_path / "in.npz"


def test_each_chosen_tensor_is_resampled_under_its_name(archive, tmp_path):
    resample(archive, tmp_path / "out.npz", "--bin 2 --filter nearest --tensor layer.*")
    with np.load(tmp_path / "out.npz") as results:
        assert list(results) == ["layer.0", "layer.1"]
        assert all(np.array_equal(results[name], TENSORS[name][1::2, 1::2]) for name in results)
        assert {entry.compress_type for entry in results.zip.infolist()} == {zipfile.ZIP_DEFLATED}
    resample(archive, tmp_path / "out.png", "--scale 1 --tensor image")
    assert np.array_equal(pixels(tmp_path / "out.png"), TENSORS["image"])
    assert "--tensor" in resample(archive, tmp_path / "all.npy", "--scale 1", status=1).stderr
    assert "Did you mean 'image'?" in resample(archive, "-", "--scale 1 --tensor imgae", status=1).stderr


def test_each_tensor_is_reduced_on_its_own(archive, tmp_path):
    printed = {line["tensor"]: line["max"] for line in lines(reduce(archive, "--op max"))}
    assert printed == {name: tensor.max() for name, tensor in TENSORS.items()}
    for ops, keys in (
        ("max", ["image", "layer.1"]),
        ("max,min", ["image/max", "image/min", "layer.1/max", "layer.1/min"]),
    ):
        reduce(archive, f"--op {ops} --tensor image --tensor *1 -o {tmp_path}/out.npz")
        with np.load(tmp_path / "out.npz") as results:
            assert list(results) == keys
            assert results[keys[0]] == TENSORS["image"].max()


@pytest.mark.parametrize("command", ["resample --scale 0.5 -o out", "reduce --op sum -o out", "info"])
def test_unusable_arrays_fail_by_name_and_leave_nothing(tmp_path, archive, command):
    source = tmp_path / "bad"
    whole = save(source / "cut.npy", noise(20, 20)).read_bytes()
    (source / "cut.npy").write_bytes(whole[:-1])
    (source / "header.npy").write_bytes(whole[:40])
    boast = io.BytesIO()
    np.lib.format.write_array_header_1_0(boast, {"descr": "<f8", "fortran_order": False, "shape": (2**40, 2**40)})
    (source / "boast.npy").write_bytes(boast.getvalue() + bytes(64))
    with zipfile.ZipFile(source / "boasting.npz", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a.npy", boast.getvalue())
    save(source / "pickle.npy", np.array([{}], object))
    save(source / "complex.npy", np.zeros((8, 8), complex))
    save(source / "records.npy", np.zeros((8, 8), "u1,u1"))
    save(source / "raw.npy", np.zeros((8, 8), "V2"))
    np.savez(source / "text.npz", names=np.array(["a"]))
    (source / "half.npz").write_bytes(archive.read_bytes()[:300])
    errors = messages(run(*command.split(), "bad", status=1, cwd=tmp_path), "error")
    causes = {
        "cut.npy": "ends after 527 bytes",
        "header.npy": "header is damaged",
        "boast.npy": "ends after 192 bytes",
        "boasting.npz": "tensor a: the file ends",
        "pickle.npy": "pickled",
        "complex.npy": "complex128",
        "records.npy": "('f0', 'u1')",
        "raw.npy": "V2",
        "text.npz": "tensor names: the array's type is <U1",
        "half.npz": "damaged or cut short",
    }
    assert sorted(causes) == files_in(source)
    assert {name: cause for name, cause in causes.items() if cause not in errors[name]} == {}
    assert not (tmp_path / "out").exists()


def test_damage_inside_a_compressed_member_is_found(tmp_path):
    np.savez_compressed(tmp_path / "in.npz", a=noise(300, 300))
    data = bytearray((tmp_path / "in.npz").read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "in.npz").write_bytes(data)
    assert "damaged" in reduce(tmp_path / "in.npz", "--op sum", status=1).stderr
