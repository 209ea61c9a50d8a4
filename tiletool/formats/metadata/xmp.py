"""XMP: writing the packet anew for a changed picture."""

import contextlib
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat

from tiletool.errors import MetadataLoss, warn
from tiletool.formats.metadata.privacy import secret_in
from tiletool.formats.metadata.revision import UNCHANGED, Factors, Revised, Revision

_OPENING = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
_CLOSING = '<?xpacket end="w"?>'
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_GAIN_MAP = "the HDR gain map"

# A property is matched as its namespace's address, a space, and its name.
_ATTACHMENTS = {
    _GAIN_MAP: re.compile(r"hdr-gain-map|HDRGainMap"),
    "the motion photo's video": re.compile(r"/camera/ (MotionPhoto|MicroVideo)"),
    "the depth map": re.compile(r"/(depthmap|focus|depthData|pixeldatainfo)/|/photos/dd/"),
    "the attached picture or sound": re.compile(r"/photos/1\.0/(image|audio)/"),
}
_OUTDATED = re.compile(
    r"/container/| (Thumbnails|HasExtendedXMP|NativeDigest|LegacyIPTCDigest|CompressedBitsPerPixel)$|/dc/.* format$"
    r"|/tiff/.* (BitsPerSample|Compression|PhotometricInterpretation|SamplesPerPixel|PlanarConfiguration|YCbCr)"
)
_ABOUT_COLOR = re.compile(r" (ColorMode|ICCProfile|ColorSpace|Gamma|WhitePoint|PrimaryChromaticities)$")
_IN_SHARES = re.compile(r"/panorama/| (Regions|RegionInfo)$")
_IN_PIXELS = re.compile(
    r" (SubjectArea|SubjectLocation|ImageRegion|DewarpData|Calibrated(FocalLength|OpticalCenter[XY])"
    r"|Vignetting(Center|Polynomial))$"
)
_PLACE_NAMESPACES = re.compile(r"wgs84_pos|georss|sonyericsson\.com/cell/")
_WIDTHS = re.compile(r"/tiff/.* ImageWidth$| PixelXDimension$")
_HEIGHTS = re.compile(r"/tiff/.* Image(Length|Height)$| PixelYDimension$")
_PANORAMA_PIXELS = re.compile(r"/panorama/ .*((Width|Left)|Height|Top)Pixels$")
_EVERY_RULE = re.compile(
    "|".join(each.pattern for each in (*_ATTACHMENTS.values(), _OUTDATED, _ABOUT_COLOR, _IN_SHARES, _IN_PIXELS))
)


class _Property(NamedTuple):
    """XMP may write one as an attribute or as an element."""

    key: str
    holder: Element
    place: Element | str  # the child, or the attribute's name

    @property
    def name(self) -> str:
        return self.key.rpartition(" ")[2]

    @property
    def text(self) -> str:
        return (self.holder.attrib[self.place] if isinstance(self.place, str) else self.place.text or "").strip()

    @property
    def is_empty(self) -> bool:
        return not self.text and (isinstance(self.place, str) or not (len(self.place) or self.place.attrib))

    def set(self, value: object) -> None:
        if isinstance(self.place, str):
            self.holder.set(self.place, str(value))
        else:
            self.place.text = str(value)

    def remove(self) -> None:
        if isinstance(self.place, str):
            del self.holder.attrib[self.place]
        else:
            self.holder.remove(self.place)


def revised(xmp: bytes, revision: Revision) -> Revised:
    """A packet that cannot be parsed goes, since nothing can be known of what it gives away."""
    try:
        root = _parsed(xmp)
        properties = list(_properties(root, {}))
        dropped = [each for each in properties if _is_outdated(each.key, revision)]
        private = [] if revision.keeps_private else [each for each in properties if _secret_in(each)]
        has_lost_location = any(_secret_in(each) == "location" and not each.is_empty for each in private)
        _renumber(properties, revision)
        for each in dict.fromkeys(dropped + private):
            each.remove()
        _drop_unused_namespaces(root)
        text = tostring(root, "unicode").replace(" />", "/>")
    except (expat.ExpatError, ValueError, LookupError, RecursionError):
        warn("not kept: XMP, which is damaged.", MetadataLoss)
        return Revised(b"")
    return Revised((_OPENING + text + _CLOSING if b"<?xpacket" in xmp else text).encode(), has_lost_location)


def only_in(xmp: bytes, namespace: str) -> bytes:
    """The packet without the properties of any other namespace. Empty if it is damaged."""
    try:
        root = _parsed(xmp)
        for each in list(_properties(root, {})):
            if not each.key.startswith((namespace, _RDF)):
                each.remove()
        _drop_unused_namespaces(root)
    except (expat.ExpatError, ValueError, LookupError, RecursionError):
        return b""
    return tostring(root, "unicode").encode()


