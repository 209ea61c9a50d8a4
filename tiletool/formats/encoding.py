"""How a result is coded: the choices that are left to a writer."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from tiletool.tensor.sampling import Filter

if TYPE_CHECKING:
    from tiletool.runtime.execution import Execution

Compression = Literal["none", "deflate", "zstd", "lzw", "jpeg"]


class Chunking(NamedTuple):
    """The options of these names."""

    pyramid: int | Literal["auto"] | None = None
    tile: tuple[tuple[str, int], ...] = ()  # by the axis's name
    compress: Compression | None = None

    @property
    def has_tiles(self) -> bool:
        return self.pyramid is not None or bool(self.tile) or self.compress == "jpeg"


class Coding(NamedTuple):
    """The options of these names."""

    quality: int | None = None
    lossless: bool = False
    progressive: bool = False
    effort: int | None = None  # from 0 to 9


class Encoding(NamedTuple):
    """Choices that are left to a writer."""

    quality: int | None = None  # None for the format's default
    subsamples_chroma: bool = False
    lossless: bool = False  # whether exact samples are wanted, where every viewer can show that coding
    stays_lossless: bool = False  # whether they are in any coding, as asked or because the input had that one
    has_labels: bool = False  # whether a writer must fail rather than change a sample
    is_progressive: bool = False
    effort: int | None = None
    extension: str = ""  # that has been asked for
    chunking: Chunking = Chunking()
    filter: Filter | None = None  # that has been asked for; with the next two, it decides how levels are made
    is_linear: bool = False
    weighs_alpha: bool = True
    jobs: int = 1
    memory: int = 0  # for a writer of chunks

    @property
    def execution(self) -> "Execution":
        """For the levels, which are made on the CPU, beside the codecs."""
        from tiletool.runtime.execution import Execution

        return Execution(jobs=self.jobs, memory=self.memory)

    @property
    def forces_ome(self) -> bool:
        return self.extension.startswith("ome.")

    @property
    def chroma(self) -> str:
        return "420" if self.subsamples_chroma else "444"
