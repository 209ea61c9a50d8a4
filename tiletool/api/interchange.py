"""The caller's arrays, of any library, as NumPy's or CuPy's without a copy; and the results as the caller's."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiletool.api import is_cupy
from tiletool.errors import UsageError
from tiletool.runtime.device import opened_gpu
from tiletool.tensor.sample_types import is_bfloat16, named_type

_DLPACK_GPUS = (2, 13)  # CUDA's device memory, and its managed memory.


def with_arrays(values: Sequence[Any], function: Callable[..., Any], out: Any = None) -> Any:
    """Calls `function` on the values and then `out`, with the GPU that holds any of them current.

    What is no array of another library is passed as it is. The result is `out`, if that is given.
    """
    values, foreign = (*values, out), []
    homes: list[int | None] = []
    for value in values:
        if value is None or isinstance(value, np.ndarray):
            homes.append(None)
        elif is_cupy(value):
            homes.append(value.data.device_id)
        else:
            homes.append(_gpu_of(value))
            foreign.append(value)

    def call() -> Any:
        result = function(*([*map(_borrowed, values[:-1], homes), _written(out, homes[-1])] if foreign else values))
        return out if out is not None else _as_tensor(result) if any(map(_is_tensor, foreign)) else result

    if not (indices := set(homes) - {None}):
        return call()
    if len(indices) > 1:
        raise UsageError(f"the arrays are on cuda:{indices.pop()} and cuda:{indices.pop()}. Move them to one GPU.")
    gpu = opened_gpu(f"cuda:{indices.pop()}")
    if not foreign:
        with gpu.active():
            return call()
    return _in_order(gpu, [value for value, home in zip(values, homes, strict=True) if home is not None], call)


def plain_type(dtype: Any) -> Any:
    """The name of one of PyTorch's types. Any other stays as it is."""
    is_torchs = isinstance(dtype, getattr(sys.modules.get("torch"), "dtype", ()))
    return str(dtype).removeprefix("torch.") if is_torchs else dtype


def _in_order(gpu: Any, arrays: Sequence[Any], call: Callable[[], Any]) -> Any:
    """On PyTorch's stream, if it made any of the arrays, and else on CuPy's."""
    has_tensors, cupys = any(map(_is_tensor, arrays)), gpu.current_stream()
    stream = gpu.stream_at(sys.modules["torch"].cuda.current_stream(gpu.index).cuda_stream) if has_tensors else cupys
    with gpu.active(stream):
        if has_tensors and any(map(is_cupy, arrays)):
            stream.wait_event(cupys.record())
        result = call()
        # DLPack makes our stream wait for an array's maker, but not the other way, and that may reuse it at once.
        if not all(map(_is_tensor if has_tensors else is_cupy, arrays)):
            gpu.synchronize()
    return result


def _is_tensor(value: Any) -> bool:
    # Whoever holds a tensor has imported PyTorch.
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _gpu_of(value: Any) -> Any:
    kind, index = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (None, None)
    return index if kind in _DLPACK_GPUS else None


def _borrowed(value: Any, gpu: int | None) -> Any:
    if isinstance(value, np.ndarray) or is_cupy(value) or not hasattr(value, "__dlpack__"):
        return value
    if _is_tensor(value):
        return _from_tensor(value, gpu)
    if gpu is not None:
        return sys.modules["cupy"].from_dlpack(value)
    return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)  # which refuses bfloat16


def _written(out: Any, gpu: int | None) -> Any:
    if _is_tensor(out):
        if out.is_neg():
            raise UsageError("out is a negated view, which cannot be written. Pass `out.resolve_neg()`.")
        sys.modules["torch"].autograd.graph.increment_version(out)  # Autograd then knows that what it saved is gone.
    elif gpu is None and hasattr(out, "__dlpack__") and not isinstance(out, np.ndarray):
        return np.from_dlpack(out)  # Its `__array__` may give a copy.
    return _borrowed(out, gpu)


def _from_tensor(tensor: Any, gpu: int | None) -> Any:
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise UsageError("the tensor requires a gradient, which would be lost. Pass `tensor.detach()`.")
    tensor = tensor.detach().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        return _from_tensor(tensor.view(torch.int16), gpu).view(named_type("bfloat16"))
    try:
        # The work is on PyTorch's stream already, and `__dlpack__` refuses a GPU that is not PyTorch's current one.
        return tensor.numpy() if gpu is None else sys.modules["cupy"].from_dlpack(torch.to_dlpack(tensor))
    except (TypeError, BufferError) as error:
        raise UsageError(f"the tensor must be dense, and of a type that NumPy has or bfloat16: {error}") from None


def _as_tensor(result: Any) -> Any:
    if isinstance(result, dict):
        return {name: _as_tensor(each) for name, each in result.items()}
    torch, array = sys.modules["torch"], result if is_cupy(result) else np.asarray(result)
    if is_bfloat16(array.dtype):
        return _as_tensor(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_dlpack(array) if is_cupy(array) else torch.from_numpy(array)
