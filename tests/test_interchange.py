"""Other libraries' arrays go in and come out without a copy."""

import importlib.util
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import tiletool
from tests import emulator

VALUES = (np.arange(24 * 32, dtype=np.float32) % 64).reshape(24, 32)
HALVED = VALUES.reshape(12, 2, 32).mean(1)  # Exact in bfloat16.
WORDS = np.arange(64, dtype=np.uint8)


@pytest.fixture
def torch():
    emulator.skip_or_fail(None if importlib.util.find_spec("torch") else "PyTorch (the `torch` extra) is missing")
    return importlib.import_module("torch")


class Exported:
    """An array of some library that has nothing but DLPack."""

    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def check_every_function(torch, place, dtype):
    source = place(torch.from_numpy(VALUES)).to(dtype)
    out = torch.empty_like(source[:12].T.contiguous()).T
    results = [
        (tiletool.resample(source, (12, 32), "area"), HALVED),
        (tiletool.resample(source, (12, 32), "area", out), HALVED),
        (tiletool.resample_batch([source], "32x12", fit="stretch", filter="area"), HALVED[None]),
        (tiletool.reduce(source.T, "max", 1), VALUES.max(0)),
        (tiletool.reduce(source, ["min", "max"])["max"], VALUES.max()),
        (tiletool.decode(place(torch.from_numpy(WORDS)), scheme="u8", scales=source[0, 2], dtype=dtype), WORDS * 2),
    ]
    assert results[1][0] is out
    for result, expected in results:
        assert (type(result), result.dtype, result.device) == (torch.Tensor, dtype, source.device)
        assert result.tolist() == expected.tolist()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_tensor_gives_a_tensor(torch, dtype):
    check_every_function(torch, lambda tensor: tensor, getattr(torch, dtype))


@pytest.mark.hardware
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_tensor_on_a_gpu_gives_one_there_in_order_with_its_stream(cuda, torch, dtype):
    def late(tensor):
        result = torch.zeros_like(tensor, device="cuda")
        torch.cuda._sleep(200_000_000)  # Work on any other stream would find the zeros.
        return result.copy_(tensor.pin_memory(), non_blocking=True)

    for _ in range(2):  # The second time, nothing waits for a compiler.
        with torch.cuda.stream(torch.cuda.Stream()):
            check_every_function(torch, late, getattr(torch, dtype))


def test_a_checkpoint_is_decoded_into_a_bfloat16_tensor(torch, request):
    path, name = request.config.rootpath / "samples/model.gguf", "blk.0.ffn_down.weight"
    expected = torch.from_numpy(tiletool.decode(path, name)).to(torch.bfloat16)
    assert tiletool.decode(path, name, out := torch.empty_like(expected)) is out
    assert torch.equal(out, expected)


def test_a_gradient_is_not_lost_in_silence(torch):
    weight = torch.nn.Parameter(torch.ones(4))
    with pytest.raises(ValueError, match="detach"):
        tiletool.reduce(weight, "sum")
    with torch.no_grad():
        assert tiletool.reduce(weight, "sum") == 4


@pytest.mark.parametrize("library", ["torch", "bfloat16", "other"])
def test_nothing_is_copied_on_the_host(torch, library):
    source = torch.ones(2048, 1024, dtype=torch.bfloat16 if library == "bfloat16" else torch.float32)
    given = Exported(source.numpy()) if library == "other" else source
    seen = []
    tiletool.api.interchange.with_arrays([given], lambda array, _: seen.append(array.ctypes.data) or np.ones(1))
    assert seen == [source.data_ptr()]
    assert tiletool.reduce(given, "max") == 1
    tracemalloc.start()
    try:
        tiletool.reduce(given, "max")
        assert tracemalloc.get_traced_memory()[1] < source.nbytes // 4
    finally:
        tracemalloc.stop()


