"""BMP. Pillow reads indices and writes opaque pictures; it knows too few of the masks that a pixel may have."""

import io
import struct
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile

from tiletool.errors import InputError, truncated
from tiletool.formats.encoding import Encoding
from tiletool.formats.pictures.bmp_header import (
    PLAIN,
    BmpHeader,
    masks_in,
    metadata_in,
    opening_for_rgba,
    palette_in,
    read_header,
)
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Color, Description, Storage
from tiletool.tensor.tensor import Tensor

_BLACK_AND_WHITE = bytes([0, 0, 0, 255, 255, 255])
_GRAYS = bytes(level for level in range(256) for _ in "rgb")
_END_OF_RUNS, _SKIPPED_ROW = b"\0\1", b"\1\0\0\0"
_DEEPEST_MASK = 0xFFFF


def read(file: BinaryIO) -> Tensor:
    data = file.read()
    header = read_header(data)
    try:
        return _indexed(data, header) if header.bits <= 8 else _masked(data, header)
    except (ValueError, struct.error):
        raise truncated(len(data), "its header") from None


def _rows(data: bytes, header: BmpHeader) -> Samples:
    """Each row's bytes, from the top. The last one that is stored may lack its padding."""
    height, used = abs(header.height), (header.width * header.bits + 7) // 8
    if header.pixels_at + (height - 1) * header.row_size + used > len(data):
        raise truncated(len(data))
    rows: Samples = np.ndarray((height, used), np.uint8, data, header.pixels_at, (header.row_size, 1))
    return rows if header.height < 0 else rows[::-1]


def _indexed(data: bytes, header: BmpHeader) -> Tensor:
    palette = palette_in(data, header)
    entries, size = palette.tobytes(), (abs(header.height), header.width)
    color: Color = "gray" if entries in (_BLACK_AND_WHITE, _GRAYS) else "palette"
    dtype, metadata = np.bool_ if entries == _BLACK_AND_WHITE else np.uint8, metadata_in(data, header, color == "gray")
    colors = palette * np.uint16(257) if color == "palette" else None

    def decode(_shrink: int) -> Samples:
        if header.coding == PLAIN:
            layout = "P" if header.bits == 8 else f"P;{header.bits}"
            picture = Image.frombytes("P", size[::-1], _rows(data, header).tobytes(), "raw", layout)
        else:
            picture = _from_runs(data, header)
        return np.asarray(picture).astype(dtype, copy=False)

    return Tensor.whole(Description.of_picture(size, dtype, color, False, metadata, Storage(), colors), decode)


def _from_runs(data: bytes, header: BmpHeader) -> Image.Image:
    """Runs may end before the picture does. The pixels that they skip have index 0."""
    # Pillow takes a palette of greys to mean 1 or 8 bits a pixel, whatever the header says.
    opening = data[: header.tables_at] + b"\1\2\3" + data[header.tables_at + 3 : header.pixels_at]
    runs = data[header.pixels_at : header.pixels_at + (header.coded_size or len(data))]
    if len(runs) == header.coded_size and runs.endswith(_END_OF_RUNS):
        runs = runs.removesuffix(_END_OF_RUNS) + b"\0\0" + _SKIPPED_ROW * abs(header.height)
    else:
        runs = data[header.pixels_at :]
    try:
        picture = BmpImageFile(io.BytesIO(opening + runs))
        picture.load()
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"the BMP is damaged or cut short ({error}).") from None
    return picture


def _masked(data: bytes, header: BmpHeader) -> Tensor:
    masks, size = masks_in(data, header), (abs(header.height), header.width)
    shifts = [max((mask & -mask).bit_length() - 1, 0) for mask in masks]
    whites = [mask >> shift for mask, shift in zip(masks, shifts, strict=True)]
    if max(whites) > _DEEPEST_MASK:
        raise InputError("this BMP has a channel of more than 16 bits, which cannot be read. Convert it first.")
    dtype = np.uint8 if max(whites) <= 0xFF else np.uint16
    full, metadata = np.iinfo(dtype).max, metadata_in(data, header, is_gray=False)

    def decode(_shrink: int) -> Samples:
        pixels, samples = _rows(data, header).reshape(*size, -1), np.empty((*size, len(masks)), dtype)
        for channel, (shift, white) in enumerate(zip(shifts, whites, strict=True)):
            if white == full == 0xFF and not shift % 8:
                samples[..., channel] = pixels[..., shift // 8]
            else:
                words = np.pad(pixels, ((0, 0), (0, 0), (0, 4 - pixels.shape[2]))).view("<u4")[..., 0]
                levels = np.linspace(0, full, white + 1).round().astype(dtype)
                samples[..., channel] = levels.take(words >> shift & white)
        if not samples[..., 3:].any():  # Browsers take alpha that is all zeros for unused.
            samples[..., 3:] = full
        return samples

    return Tensor.whole(Description.of_picture(size, dtype, "rgb", len(masks) == 4, metadata, Storage()), decode)


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding) -> None:
    rows, dpi = samples.reshape(description.length("y"), description.length("x"), -1), description.metadata.dpi
    if description.alpha != "none":
        bgra = rows[::-1].take([2, 1, 0, 3] if description.color == "rgb" else [0, 0, 0, 1], axis=2)
        file.writelines([opening_for_rgba(len(rows), description.length("x"), dpi), bgra.tobytes()])
        return
    picture = Image.fromarray(rows[..., 0] if description.channels == 1 else rows)
    if description.palette is not None:
        # Whole, since Pillow misreads 8-bit indices into a palette of only black and white.
        picture.putpalette((description.palette >> 8).astype(np.uint8).tobytes().ljust(768, b"\0"))
    picture.save(encoded := io.BytesIO(), "BMP", **({"dpi": dpi} if dpi else {}))
    file.write(encoded.getbuffer())
