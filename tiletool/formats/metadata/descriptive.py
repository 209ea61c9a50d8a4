"""The metadata that describes a picture and is not needed to read it: keeping it true, and keeping it discreet."""

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from tiletool.errors import ignoring
from tiletool.formats.metadata import exif, iptc, png_text
from tiletool.formats.metadata.privacy import Secret, secret_in, secret_in_setting
from tiletool.formats.metadata.revision import UNCHANGED, Revised, Revision
from tiletool.formats.registry import AVIF, TIFF, Format
from tiletool.tensor.calibration import VALUE_KEYS
from tiletool.tensor.description import Metadata

_COMMENT = b"\xfe"  # in JPEG and in GIF
_NIFTI_TEXTS = (b"descrip", b"aux_file")
_FINEST_PRINT = 5000  # dots per inch; more are a calibration, such as a microscope's
_IMAGEJ_NEEDS = VALUE_KEYS | {"LUTs", "Colormap", "mode", "fps", "loop", "xorigin", "yorigin", "zorigin"}
# Copies of EXIF's tags, as ImageMagick puts them in a PNG's text and GDAL in its items.
_OUTDATED_COPY = re.compile(r"exif[:_].*(orientation|width|length|dimension|resolution|thumbnail|offset)", re.I)
# Those with a role, and what the CF conventions give a variable that has come from netCDF.
_NEEDED_ITEM = re.compile(
    r'<Item[^>]*(\brole=|["#](scale_factor|add_offset|_FillValue|missing_value|valid_\w+|units)")'
)
_ITEM_NAME = re.compile(r'<Item[^>]*\bname="([^"]*)"')


def revised(metadata: Metadata, revision: Revision, target: Format) -> tuple[Metadata, bool]:
    """The result's metadata, and whether a location is left out that `target` could have held."""
    metadata = png_text.with_profiles_unpacked(metadata)
    if metadata.dpi and min(metadata.dpi) > _FINEST_PRINT:
        revision = revision._replace(dots=revision.scale)
    blocks = dict.fromkeys(("exif", "xmp", "iptc"), Revised(b""))
    if metadata.exif:
        blocks["exif"] = exif.revised(metadata.exif, revision, target in (TIFF, AVIF))
    if metadata.xmp:
        from tiletool.formats.metadata import xmp

        blocks["xmp"] = xmp.revised(metadata.xmp, revision)
    if metadata.iptc:
        blocks["iptc"] = iptc.revised(metadata.iptc, revision.keeps_private)
    dpi = metadata.dpi
    if dpi is not None:
        x, y = revision.densities(Fraction(dpi[0]), Fraction(dpi[1]), revision.dots)
        dpi = float(x), float(y)
    metadata = metadata._replace(
        exif=blocks["exif"].content, xmp=blocks["xmp"].content, iptc=blocks["iptc"].content, dpi=dpi
    )
    metadata, has_lost_location = with_notes_sifted(metadata, revision.keeps_private)
    return metadata, has_lost_location or any(blocks[kind].has_lost_location for kind in target.metadata & set(blocks))


def has_location(metadata: Metadata) -> bool:
    """Whether it says where a photograph was taken, as an output by default does not."""
    with ignoring():
        return revised(metadata, Revision((1, 1), UNCHANGED, UNCHANGED, None, False, False, False), TIFF)[1]


def with_notes_sifted(metadata: Metadata, keeps_private: bool) -> tuple[Metadata, bool]:
    """The same for notes that go by a name: a PNG's text, GDAL's items and ImageJ's settings, info and labels."""
    if not (metadata.extras or metadata.gdal or metadata.imagej):
        return metadata, False
    secrets: set[Secret] = set()

    def stays(name: str, judge: Callable[[str], Secret | None] = secret_in) -> bool:
        if (secret := judge(name)) and not keeps_private:
            secrets.add(secret)
            return False
        return not _OUTDATED_COPY.match(name)

    def item_stays(item: str) -> bool:
        """A map's own items say where it lies, which is data."""
        name = match[1] if (match := _ITEM_NAME.match(item)) else ""
        is_data = metadata.geo and secret_in(name) == "location" and not name.upper().startswith("EXIF_")
        return bool(is_data) or stays(name)

    def line_stays(line: str) -> bool:
        """A name may have colons of its own, as in `exif:GPSLatitude: 1`."""
        return stays(re.split("=" if "=" in line else r":\s", line)[0].strip(), secret_in_setting)

    def sifted_text(value: Any) -> Any:
        if isinstance(value, str) and re.search("[:=]", value):
            return "".join(filter(line_stays, value.splitlines(keepends=True)))
        return list(map(sifted_text, value)) if isinstance(value, list) else value

    extras = tuple(extra for extra in metadata.extras if stays(png_text.keyword_of(extra)))
    settings = {key: sifted_text(value) for key, value in metadata.imagej.items() if stays(key, secret_in_setting)}
    if isinstance(properties := settings.get("Properties"), dict):
        settings["Properties"] = {key: value for key, value in properties.items() if stays(key, secret_in_setting)}
    sifted = metadata._replace(extras=extras, gdal=tuple(filter(item_stays, metadata.gdal)), imagej=settings)
    return sifted, "location" in secrets


def stripped(metadata: Metadata) -> Metadata:
    """Only what is needed to read the samples."""
    return metadata._replace(
        exif=b"",
        xmp=b"",
        iptc=b"",
        extras=tuple(
            extra for extra in metadata.extras if extra.key not in (_COMMENT, *_NIFTI_TEXTS, *png_text.TEXT_CHUNKS)
        ),
        gdal=tuple(item for item in metadata.gdal if _NEEDED_ITEM.match(item)),
        imagej={key: value for key, value in metadata.imagej.items() if key in _IMAGEJ_NEEDS},
        ome={},
    )
