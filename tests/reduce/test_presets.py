"""Partitionings from a user's preset, the plan, the generated source and the self-check."""

from typing import get_args

import numpy as np
import pytest

import tiletool
from tests import emulator
from tests.pulling import emit_reduction, explain_reduction
from tests.reduce.expected import assert_reduced, samples
from tiletool.errors import UsageError
from tiletool.ops.reduce.reduction import Reduction
from tiletool.ops.reduce.stages import Layout
from tiletool.runtime.presets import preset_text
from tiletool.tuning import self_check
from tiletool.tuning.choice import choose_execution

BLOCK_FOR_A_ROW = """
leaf = { reduced = 4 }
vector = ["reduced"]
levels = [
    { units = { reduced = 32 } }, { planes = { reduced = 3 } }, { walk_every = ["reduced"] }, { cubes = ["kept"] },
]
"""


def preset_file(folder, table, text):
    (path := folder / "mine.toml").write_text(f"version = 1\n[reduce.{table}]\n{text}")
    return path


@pytest.mark.parametrize(("target", "language"), [("cpu", "llvm"), ("cuda", "cuda")])
def test_a_preset_changes_the_plan_and_the_source(tmp_path, target, language):
    job = (9, 5000), np.float32, Reduction(("sum",), (1,))
    path = preset_file(tmp_path, f"inner.{target}", BLOCK_FOR_A_ROW)
    default, mine = (choose_execution(target, preset=preset, needs_device=False) for preset in (None, path))
    plan, other_plan = (explain_reduction(*job, execution) for execution in (default, mine))
    assert f"default.toml: [reduce.inner.{target}]" in plan and "96 threads" not in plan
    assert f"mine.toml: [reduce.inner.{target}]" in other_plan and "96 threads" in other_plan
    source, other_source = (emit_reduction(*job, execution, language) for execution in (default, mine))
    assert source != other_source
    assert ("__global__" if language == "cuda" else "define void") in source


def test_a_preset_changes_no_result(tmp_path, device):
    array = samples(np.random.default_rng(0), (3, 1000), np.float32)
    path = preset_file(tmp_path, f"inner.{device}", BLOCK_FOR_A_ROW)
    assert_reduced(tiletool.reduce(array, ["std", "argmax"], 1, device=device, preset=path), array, (1,))


@pytest.mark.emulated
def test_planes_that_share_a_row_meet_with_few_bank_conflicts(tmp_path, cuda):
    array, path = np.ones((3, 1000), np.float32), preset_file(tmp_path, "inner.cuda", BLOCK_FOR_A_ROW)
    with emulator.recording() as launches:
        tiletool.reduce(array, ["std", "argmax"], 1, device=cuda, preset=path)
    assert launches[0].traffic(is_shared=True).worst_conflict <= 2


def test_the_default_tables_pass_the_check_of_a_users_preset(tmp_path):
    text = preset_text("default")
    (path := tmp_path / "copy.toml").write_text(text + "\n")
    tables = choose_execution(preset=path).preset.tables
    assert all("copy.toml" in table.origin for table in tables.values())


@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("inner.cpu", 'levels = [{ cubes = ["kep"] }]', "Did you mean 'kept'"),
        ("inner.cuda", "levels = [{ units = { reduced = 32 } }]", "cover 32 of the"),
        ("outer.cpu", 'vector = ["reduced"]', "cannot share reduced"),
        ("finish.cpu", 'vector = ["inner"]', "no axis 'inner'"),
    ],
)
def test_a_wrong_table_is_refused_before_any_data(tmp_path, table, text, message):
    with pytest.raises(UsageError, match=rf"mine.toml: \[reduce.{table}\].*{message}"):
        choose_execution(preset=preset_file(tmp_path, table, text))


@pytest.mark.parametrize("layout", get_args(Layout))
def test_the_self_check_runs_each_layout_and_passes(device, layout):
    shape, reduction = self_check.FAMILIES[f"reduce.{layout}"].args[0], Reduction(("sum",), (1,))
    assert f"[reduce.{layout}.{device}]" in explain_reduction(shape, np.float32, reduction, choose_execution(device))
    assert self_check.fault_in(f"reduce.{layout}", device) is None


def test_the_self_check_sees_a_wrong_result(monkeypatch):
    reduce_array = self_check.reduce_array
    monkeypatch.setattr(self_check, "reduce_array", lambda source, *rest: reduce_array(source + 1, *rest))
    assert self_check.fault_in("reduce.short", "cpu") == "301 of 602 samples are wrong"
