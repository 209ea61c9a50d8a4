"""Writing TIFF pictures and stacks, through tifffile. Compression is always lossless."""

import io
import re
import struct
import uuid
import zlib
from typing import Any, BinaryIO

import numpy as np
from tifffile import DATATYPE, TiffWriter

from tiletool.errors import InputError
from tiletool.formats import exif
from tiletool.formats.description import UNNAMED_AXIS, Description, Encoding, Metadata, Samples, Warn
from tiletool.formats.directories import Directories, Entry, Tree, Value, packed
from tiletool.formats.tiff_metadata import IPTC_TAG, NODATA_TAG, XMP_TAG

_PHOTOMETRICS = {"gray": "minisblack", "rgb": "rgb", "cmyk": "separated", "palette": "palette"}
_CLASSIC_LIMIT = 2**32 - 2**26  # leaves room for tags, and for data that grows when compressed
_COMPRESSION_LEVEL = 3


def write(file: BinaryIO, samples: Samples, description: Description, encoding: Encoding, warn: Warn) -> None:
    if not description.axes.endswith(("yx", "yxc")):
        raise InputError(f"TIFF needs y and x as the last axes, and these are {description.axes}. Use --format npy.")
    storage, metadata = description.storage, description.metadata
    is_big = storage.bigtiff or samples.nbytes > _CLASSIC_LIMIT
    exif_tags, order = _exif_tags(metadata.exif, warn)
    if is_big and exif_tags.keys() - {exif.ORIENTATION}:
        warn("not kept in a BigTIFF: EXIF.")
    flavor = "ome" if encoding.forces_ome else storage.flavor
    is_ome, is_imagej = flavor == "ome", flavor == "imagej"
    try:
        with TiffWriter(file, bigtiff=is_big, byteorder=order, ome=is_ome, imagej=is_imagej) as writer:  # type: ignore[arg-type]
            writer.write(
                samples,
                **_channel_options(description, warn),
                **_compression_options(description),
                metadata=_layout(description, flavor, samples),
                iccprofile=metadata.icc or None,
                resolution=metadata.dpi,
                resolutionunit="inch" if metadata.dpi else None,
                extratags=_extra_tags(metadata),
                software="tiletool",
                maxworkers=1,
            )
    except ValueError as error:
        raise InputError(f"a TIFF of this kind cannot hold the result ({error}). Use --format npy.") from None
    if exif_tags and not is_big:
        _add_to_first_page(file, exif_tags, order)


def _channel_options(description: Description, warn: Warn) -> dict[str, Any]:
    options: dict[str, Any] = {"photometric": _PHOTOMETRICS[description.color]}
    if description.channels > 1:
        alpha = [] if description.alpha == "none" else ["unassalpha"]
        options |= {"planarconfig": "contig", "extrasamples": ["unspecified"] * description.extra_bands + alpha}
    if (palette := description.palette) is not None:
        if palette.shape[1] == 4:
            warn("not kept in TIFF: the palette's transparency.")
        colormap = np.zeros((3, 256**description.dtype.itemsize), np.uint16)
        colormap[:, : len(palette)] = palette[:, :3].T
        options["colormap"] = colormap
    return options


def _compression_options(description: Description) -> dict[str, Any]:
    if description.storage.compression == "none":
        return {}
    # Few readers know the predictor for floats or for 64-bit integers, and indices have no slope to predict.
    predicts = description.dtype.kind in "iu" and description.dtype.itemsize <= 4 and description.palette is None
    return {"compression": "zlib", "compressionargs": {"level": _COMPRESSION_LEVEL}, "predictor": predicts}


def _layout(description: Description, flavor: str, samples: Samples) -> dict[str, str] | None:
    """What tifffile needs to describe the axes. A plain single page needs no description."""
    if flavor == "plain" and (description.axes == "yx" or (description.axes == "yxc" and description.channels > 1)):
        return None
    axes = description.axes.upper().replace(UNNAMED_AXIS, "Q")
    layout = {"axes": re.sub("C$", "S", axes)}
    if flavor == "ome":
        # The default identifier comes from the clock, and the same input must give the same bytes.
        layout["UUID"] = uuid.uuid5(uuid.NAMESPACE_OID, f"{samples.shape} {zlib.crc32(samples.data)}").urn
    return layout


def _extra_tags(metadata: Metadata) -> list[tuple[int, int, int, Any, bool]]:
    tags: list[tuple[int, int, Any]] = []
    if metadata.xmp:
        tags.append((XMP_TAG, DATATYPE.BYTE, metadata.xmp))
    if metadata.iptc:
        tags.append((IPTC_TAG, DATATYPE.UNDEFINED, metadata.iptc))
    if metadata.nodata is not None:
        tags.append((NODATA_TAG, DATATYPE.ASCII, f"{metadata.nodata:.17g}"))
    extra_tags = [(code, kind, len(value), value, True) for code, kind, value in tags]
    if (orientation := exif.orientation_of(metadata.exif)) != 1:
        extra_tags.append((exif.ORIENTATION, DATATYPE.SHORT, 1, orientation, False))
    return extra_tags


def _exif_tags(block: bytes, warn: Warn) -> tuple[Tree, str]:
    """The descriptive tags of an EXIF block, and their byte order, which the file then has to share."""
    if block:
        try:
            directories = Directories(block)
            return directories.tree(directories.first, exif.DESCRIPTIVE_TAGS), directories.order
        except struct.error:
            warn("the EXIF data is damaged and is left out.")
    return {}, "<"


def _add_to_first_page(file: BinaryIO, tags: Tree, order: str) -> None:
    """Append a copy of the first directory with more tags, and point the header at it.

    tifffile cannot write the subdirectories in which EXIF keeps most of its tags.
    """
    file.seek(0)
    directories = Directories(file.read(4096))  # tifffile puts the first directory straight after the header
    link = directories.long_at(directories.link_position(directories.first))
    entries: dict[int, Entry | Value | Tree] = {**tags, **directories.entries(directories.first)}
    end = file.seek(0, io.SEEK_END)
    position = end + end % 2
    file.write(bytes(end % 2) + packed(entries, order, position, link))
    file.seek(4)
    file.write(struct.pack(order + "I", position))