def test_pytorch_is_not_imported_for_a_caller_who_has_not():
    program = """
import sys, numpy as np, tiletool
class Other:
    __dlpack__, __dlpack_device__ = (array := np.ones((4, 4), "u1")).__dlpack__, array.__dlpack_device__
tiletool.resample(Other(), (2, 2)), tiletool.reduce(Other(), "sum"), tiletool.decode(Other(), scheme="u8", scales=2)
tiletool.resample_batch([Other()], 2)
print({"torch", "cupy"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_another_librarys_stream_is_waited_for_and_finds_its_out_filled(cupy):
    theirs = cupy.cuda.Stream(non_blocking=True)

    class OnTheirStream(Exported):
        def __dlpack__(self, **options):
            with theirs:
                return super().__dlpack__(**options)

    with theirs:
        source, out = cupy.asarray(VALUES), OnTheirStream(cupy.empty((12, 32), np.float32))
    assert tiletool.resample(OnTheirStream(source), (12, 32), "area", out) is out
    np.testing.assert_array_equal(out.array.get(theirs), HALVED)


@pytest.mark.emulated
@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_work_on_a_tensor_joins_pytorchs_stream_with_no_copy_and_no_wait(cupy, monkeypatch, dtype):
    """PyTorch's CUDA builds cannot run on the emulator, so the little that is used of one is imitated."""
    theirs = cupy.cuda.Stream(non_blocking=True)

    class Tensor(Exported):
        requires_grad = False
        dtype = property(lambda self: self.array.dtype)

        detach = resolve_neg = lambda self: self

        def view(self, dtype):
            return Tensor(self.array.view(dtype))

    streams = SimpleNamespace(current_stream=lambda index: SimpleNamespace(cuda_stream=theirs.ptr))
    types = {"bfloat16": ml_dtypes.bfloat16, "int16": np.int16}
    exchange = {"from_dlpack": Tensor, "to_dlpack": lambda tensor: tensor.__dlpack__(stream=-1)}
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=streams, **exchange, **types))
    with theirs:
        source = Tensor(cupy.asarray(VALUES.astype(dtype)))
    with emulator.counting() as calls:
        result = tiletool.resample(source, (12, 32), "area")
    assert (calls["waits"], calls["memcpyAsync"], calls["launchKernel"]) == (0, 0, 2)
    assert cupy.cuda.get_current_stream() == cupy.cuda.Stream.null
    assert result.dtype == dtype
    np.testing.assert_array_equal(result.array.get(theirs), HALVED)


def test_an_out_that_overlaps_its_input_is_noticed_though_each_is_borrowed_apart(cupy):
    array = cupy.asarray(VALUES)
    tiletool.resample(Exported(array), (12, 32), "area", Exported(array[12:]))
    np.testing.assert_array_equal(array[12:].get(), HALVED)
    array = cupy.asarray(VALUES)
    halves, out = [Exported(array[12:]), Exported(array[:12])], array[6:18].reshape(2, 6, 32)
    tiletool.resample_batch(halves, "32x6", fit="stretch", filter="area", out=Exported(out))
    np.testing.assert_array_equal(out.get(), [HALVED[6:], HALVED[:6]])


def test_a_negated_view_is_read_with_its_sign_and_refused_as_out(torch):
    negated = torch.full((2, 2), 1j).conj().imag
    assert tiletool.reduce(negated, "sum") == -4
    with pytest.raises(ValueError, match="negated"):
        tiletool.resample(torch.ones(4, 4), (2, 2), out=negated)


def test_autograd_learns_that_an_out_was_overwritten(torch):
    saved = torch.ones(2, 2)
    loss = (torch.ones(2, 2, requires_grad=True) * saved).sum()
    tiletool.resample(torch.zeros(4, 4), (2, 2), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()


def test_an_out_is_written_though_its_library_gives_numpy_a_copy():
    class Copying(Exported):
        def __array__(self, *arguments, **options):
            return self.array.copy()

    tiletool.resample(VALUES, (12, 32), "area", out := Copying(np.zeros_like(HALVED)))
    np.testing.assert_array_equal(out.array, HALVED)


def test_a_tensor_that_is_no_plain_array_is_a_value_error(torch):
    for tensor in (torch.ones(4).to(torch.float8_e4m3fn), torch.ones(4).to_sparse()):
        with pytest.raises(ValueError, match="must be dense"):
            tiletool.reduce(tensor, "sum")
