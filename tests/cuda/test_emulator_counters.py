"""Sectors and bank conflicts, for access patterns whose cost can be worked out on paper."""

import numpy as np
import pytest

from tests import emulator
from tests.emulator.handwritten import kernel, run
from tile_engine.cuda.gpu import open_gpu

pytestmark = [pytest.mark.emulated, pytest.mark.usefixtures("cuda")]

VALUES = np.zeros(2048, np.float32)


def record(body, *, threads=32, blocks=1):
    probe = kernel("const float* a, float* out", body, threads)
    with emulator.recording() as launches:
        run(open_gpu(0), probe, VALUES, VALUES, blocks=blocks, shared_bytes=8192)
    (only,) = launches
    return only


@pytest.mark.parametrize(
    ("load", "used", "fetched", "width"),
    [
        ("a[t]", 128, 128, 4),
        ("a[31 - t]", 128, 128, 4),
        ("a[t + 1]", 128, 160, 4),
        ("a[2 * t]", 128, 256, 4),
        ("a[8 * t]", 128, 1024, 4),
        ("a[0]", 4, 32, 4),
        ("((const unsigned char*)a)[t]", 32, 32, 1),
        ("((const Pack<unsigned char, 2>*)a)[t]", 64, 64, 2),
        ("((const Pack<float, 2>*)a)[t]", 256, 256, 8),
        ("((const Pack<float, 4>*)a)[t]", 512, 512, 16),
        ("((const Pack<unsigned char, 16>*)a)[2 * t]", 512, 1024, 16),
    ],
)
def test_a_global_load_is_one_request_for_the_sectors_it_touches(load, used, fetched, width):
    traffic = record(f"const auto v = {load};").traffic(array="a")
    assert traffic.requests == 1
    assert (traffic.bytes_used, traffic.bytes_fetched, traffic.widest_access) == (used, fetched, width)


@pytest.mark.parametrize(
    ("c_type", "index", "ways"),
    [
        ("float", "t", 1),
        ("float", "2 * t", 2),
        ("float", "32 * t", 32),
        ("float", "33 * t", 1),
        ("unsigned char", "t", 1),
        ("unsigned char", "8 * t", 2),
        ("double", "t", 1),
        ("double", "2 * t", 2),
        ("double", "t % 16 * 2 + t / 16", 2),
        ("Pack<float, 4>", "t", 1),
        ("Pack<float, 4>", "2 * t", 2),
        ("Pack<float, 4>", "8 * t", 8),
        ("Pack<float, 4>", "9 * t", 1),
    ],
)
def test_a_shared_store_conflicts_within_its_pass(c_type, index, ways):
    launch = record(f"using T = {c_type}; const T v = {{}}; SHARED_ARRAY(T, 0, 8192)[{index}] = v;")
    traffic = launch.traffic(array="shared+0")
    assert (traffic.requests, traffic.worst_conflict) == (1, ways)


def test_lanes_that_load_one_word_do_not_conflict():
    launch = record("float* s = SHARED_ARRAY(float, 0, 4); if (t == 0) s[0] = 1; __syncthreads(); out[t] = s[0];")
    assert launch.traffic(is_store=False).worst_conflict == 1


def test_each_turn_of_a_loop_is_a_request_of_each_warp():
    traffic = record("for (int k = 0; k < 4; ++k) out[4 * t + k] = 0;", threads=64).traffic(array="out", is_store=True)
    assert (traffic.requests, traffic.efficiency) == (8, 0.25)


def test_two_uses_of_a_helper_are_not_merged():
    traffic = record("if (t < 16) load(a + t); else load(a + t);").traffic(array="a")
    assert traffic.requests == 2


def test_blocks_are_counted_apart():
    launch = record("out[i] = a[t * (blockIdx.x + 1)];", blocks=2)
    assert [launch.traffic(array="a", block=block).efficiency for block in (0, 1)] == [1, 0.5]


def test_barriers_count_by_block_and_shuffles_by_warp():
    launch = record("__shfl_down_sync(~0u, t, 1, 32); __syncthreads();", threads=64, blocks=3)
    assert (launch.kernel, launch.blocks, launch.barriers, launch.shuffles) == ("probe", 3, 3, 6)


def test_a_selection_of_nothing_has_no_figures():
    nothing = record("out[t] = 0;").traffic(array="a")
    with pytest.raises(ZeroDivisionError):
        _ = nothing.efficiency
    with pytest.raises(ValueError, match="empty"):
        _ = nothing.worst_conflict
