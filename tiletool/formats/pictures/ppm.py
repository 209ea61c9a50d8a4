"""Writing PPM, which is always RGB."""

from typing import BinaryIO

from tiletool.formats.encoding import Encoding
from tiletool.formats.pictures import netpbm
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding) -> None:
    rgb = samples.repeat(3) if description.color == "gray" else samples
    netpbm.write(file, rgb, description._replace(color="rgb"), encoding)
