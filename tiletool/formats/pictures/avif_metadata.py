"""Adding metadata to a still AVIF from imagecodecs, which codes deep and lossless pictures but takes none."""

import struct

from tiletool.formats.metadata import exif
from tiletool.tensor.description import Metadata

_PICTURE = 1  # libavif's number for the primary item
_IS_ESSENTIAL = 0x80
# For each EXIF orientation, the quarter turns to the left and then the mirror's axis, where 0 swaps top and bottom.
_TRANSFORMS = {2: (0, 1), 3: (2, None), 4: (0, 0), 5: (1, 0), 6: (3, None), 7: (3, 0), 8: (1, None)}
_LOCATION = struct.Struct(">HHHII")  # as libavif lays it out: item, file, count of extents, offset and length


def with_metadata(encoded: bytes, metadata: Metadata) -> bytes:
    """A profile and the orientation are properties of the picture. EXIF and XMP are items that describe it."""
    file = _split(encoded)
    meta = _split(file[b"meta"][4:])
    meta[b"iprp"] = _with_properties(_split(meta[b"iprp"]), metadata)
    locations = list(_LOCATION.iter_unpack(meta[b"iloc"][8:]))
    for kind, content in (
        (b"Exif\0", metadata.exif and bytes(4) + metadata.exif),
        (b"mime\0application/rdf+xml\0", metadata.xmp),
    ):
        if content:
            item = len(locations) + 1
            locations.append((item, 0, 1, len(_joined(file)), len(content)))
            file[b"mdat"] += content
            meta[b"iinf"] += _box(b"infe", struct.pack(">B3xHH", 2, item, 0) + kind)
            meta[b"iref"] = meta.get(b"iref", bytes(4)) + _box(b"cdsc", struct.pack(">HHH", item, 1, _PICTURE))
    count = struct.pack(">H", len(locations))
    meta[b"iinf"] = meta[b"iinf"][:4] + count + meta[b"iinf"][6:]
    opening = meta[b"iloc"][:6] + count
    meta[b"iloc"] = opening + bytes(_LOCATION.size * len(locations))
    growth = 4 + len(_joined(meta)) - len(file[b"meta"])  # by which the data behind it moves
    moved = (_LOCATION.pack(*location[:3], location[3] + growth, location[4]) for location in locations)
    meta[b"iloc"] = opening + b"".join(moved)
    return _joined(file | {b"meta": bytes(4) + _joined(meta)})


def _with_properties(boxes: dict[bytes, bytes], metadata: Metadata) -> bytes:
    turns, axis = _TRANSFORMS.get(exif.orientation_of(metadata.exif), (0, None))
    added = [(_box(b"colr", b"prof" + metadata.icc), 0)] if metadata.icc else []
    added += [(_box(b"irot", bytes([turns])), _IS_ESSENTIAL)] if turns else []
    added += [] if axis is None else [(_box(b"imir", bytes([axis])), _IS_ESSENTIAL)]
    first = len(_listed(boxes[b"ipco"])) + 1
    links = bytes(number | flag for number, (_, flag) in enumerate(added, first))
    table = boxes[b"ipma"]  # The picture's entry is the first: its number, a count, and that many links.
    end = 11 + table[10]
    table = table[:10] + bytes([table[10] + len(links)]) + table[11:end] + links + table[end:]
    return _joined({b"ipco": boxes[b"ipco"] + b"".join(box for box, _ in added), b"ipma": table})


def _listed(data: bytes) -> list[tuple[bytes, bytes]]:
    boxes, position = [], 0
    while position < len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        boxes.append((kind, data[position + 8 : position + size]))
        position += size
    return boxes


def _split(data: bytes) -> dict[bytes, bytes]:
    return dict(_listed(data))


def _joined(boxes: dict[bytes, bytes]) -> bytes:
    return b"".join(_box(kind, content) for kind, content in boxes.items())


def _box(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(content), kind) + content
