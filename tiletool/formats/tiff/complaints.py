"""What tifffile raises or logs, in our words. It logs much damage and reads on, with fewer pages or with zeros."""

import contextlib
import logging
import re
import threading
from collections.abc import Iterator

from tifffile import TIFF

from tiletool.errors import InputError, MetadataLoss, warn

# Without one of these, tifffile would read the samples by a default: bits, coding, colour, count, palette, alpha, type.
_SAMPLE_TAGS = frozenset({258, 259, 262, 277, 284, 317, 320, 338, 339})
# We read the nodata tag ourselves, compare descriptions with the pages ourselves, and never read levels.
_CHECKED_ELSEWHERE = re.compile(r"GDAL_NODATA|shaped series|(ImageJ|Philips) series|OME series (?!modulo)")

_by_thread = threading.local()


class _Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        getattr(_by_thread, "records", []).append(record)


logging.getLogger("tifffile").addHandler(_Collector(logging.WARNING))


@contextlib.contextmanager
def logged() -> Iterator[list[logging.LogRecord]]:
    """What tifffile logs on this thread meanwhile."""
    outer = getattr(_by_thread, "records", [])
    _by_thread.records = []
    try:
        yield _by_thread.records
    finally:
        _by_thread.records = outer


@contextlib.contextmanager
def raising_complaints() -> Iterator[None]:
    """While headers are read, turn tifffile's errors into an `InputError`, and pass its warnings on."""
    with logged() as records:
        try:
            yield
        except (InputError, OSError, MemoryError):
            raise
        except Exception as error:  # tifffile has no common type of error
            raise InputError(f"the TIFF is damaged or of an unknown kind ({_plain(str(error))}).") from None
    for record in records:
        message, is_error = record.getMessage(), record.levelno >= logging.ERROR
        if _CHECKED_ELSEWHERE.search(message):
            continue
        if tag := re.search(r"TiffTag ([0-9]+) ", message):
            name = TIFF.TAGS.get(code := int(tag[1]), tag[1])
            if is_error and code in _SAMPLE_TAGS:
                raise InputError(f"the TIFF is damaged or cut short (its {name} tag cannot be read).")
            warn(f"not kept: the irregular tag {name}.", MetadataLoss)
        elif "imagej_metadata" in message:
            warn("not kept: ImageJ's labels, look-up tables and info, which are damaged.", MetadataLoss)
        elif is_error and "TiffTag" not in message:
            raise InputError(f"the TIFF is damaged or cut short ({_plain(message)}).")
        else:
            warn(f"part of the TIFF is irregular ({_plain(message)}).")


def _plain(message: str) -> str:
    """Without the names of Python's objects and exceptions."""
    message = re.sub(r",? raised .*", " cannot be read", message, flags=re.DOTALL)
    message = re.sub(r"<[A-Z]+\.(\w+): [0-9]+>", r"\1", message)
    return re.sub(r"<[^<>]*>:? ?", "", message).strip()
