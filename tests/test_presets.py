import re
from pathlib import Path

import numpy as np
import pytest

import tiletool
from tests import reference
from tests.pulling import emit_grid, explain_grid
from tests.resample.checks import assert_within_tolerance, noise
from tiletool.errors import UsageError
from tiletool.runtime.presets import DEFAULT, load_preset, preset_text, shipped_presets
from tiletool.tensor.sampling import Method, Sampling
from tiletool.tuning.choice import choose_execution

OUTER = 'version = 1\n[resample.outer.cpu]\nlevels = [{ walk = { x = 77 } }, { cubes = ["x", "y", "batch"] }]\n'
EVERY_AXIS = '{ cubes = ["x", "y", "batch"] }'


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return tmp_path / "mine.toml"

    return save


def described(preset, device, shape=(50, 60)):
    arguments = (100, 120), "u1", [Sampling.spanning(*sizes) for sizes in zip((100, 120), shape, strict=True)], Method()
    execution = choose_execution(device, preset=preset, needs_device=False)
    plan = [line for line in explain_grid(*arguments, execution).splitlines() if ".toml" not in line]
    return plan, emit_grid(*arguments, execution, "cuda" if device == "cuda" else "llvm")


@pytest.mark.parametrize("name", shipped_presets())
def test_a_shipped_preset_gives_right_results(device, name):
    for before, after in [((37, 150, 3), (21, 70, 3)), ((37, 150), (50, 150))]:
        source = noise(before, "u1")
        result = tiletool.resample(source, after, preset=name, device=device)
        assert_within_tolerance(result, reference.resample(source, after), source)


@pytest.mark.parametrize("name", sorted(set(shipped_presets()) - {DEFAULT}))
def test_a_shipped_preset_changes_the_plan_and_the_code(name):
    tables = load_preset(name).tables
    (target,) = {key[2] for key in tables if tables[key] is not load_preset(DEFAULT).tables[key]}
    (plan, code), (default_plan, default_code) = described(name, target), described(None, target)
    assert plan != default_plan
    assert code != default_code


@pytest.mark.parametrize("name", ["scalar", "narrow-vectors"])
def test_a_preset_that_limits_vectors_does_so_when_halving(name):
    grid = [Sampling.spanning(*pair) for pair in ((64, 32), (512, 256))]
    code = emit_grid((64, 512), np.dtype("u2"), grid, Method("area"), choose_execution("cpu", preset=name), "llvm")
    assert max(map(int, re.findall(r"fadd[a-z ]*<(\d+) x float>", code)), default=1) == (1 if name == "scalar" else 8)


def test_the_printed_default_loads_and_every_table_of_it_plans(saved):
    assert described(saved(preset_text(DEFAULT) + "\n"), "cuda") == described(None, "cuda")


def test_a_missing_table_is_the_defaults(saved):
    assert described(saved(OUTER), "cpu") == described(None, "cpu")
    assert "  walk      x 77 x 1" in described(saved(OUTER), "cpu", (50, 120))[0]


def test_a_preset_saved_on_windows(saved):
    expected = described(saved(OUTER), "cpu", (50, 120))
    assert described(saved(OUTER.replace("\n", "\r\n"), "utf-8-sig"), "cpu", (50, 120)) == expected


def test_a_cpu_runs_a_gpus_partitioning(saved):
    tables = preset_text(DEFAULT).replace(".cpu", ".other").replace(".cuda", ".cpu").replace(".other", ".cuda")
    start, stop = (tables.index(header) for header in ("[resample.plane.cpu]", "[resample.plane4"))
    source = noise((37, 150, 3), "u1")
    result = tiletool.resample(source, (21, 70, 3), preset=saved("version = 1\n" + tables[start:stop]))
    assert np.array_equal(result, tiletool.resample(source, (21, 70, 3)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no version"),
        ("version = 2", "has version 2, and this tiletool reads `version = 1`"),
        ("version = true", "has version True"),
        ("version = 1\n[resample", "this is not TOML"),
        ("version = 1\ndescripton = ''", "Did you mean 'description'"),
        ("version = 1\nresample = 3", "resample must be a table, not 3"),
        ("version = 1\n[resample.plain.cpu]", "[resample] there is no key 'plain'. Did you mean 'plane'"),
        ("version = 1\n[resample.plane.gpu]", "Did you mean 'cpu'"),
        (OUTER + "leef = {}", "[resample.outer.cpu] there is no key 'leef'. Did you mean 'leaf'"),
        (OUTER + "leaf = { x = 0 }", "leaf.x is 0"),
        (OUTER + "leaf = { x = 'wide' }", "leaf.x is 'wide'"),
        (OUTER + "leaf = { bach = 2 }", "Did you mean 'batch'"),
        (OUTER + "vector = 'x'", "vector must be a list"),
        (OUTER + "band = { y = 99 }", "band.y is 99"),
        (OUTER + "stages.sorce = {}", "Did you mean 'source'"),
        (OUTER + "stages.source = { depth = 0 }", "stages.source.depth is 0"),
        (OUTER + "prefetch = { sorce = 64 }", "Did you mean 'source'"),
        (OUTER.replace("walk =", "wlak ="), "levels[0]: there is no key 'wlak'. Did you mean 'walk'"),
        (OUTER.replace("walk", "units"), "units make 77 threads"),
        (OUTER.replace('"x", ', ""), "cover 77 of the 300,009 elements of x"),
        (
            "version = 1\n[resample.plane.cuda]\nstages.columns = {}\n"
            f"levels = [{{ walk = {{ x = 1000, y = 8 }} }}, {EVERY_AXIS}]",
            "bytes, and its budget is 49,152",
        ),
    ],
)
def test_a_wrong_preset_is_refused_with_its_file_key_and_numbers(saved, text, message):
    with pytest.raises(UsageError) as refusal:
        choose_execution(preset=saved(text))
    assert str(refusal.value).startswith(f"{saved(text)}: ")
    assert message in str(refusal.value)


def test_a_preset_that_cannot_be_read(saved, tmp_path):
    for preset, message in [
        ("defualt", "Did you mean 'default'"),
        (tmp_path / "none.toml", "No such file"),
        (tmp_path, "directory"),
        (saved(OUTER, "utf-16"), "Save it as UTF-8"),
    ]:
        with pytest.raises(UsageError, match=message):
            choose_execution(preset=preset)
    with pytest.raises(UsageError, match="at most 1,048,576 characters"):
        choose_execution(preset=saved("#" * (2 << 20)))


@pytest.mark.emulated
def test_a_stage_that_this_gpu_cannot_hold_names_the_preset(cuda):
    with pytest.raises(UsageError, match=r"large-shared-memory.toml: \[resample.plane.cuda\] .* has 65,536"):
        tiletool.resample(noise((300, 600, 3), "u1"), (50, 100, 3), preset="large-shared-memory", device="cuda:1")


def test_a_preset_of_version_1_still_loads_whole_and_runs():
    """Users start from a copy of the default. This one is never edited."""
    path = Path(__file__).with_name("stored") / "preset-version-1.toml"
    tables = choose_execution(preset=path).preset.tables
    assert sum(table.origin.startswith(str(path)) for table in tables.values()) == 37
    source = noise((37, 150, 3), "u1")
    result = tiletool.resample(source, (21, 70, 3), preset=path)
    assert_within_tolerance(result, reference.resample(source, (21, 70, 3)), source)
