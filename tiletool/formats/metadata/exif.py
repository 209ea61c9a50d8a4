"""EXIF: reading the orientation, and writing the block anew for a changed picture."""

import contextlib
import struct
from fractions import Fraction

from tiletool.errors import MetadataLoss, warn
from tiletool.formats.metadata.directories import (
    EXIF_DIRECTORY,
    GPS_DIRECTORY,
    INTEROPERABILITY_DIRECTORY,
    LONG,
    MAKER_NOTE,
    RATIONAL,
    SHORT,
    Directories,
    Tree,
    Value,
    packed,
)
from tiletool.formats.metadata.privacy import secrets_in_text
from tiletool.formats.metadata.revision import UNCHANGED, Factors, Revised, Revision

PREFIX = b"Exif\0\0"
ORIENTATION = 274
# The tags of a first directory that are about the picture and not about its storage: document name, description,
# make, model, page name, date, artist, rating, copyright, and the five that Windows adds.
DESCRIPTIVE_TAGS = frozenset(
    {269, 270, 271, 272, ORIENTATION, 285, 306, 315, 18246, 33432, EXIF_DIRECTORY, GPS_DIRECTORY, *range(40091, 40096)}
)

_HEADER_SIZE, _DESCRIPTION = 8, 270
_SIZE, _PIXEL_SIZE, _RESOLUTION, _SENSOR_RESOLUTION = (256, 257), (40962, 40963), (282, 283), (41486, 41487)
_SUBJECT_PLACES = (37396, 41492)
_COLOR_SPACE, _SRGB = 40961, 1
# Transfer function, white point, primaries, gamma, and the directory that says "Adobe RGB".
_COLOR_TAGS = (301, 318, 319, 42240, INTEROPERABILITY_DIRECTORY)
_GPS_PLACES = frozenset({2, 4, 6, 20, 22, 28})  # Many cameras write the directory's version with no position.
# How the input's samples and previews were stored, padding, and copies of XMP, IPTC, ICC and Photoshop's resources.
_OUTDATED_TAGS = frozenset(
    {254, 255, 258, 259, 262, 273, 277, 278, 279, 284, 330, 513, 514, 529, 530, 532, 37122}
    | {59932, 59933, 700, 33723, 34377, 34675}
)
# The standard's tags but for GPS, serial numbers and maker notes. A vendor's own tag may hold any of those.
_PUBLIC_TAGS = (DESCRIPTIVE_TAGS - {GPS_DIRECTORY}).union(
    (*_SIZE, *_RESOLUTION, 296, 305, 316, 531, 18249, *_COLOR_TAGS, 33434, 33437, 34850, 34852, 34855, 34856),
    *(range(first, last + 1) for first, last in ((34864, 34869), (36864, 36882), (37377, 37386), (37520, 37522))),
    *(range(first, last + 1) for first, last in ((37888, 37893), (40960, 40964), (41483, 41495), (41728, 41730))),
    *(range(first, last + 1) for first, last in ((41985, 41996), (42034, 42036), (42038, 42044), (42080, 42082))),
    (37121, 37396, 37510, 42016, 42032),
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


def block_of(tree: Tree, order: str, front: bytes = b"") -> bytes:
    """An EXIF block whose first directory holds these tags. `front` lies between the header and that directory."""
    front += bytes(len(front) % 2)
    position = _HEADER_SIZE + len(front)
    header = struct.pack(order + "2sHI", b"II" if order == "<" else b"MM", 42, position)
    return header + front + packed(tree, order, position)


def orientation_block(orientation: int) -> bytes:
    return block_of({ORIENTATION: Value(SHORT, 1, struct.pack("<H", orientation))}, "<")


def revised(exif: bytes, revision: Revision, is_moved: bool) -> Revised:
    """Written anew from the tags that stay, so that no byte of the others is left. The thumbnail is among those.

    The block `is_moved` if the output's writer will lay its values out once more.
    """
    try:
        directories = Directories(exif)
        first, order = directories.tree(directories.first), directories.order
    except struct.error:
        warn("not kept: EXIF, which is damaged.", MetadataLoss)
        return Revised(b"")
    has_location = not _GPS_PLACES.isdisjoint(_subdirectory(first, GPS_DIRECTORY))
    camera = _subdirectory(first, EXIF_DIRECTORY)
    for tags in (first, camera):
        _revise(tags, order, revision)
    if revision.keeps_private:
        return Revised(_with_maker_note(first, directories, is_moved))
    text = first.get(_DESCRIPTION)
    if isinstance(text, Value) and (found := secrets_in_text(text.content.decode("latin-1"))):
        del first[_DESCRIPTION]
        has_location |= "location" in found
    if not camera:
        first.pop(EXIF_DIRECTORY, None)
    return Revised(block_of(first, order) if first else b"", has_location)


def _subdirectory(tree: Tree, tag: int) -> Tree:
    return found if isinstance(found := tree.get(tag), dict) else {}


def _revise(tags: Tree, order: str, revision: Revision) -> None:
    dropped = {*_SUBJECT_PLACES * revision.moves_pixels, *_COLOR_TAGS * revision.is_recolored, *_OUTDATED_TAGS}
    for tag in list(tags):
        if tag in dropped or not (revision.keeps_private or tag in _PUBLIC_TAGS):
            del tags[tag]
    numbers = dict(zip(_SIZE + _PIXEL_SIZE, revision.size * 2, strict=True))
    numbers |= {} if revision.orientation is None else {ORIENTATION: 1}
    numbers |= {_COLOR_SPACE: _SRGB} if revision.is_recolored else {}
    for tag in numbers.keys() & tags.keys():
        kind, layout = (SHORT, "H") if numbers[tag] < 2**16 else (LONG, "I")
        tags[tag] = Value(kind, 1, struct.pack(order + layout, numbers[tag]))
    _revise_densities(tags, order, _RESOLUTION, revision, revision.dots)
    _revise_densities(tags, order, _SENSOR_RESOLUTION, revision, revision.scale)


def _revise_densities(tags: Tree, order: str, pair: tuple[int, int], revision: Revision, factors: Factors) -> None:
    if factors == UNCHANGED and not revision.is_transposed:
        return
    values = [tags.pop(tag, None) for tag in pair]
    contents = [value.content for value in values if isinstance(value, Value) and value.type == RATIONAL]
    with contextlib.suppress(struct.error, ValueError, ZeroDivisionError):  # what cannot be made true stays out
        x, y = (Fraction(*struct.unpack(order + "II", content)) for content in contents)
        for tag, density in zip(pair, revision.densities(x, y, factors), strict=True):
            ratio = density.limit_denominator(max(1, 2**31 // int(density + 1))).as_integer_ratio()
            tags[tag] = Value(RATIONAL, 1, struct.pack(order + "II", *ratio))


def _with_maker_note(first: Tree, directories: Directories, is_moved: bool) -> bytes:
    """The note stays where it was, since it may hold positions that no general reader knows about."""
    camera, front = _subdirectory(first, EXIF_DIRECTORY), b""
    with contextlib.suppress(struct.error, KeyError):
        start = directories.number(directories.entries(directories.first)[EXIF_DIRECTORY])
        note = directories.entries(start)[MAKER_NOTE]
        content, position = directories.content(note), directories.number(note)
        if is_moved and MAKER_NOTE not in camera:
            warn("not kept: the maker's note, whose inner positions would be wrong in this format.", MetadataLoss)
        elif not is_moved and len(content) > 4 and position >= _HEADER_SIZE:
            camera[MAKER_NOTE] = Value(note.type, note.length, content, position)
            front = bytes(position - _HEADER_SIZE) + content
    return block_of(first, directories.order, front)
