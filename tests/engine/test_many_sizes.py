"""One launch over a table of arrays of different sizes."""

import numpy as np
import pytest

from tests import emulator
from tests.engine.running import to_device, to_host
from tile_engine import SUM, Array, Axis, Definition, Kernel, Parameter, Partitioning, fold, where

row, column = Axis("row"), Axis("column")
sample = Array("a", np.int32, (row, column))[row, column]
term = where(Parameter("negates", bool), -sample, sample) + Parameter("bias", np.int8)
SUMS = Definition("sums", (row,), fold(SUM, column, term) * Parameter("scale", np.float32))
ALONG_ROWS = Partitioning().leaf(column=4).vector("column").units(column=8)
PARTITIONINGS = {
    "staged": ALONG_ROWS.walk_every("column").planes(row=2).stage("a").cubes("row"),
    "blocks share the fold": ALONG_ROWS.cubes("row", across={"column": 3}),
}
VIEWS = [np.s_[:], np.s_[:1, :4], np.s_[:0], np.s_[2:, 1:], np.s_[::-2, ::3], np.s_[:, :0], np.s_[:3, :33]]


def items_of(array, views):
    return [
        {"a": array[view], "negates": bool(at % 2), "bias": -at, "scale": at / 2 + 1} for at, view in enumerate(views)
    ]


def expected(item):
    return ((-item["a"] if item["negates"] else item["a"]) + item["bias"]).sum(1) * item["scale"]


@pytest.mark.parametrize("views", [VIEWS, VIEWS[:3]], ids=["any strides", "aligned"])
@pytest.mark.parametrize("partitioning", PARTITIONINGS)
def test_each_item_gets_its_own_result(device, partitioning, views):
    array = np.random.default_rng(0).integers(-99, 99, (7, 64), np.int32)
    results = Kernel(SUMS, PARTITIONINGS[partitioning], device).run_each(items_of(to_device(array, device), views))
    assert [to_host(each).tolist() for each in results] == [expected(each).tolist() for each in items_of(array, views)]


@pytest.mark.emulated
def test_they_share_a_launch_whose_loads_stay_wide(cuda):
    items = items_of(np.ones((7, 64), np.int32), [np.s_[:], np.s_[:2, :32], np.s_[:5]])
    with emulator.recording() as launches:
        results = Kernel(SUMS, ALONG_ROWS.walk_every("column").cubes("row"), cuda).run_each(items)
    assert [each.tolist() for each in results] == [expected(each).tolist() for each in items]
    assert [(each.blocks, each.traffic(is_store=False).widest_access) for each in launches] == [(7 + 2 + 5, 16)]


def test_no_items_give_no_results(device):
    assert Kernel(SUMS, device=device).run_each([]) == []
