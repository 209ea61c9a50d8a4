"""A PNG's chunks, sorted as libpng and browsers sort them into what counts and what is ignored."""

import struct
from dataclasses import dataclass, field

from imagecodecs import deflate_crc32

from tiletool.errors import InputError, truncated, warn
from tiletool.formats.pictures.png_metadata import COLOR_CHUNKS, Chunk

SIGNATURE = b"\x89PNG\r\n\x1a\n"
END = b"\0\0\0\0IEND\xaeB`\x82"
_PIXEL_CHUNKS = frozenset({b"IDAT", b"fdAT"})
_ESSENTIAL_CHUNKS = frozenset({b"IHDR", b"PLTE", b"acTL", b"fcTL"})
# Only the first of each counts, and only in front of the pixels.
_LEADING_CHUNKS = COLOR_CHUNKS | {b"IHDR", b"PLTE", b"tRNS", b"acTL"}

StoredChunks = memoryview  # a chunk with its length, kind and CRC


@dataclass
class Chunks:
    leading: dict[bytes, bytes] = field(default_factory=dict)
    described: list[Chunk] = field(default_factory=list)  # all that may hold metadata
    pictures: list[tuple[bytes, StoredChunks]] = field(default_factory=list)  # pixels and frame controls, in order
    is_terminated: bool = False

    @property
    def pixels(self) -> list[StoredChunks]:
        """Those of the picture that a viewer shows if it does not animate."""
        return [stored for kind, stored in self.pictures if kind == b"IDAT"]


def read_chunks(data: bytes) -> Chunks:
    """A file may end anywhere after its coded pixels, and anything may follow them."""
    chunks, position, has_pixels = Chunks(), len(SIGNATURE), False
    while position + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, position)
        stored = memoryview(data)[position : position + 12 + length]
        chunks.is_terminated = kind == b"IEND"
        if len(stored) < 12 + length and kind in _PIXEL_CHUNKS:
            if len(stored) < 8 + length:
                raise truncated(len(data))
            stored = memoryview(packed((kind, bytes(stored[8 : 8 + length]))))
        if chunks.is_terminated or len(stored) < 12 + length or (has_pixels and not kind.isalpha()):
            break
        position += 12 + length
        has_pixels |= kind in _PIXEL_CHUNKS
        if kind in _PIXEL_CHUNKS or kind == b"fcTL":
            chunks.pictures.append((kind, stored))
        elif kind not in _LEADING_CHUNKS or not (has_pixels or kind in chunks.leading):
            _note(chunks, kind, stored)
    if not has_pixels:
        raise InputError("the PNG is damaged: it holds no picture.") if chunks.is_terminated else truncated(len(data))
    return chunks


def _note(chunks: Chunks, kind: bytes, stored: StoredChunks) -> None:
    is_critical = not kind[:1].islower()
    if not is_critical and kind not in _ESSENTIAL_CHUNKS and not _is_intact(stored):
        warn(f"the {_name(kind)} chunk is damaged and is left out.")
        return
    content = bytes(content_of(stored))
    if is_critical and kind not in _ESSENTIAL_CHUNKS:
        variant = "Apple's CgBI variant of PNG" if kind == b"CgBI" else f"a PNG with the critical chunk {_name(kind)}"
        raise InputError(f"this is {variant}, which cannot be read. Convert it to a standard PNG first.")
    if kind in _LEADING_CHUNKS:
        chunks.leading[kind] = content
    chunks.described.append((kind, content))


def _name(kind: bytes) -> str:
    return kind.decode() if kind.isalpha() else f"0x{kind.hex()}"


def _is_intact(stored: StoredChunks) -> bool:
    return deflate_crc32(stored[4:-4]) == int.from_bytes(stored[-4:])  # type: ignore[arg-type]


def content_of(stored: StoredChunks) -> memoryview:
    if not _is_intact(stored):
        raise InputError(f"the PNG is damaged ({_name(bytes(stored[4:8]))}: CRC error).")
    return stored[8:-4]


def packed(chunk: Chunk) -> bytes:
    kind, content = chunk
    return struct.pack(">I4s", len(content), kind) + content + struct.pack(">I", deflate_crc32(kind + content))
