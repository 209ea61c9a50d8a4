"""The arguments and options that several commands share."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from typer import Argument, Option

from tiletool.batch.jobs import WRITABLE
from tiletool.cli.values import parse_axes, parse_memory, parse_nodata, parse_pyramid, parse_selection, parse_tile
from tiletool.formats.encoding import Chunking, Compression

if TYPE_CHECKING:
    from tiletool.batch.discovery import Sources
    from tiletool.commands.inputs import InputOptions
    from tiletool.runtime.execution import Execution

TypeName = Literal[
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]

# In the order of the help, where they follow a command's own groups.
SHARED_GROUPS = INPUT, OUTPUT, BATCH, RUNNING, MESSAGES = (
    "Input",
    "Output",
    "Batches",
    "Running",
    "Plans and messages",
)


def option(group: str, help: str, *flags: str, **settings: Any) -> Any:
    """An option that the help lists under `group`."""
    return Option(*flags, help=help, rich_help_panel=group, **settings)


OutputPath = Annotated[
    str | None, option(OUTPUT, "A folder, a file, or - for standard output.", "-o", "--output", metavar="OUT")
]
FormatName = Annotated[
    str | None, option(OUTPUT, f"{WRITABLE}.  [default: -o's, or the input's]", "--format", metavar="EXT")
]
TensorPatterns = Annotated[
    list[str] | None, option(INPUT, "A glob on tensors' names; repeatable.  [default: all]", "--tensor", metavar="NAME")
]
Axes = Annotated[str | None, option(INPUT, "Name the axes by hand, a letter each.", metavar="zyx")]
StackAxis = Annotated[
    Literal["z", "t", "c", "n"] | None,
    option(INPUT, "Take all the inputs as one tensor, along this new axis.", "--stack"),
]
Selection = Annotated[
    list[str] | None,
    option(
        INPUT, "NumPy's indices by axis, or channels: z=10:40,c=GFP or c=3+2+1.", "--select", metavar="AXIS=INDEX,..."
    ),
]
Nodata = Annotated[
    str | None,
    option(INPUT, "The value of missing samples.  [default: the file's, or its mask]", metavar="VALUE|nan|none"),
]
ResultType = Annotated[TypeName | None, option(OUTPUT, "The result's type, such as uint8 or float32.", metavar="TYPE")]
MaxPixels = Annotated[int, option(INPUT, "Refuse larger pictures that must be decoded whole.", min=1, metavar="N")]
Quiet = Annotated[bool, option(MESSAGES, "Print errors only.", "-q", "--quiet")]
Paths = Annotated[
    list[str] | None, Argument(metavar="INPUT", help="Files, folders to search recursively, or - for standard input.")
]
FilesFrom = Annotated[
    str | None, option(INPUT, "Take inputs from a list, separated by newlines or NULs.", metavar="FILE|-")
]


class Inputs(NamedTuple):
    inputs: Paths = None
    files_from: FilesFrom = None

    def sources(self) -> "Sources":
        from tiletool.batch.discovery import Sources

        return Sources(tuple(self.inputs or ()), self.files_from)


class Viewing(NamedTuple):
    tensors: TensorPatterns = None
    axes: Axes = None
    stack: StackAxis = None
    select: Selection = None
    nodata: Nodata = None
    max_pixels: MaxPixels = 1_000_000_000

    def parsed(self, orients: bool = True) -> "InputOptions":
        from tiletool.commands.inputs import InputOptions

        axes, nodata, selection = parse_axes(self.axes), parse_nodata(self.nodata), parse_selection(self.select)
        return InputOptions(tuple(self.tensors or ()), axes, nodata, orients, self.max_pixels, self.stack, selection)


class ChunkOptions(NamedTuple):
    tile: Annotated[
        str | None, option(OUTPUT, "TIFF tiles or Zarr chunks: 512 on y and x, or z=64,y=128,x=128.", metavar="SIZES")
    ] = None
    compress: Annotated[Compression | None, option(OUTPUT, "For TIFF; the first three for Zarr too.")] = None

    def parsed(self, pyramid: str | None = None) -> Chunking:
        return Chunking(parse_pyramid(pyramid), parse_tile(self.tile), self.compress)


class Machine(NamedTuple):
    jobs: Annotated[
        int | None, option(RUNNING, "Workers.  [default: the usable cores]", "-j", "--jobs", min=1, metavar="N")
    ] = None
    memory: Annotated[
        str, option(RUNNING, "Working memory, such as 256M or 4G. Larger tensors are streamed.", metavar="SIZE")
    ] = "1G"
    device: Annotated[str, option(RUNNING, "Where the kernels run.", metavar="auto|cpu|cuda|cuda:N")] = "auto"
    preset: Annotated[str | None, option(RUNNING, "A partitioning; see 'tiletool presets'.", metavar="NAME|FILE")] = (
        None
    )

    def execution(self, needs_device: bool = True) -> "Execution":
        from tiletool.tuning.choice import choose_execution

        size = parse_memory(self.memory)
        return replace(choose_execution(self.device, self.jobs, self.preset, needs_device), memory=size)


class Batching(NamedTuple):
    resume: Annotated[
        bool, option(BATCH, "Skip outputs that were made from the same input with the same options.", "--resume")
    ] = False
    overwrite: Annotated[
        bool, option(OUTPUT, "Replace a store, or different files in the output folder.", "--overwrite")
    ] = False
    shard: Annotated[str | None, option(BATCH, "Take share I of N, counted from 0.", metavar="I/N")] = None
    scheduler: Annotated[
        str | None, option(BATCH, "Run on a Dask cluster that sees the same files.", metavar="ADDRESS")
    ] = None
    report: Annotated[str | None, option(BATCH, "Write a line of JSON for each input.", metavar="FILE|-")] = None
    dry_run: Annotated[bool, option(MESSAGES, "List what would be written, and write nothing.", "--dry-run")] = False
    explain: Annotated[bool, option(MESSAGES, "Print the plan and write nothing.", "--explain")] = False
    emit: Annotated[
        Literal["cuda", "llvm"] | None, option(MESSAGES, "Print the generated source and write nothing.")
    ] = None
    quiet: Quiet = False
