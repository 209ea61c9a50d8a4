"""Metadata of other kinds that ImageMagick and ExifTool store in a PNG's text chunks."""

import re
import zlib

from tiletool.formats.metadata import exif
from tiletool.tensor.description import Extra, Metadata

TEXT_CHUNKS = frozenset({b"tEXt", b"zTXt", b"iTXt"})
_PROFILE, _XMP = "Raw profile type ", "XML:com.adobe.xmp"
_MAX_INFLATED = 64 << 20


def keyword_of(extra: Extra) -> str:
    """Empty for what is no text chunk."""
    return extra.content.partition(b"\0")[0].decode("latin-1") if extra.key in TEXT_CHUNKS else ""


def with_profiles_unpacked(metadata: Metadata) -> Metadata:
    """EXIF, XMP and IPTC move to their own places, where those are free. A profile of another kind goes."""
    profiles = [extra for extra in metadata.extras if keyword_of(extra).startswith((_PROFILE, _XMP))]
    if not profiles:
        return metadata
    found = {"exif": b"", "xmp": b"", "iptc": b""}
    for extra in profiles:
        try:
            content = _text_of(extra)
            if keyword_of(extra) != _XMP:  # The profile's name and length come before its hexadecimal digits.
                content = bytes.fromhex(content.split(maxsplit=2)[2].decode())
        except (zlib.error, ValueError, IndexError):
            continue
        if content.startswith((exif.PREFIX, b"II*\0", b"MM\0*")):
            found["exif"] = content.removeprefix(exif.PREFIX)
        elif content.startswith((b"8BIM", b"\x1c")):
            found["iptc"] = content
        elif packet := re.match(rb"(?:http://ns\.adobe\.com/xap/1\.0/\0)?\s*(<.*)", content, re.DOTALL):
            found["xmp"] = packet[1]
    return metadata._replace(
        exif=metadata.exif or found["exif"],
        xmp=metadata.xmp or found["xmp"],
        iptc=metadata.iptc or found["iptc"],
        extras=tuple(extra for extra in metadata.extras if extra not in profiles),
    )


def _text_of(extra: Extra) -> bytes:
    text = extra.content.partition(b"\0")[2]
    is_compressed = extra.key == b"zTXt" or (extra.key == b"iTXt" and text.startswith(b"\1"))
    # iTXt has a flag, a method, a language and a translated keyword in front, and zTXt only a method.
    text = text[2:].split(b"\0", 2)[-1] if extra.key == b"iTXt" else text[is_compressed:]
    return zlib.decompressobj().decompress(text, _MAX_INFLATED) if is_compressed else text
