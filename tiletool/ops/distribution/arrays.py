"""The distribution of an array's samples, or a lazy tensor's, all at once."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from tiletool.ops.distribution.operation import surveyings_of
from tiletool.ops.reduce.feeds import storage_order
from tiletool.ops.reduce.operation import AlongAxes
from tiletool.ops.reduce.reduction import VALUES, Reduction, ResultKey
from tiletool.runtime.device import device_named
from tiletool.runtime.execution import Execution
from tiletool.runtime.executor import Executor
from tiletool.tensor.sample_types import as_stored, named_type
from tiletool.tensor.tensor import Tensor


def survey_array(array: Any, reduction: Reduction, execution: Execution) -> dict[ResultKey, Any]:
    """`array` is any view of a NumPy or a CuPy array. The results are of the same kind."""
    stored, is_resident = storage_order(array), not isinstance(array, np.ndarray)
    samples, execution = (
        array.transpose(stored),
        replace(execution, device=execution.home_of(array)) if is_resident else execution,
    )
    with device_named(execution.device if is_resident else "cpu", is_resident).active():
        source = Tensor.of(sys.modules["cupy"].ascontiguousarray(samples) if is_resident else samples)
        source = replace(
            source.redescribed(shape=array.shape, dtype=named_type(array.dtype)),
            order=tuple(map(stored.index, range(array.ndim))),
        )
        return survey_tensor(source, reduction, execution, is_resident)


def survey_tensor(
    source: Tensor, reduction: Reduction, execution: Execution, is_resident: bool = False
) -> dict[ResultKey, Any]:
    device, results = device_named(execution.device if is_resident else "cpu", is_resident), dict[ResultKey, Any]()
    for surveying in surveyings_of(AlongAxes(source, reduction, execution)):
        results |= {key: device.empty(surveying.result_shape, dtype) for key, dtype in surveying.types.items()}
        for box, arrays in surveying.pieces(Executor()):
            for key, array in zip(surveying.types, arrays, strict=True):
                own = (
                    device.upload(as_stored(array).copy()).view(array.dtype)
                    if is_resident and isinstance(array, np.ndarray)
                    else array
                )
                if VALUES in surveying.group or array.shape == surveying.result_shape:
                    results[key] = own
                else:
                    results[key][box] = own
    return results
