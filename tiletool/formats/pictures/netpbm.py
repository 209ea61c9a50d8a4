"""PPM and PGM, as bytes or as text: a short header, then the samples as they are.

Pillow would cut 16-bit colour to 8 bits and rescale any other maximum.
"""

import math
import re
from functools import partial
from typing import BinaryIO

import numpy as np

from tiletool.errors import InputError, truncated
from tiletool.formats.encoding import Encoding
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Color, Description, Metadata, Storage
from tiletool.tensor.tensor import Tensor

_COMMENT = rb"#[^\r\n]*+"
_HEADER = re.compile(rb"P([2356])" + (rb"(?:\s|%b)++([0-9]{1,10})" % _COMMENT) * 3 + rb"(?:%b)?\s" % _COMMENT)
_NEXT_PICTURE = re.compile(rb"\s*P[1-6]\s")
_MORE_PICTURES = "this file holds several pictures, one after the other. Split it into one file for each."


def read(file: BinaryIO) -> Tensor:
    data = file.read()
    if not (header := _HEADER.match(data)) or not 0 < int(header[4]) < 2**16:
        raise InputError("the PPM or PGM is damaged or cut short: it has no valid header.")
    kind, width, height, white = map(int, header.groups())
    dtype = np.uint8 if white < 256 else np.uint16
    color: Color = "rgb" if kind in (3, 6) else "gray"
    description = Description.of_picture((height, width), dtype, color, False, Metadata(), Storage())
    if white not in (255, 65535):
        description = description._replace(white=white)
    if kind <= 3:
        return Tensor.whole(description, partial(_from_text, data, header.end(), description))
    end = header.end() + description.nbytes
    if end > len(data):
        raise truncated(len(data))
    if _NEXT_PICTURE.match(data, end):
        raise InputError(_MORE_PICTURES)
    stored = np.frombuffer(data, description.dtype.newbyteorder(">"), math.prod(description.shape), header.end())
    return Tensor.whole(description, lambda _shrink: _checked(stored, description))


def _from_text(data: bytes, start: int, description: Description, _shrink: int) -> Samples:
    words, count = re.sub(_COMMENT, b"", data[start:]).split(), math.prod(description.shape)
    if len(words) < count:
        raise truncated(len(data))
    if _NEXT_PICTURE.match(b" ".join(words[count : count + 2])):
        raise InputError(_MORE_PICTURES)
    try:
        return _checked(np.fromiter(map(int, words), np.uint32, count), description)
    except (ValueError, OverflowError):
        raise InputError("the PPM or PGM is damaged: not all its samples are whole numbers in range.") from None


def _checked(samples: Samples, description: Description) -> Samples:
    white = description.white or np.iinfo(description.dtype).max
    if samples.max() > white:
        raise InputError(f"the PPM or PGM is damaged: a sample is above its maximum of {white}.")
    return samples.astype(description.dtype, copy=False).reshape(description.shape)


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding) -> None:
    white = description.white or np.iinfo(description.dtype).max
    kind = 6 if description.color == "rgb" else 5
    file.write(b"P%d\n%d %d\n%d\n" % (kind, description.length("x"), description.length("y"), white))
    file.write(samples.astype(description.dtype.newbyteorder(">"), copy=False).tobytes())
