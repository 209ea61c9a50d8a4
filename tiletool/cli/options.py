"""The arguments and options that several commands share."""

from typing import Annotated, Literal

from typer import Argument, Option

Language = Literal["cuda", "llvm"]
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

DEFAULT_MEMORY = "1G"
DEFAULT_MAX_PIXELS = 1_000_000_000

Inputs = Annotated[
    list[str], Argument(metavar="INPUT", help="Files, folders to search recursively, or - for standard input.")
]
Output = Annotated[
    str | None, Option("-o", "--output", metavar="OUT", help="A folder, a file, or - for standard output.")
]
FormatName = Annotated[
    str | None,
    Option(
        "--format", metavar="EXT", help="jpg, png, webp, tif, ome.tif, npy or npz.  [default: -o's, or the input's]"
    ),
]
Tensors = Annotated[
    list[str] | None, Option("--tensor", metavar="NAME", help="A glob on an .npz's names; repeatable.  [default: all]")
]
Axes = Annotated[str | None, Option(metavar="zyx", help="Name the axes by hand, a letter each.")]
Nodata = Annotated[
    str | None, Option(metavar="VALUE|nan|none", help="The value of missing samples.  [default: the file's tag]")
]
DType = Annotated[TypeName | None, Option(metavar="TYPE", help="The result's type, such as uint8 or float32.")]
MaxPixels = Annotated[int, Option(min=1, metavar="N", help="Refuse larger pictures that must be decoded whole.")]
Jobs = Annotated[int | None, Option("-j", "--jobs", min=1, metavar="N", help="Workers.  [default: the usable cores]")]
Memory = Annotated[str, Option(metavar="SIZE", help="Working memory, such as 256M or 4G. Larger tensors are streamed.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda|cuda:N", help="Where the kernels run.")]
Preset = Annotated[str | None, Option(metavar="NAME|FILE", help="A partitioning; see 'tiletool presets'.")]
Explain = Annotated[bool, Option("--explain", help="Print the plan and write nothing.")]
Emit = Annotated[Language | None, Option(help="Print the generated source and write nothing.")]
Quiet = Annotated[bool, Option("-q", "--quiet", help="Print errors only.")]
