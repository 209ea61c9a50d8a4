"""What is compiled, how often, and what a bad cache costs."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

from tile_engine import SUM, Array, Axis, Definition, EngineError, Kernel, Parameter, Partitioning, exp, fold
from tile_engine.cache import cached
from tile_engine.cpu import loading, processor
from tile_engine.lowering import lower as lowering
from tile_engine.planning import plan

m, k = Axis("m"), Axis("k")
TILES = Partitioning().leaf(k=4).vector("k").units(k=4).walk_every("k").stage("x").cubes("m")


def sums(device="cpu", factor=1.0, partitioning=TILES):
    value = Array("x", np.float32, (m, k))[m, k] * factor
    return Kernel(Definition("out", (m,), fold(SUM, k, value)), partitioning, device)


def sums_ones(kernel, rows=2, columns=8, factor=1):
    return kernel.run({"x": np.ones((rows, columns), np.float32)}).tolist() == [columns * factor] * rows


def entries_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TILETOOL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def lowered(folder, monkeypatch):
    """Gains an entry whenever a kernel is lowered."""
    calls, lower = [], lowering.lower
    monkeypatch.setattr(lowering, "lower", lambda *arguments: calls.append(1) or lower(*arguments))
    return calls


def test_one_compile_serves_all_sizes(device, lowered):
    kernel = sums(device)
    # On a GPU the rows' alignment is part of the code.
    widths = (1, 2, 3, 8, 17, 1001) if device == "cpu" else (3, 5, 17, 1001)
    assert all(sums_ones(kernel, rows, columns) for rows in (1, 2, 33) for columns in widths)
    assert len(lowered) == 1


def test_a_warm_cache_lowers_nothing(device, lowered):
    assert sums_ones(sums(device)) and sums_ones(sums(device))
    assert len(lowered) == 1


def test_a_warm_cache_plans_only_to_describe_or_to_refuse(device, folder, monkeypatch):
    planned, planners_of = [], plan.planners_of
    monkeypatch.setattr(plan, "planners_of", lambda *arguments: planned.append(1) or planners_of(*arguments))
    two_rows, x = Partitioning().walk(m=2), np.ones((3, 8), np.float32)
    assert sums_ones(sums(device, 1.0, two_rows)) and sums_ones(sums(device, 1.0, two_rows))
    assert len(planned) == 1
    assert "m 2" in str(sums(device, 1.0, two_rows).plan({"x": x[:2]})[0])
    with pytest.raises(EngineError, match="the levels cover 2 of the 3 elements of m"):
        sums(device, 1.0, two_rows).run({"x": x})
    assert len(planned) == 3


def test_kernels_that_differ_do_not_share_an_entry(lowered):
    assert sums_ones(sums()) and sums_ones(sums(factor=2.0), factor=2) and sums_ones(sums(partitioning=Partitioning()))
    assert sums().run({"x": np.ones((8, 2), np.float32).T}).tolist() == [8, 8]
    assert len(lowered) == 4


def test_another_process_finds_the_entry(folder):
    script = (
        "import sys; from tests.engine.test_caching import lowering, plan, sums, sums_ones\n"
        "if sys.argv[1] == '2': del lowering.lower, plan.planners_of\n"
        "assert sums_ones(sums())"
    )
    entries = []
    for seed in "12":  # Sets of strings are ordered differently under each.
        environment = {**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run([sys.executable, "-c", script, seed], env=environment, check=True)
        entries.append(entries_in(folder))
    assert entries[0] == entries[1]
    assert len(entries[0]) == 2 + bool(processor._model())  # its outline, its code, and on x86 Linux the processor


@pytest.mark.parametrize(
    "damage", [lambda entry: b"", lambda entry: entry[:-9], lambda entry: entry[:99] + entry[:98:-1]]
)
def test_a_damaged_entry_is_made_again(folder, lowered, damage):
    assert sums_ones(sums())
    for entry in entries_in(folder):
        entry.write_bytes(damage(entry.read_bytes()))
    assert sums_ones(sums()) and sums_ones(sums())
    assert len(lowered) == 2


def test_a_cache_that_cannot_be_made_only_costs_time(folder, lowered):
    folder.write_text("a file is in the way")
    assert sums_ones(sums()) and sums_ones(sums())
    assert len(lowered) == 2


def test_a_user_without_a_home_needs_no_cache(tmp_path, monkeypatch):
    for name in ("TILETOOL_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert sums_ones(sums())


def test_a_read_only_cache_is_still_read(folder, lowered, monkeypatch):
    def refuse(*arguments):
        raise PermissionError  # Not by the folder's mode, which means nothing to root.

    assert sums_ones(sums())
    monkeypatch.setattr(type(folder), "write_bytes", refuse)
    assert sums_ones(sums()) and sums_ones(sums(factor=3.0), factor=3)
    assert (len(lowered), len(entries_in(folder))) == (2, 2)


def test_a_repeated_launch_sees_its_new_numbers():
    kernel = Kernel(Definition("out", (), 1 / Parameter("x", np.float64)))
    assert [kernel.run({"x": x}) for x in (0.0, -0.0, 4, 4 + 2**-50)] == [np.inf, -np.inf, 0.25, 1 / (4 + 2**-50)]


def test_an_entry_that_a_killed_process_left_unfinished_is_cleared_in_time(folder):
    (unfinished := folder / "unfinished").mkdir(parents=True)
    old, recent, foreign = (unfinished / name for name in ("a" * 40 + ".1", "a" * 40 + ".2", "download.part"))
    for path in (old, recent, foreign):
        path.touch()
    for path in (old, foreign):
        os.utime(path, (0, 0))
    assert cached("key", lambda: b"code") == b"code"
    assert set(unfinished.iterdir()) == {recent, foreign}


def test_storing_an_entry_does_not_list_the_others(folder):
    script = (
        "import sys; from tile_engine import cached\n"
        "sys.addaudithook(lambda event, details: event in ('os.scandir', 'os.listdir') and print(details[0]))\n"
        "cached('key', bytes)"
    )
    listed = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert str(folder / "unfinished") in listed and str(folder) not in listed


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="elsewhere LLVM links kernels")
def test_a_warm_cache_does_not_load_llvm(folder):
    script = (
        "import sys; from tests.engine.test_caching import sums, sums_ones\n"
        "print(sums_ones(sums()), 'llvmlite.binding' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = [subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) for _ in range(2)]
    assert printed == ["True True\n", "True False\n"]


@pytest.mark.parametrize("is_by_llvm", [False, True])
def test_either_linker_finds_constants_and_the_c_library(monkeypatch, is_by_llvm):
    if is_by_llvm:
        monkeypatch.setattr(loading, "can_link", lambda code: False)
    x = np.linspace(-3, 3, 37, dtype=np.float32)
    definition = Definition("out", (m,), exp(Array("x", np.float32, (m,))[m] * 1.25))
    result = Kernel(definition, Partitioning().leaf(m=8).vector("m").cubes("m")).run({"x": x})
    np.testing.assert_allclose(result, np.exp(x * 1.25), rtol=1e-6)


def test_processors_that_share_a_cache_each_have_their_own_features(folder, monkeypatch):
    found = []
    for model, described in (("new", b"triple new +avx2"), ("old", b"triple old -avx2"), ("new", b"not asked again")):
        monkeypatch.setattr(processor, "_model", lambda model=model: [model])
        monkeypatch.setattr(processor, "_described", lambda described=described: described)
        found.append(processor.host.__wrapped__().features)
    assert found == ["+avx2", "-avx2", "+avx2"]
