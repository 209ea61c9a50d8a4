"""Telling from its name whether an item of metadata is private. Vendors invent names, so no list of them would do."""

import functools
import re
from typing import Literal

Secret = Literal["location", "device"]  # a device is given away by its serial numbers and its maker's notes

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_PLACE_WORDS = frozenset(
    {"lat", "lon", "lng", "location", "locations", "place", "places", "locality", "landmark", "coverage"}
    | {"address", "adr", "street", "postal", "city", "province", "easting", "northing"}
)
_PLACE_PARTS = re.compile("gps|latitude|longt?itude|altitude|geoloc|geotag|coordinates|sublocation|country|(^|:)state$")
_DEVICE_PARTS = re.compile(
    "serial|maker.?note|(exif|iptc|xmp)-data"
)  # the last are whole blocks, as libvips names them
_NOT_OF_A_STAGE = re.compile("gps|latitude|longitude|serial|maker.?note|city|country|exif|iptc|xmp", re.I)
_NAMES = re.compile(r'(?<![\w-])[\w-]+(?= ?=|"?:|>|</name>)')
_HARMLESS = re.compile("subjectlocation|isospeedlatitude|e.?mail")


@functools.lru_cache(maxsize=4096)
def secret_in(name: str) -> Secret | None:
    lowered = name.lower()
    if _HARMLESS.search(lowered):
        return None
    if _PLACE_PARTS.search(lowered) or not _PLACE_WORDS.isdisjoint(map(str.lower, _WORDS.findall(name))):
        return "location"
    return "device" if _DEVICE_PARTS.search(lowered) else None


def secret_in_setting(name: str) -> Secret | None:
    """For an instrument's notes, whose "location" and "coordinates" are those of its stage."""
    return secret_in(name) if _NOT_OF_A_STAGE.search(name) else None


def secrets_in_text(text: str) -> set[Secret]:
    """Of the items that a program has listed in a free text, as XML, JSON or `name=value`."""
    return set(filter(None, map(secret_in_setting, _NAMES.findall(text))))
