"""The frames of a picture that Pillow has opened."""

import numpy as np
from PIL import Image

from tiletool.errors import InputError
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def frames_in(picture: Image.Image, description: Description, name: str) -> Samples:
    samples = np.empty(description.shape, np.uint8)
    try:
        for number, frame in enumerate(samples if "t" in description.axes else [samples]):
            picture.seek(number)
            frame[...] = np.asarray(picture.convert(_MODES[description.channels]))
    except (OSError, EOFError, SyntaxError, ValueError, RuntimeError, ZeroDivisionError) as error:
        raise InputError(f"the {name} is damaged ({error}).") from None
    return samples
