"""The script that checks a GPU's machine, run from the checkout in place of a bundle."""

import io

import pytest

from gpu_bundle import check


def test_with_no_gpu_the_report_has_the_diagnosis_and_every_stage_fails(request, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not check.check(list(check.STAGES), request.config.rootpath, report := io.StringIO())
    assert "reduce.outer" in report.getvalue() and "there is no GPU to time" in report.getvalue()
    assert all(f"# {name} FAILED" in report.getvalue() for name in check.STAGES)


def test_a_command_is_stopped_with_its_stage_and_its_output_kept(tmp_path):
    stage = check.Stage(report := io.StringIO(), tmp_path, seconds=2)
    assert not stage.run(["sh", "-c", "echo so $((1 + 1)) far; sleep 100"])
    assert not stage.run(["no-such-sanitizer"])
    assert "so 2 far\nFAILED: the time ran out" in report.getvalue() and "not on the PATH" in report.getvalue()
    assert stage.has_failed


@pytest.mark.emulated
def test_the_tuning_stage_prints_a_table_for_each_main_kernel(cuda_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", cuda_environment["PYTHONPATH"])
    check.tune(stage := check.Stage(report := io.StringIO(), tmp_path, 500), side=256, seconds=0)
    assert not stage.has_failed, report.getvalue()
    for table in ("resample.plane", "resample.outer", "resample.wide", "reduce.outer", "reduce.inner", "decode.rows"):
        assert f"[{table}.cuda]" in report.getvalue()
