"""`--normalize`: its values, and what it asks of a tensor."""

import math
from typing import TYPE_CHECKING

from tiletool.errors import InputError, UsageError
from tiletool.tensor.sampling import Normalization

if TYPE_CHECKING:
    from tiletool.tensor.description import Description
    from tiletool.tensor.sample_types import DType

_NAMED = {"unit": "0/1", "imagenet": "0.485,0.456,0.406/0.229,0.224,0.225"}
_MOST_CHANNELS = 256


def parse_normalization(text: str, dtype: str | None) -> Normalization:
    if dtype is not None and "float" not in dtype:
        raise UsageError(f"--normalize gives floats, which {dtype} cannot hold. Leave --dtype out.")
    try:
        means, deviations = ([float(each) for each in part.split(",")] for part in _NAMED.get(text, text).split("/"))
        count = max(len(means), len(deviations))
        pairs = list(zip(*(each * count if len(each) == 1 else each for each in (means, deviations)), strict=True))
    except ValueError:
        pairs = []
    if not (
        0 < len(pairs) <= _MOST_CHANNELS and all(math.isfinite(mean) and 0 < size < math.inf for mean, size in pairs)
    ):
        raise UsageError(
            f"--normalize {text} is not unit, imagenet, or up to {_MOST_CHANNELS} means and their deviations, "
            "such as 0.5,0.5,0.5/0.25,0.25,0.25."
        )
    return Normalization(*zip(*pairs, strict=True))


def normalized(
    result: "Description", source: "DType", normalization: Normalization, has_missing: bool
) -> "Description":
    from tiletool.tensor import calibration

    if has_missing:
        raise InputError("--normalize has no value for its missing samples. Count them as valid with --nodata none.")
    if source.kind in "iu" and source.itemsize > 2:
        raise InputError(
            f"--normalize would scale by all of {source}'s range. Convert the samples to 16 bits or floats first."
        )
    if (count := len(normalization.means)) > 1 and "c" in result.axes[:-1]:
        raise InputError(
            f"--normalize needs the channels last, and the axes are {result.axes}. Transpose the input first."
        )
    if count not in (1, result.channels):
        way_out = "Give --color rgb" if count == 3 else "Give one for each, or one for all"
        raise InputError(f"--normalize has {count} means, and its channels number {result.channels}. {way_out}.")
    return result._replace(
        is_inverted=False, metadata=calibration.with_new_values(result.metadata)._replace(nodata=None)
    )
