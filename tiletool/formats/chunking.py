"""What `--pyramid` and `--tile` make of a result, in any format that has chunks."""

from tiletool.errors import InputError
from tiletool.formats.encoding import Encoding
from tiletool.ops.pyramid.levels import Lengths, level_shapes
from tiletool.tensor.description import Description
from tiletool.tensor.sampling import Filter, Method

_LARGEST_CHUNK = 1 << 30  # bytes; codecs and readers take a chunk whole


def shapes_of_levels(
    result: Description, encoding: Encoding, tile: tuple[int, int], halves_z: bool
) -> tuple[Lengths, ...]:
    if (wanted := encoding.chunking.pyramid) is None:
        return (result.shape,)
    if "y" not in result.axes or "x" not in result.axes:
        raise InputError(f"--pyramid halves y and x, and the axes are {result.axes or 'none'}. Name them with --axes.")
    return level_shapes(result, None if wanted == "auto" else wanted, tile, halves_z)


def method_of_levels(result: Description, encoding: Encoding) -> Method:
    filter: Filter = "mode" if result.holds_labels else "area"
    if encoding.filter in ("mode", "nearest"):
        filter = encoding.filter
    return Method(
        filter,
        alpha=result.alpha if encoding.weighs_alpha else "none",
        nodata=result.metadata.nodata,
        is_linear=encoding.is_linear and filter == "area",
        alpha_band=result.alpha_band,
    )


def check_chunk_size(size: int) -> None:
    if size > _LARGEST_CHUNK:
        raise InputError(f"one tile would have {size:,} bytes, and the limit is 1 GiB. Give a smaller --tile.")
