"""Conformance cases P1 to P12: values computed from coordinates."""

import numpy as np
import pytest

from tests.engine.running import Guarded, View, check
from tile_engine import Array, Axis, Definition, Kernel, Parameter, Partitioning, phase

r, c = Axis("r", 4), Axis("c", 6)
row, column = r.astype(np.float32), c.astype(np.float32)
R, C = np.indices((4, 6))
WALKED = Partitioning().leaf(r=2, c=3).walk_every("r", "c")
RAGGED = Partitioning().leaf(r=2, c=4).walk_every("r", "c")


def scaled(axis, scale):
    return axis.astype(np.float32) * scale


def real(name):
    return Parameter(name, np.float32)


PHASES = R - np.where(C % 2, 0.75, 0.25)
TABLE = (3 * np.arange(24) % 7).astype(np.float32).reshape(4, 6)
LINE = np.float32([0, 1, 2, 3, 0, 1])
CASES = {
    "coordinate_product_case_P1": (row * column, WALKED, {}, R * C),
    "coordinate_product_staged_case_P2": (Definition("x", (r, c), row * column)[r, c], WALKED.stage("x"), {}, R * C),
    "custom_recipe_sees_absolute_rows_case_P3": (scaled(r, 2), WALKED, {}, 2 * R),
    "phase_constant_ratio_case_P4": (row - phase(2 * c - 3, 4), WALKED, {}, PHASES),
    "phase_runtime_ratio_case_P5": (
        row - phase(Parameter("scale") * c + Parameter("offset"), Parameter("divisor")),
        WALKED,
        {"scale": 2, "offset": -3, "divisor": 4},
        PHASES,
    ),
    "constant_fill_case_P6": (real("value"), WALKED, {"value": -1.25}, np.full((4, 6), -1.25)),
    "affine_in_column_case_P7": (
        real("offset") + real("slope") * column,
        WALKED,
        {"offset": -2.5, "slope": 1},
        C - 2.5,
    ),
    "integer_fill_case_P8": (Parameter("value", np.int32), WALKED, {"value": 7}, np.full((4, 6), 7)),
    "fill_with_ragged_tile_case_P9": (np.float32(1), RAGGED, {}, np.ones((4, 6))),
    "array_inside_recipe_case_P11": (row + Array("v", np.float32, (r, c))[r, c], WALKED, {"v": TABLE}, R + TABLE),
    "broadcast_array_inside_recipe_case_P12": (row + Array("v", np.float32, (c,))[c], WALKED, {"v": LINE}, R + LINE),
}


@pytest.mark.parametrize("name", CASES)
def test_values_follow_from_coordinates(device, name):
    value, partitioning, arguments, expected = CASES[name]
    out = Definition("out", (r, c), value)
    assert out.dtype == (np.int32 if name.endswith("P8") else np.float32)
    check(out, partitioning, device, arguments, expected)


def test_fill_one_region_case_P10(device):
    whole = Guarded((4, 6), np.dtype(np.float32), device, View(), values=0)
    region = Definition("out", (Axis("r"), Axis("c", 4)), np.float32(1))
    Kernel(region, RAGGED, device).run({"out": whole.array[:2, :4]})
    np.testing.assert_array_equal(whole.written(), (R < 2) & (C < 4))
