"""Writing TIFF pictures and stacks: their tags, and their strips through tifffile."""

import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from tifffile import DATATYPE, FILETYPE, TiffWriter

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.encoding import Encoding
from tiletool.formats.metadata import exif
from tiletool.formats.metadata.directories import Directories, Tree
from tiletool.formats.tiff import geotiff, imagej, imagej_values, ome
from tiletool.formats.tiff.coding import CODES
from tiletool.formats.tiff.exif_tags import add_to_first_page
from tiletool.formats.tiff.series import SOFTWARE
from tiletool.formats.tiff.strips import Strips
from tiletool.formats.tiff.tags import IPTC_TAG, NODATA_TAG, XMP_TAG, notes_on
from tiletool.tensor.boxes import Runs
from tiletool.tensor.description import COLOR_CHANNELS, UNNAMED_AXIS, Description, Metadata
from tiletool.tensor.units import convert

_PHOTOMETRICS = {"gray": "minisblack", "rgb": "rgb", "cmyk": "separated", "palette": "palette"}
_CLASSIC_LIMIT = 2**32 - 2**26  # leaves room for metadata, and for data that grows when compressed
_DIRECTORY_SIZE = 256  # of a page after the first


def write(file: BinaryIO, runs: Runs, description: Description, encoding: Encoding) -> None:
    write_series(file, [(description, runs)], encoding)


def write_series(file: BinaryIO, series: Sequence[tuple[Description, Runs]], encoding: Encoding) -> None:
    """A mask may follow the only picture."""
    masks = [(description, runs) for description, runs in series if description.storage.is_mask]
    series = series[: len(series) - len(masks)]
    descriptions = [description for description, _ in series]
    for description in descriptions:
        if 0 in description.shape or description.dtype.name == "bfloat16":
            raise InputError(f"TIFF cannot hold {description.dtype} {description.shape}. Use --format npy.")
    exif_tags, order = _exif_tags(descriptions[0].metadata.exif)
    if any(_exif_tags(later.metadata.exif)[0].keys() - {exif.ORIENTATION} for later in descriptions[1:]):
        warn("not kept: the EXIF tags of the series after the first.", MetadataLoss)
    cuts = [Strips.of(description, order, encoding.chunking.compress) for description in descriptions]
    flavors = {_flavor(description, encoding) for description in descriptions}
    flavor = flavors.pop() if len(series) == 1 or flavors == {"ome"} else "plain"
    if flavor == "imagej":
        series = [imagej_values.as_saved(*series[0])]
        descriptions = [series[0][0]]
    is_large = sum(strips.pages[0] * (strips.page_size + _DIRECTORY_SIZE) for strips in cuts) > _CLASSIC_LIMIT
    # ImageJ does not read BigTIFF. Past 4 GB it writes one directory, with all the planes behind it.
    has_one_directory = is_large and flavor == "imagej" and cuts[0].are_raw and cuts[0].page_size < _CLASSIC_LIMIT
    is_big = descriptions[0].storage.bigtiff or (is_large and not has_one_directory)
    if is_large and not is_big:  # a directory at the end would be out of reach
        if exif_tags.keys() - {exif.ORIENTATION}:
            warn("not kept in an ImageJ stack past 4 GB: EXIF.", MetadataLoss)
        exif_tags = {}
    try:
        layouts = _layout_options(descriptions, flavor, cuts)
        if encoding.chunking.has_tiles:
            options = [_page_options(*each) for each in zip(descriptions, cuts, layouts, strict=True)]
            _write_tiles(file, series, options, masks[0][1] if masks else None, encoding)
            return
        with TiffWriter(file, bigtiff=is_big, byteorder=order, ome=False) as writer:  # type: ignore[arg-type]
            for (description, runs), strips, layout in zip(series, cuts, layouts, strict=True):
                writer.write(
                    strips.encoded(runs, encoding.jobs),
                    rowsperstrip=None if flavor == "imagej" and strips.are_raw else strips.rows,
                    truncate=has_one_directory and not is_big,
                    shape=strips.pages if strips.pages[3] > 1 else strips.pages[:3],
                    dtype=description.dtype,
                    compression=CODES[strips.coding.compression],
                    **_page_options(description, strips, layout),
                )
            for description, runs in masks:
                _write_mask(writer, description, runs, encoding)
    except ValueError as error:
        if type(error) is not ValueError:  # from the computing of a run
            raise
        raise InputError(f"a TIFF of this kind cannot hold the result ({error}). Use --format npy.") from None
    if exif_tags:
        add_to_first_page(file, writer.tiff, exif_tags)


def _write_tiles(
    file: BinaryIO,
    series: Sequence[tuple[Description, Runs]],
    options: Sequence[dict[str, Any]],
    mask: Runs | None,
    encoding: Encoding,
) -> None:
    from tiletool.formats.tiff.tiled import TiledSeries, write_tiled
    from tiletool.formats.tiff.tiles import Tiling

    first, (exif_tags, order) = series[0][0], _exif_tags(series[0][0].metadata.exif)
    tiled = [
        TiledSeries(Tiling.of(result, encoding, order, mask is not None), own, {} if number else exif_tags, runs, mask)
        for number, ((result, runs), own) in enumerate(zip(series, options, strict=True))
    ]
    is_big = first.storage.bigtiff or sum(each.tiling.most_bytes for each in tiled) > _CLASSIC_LIMIT
    is_one_map = first.metadata.geo is not None and len(tiled) == tiled[0].tiling.grid(0)[0] == 1
    is_cog = is_one_map and encoding.chunking.pyramid is not None and not encoding.forces_ome
    write_tiled(file, tiled, is_big, is_cog, encoding.execution)