def _parsed(xmp: bytes) -> Element:
    """Names keep their prefixes, which many readers of XMP go by."""
    parser, builder, unclosed = expat.ParserCreate(), TreeBuilder(), list[Element]()
    roots: list[Element] = []

    def end(tag: str) -> None:
        builder.end(tag)
        if len(unclosed) == 1:
            roots.append(unclosed[0])
        unclosed.pop()

    parser.StartElementHandler = lambda tag, attributes: unclosed.append(builder.start(tag, attributes))
    parser.EndElementHandler, parser.CharacterDataHandler = end, builder.data
    try:
        parser.Parse(xmp.lstrip(), True)
    except expat.ExpatError:
        if not roots:  # Writers pad a whole packet with zeros and worse.
            raise
    return roots[0]


def _properties(element: Element, namespaces: dict[str, str]) -> Iterator[_Property]:
    def declared_by(holder: Element) -> dict[str, str]:
        return {name[6:]: address for name, address in holder.items() if name.startswith("xmlns:")}

    def key_of(name: str, known: dict[str, str]) -> str:
        prefix, _, local = name.rpartition(":")
        return f"{known.get(prefix, f'/{prefix}/')} {local}"

    namespaces = namespaces | declared_by(element)
    for name in element.attrib:
        if not name.startswith("xml"):
            yield _Property(key_of(name, namespaces), element, name)
    for child in element:
        yield _Property(key_of(child.tag, namespaces | declared_by(child)), element, child)
        yield from _properties(child, namespaces)


def _secret_in(item: _Property) -> str | None:
    return "location" if _PLACE_NAMESPACES.search(item.key) else secret_in(item.name)


def _is_outdated(key: str, revision: Revision) -> bool:
    if not _EVERY_RULE.search(key):
        return False
    for attachment, pattern in _ATTACHMENTS.items():
        if pattern.search(key):
            if not (revision.keeps_gain_map and attachment == _GAIN_MAP):  # which its writer lists anew
                warn(f"not kept: {attachment}.", MetadataLoss)
            return True
    if _IN_SHARES.search(key) and revision.is_reframed:
        warn("not kept: XMP's regions or panorama, since the picture is turned, cropped or padded.", MetadataLoss)
        return True
    rules = ((_OUTDATED, True), (_ABOUT_COLOR, revision.is_recolored), (_IN_PIXELS, revision.moves_pixels))
    return any(applies and pattern.search(key) for pattern, applies in rules)


def _renumber(properties: list[_Property], revision: Revision) -> None:
    width, height = revision.size
    for each in properties:
        if _WIDTHS.search(each.key) or _HEIGHTS.search(each.key):
            each.set(width if _WIDTHS.search(each.key) else height)
        elif re.search("/tiff/.* Orientation$", each.key) and revision.orientation is not None:
            each.set(1)
        elif each.name == "AppliedToDimensions" and not isinstance(each.place, str):
            for side in _properties(each.place, {}):
                if side.name in ("w", "h"):
                    side.set(width if side.name == "w" else height)
        elif (match := _PANORAMA_PIXELS.search(each.key)) and each.text.isdigit():
            each.set(int(int(each.text) * revision.scale[0 if match[2] else 1] + Fraction(1, 2)))
    by_name = {each.name: each for each in properties}
    _rescale([by_name.get(f"{axis}Resolution") for axis in "XY"], revision, revision.dots)
    _rescale([by_name.get(f"FocalPlane{axis}Resolution") for axis in "XY"], revision, revision.scale)


def _rescale(pair: list[_Property | None], revision: Revision, factors: Factors) -> None:
    found = [each for each in pair if each is not None and re.fullmatch(r"[0-9./]{1,30}", each.text)]
    if factors != UNCHANGED or revision.is_transposed:
        with contextlib.suppress(ValueError, ZeroDivisionError):
            x, y = (Fraction(each.text) for each in found)
            for each, density in zip(found, revision.densities(x, y, factors), strict=True):
                each.set("/".join(map(str, density.limit_denominator(10_000).as_integer_ratio())))


def _drop_unused_namespaces(root: Element) -> None:
    """Some readers look no further than a namespace's address to decide that there is a gain map or a video."""
    used = {name.partition(":")[0] for element in root.iter() for name in (element.tag, *element.attrib)}
    for element in root.iter():
        for name in [name for name in element.attrib if name.startswith("xmlns:") and name[6:] not in used]:
            del element.attrib[name]
