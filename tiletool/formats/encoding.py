"""How a result is coded: the choices that are left to a writer."""

from dataclasses import dataclass

from tiletool.errors import InputError
from tiletool.formats.description import Description
from tiletool.formats.registry import AVIF, JPEG, WEBP, Format
from tiletool.ops.sampling import Method

# Each looks like JPEG's, to within a point of SSIMULACRA 2 in `benchmarks/quality.py`.
DEFAULT_QUALITY = {JPEG: 90, WEBP: 96, AVIF: 85}


@dataclass(frozen=True)
class Encoding:
    """Choices that are left to a writer."""

    quality: int | None = None  # None for the format's default
    subsamples_chroma: bool = False
    lossless: bool = False  # whether exact samples are wanted, where every viewer can show that coding
    stays_lossless: bool = False  # whether the input was in the output's format, and lossless
    forces_ome: bool = False
    jobs: int = 1
    has_labels: bool = False  # whether a writer must fail rather than change a sample

    @property
    def chroma(self) -> str:
        return "420" if self.subsamples_chroma else "444"

    def quality_in(self, target: Format) -> int:
        return self.quality or DEFAULT_QUALITY[target]


def encoding_for(
    decoded: Description, origin: Format, target: Format, extension: str | None, quality: int | None, method: Method
) -> Encoding:
    """`quality` is what the user has asked for, if anything."""
    was_lossless = origin is target and target in DEFAULT_QUALITY and decoded.storage.compression == "lossless"
    stays_lossless = quality is None and was_lossless
    lossless = stays_lossless or (quality is None and method.keeps_labels)
    if method.filter == "mode" and target in DEFAULT_QUALITY and not (lossless if target is WEBP else stays_lossless):
        raise InputError(f"{target.name}'s lossy coding would change the labels. Use --format png or tif.")
    return Encoding(
        quality=quality,
        # Colour keeps its full resolution from the default up, so that a higher quality never looks worse.
        subsamples_chroma=quality is not None and quality < DEFAULT_QUALITY.get(target, 0),
        lossless=lossless,
        stays_lossless=stays_lossless,
        forces_ome=extension is not None and extension.startswith("ome."),
        has_labels=method.filter == "mode",
    )
