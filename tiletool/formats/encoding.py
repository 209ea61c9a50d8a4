"""How a result is coded: the choices that are left to a writer."""

from dataclasses import dataclass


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
