"""Writing PPM, which is always RGB."""

from dataclasses import replace
from typing import BinaryIO

from tiletool.formats import netpbm
from tiletool.formats.description import Description, Samples, Warn
from tiletool.formats.encoding import Encoding


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding, warn: Warn) -> None:
    rgb = samples.repeat(3) if description.color == "gray" else samples
    netpbm.write(file, rgb, replace(description, color="rgb"), encoding, warn)
