"""HEIC's primary picture, through libheif, which also turns it upright."""

import io
import struct
from typing import Any, BinaryIO

import numpy as np
import pi_heif

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.metadata import exif
from tiletool.formats.pictures.heif_boxes import Boxes
from tiletool.tensor import color_spaces
from tiletool.tensor.boxes import Samples
from tiletool.tensor.description import Description, Metadata, Storage
from tiletool.tensor.orientation import ORIENTATIONS
from tiletool.tensor.tensor import Tensor

_COMPLAINTS = (ValueError, EOFError, SyntaxError, RuntimeError, OSError)


def read(file: BinaryIO) -> Tensor:
    data = file.read()
    try:
        pictures = pi_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False, hdr_to_16bit=False)
        picture = pictures[pictures.primary_index]
        Boxes(data, may_overrun=True).check_hevc_items()
    except InputError:
        raise
    except (*_COMPLAINTS, IndexError, struct.error) as error:
        raise _refusal(error) from None
    _warn_of_others(picture.info, len(pictures))
    bits, is_gray = picture.info["bit_depth"], not picture.mode.startswith("RGB")
    metadata = _metadata(picture.info, is_gray)
    # The container's turn is the one that counts. The picture is given as EXIF says that it lies, so that applying
    # EXIF's orientation makes it upright again, and the rest of the metadata stays true.
    orientation = ORIENTATIONS[exif.orientation_of(metadata.exif)]
    width, height = picture.size
    description = Description.of_picture(
        (width, height) if orientation.is_transposed else (height, width),
        np.uint8 if bits == 8 else np.uint16,
        "gray" if is_gray else "rgb",
        picture.has_alpha,
        metadata,
        Storage(compression="lossy", bits=bits),
    )

    def decode(_shrink: int) -> Samples:
        try:
            upright = np.array(picture)  # A view would not keep libheif's buffer alive.
        except _COMPLAINTS as error:
            raise _refusal(error) from None
        mirrored = np.flip(upright, tuple(map("yx".index, orientation.reversed_axes)))
        return mirrored.swapaxes(0, 1) if orientation.is_transposed else mirrored

    alpha = "premultiplied" if picture.premultiplied_alpha else description.alpha
    description = description._replace(alpha=alpha, white=None if bits == 8 else 2**bits - 1)
    return Tensor.whole(description, decode, codec_bytes=len(data) + description.nbytes)


def _metadata(info: dict[str, Any], is_gray: bool) -> Metadata:
    metadata = Metadata(
        info.get("icc_profile", b""), (info["exif"] or b"").removeprefix(exif.PREFIX), info.get("xmp", b"")
    )
    codes = info.get("nclx_profile")
    space = (codes["color_primaries"], codes["transfer_characteristics"]) if codes else ()
    return color_spaces.with_video_codes(metadata, "HEIC", space, is_gray)


def _warn_of_others(info: dict[str, Any], count: int) -> None:
    others = {
        "the HDR gain map": any("gainmap" in kind for kind in info["aux"]),
        "the depth map": bool(info["depth_images"]),
        "the further pictures in this HEIC": count > 1,
    }
    for name in filter(others.__getitem__, others):
        warn(f"not kept: {name}.", MetadataLoss)


def _refusal(error: Exception) -> InputError:
    return InputError(f"the HEIC is damaged or of an unknown kind ({' '.join(str(error).split())}).")
