"""What `info` shows only where it applies."""

import math

import gguf
from PIL import Image, ImageCms

from tests.command.running import lines, noise, run, save

BASICS = {"input", "format", "shape", "axes", "dtype"}


def test_a_photo_shows_its_orientation_its_profile_and_that_it_has_a_location(tmp_path):
    (tags := Image.Exif())[274], tags.get_ifd(34853)[2] = 6, (48.0, 51.0, 30.0)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    save(tmp_path / "a.jpg", noise(20, 30, 3), exif=tags, icc_profile=profile.tobytes())
    save(tmp_path / "b.jpg", noise(20, 30, 3))
    photo, plain = lines(run("info", tmp_path, "--json"))
    name = profile.profile.profile_description
    assert {key: photo[key] for key in photo.keys() - BASICS} == {"orientation": 6, "profile": name, "location": True}
    assert plain.keys() == BASICS
    assert f"orientation 6; profile {name}; location\n".encode() in run("info", tmp_path).stdout


def test_a_checkpoint_ends_with_its_totals(request):
    path, expected = request.config.rootpath / "samples/model.gguf", {}
    for tensor in gguf.GGUFReader(path).tensors:
        expected.setdefault(tensor.tensor_type, []).append(math.prod(tensor.shape.tolist()))
    *others, last = lines(run("info", path, "--json"))
    totals = sorted((each["tensors"], each["values"]) for each in last["totals"].values())
    assert totals == sorted((len(sizes), sum(sizes)) for sizes in expected.values())
    assert not any("totals" in each for each in others)
    assert f"{totals[0][1]:,} values in {totals[0][0]}".encode() in run("info", path).stdout.splitlines()[-1]
