"""The files of a multi-file OME-TIFF set."""

import html
import re
from pathlib import Path

from tifffile import TiffFile

from tiletool.errors import InputError, ignoring
from tiletool.formats.tiff.complaints import raising_complaints
from tiletool.formats.tiff.series import COMPANION, described_in


def files_of_set(path: Path) -> list[Path]:
    """Every file of the set that this one belongs to, starting with one that describes it. Empty if there is none."""
    xml = _xml_in(path)
    if name := described_in(xml):
        head = path.parent / name
        xml = _xml_in(head)
    else:
        head = path
    names = re.findall(r'<(?:\w+:)?UUID[^>]*\bFileName="([^"]*)"', xml)
    parts = dict.fromkeys(head.parent / html.unescape(name) for name in names)
    if head.name.endswith(COMPANION):  # it is no input itself, and each part leads to it
        return [*parts, head] if path in parts else []
    return list(dict.fromkeys([head, *parts])) if len(parts) > 1 and path in parts else []


def _xml_in(path: Path) -> str:
    """Nothing for a file that cannot be read, which fails by name when its turn comes."""
    try:
        if not path.is_file():  # looking into a pipe would use it up
            return ""
        if path.name.endswith(COMPANION):
            return path.read_text("utf-8", "replace")
        with ignoring(), raising_complaints(), TiffFile(path) as tiff:
            return tiff.ome_metadata or ""
    except (InputError, OSError):
        return ""
