"""IPTC's records, as JPEG and TIFF hold them."""

from collections.abc import Iterator

from tiletool.formats.metadata.revision import Revised

_MARK = 0x1C
_ENVELOPE, _APPLICATION = 1, 2  # the later records are about the pixels of the file that was sent
_PLACES = frozenset({26, 27, 90, 92, 95, 100, 101})  # from the location's code to the country's name
_OUTDATED = frozenset({125, 130, 131, 200, 201, 202})  # a caption as a bitmap, the type, the orientation, the preview
_RESOURCE = b"8BIM"
_IPTC_RESOURCE = _RESOURCE + b"\x04\x04"


def revised(iptc: bytes, keeps_private: bool) -> Revised:
    kept, has_lost_location = [], False
    for record, number, content, stored in _datasets(in_resources(iptc) if iptc.startswith(_RESOURCE) else iptc):
        if record == _APPLICATION and number in _PLACES and not keeps_private:
            has_lost_location |= bool(content.strip())
        elif record == _ENVELOPE or (record == _APPLICATION and number not in _OUTDATED):
            kept.append(stored)
    return Revised(b"".join(kept), has_lost_location)


def _datasets(iptc: bytes) -> Iterator[tuple[int, int, bytes, bytes]]:
    """Each one's record, number and content, and all its bytes. Padding or damage ends them."""
    position = 0
    while position + 5 <= len(iptc) and iptc[position] == _MARK:
        start, size = position + 5, int.from_bytes(iptc[position + 3 : position + 5])
        if size & 0x8000:  # it is the size of the size
            start += size & 0x7FFF
            size = int.from_bytes(iptc[position + 5 : start])
        if start + size > len(iptc):
            return
        yield iptc[position + 1], iptc[position + 2], iptc[start : start + size], iptc[position : start + size]
        position = start + size


def in_resources(resources: bytes) -> bytes:
    """The IPTC record among Photoshop's resources. The others are thumbnails and the state of the editor."""
    position = 0
    while position + 12 <= len(resources):
        size_position = position + 6 + (resources[position + 6] + 2 & ~1)  # after a name, padded to an even length
        size = int.from_bytes(resources[size_position : size_position + 4])
        if resources.startswith(_IPTC_RESOURCE, position):
            return resources[size_position + 4 : size_position + 4 + size]
        position = size_position + 4 + size + size % 2
    return b""


def as_resource(iptc: bytes) -> bytes:
    return _IPTC_RESOURCE + bytes(2) + len(iptc).to_bytes(4) + iptc + bytes(len(iptc) % 2)
