"""How a result is coded: the choices that are left to a writer."""

from dataclasses import dataclass

from tiletool.errors import InputError
from tiletool.formats.description import Description
from tiletool.formats.registry import AVIF, JPEG, WEBP, Format
from tiletool.ops.sampling import Method


@dataclass(frozen=True)
class Encoding:
    """Choices that are left to a writer."""

    quality: int = 90
    lossless: bool = False  # for a format that has both kinds of coding
    forces_ome: bool = False
    jobs: int = 1
    has_labels: bool = False  # whether a writer must fail rather than change a sample

    @property
    def chroma(self) -> str:
        """Colour keeps its full resolution from quality 90 up, as in libvips and ImageMagick."""
        return "444" if self.quality >= 90 else "420"


def encoding_for(
    decoded: Description, origin: Format, target: Format, extension: str | None, quality: int | None, method: Method
) -> Encoding:
    """`quality` is what the user has asked for, if anything."""
    was_lossless = origin is WEBP and decoded.storage.compression == "lossless"
    lossless = quality is None and (was_lossless or method.keeps_labels)
    if method.filter == "mode" and (target in (JPEG, AVIF) or (target is WEBP and not lossless)):
        raise InputError(f"{target.name}'s lossy coding would change the labels. Use --format png or tif.")
    return Encoding(
        quality=quality or Encoding.quality,
        lossless=lossless,
        forces_ome=extension is not None and extension.startswith("ome."),
        has_labels=method.filter == "mode",
    )
