"""Small picture files as bytes, and the edits that make them odd."""

import io
import struct
import zlib

from PIL import Image


def written(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def folder_of(parent, files):
    for name, data in files.items():
        written(parent / "in" / name, data)
    return parent / "in"


def encoded(samples, kind, **options):
    picture = samples if isinstance(samples, Image.Image) else Image.fromarray(samples)
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def chunk(kind, content):
    return struct.pack(">I4s", len(content), kind) + content + struct.pack(">I", zlib.crc32(kind + content))


def with_chunks(png, *chunks):
    """Straight after the header."""
    return png[:33] + b"".join(chunks) + png[33:]


def with_codes(avif, primaries, curve):
    start = avif.index(b"nclx") + 4
    return avif[:start] + struct.pack(">HH", primaries, curve) + avif[start + 4 :]


def with_properties(avif, *properties):
    """For a still AVIF from libavif without alpha or metadata. Each property is a kind and its content."""
    data, added = bytearray(avif), b"".join(struct.pack(">I", 8 + len(body)) + kind + body for kind, body in properties)
    starts = {kind: avif.index(kind) - 4 for kind in (b"meta", b"iloc", b"iprp", b"ipco", b"ipma")}
    count, links = avif[starts[b"ipma"] + 18], len(properties)
    for position, growth in (
        *((position, len(added) + links) for position in (starts[b"meta"], starts[b"iprp"], starts[b"iloc"] + 22)),
        (starts[b"ipco"], len(added)),
        (starts[b"ipma"], links),
    ):
        struct.pack_into(">I", data, position, struct.unpack_from(">I", data, position)[0] + growth)
    data[starts[b"ipma"] + 18] += links
    end = starts[b"ipma"] + 19 + count
    data[end:end] = bytes(0x80 | count + 1 + link for link in range(links))
    data[starts[b"ipma"] : starts[b"ipma"]] = added
    return bytes(data)


def bmp(size, bits, coding, data, tables=b"", header=40, colors=0):
    """Masks are at the start of `tables`, whether or not the header is long enough to hold them."""
    info = (struct.pack("<IiiHHII8xI4x", header, *size, 1, bits, coding, len(data), colors) + tables).ljust(
        header, b"\0"
    )
    return struct.pack("<2sI4xI", b"BM", 14 + len(info) + len(data), 14 + len(info)) + info + data


def bmp_with_alpha(rgba):
    masks = struct.pack("<4I", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    return bmp(rgba.shape[1::-1], 32, 3, rgba[::-1, :, [2, 1, 0, 3]].tobytes(), masks, 108)