def _write_mask(writer: TiffWriter, description: Description, runs: Runs, encoding: Encoding) -> None:
    strips = Strips.of(description, "<")
    writer.write(
        strips.encoded(runs, encoding.jobs),
        shape=description.shape,
        dtype=description.dtype,
        photometric="mask",
        subfiletype=FILETYPE.MASK,
        compression="zlib",
        rowsperstrip=strips.rows,
        metadata=None,
        software=False,
    )


def _page_options(description: Description, strips: Strips, layout: dict[str, Any]) -> dict[str, Any]:
    metadata = description.metadata
    return {
        "metadata": None,
        "iccprofile": metadata.icc or None,
        "software": SOFTWARE,
        **_resolution_options(metadata),
        **_channel_options(description, strips.pages[3]),
        **layout,
        "extratags": [*_extra_tags(metadata), *layout.get("extratags", ())],
    }


def _resolution_options(metadata: Metadata) -> dict[str, Any]:
    """Calibration goes here too, for the programs that read no description."""
    spacings = [metadata.spacing[axis] for axis in "xy" if axis in metadata.spacing]
    per_centimetre = [float(1 / length) for size, unit in spacings if (length := convert(size, unit, "cm"))]
    if len(per_centimetre) == 2 and all(2**-16 < dots < 2**32 - 1 for dots in per_centimetre):
        return {"resolution": per_centimetre, "resolutionunit": "centimeter"}
    return {"resolution": metadata.dpi, "resolutionunit": "inch" if metadata.dpi else None}


def _flavor(description: Description, encoding: Encoding) -> str:
    """The input's flavour if it can hold the result. Otherwise plain, which keeps axes and calibration too."""
    flavor = "ome" if encoding.forces_ome else description.storage.flavor
    if flavor == "imagej" and (encoding.chunking.has_tiles or encoding.chunking.compress == "zstd"):
        flavor = "ome"  # ImageJ reads those only through Bio-Formats
    name = {"ome": "OME", "imagej": "ImageJ", "plain": "a plain"}
    if flavor != "plain" and (obstacle := (ome if flavor == "ome" else imagej).obstacle(description)):
        has_plane = "y" in description.axes and "x" in description.axes
        way_out = "--dtype and --axes" if has_plane else "--keepdims, or a slice such as y=3:4,"
        if encoding.forces_ome:
            raise InputError(f"OME-TIFF cannot hold {obstacle}. See {way_out}, or use --format tif.")
        warn(f"{name[flavor]} cannot hold {obstacle}, so the result is a plain TIFF. See {way_out}.")
        flavor = "plain"
    if description.metadata.imagej and flavor != "imagej":
        function = " and calibration function" if "cf" in description.metadata.imagej else ""
        warn(f"not kept in {name[flavor]} TIFF: ImageJ's settings{function}.", MetadataLoss)
    return flavor


def _layout_options(descriptions: list[Description], flavor: str, cuts: list[Strips]) -> list[dict[str, Any]]:
    """How the pages make up each array. A plain single page needs no description."""
    names, first = list(map(_stored_axes, descriptions)), descriptions[0]
    if flavor == "ome":
        xml = ome.xml_of(zip(descriptions, names, (strips.pages for strips in cuts), strict=True))
        return [{"description": xml}, *({} for _ in descriptions[1:])]
    if flavor == "imagej":
        return [imagej.writer_options(first, names[0], cuts[0].coding.byte_order)]
    is_one_page = names == ["YX"] or (names == ["YXS"] and first.channels > 1)
    if is_one_page and not first.metadata.spacing and not first.metadata.channels:
        return [{}]
    return [{"description": notes_on(description, axes)} for description, axes in zip(descriptions, names, strict=True)]


def _stored_axes(description: Description) -> str:
    """tifffile's names for them."""
    axes = description.axes.upper()
    if len(axes) > 2 and axes.endswith("C"):
        axes = axes[:-1] + "S"
    is_sure = axes.count(UNNAMED_AXIS) == 1 and "C" not in axes
    return axes.replace(UNNAMED_AXIS, description.storage.unnamed_axis if is_sure else "Q")


def _channel_options(description: Description, samples: int) -> dict[str, Any]:
    photometric = "miniswhite" if description.is_inverted else _PHOTOMETRICS[description.color]
    options: dict[str, Any] = {"photometric": photometric}
    if samples > 1:
        extras = ["unspecified"] * (samples - COLOR_CHANNELS[description.color])
        if description.alpha != "none":
            extras[description.alpha_band] = "unassalpha"
        options |= {"planarconfig": "contig", "extrasamples": extras}
    if (palette := description.palette) is not None:
        colormap = np.zeros((3, 256**description.dtype.itemsize), np.uint16)
        colormap[:, : len(palette)] = palette[:, :3].T
        options["colormap"] = colormap
    return options


def _extra_tags(metadata: Metadata) -> list[tuple[int, int, int, Any, bool]]:
    tags = [*geotiff.gdal_tags(metadata.gdal), *(geotiff.tags_of(metadata.geo) if metadata.geo else ())]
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


def _exif_tags(block: bytes) -> tuple[Tree, str]:
    """The descriptive tags of an EXIF block, and their byte order, which the file then has to share."""
    if block:
        try:
            directories = Directories(block)
            return directories.tree(directories.first, exif.DESCRIPTIVE_TAGS), directories.order
        except struct.error:
            warn("not kept: EXIF, which is damaged.", MetadataLoss)
    return {}, "<"
