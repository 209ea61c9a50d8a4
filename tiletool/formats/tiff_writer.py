"""Writing TIFF pictures and stacks a strip at a time, through tifffile. Compression is always lossless."""

import io
import struct
from typing import Any, BinaryIO

import numpy as np
from tifffile import DATATYPE, TiffWriter

from tiletool.errors import InputError
from tiletool.formats import exif, geotiff, imagej, ome
from tiletool.formats.description import UNNAMED_AXIS, Description, Encoding, Metadata, Runs, Warn
from tiletool.formats.directories import Directories, Entry, Tree, Value, packed
from tiletool.formats.tiff_metadata import IPTC_TAG, NODATA_TAG, XMP_TAG, notes_on
from tiletool.formats.tiff_strips import Strips

_PHOTOMETRICS = {"gray": "minisblack", "rgb": "rgb", "cmyk": "separated", "palette": "palette"}
_CLASSIC_LIMIT = 2**32 - 2**26  # leaves room for metadata, and for data that grows when compressed
_DIRECTORY_SIZE = 256  # of a page after the first


def write(file: BinaryIO, runs: Runs, description: Description, encoding: Encoding, warn: Warn) -> None:
    if 0 in description.shape or description.dtype.name == "bfloat16":
        raise InputError(f"TIFF cannot hold {description.dtype} {description.shape}. Use --format npy.")
    storage, metadata = description.storage, description.metadata
    exif_tags, order = _exif_tags(metadata.exif, warn)
    strips = Strips.of(description, order)
    flavor = _flavor(description, encoding, warn)
    is_large = description.nbytes + strips.pages[0] * _DIRECTORY_SIZE > _CLASSIC_LIMIT
    # ImageJ does not read BigTIFF. Past 4 GB it writes one directory, with all the planes behind it.
    has_one_directory = is_large and flavor == "imagej" and strips.are_raw and strips.page_size < _CLASSIC_LIMIT
    is_big = storage.bigtiff or (is_large and not has_one_directory)
    if is_large or is_big:
        if exif_tags.keys() - {exif.ORIENTATION}:
            warn("not kept in a BigTIFF or past 4 GB: EXIF.")
        exif_tags = {}
    try:
        options = {
            "resolution": metadata.dpi,
            "resolutionunit": "inch" if metadata.dpi else None,
            **_channel_options(description, strips.pages[3], warn),
            **_layout_options(description, flavor, strips),
        }
        options["extratags"] = [*_extra_tags(metadata), *options.get("extratags", ())]
        with TiffWriter(file, bigtiff=is_big, byteorder=order, ome=False) as writer:  # type: ignore[arg-type]
            writer.write(
                strips.encoded(runs, encoding.jobs),
                shape=strips.pages if strips.pages[3] > 1 else strips.pages[:3],
                dtype=description.dtype,
                rowsperstrip=None if flavor == "imagej" and strips.are_raw else strips.rows,
                compression="zlib" if strips.are_compressed else None,
                predictor=strips.are_predicted,
                truncate=has_one_directory and not is_big,
                metadata=None,
                iccprofile=metadata.icc or None,
                software="tiletool",
                **options,
            )
    except ValueError as error:
        if type(error) is not ValueError:  # from the computing of a run
            raise
        raise InputError(f"a TIFF of this kind cannot hold the result ({error}). Use --format npy.") from None
    if exif_tags:
        _add_to_first_page(file, exif_tags, order)


def _flavor(description: Description, encoding: Encoding, warn: Warn) -> str:
    """The input's flavour if it can hold the result. Otherwise plain, which keeps axes and calibration too."""
    flavor = "ome" if encoding.forces_ome else description.storage.flavor
    name = {"ome": "OME", "imagej": "ImageJ", "plain": "a plain"}
    if flavor != "plain" and (obstacle := (ome if flavor == "ome" else imagej).obstacle(description)):
        has_plane = "y" in description.axes and "x" in description.axes
        way_out = "--dtype and --axes" if has_plane else "--keepdims"
        if encoding.forces_ome:
            raise InputError(f"OME-TIFF cannot hold {obstacle}. See {way_out}, or use --format tif.")
        warn(f"{name[flavor]} cannot hold {obstacle}, so the result is a plain TIFF. See {way_out}.")
        return "plain"
    if description.metadata.imagej and flavor != "imagej":
        warn(f"not kept in {name[flavor]} TIFF: ImageJ's settings.")
    return flavor


def _layout_options(description: Description, flavor: str, strips: Strips) -> dict[str, Any]:
    """How the pages make up the array. A plain single page needs no description."""
    axes, metadata = description.axes.upper().replace(UNNAMED_AXIS, "Q"), description.metadata
    if len(axes) > 2 and axes.endswith("C"):
        axes = axes[:-1] + "S"
    if flavor == "ome":
        return ome.writer_options(description, axes, strips.pages)
    if flavor == "imagej":
        return imagej.writer_options(description, axes, strips.byte_order)
    is_one_page = axes == "YX" or (axes == "YXS" and description.channels > 1)
    if is_one_page and not metadata.spacing and not metadata.channels:
        return {}
    return {"description": notes_on(description, axes)}


def _channel_options(description: Description, samples: int, warn: Warn) -> dict[str, Any]:
    options: dict[str, Any] = {"photometric": _PHOTOMETRICS[description.color]}
    if samples > 1:
        alpha = [] if description.alpha == "none" else ["unassalpha"]
        options |= {"planarconfig": "contig", "extrasamples": ["unspecified"] * description.extra_bands + alpha}
    if (palette := description.palette) is not None:
        if palette.shape[1] == 4:
            warn("not kept in TIFF: the palette's transparency.")
        colormap = np.zeros((3, 256**description.dtype.itemsize), np.uint16)
        colormap[:, : len(palette)] = palette[:, :3].T
        options["colormap"] = colormap
    return options


def _extra_tags(metadata: Metadata) -> list[tuple[int, int, int, Any, bool]]:
    tags = [*geotiff.gdal_tags(metadata.gdal), *(metadata.geo.tags() if metadata.geo else ())]
    if metadata.xmp:
        tags.append((XMP_TAG, DATATYPE.BYTE, metadata.xmp))
    if metadata.iptc:
        tags.append((IPTC_TAG, DATATYPE.UNDEFINED, metadata.iptc))
    if (nodata := metadata.nodata) is not None:
        tags.append((NODATA_TAG, DATATYPE.ASCII, str(nodata) if isinstance(nodata, int) else f"{nodata:.17g}"))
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
