"""EXIF and XMP: reading the orientation, and bringing both up to date for a resized picture."""

import contextlib
import re
import struct
from dataclasses import replace

from tiletool.formats.description import Description, Warn
from tiletool.formats.directories import (
    EXIF_DIRECTORY,
    GPS_DIRECTORY,
    LONG,
    SHORT,
    Directories,
    Entry,
    Tree,
    Value,
    packed,
)

PREFIX = b"Exif\0\0"
ORIENTATION = 274
# The tags of a first directory that are about the picture and not about its storage: document name, description,
# make, model, page name, date, artist, rating, copyright, and the five that Windows adds.
DESCRIPTIVE_TAGS = frozenset(
    {269, 270, 271, 272, ORIENTATION, 285, 306, 315, 18246, 33432, EXIF_DIRECTORY, GPS_DIRECTORY, *range(40091, 40096)}
)

_WIDTH, _HEIGHT, _PIXEL_WIDTH, _PIXEL_HEIGHT = 256, 257, 40962, 40963
_THUMBNAIL_TAGS = ((513, 514), (273, 279))  # position and size of a JPEG thumbnail, and of an uncompressed one
_TEXT_KEYWORDS = (b"exif:", b"XML:com.adobe.xmp", *(b"Raw profile type " + kind for kind in (b"exif", b"APP1", b"xmp")))
_XMP_THUMBNAILS = re.compile(rb"<(xmp|xap):Thumbnails>.*?</\1:Thumbnails>", re.DOTALL)
_XMP_NUMBERS = re.compile(
    rb"""(tiff:(?:Orientation|ImageWidth|ImageLength)|exif:Pixel[XY]Dimension)(\s*=\s*["']|>)\d+"""
)


def orientation_of(exif: bytes) -> int:
    """The orientation, from 1 to 8. Viewers show a picture as stored when the tag is missing or nonsense."""
    if not exif:
        return 1
    try:
        directories = Directories(exif)
        orientation = directories.number(directories.entries(directories.first)[ORIENTATION])
    except (struct.error, KeyError):
        return 1
    return orientation if 1 <= orientation <= 8 else 1


def block_of(tree: Tree, order: str) -> bytes:
    """An EXIF block whose first directory holds these tags."""
    return struct.pack(order + "2sHI", b"II" if order == "<" else b"MM", 42, 8) + packed(tree, order, 8)


def orientation_block(orientation: int) -> bytes:
    return block_of({ORIENTATION: Value(SHORT, 1, struct.pack("<H", orientation))}, "<")


def updated(picture: Description, is_upright: bool, warn: Warn) -> Description:
    """A resized picture whose metadata gives its new size, no thumbnails, and no orientation once that is applied."""
    metadata, width, height = picture.metadata, picture.length("x"), picture.length("y")
    if not metadata.exif and not metadata.xmp:
        return picture
    try:
        exif = metadata.exif and _updated_exif(metadata.exif, width, height, is_upright)
    except struct.error:
        warn("the EXIF data is damaged and is left out.")
        exif = b""
    xmp = _updated_xmp(metadata.xmp, width, height, is_upright)
    return replace(picture, metadata=replace(metadata, exif=exif, xmp=xmp))


def stripped(picture: Description) -> Description:
    """Without EXIF and XMP, also where ImageMagick has put them in a PNG's text."""
    extras = tuple(extra for extra in picture.metadata.extras if not extra.content.startswith(_TEXT_KEYWORDS))
    return replace(picture, metadata=replace(picture.metadata, exif=b"", xmp=b"", extras=extras))


def _updated_exif(exif: bytes, width: int, height: int, is_upright: bool) -> bytes:
    # Edited in place, because maker notes hold positions that no general reader knows about.
    block = bytearray(exif)
    directories = Directories(block)
    first = directories.entries(directories.first)
    _set_numbers(directories, block, first, {_WIDTH: width, _HEIGHT: height} | ({ORIENTATION: 1} if is_upright else {}))
    # Editors often leave pointers to directories that they have removed. The rest of the block is still good.
    with contextlib.suppress(struct.error, KeyError):
        camera = directories.entries(directories.number(first[EXIF_DIRECTORY]))
        _set_numbers(directories, block, camera, {_PIXEL_WIDTH: width, _PIXEL_HEIGHT: height})
    with contextlib.suppress(struct.error):
        _erase_thumbnail(directories, block)
    return bytes(block)


def _set_numbers(directories: Directories, block: bytearray, entries: dict[int, Entry], new: dict[int, int]) -> None:
    for tag in new.keys() & entries.keys():
        layout, kind = ("HHIH2x", SHORT) if new[tag] < 2**16 else ("HHII", LONG)
        struct.pack_into(directories.order + layout, block, entries[tag].position, tag, kind, 1, new[tag])


def _erase_thumbnail(directories: Directories, block: bytearray) -> None:
    """Unlink the second directory and wipe its picture, which may show what has been cropped away."""
    link = directories.link_position(directories.first)
    second = directories.long_at(link)
    if not second:
        return
    block[link : link + 4] = bytes(4)
    entries = directories.entries(second)
    for position_tag, size_tag in _THUMBNAIL_TAGS:
        if position_tag in entries and size_tag in entries and entries[position_tag].length == 1:
            start = directories.number(entries[position_tag])
            end = start + directories.number(entries[size_tag])
            if start > link:
                block[start:end] = bytes(end - start) if any(block[end:]) else b""


def _updated_xmp(xmp: bytes, width: int, height: int, is_upright: bool) -> bytes:
    new = {
        b"tiff:ImageWidth": width,
        b"tiff:ImageLength": height,
        b"exif:PixelXDimension": width,
        b"exif:PixelYDimension": height,
    }
    if is_upright:
        new[b"tiff:Orientation"] = 1

    def renumbered(match: re.Match[bytes]) -> bytes:
        return b"%b%b%d" % (match[1], match[2], new[match[1]]) if match[1] in new else match[0]

    return _XMP_NUMBERS.sub(renumbered, _XMP_THUMBNAILS.sub(b"", xmp))
