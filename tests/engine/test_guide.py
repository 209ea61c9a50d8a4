"""Runs the code of docs/engine.md."""

import re
import tomllib
from pathlib import Path

import numpy as np

import tile_engine
from tile_engine.tables import partitioning_from

PAGE = (Path(__file__).parents[2] / "docs" / "engine.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def test_the_worked_kernel_is_right_and_prints_what_the_page_shows(cuda, capsys):
    names = {}
    exec("\n".join(blocks("python")), names)
    assert [capsys.readouterr().out] == blocks("text")
    assert [partitioning_from(tomllib.loads(table)) for table in blocks("toml")] == [names["on_gpu"]]
    data = names["data"]
    expected = np.square(data["points"][:, None] - data["centres"]).sum(-1).min(-1)
    for result in (names["distances"], names["from_cpu"], names["kernel"].run(data)):
        np.testing.assert_allclose(result, expected, rtol=1e-6)


def test_every_public_name_is_in_the_reference():
    reference = PAGE.partition("## Reference")[2]
    methods = [name for name, value in vars(tile_engine.Partitioning).items() if callable(value) and name[0] != "_"]
    assert [name for name in (*tile_engine.__all__, *methods) if not re.search(rf"`{name}\b", reference)] == []
