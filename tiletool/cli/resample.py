"""`tiletool resample`."""

from typing import TYPE_CHECKING, Annotated, Literal

from tiletool.batch.jobs import WRITABLE, Destination, is_writable
from tiletool.cli import options as shared
from tiletool.cli.options import INPUT, OUTPUT, ChunkOptions, Viewing, option
from tiletool.cli.sizes import parse_sizes
from tiletool.commands.resample.normalizing import parse_normalization
from tiletool.commands.resample.sizing import Fit, Framing, Gravity, sides_of
from tiletool.errors import UsageError
from tiletool.formats.encoding import Coding
from tiletool.formats.registry import BY_EXTENSION, check_coding
from tiletool.tensor.axes import parse_order
from tiletool.tensor.sampling import Edge, Filter

if TYPE_CHECKING:
    from tiletool.batch.naming import Template
    from tiletool.batch.planning import Request

_BIN_FILTERS = ("area", "mode", "nearest")
_SIZE, _SAMPLES = "Size", "Samples"
_FILTERS = "lanczos, lanczos2, bicubic, mitchell, bilinear, hamming, gaussian or area; for labels, nearest or mode."
_USUAL_FILTERS = "lanczos; bilinear for measurements; mode for a colour-mapped GeoTIFF"


def resample(
    size: Annotated[
        list[str] | None, option(_SIZE, "A box on x and y: WxH, Wx, xH, or N for NxN; or several.", metavar="WxH,...")
    ] = None,
    fit: Annotated[Fit | None, option(_SIZE, "How the picture meets the box.  [default: inside]")] = None,
    crop: Annotated[str | None, option(_SIZE, "Crop after resizing: WxH, or N for NxN.", metavar="WxH")] = None,
    gravity: Annotated[
        Gravity | None,
        option(_SIZE, "Where cover, pad and --crop anchor: center, top, bottom-left and so on.", metavar="PLACE"),
    ] = None,
    scale: Annotated[
        str | None, option(_SIZE, "0.5 or 50% on y and x, or by axis: z=2,y=0.5,x=0.5.", metavar="FACTOR")
    ] = None,
    shape: Annotated[
        str | None, option(_SIZE, "For all axes, 64,128,128, or for some: z=64,x=128.", metavar="SIZES")
    ] = None,
    spacing: Annotated[
        str | None, option(_SIZE, "30 on y and x, or z=1um,y=0.5um,x=0.5um; iso takes the finest.", metavar="SIZES|iso")
    ] = None,
    bins: Annotated[
        str | None, option(_SIZE, "Means of whole blocks: 2 on y and x, or z=1,y=2,x=2.", "--bin", metavar="N")
    ] = None,
    no_enlarge: Annotated[bool, option(_SIZE, "Cap the scale at 1.", "--no-enlarge")] = False,
    filter_name: Annotated[
        Filter | None, option(_SAMPLES, f"{_FILTERS}  [default: {_USUAL_FILTERS}]", "--filter", metavar="FILTER")
    ] = None,
    edge: Annotated[Edge, option(_SAMPLES, "What a filter reads past the edge.")] = "renormalize",
    no_antialias: Annotated[
        bool, option(_SAMPLES, "Do not widen the filter when shrinking.", "--no-antialias")
    ] = False,
    align_corners: Annotated[
        bool, option(_SAMPLES, "Keep the first and last samples in place, without antialiasing.", "--align-corners")
    ] = False,
    linear: Annotated[bool, option(_SAMPLES, "Filter sRGB pictures in linear light.", "--linear")] = False,
    alpha: Annotated[
        Literal["auto", "yes", "no"], option(_SAMPLES, "Whether the last channel is alpha; auto believes the file.")
    ] = "auto",
    background: Annotated[
        str | None, option(_SAMPLES, "For padding, and under alpha when the format has none.", metavar="COLOR|NUMBER")
    ] = None,
    normalize: Annotated[
        str | None,
        option(
            _SAMPLES,
            "Scale to 0..1, less the means, over the deviations.",
            metavar="unit|imagenet|M,M,M/S,S,S",
            autocompletion=lambda: ["unit", "imagenet"],
        ),
    ] = None,
    viewing: Viewing = Viewing(),
    exact: Annotated[bool, option(INPUT, "Read JPEGs and slides at full size.", "--exact")] = False,
    no_orient: Annotated[bool, option(INPUT, "Do not apply the EXIF or TIFF orientation.", "--no-orient")] = False,
    output: shared.OutputPath = None,
    format_names: Annotated[
        list[str] | None,
        option(
            OUTPUT,
            f"{WRITABLE}; or several.  [default: -o's, or the input's]",
            "--format",
            metavar="EXT,...",
            autocompletion=lambda: list(filter(is_writable, BY_EXTENSION)),
        ),
    ] = None,
    name: Annotated[
        str | None,
        option(OUTPUT, "Each output's name, from {stem}, {ext}, {size}, {width} and {height}.", metavar="TEMPLATE"),
    ] = None,
    dtype: shared.ResultType = None,
    color: Annotated[
        Literal["rgb", "rgba", "gray"] | None,
        option(OUTPUT, "Convert to sRGB or grey, through the ICC profile. Only rgba has alpha."),
    ] = None,
    transpose: Annotated[str | None, option(OUTPUT, "The order of the result's axes.", metavar="cyx")] = None,
    quality: Annotated[
        int | None,
        option(OUTPUT, "For lossy formats.  [default: what looks like JPEG at 90]", min=1, max=100, metavar="N"),
    ] = None,
    lossless: Annotated[bool, option(OUTPUT, "Code WebP or AVIF without loss.", "--lossless")] = False,
    progressive: Annotated[bool, option(OUTPUT, "Show JPEG, PNG or GIF coarsely first.", "--progressive")] = False,
    effort: Annotated[
        int | None, option(OUTPUT, "More makes WebP, AVIF or PNG smaller, and slower.", min=0, max=9, metavar="N")
    ] = None,
    pyramid: Annotated[
        str | None, option(OUTPUT, "Add so many halved levels, or enough to fit one tile.", metavar="auto|N")
    ] = None,
    chunks: ChunkOptions = ChunkOptions(),
    strip: Annotated[
        bool, option(OUTPUT, "Drop EXIF, XMP, IPTC and all text. Colour and calibration stay.", "--strip")
    ] = False,
    keep_private: Annotated[
        bool, option(OUTPUT, "Keep the location, serial numbers and maker notes.", "--keep-private")
    ] = False,
) -> "Request":
    """Resize pictures and tensors.

    Give one of --size, --scale, --shape, --spacing and --bin, or none to convert, select or stack.

    Examples:
      tiletool resample photos/ -o small/ --size 1024
      tiletool resample images/ -o train/ --size 224 --fit cover --color rgb --format jpg
      tiletool resample masks/ -o train-masks/ --size 224 --fit cover --filter mode
      tiletool resample photos/ -o web/ --size 640x,1280x --format avif,jpg --name '{stem}-{width}.{ext}'
      tiletool resample images/ -o x.npy --size 256 --fit outside --crop 224 --normalize imagenet --stack n
      tiletool resample slices/ -o volume.ome.tif --stack z --select x=100:600
      tiletool resample scene.tif -o cog.tif --pyramid auto
      tiletool resample stack.ome.tif -o half.ome.tif --bin 2
      find . -name '*.jpg' -print0 | tiletool resample --files-from - -o out/ --size 512 --shard 3/16 --resume
    """
    given = {"size": ",".join(size) if size else None, "scale": scale, "shape": shape, "spacing": spacing, "bin": bins}
    sizes = parse_sizes(given, fit, may_enlarge=not no_enlarge)
    antialias = not (no_antialias or align_corners)
    _check_filter(filter_name, antialias, has_bins=bins is not None)
    if align_corners and spacing is not None:
        raise UsageError("--align-corners would change the spacing that --spacing asks for. Use --shape with it.")
    if strip and keep_private:
        raise UsageError("--strip drops all that --keep-private keeps. Give only one.")
    if lossless and (quality is not None or chunks.compress == "jpeg"):
        raise UsageError("--lossless leaves no room for --quality or --compress jpeg. Give only one.")
    if gravity is not None and crop is None and fit not in ("cover", "pad"):
        raise UsageError("--gravity is for --crop, and --fit cover or pad.")
    normalization = None if normalize is None else parse_normalization(normalize, dtype)
    coding = Coding(quality, lossless, progressive, effort)
    formats = ",".join(format_names).split(",") if format_names else [None]
    destinations = [Destination.parse(output, each).chunked(chunks.parsed(pyramid)) for each in formats]
    extensions, destination = list(dict.fromkeys(each.extension for each in destinations)), destinations[0]
    for extension in filter(None, extensions):
        check_coding(BY_EXTENSION[extension], coding, UsageError)
    if viewing.stack and (name or len(sizes) * len(extensions) > 1):
        raise UsageError("--stack gives one result. Give one size and format, and name the file with -o.")
    template = _template(name, list(sizes), len(extensions), destination)

    from tiletool.batch.planning import Request
    from tiletool.commands.background import parse_background
    from tiletool.commands.resample.command import Resample
    from tiletool.commands.resample.plan import ResampleOptions

    options = ResampleOptions(
        inputs=viewing.parsed(orients=not no_orient),
        sizes=sizes,
        sizing=next(iter(sizes.values())),
        framing=Framing((None, None) if crop is None else sides_of(crop, "--crop"), gravity or "center"),
        filter=filter_name,
        edge=edge,
        antialias=antialias,
        aligns_corners=align_corners,
        dtype=dtype or ("float32" if normalization else None),
        background=parse_background(background),
        coding=coding,
        is_exact=exact,
        is_linear=linear,
        alpha=alpha,
        color=color,
        normalization=normalization,
        order=None if transpose is None else parse_order(transpose),
        metadata="none" if strip else "all" if keep_private else "public",
    )
    return Request(Resample(options, extensions, template), destination, stacks=viewing.stack is not None)


def _template(text: str | None, sizes: list[str], formats: int, destination: Destination) -> "Template | None":
    if text is None and len(sizes) == formats == 1:
        return None
    if destination.kind in ("file", "stream"):
        what = "--name names" if text is not None else "several sizes or formats are"
        raise UsageError(f"{what} files in a folder, and -o {destination.path} is not one.")
    from tiletool.batch.naming import Template

    template = Template.parse(("{stem}-{size}.{ext}" if len(sizes) > 1 else "{stem}.{ext}") if text is None else text)
    if "size" in template.fields and sizes == [""]:
        raise UsageError(f"--name {text} has {{size}}, and no size is given. Use {{width}} and {{height}}.")
    return template


def _check_filter(name: Filter | None, antialias: bool, has_bins: bool) -> None:
    if has_bins and name not in (None, *_BIN_FILTERS):
        raise UsageError(f"--bin takes whole blocks, which {name} does not. Use --filter area, mode or nearest.")
    if not antialias and (has_bins or name in ("area", "mode")):
        cover = "--bin" if has_bins else f"--filter {name}"
        raise UsageError(f"{cover} covers whole cells, so --no-antialias and --align-corners do not apply to it.")
