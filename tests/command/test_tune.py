"""`tiletool tune`. A made-up race stands in for the clock wherever the outcome matters."""

import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tests.checkpoints.building import gptq, nf4
from tests.command.running import files_in, noise, run, save
from tests.pulling import explain_reduction
from tiletool.batch.jobs import Job
from tiletool.commands.decode.command import Decode
from tiletool.commands.inputs import InputOptions
from tiletool.ops.reduce.arrays import reduce_array
from tiletool.ops.reduce.reduction import Reduction
from tiletool.runtime.presets import load_preset, text_of
from tiletool.tuning.choice import choose_execution
from tiletool.tuning.search import Search
from tiletool.tuning.workloads import workloads_of

MODEL = Path(__file__).resolve().parents[2] / "samples/model.gguf"
KEY = "reduce", "inner", "cpu"
ROWS, SUM = noise(9, 500), Reduction(("sum",), (1,))


def workload(spoil=lambda execution: 0):
    return SimpleNamespace(
        run=lambda execution: [reduce_array(ROWS, SUM, execution)["sum"] + spoil(execution)],
        plan=lambda execution: explain_reduction(ROWS.shape, ROWS.dtype, SUM, execution),
    )


def distance(execution):
    return execution.preset.tables[KEY].entry["prefetch"]["source"]


def best_at_1024(incumbent, challenger):
    before, after = (1 + abs(np.log2(distance(side) / 1024)) for side in (incumbent, challenger))
    return before / after


def search(race, **options):
    class Rigged(Search):
        _race = staticmethod(race)

    return Rigged([workload(**options)], choose_execution("cpu"), lambda message: None).run(seconds=1e6)


def test_the_search_climbs_to_the_best_and_saves_a_preset_that_loads(tmp_path):
    tuned = search(best_at_1024)
    (tmp_path / "mine.toml").write_text(text_of(tuned.preset, tuned.keys, 'a "quoted" one'))
    assert (tuned.keys, tuned.gain) == ([KEY], 3)
    assert distance(choose_execution(preset=tmp_path / "mine.toml")) == 1024


def test_a_faster_candidate_with_wrong_results_is_left_out():
    tuned = search(best_at_1024, spoil=lambda execution: 2 * (distance(execution) == 1024))
    assert tuned.preset.tables[KEY].entry["prefetch"] == {"source": 2048}
    assert tuned.wrong == 1


def test_lucky_wins_that_do_not_hold_against_the_start_are_dropped():
    luck = iter([2, 2, 2])
    tuned = search(lambda *sides: next(luck, 1))
    assert (tuned.preset, tuned.gain) == (load_preset("default"), 1)


@pytest.mark.parametrize("layer", [gptq(inputs=512), nf4()], ids=["transposed", "flat"])
def test_a_quantized_tensor_is_cut_to_fit_memory(tmp_path, layer):
    job, execution = Job(str(layer.write(tmp_path)), "", None), choose_execution("cpu")
    (cut,) = workloads_of(Decode(InputOptions(), "float32", None), job, replace(execution, memory=1 << 14), 4)
    (tmp_path / "model.safetensors").unlink()
    values = np.concatenate(cut.run(execution), axis=None)
    assert 250 < len(values) <= 256 and np.isin(values, layer.values).all()


@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("resample a.png --size 20 -o out", "resample.plane"),
        ("resample a.npy --scale z=0.5 --memory 1M", "resample.outer"),
        ("reduce a.npy --op max --axis z --memory 1M", "reduce.narrow"),
        (f"decode {MODEL} --tensor *down*", "decode.rows"),
    ],
)
def test_the_command_writes_a_preset_and_nothing_else(tmp_path, command, table):
    save(tmp_path / "a.png", noise(40, 50, 3)), save(tmp_path / "a.npy", noise(300, 20, 30))
    process = run("tune", *command.split(), "--save", "mine.toml", "--seconds", "0.01", cwd=tmp_path)
    assert "candidates timed" in process.stderr
    assert files_in(tmp_path) == ["a.npy", "a.png", "mine.toml"]
    operation, layout = table.split(".")
    assert "cpu" in tomllib.loads((tmp_path / "mine.toml").read_text())[operation][layout]
    plan = run(*command.split(), "--preset", "mine.toml", "--explain", cwd=tmp_path).stdout.decode()
    assert f"mine.toml: [{table}.cpu]" in plan


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("a.png --scale 1 --save mine.toml", 2, "nothing to tune"),
        ("a.png --scale 2 --save a.png", 2, "would overwrite the input"),
        ("b.png --scale 2 --save mine.toml", 1, "b.png: cannot read it"),
    ],
)
def test_refusals_leave_nothing(tmp_path, options, status, message):
    save(tmp_path / "a.png", noise(4, 5, 3))
    assert message in run("tune", "resample", *options.split(), status=status, cwd=tmp_path).stderr
    assert files_in(tmp_path) == ["a.png"]
