"""OME-XML: calibration, channels, and the files of a multi-file set."""

import contextlib
import itertools
import re
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from tifffile import OmeXml, OmeXmlError, TiffPage

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.tensor.description import UNNAMED_AXIS, Description, Metadata
from tiletool.tensor.units import Spacing, ome_unit

_SPACING_KEYS = {"x": "PhysicalSizeX", "y": "PhysicalSizeY", "z": "PhysicalSizeZ", "t": "TimeIncrement"}
_TYPES = ("bool", "int8", "int16", "int32", "uint8", "uint16", "uint32", "float32", "float64")
_KEPT_ELEMENTS = frozenset(
    {"OME", "Image", "AcquisitionDate", "Description", "Pixels", "Channel", "TiffData", "UUID", "BinData"}
)


def described(metadata: Metadata, xml: str, number: int, page: TiffPage) -> Metadata:
    """`metadata` with what the XML says of the series with this number, of which `page` is one."""
    images, lost = _parsed(xml)
    if number >= len(images):
        return metadata
    image, pixels = images[number]
    if (pixels.get("SizeX"), pixels.get("SizeY")) != (str(page.imagewidth), str(page.imagelength)):
        warn("the OME-XML is about a picture of another size, so its calibration and names are ignored.")
        return metadata
    if lost:
        warn(f"not kept: OME's {', '.join(lost)}.", MetadataLoss)
    spacing = {}
    for axis, key in _SPACING_KEYS.items():
        with contextlib.suppress(ValueError):
            if (size := Fraction(repr(float(pixels.get(key, ""))))) > 0:
                spacing[axis] = Spacing(size, pixels.get(f"{key}Unit", "s" if axis == "t" else "µm"))
    channels = tuple(
        {key: value for key, value in channel.attrib.items() if key not in ("ID", "SamplesPerPixel")}
        for channel in pixels.iterfind("{*}Channel")
    )
    notes = {key: image.findtext(f"{{*}}{key}") for key in ("AcquisitionDate", "Description")}
    notes["Name"] = re.sub(r"^Image:?[0-9]+$", "", image.get("Name", ""))  # a placeholder is no name
    return metadata._replace(
        dpi=None if "x" in spacing else metadata.dpi,  # the resolution tags repeat the calibration
        spacing=spacing,
        channels=channels if any(channels) else (),
        ome={key: note for key, note in notes.items() if note},
    )


def count_stored_images(xml: str) -> int:
    """How many images have their planes in pages. Refuses XML that places a page outside its own image."""
    images, _ = _parsed(xml)
    for _, pixels in images:
        channel = pixels.find("{*}Channel")
        samples = 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
        for data, axis in itertools.product(pixels.iterfind("{*}TiffData"), "ZCT"):
            first, size = int(data.get(f"First{axis}", 0)), int(pixels.get(f"Size{axis}", 1))
            if first * (samples if axis == "C" else 1) >= size:
                raise InputError(
                    f"the OME-XML contradicts itself: it says Size{axis}={size}, and places a plane at "
                    f"First{axis}={first}. Correct it, or export the file again."
                )
    return sum(pixels.find("{*}TiffData") is not None for _, pixels in images)


@lru_cache(maxsize=1)  # A plate's file has thousands of images, and each asks.
def _parsed(xml: str) -> tuple[list[tuple[Element, Element]], list[str]]:
    """The Image and Pixels elements that are about the pages, and what an output would lack."""
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError as error:
        raise InputError(f"the OME-XML, which says what each page is, is damaged ({error}).") from None
    images = [(image, pixels) for image in root.iterfind("{*}Image") for pixels in image.iterfind("{*}Pixels")]
    stored = [(image, pixels) for image, pixels in images if pixels.find("{*}TiffData") is not None]
    return stored or images, _not_kept(root) + ["images that have no pages"] * (0 < len(stored) < len(images))


def _not_kept(element: Element) -> list[str]:
    """The kinds of element that say something and are left out, such as Plane and Instrument."""
    name = element.tag.rpartition("}")[2]
    if name in _KEPT_ELEMENTS:
        return sorted({lost for child in element for lost in _not_kept(child)})
    says_something = len(element) or element.attrib.keys() - {"ID", "TheC", "TheT", "TheZ"}
    return [name] if says_something else []


def obstacle(result: Description) -> str | None:
    """What OME cannot hold of this array, if anything."""
    if result.dtype.name not in _TYPES:
        return f"{result.dtype} samples"
    if result.axes.count(UNNAMED_AXIS) > 1:
        return f"the unnamed axes of {result.axes}"
    return None if result.axes.endswith(("yx", "yxc")) else f"the axes {result.axes or 'of a single value'}"


def xml_of(images: Iterable[tuple[Description, str, tuple[int, int, int, int]]]) -> bytes:
    """Each image comes with tifffile's names for its axes, and the count, height, width and samples of its pages."""
    xml = OmeXml(Creator="tiletool")
    for result, axes, pages in images:
        metadata = result.metadata
        values: dict[str, Any] = dict(metadata.ome)
        for axis, key in _SPACING_KEYS.items():
            if spacing := metadata.spacing.get(axis):
                values |= {key: float(spacing.size), f"{key}Unit": ome_unit(spacing.unit, axis)}
        if len(metadata.channels) == (result.shape[axes.index("C")] if "C" in axes else 1):
            values["Channel"] = [dict(channel) for channel in metadata.channels]
        try:
            xml.addimage(result.dtype, result.shape, (pages[0], 1, 1, *pages[1:]), axes=axes, **values)
        except OmeXmlError as error:
            raise ValueError(error) from None
    # The identifier is optional in a single file, and comes from the clock: the same input must give the same bytes.
    return re.sub(r'\s+UUID="[^"]*"', "", xml.tostring(declaration=True), count=1).encode()
