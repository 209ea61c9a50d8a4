"""Between a NIfTI header and a description."""

import contextlib
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import nibabel
import numpy as np
from nibabel.spatialimages import HeaderDataError

from tiletool.errors import InputError, MetadataLoss, warn
from tiletool.formats.registry import NIFTI
from tiletool.tensor import calibration
from tiletool.tensor.description import UNNAMED_AXIS, Description, Extra, Metadata, Scanner, Storage
from tiletool.tensor.sample_types import DType
from tiletool.tensor.units import Spacing, convert, symbol_of

HEADERS: dict[int, Any] = {348: nibabel.Nifti1Header, 540: nibabel.Nifti2Header}  # by their sizes
_AXES = "xyztc"  # the fastest first
_LENGTHS, _TIMES = {1: "m", 2: "mm", 3: "µm"}, {8: "s", 16: "ms", 24: "µs", 32: "Hz", 40: "ppm", 48: "rad/s"}
_LABEL_INTENTS = (1002, 1003)
_LONGEST_IN_VERSION_1 = 32_767
# What describes the samples, so that a statistic does not keep it. With its name, if it would be missed.
_NOTES = {"descrip": "the description", "aux_file": None, "cal_min": None, "cal_max": None, "dim_info": None} | {
    f"intent_{part}": None for part in ("code", "name", "p1", "p2", "p3")
}
_SLICE_TIMING = ("slice_code", "slice_start", "slice_end", "slice_duration")


@contextlib.contextmanager
def checked() -> Iterator[None]:
    try:
        yield
    except (HeaderDataError, KeyError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"the NIfTI header is damaged ({error}).") from None


def described(header: Any, is_gzipped: bool) -> tuple[Description, DType]:
    """With the type as it is stored."""
    rank, stored = int(header["dim"][0]), header.get_data_dtype()
    if not 1 <= rank <= 7 or min(shape := header.get_data_shape()) < 0:
        raise ValueError(f"its sizes are {header['dim'].tolist()}")
    axes, shape, bands = _AXES.ljust(rank, UNNAMED_AXIS)[:rank][::-1], shape[::-1], len(stored.names or ())
    if bands:
        axes, shape, stored = axes.replace("c", UNNAMED_AXIS) + "c", (*shape, bands), np.dtype(np.uint8)
    if stored.kind not in "iuf" or stored.itemsize > 8:
        raise InputError(f"the samples' type is {stored}; integers and floats up to 64 bits can be read.")
    header = header.as_byteswapped("<")
    slope, offset = (None, None) if bands else header.get_slope_inter()
    terms = {} if (slope or 1, offset or 0) == (1, 0) else {"scale": slope, "offset": offset}
    notes = {key: header[key].item() for key in _NOTES}
    metadata = Metadata(
        spacing={axis: each for axis, each in _spacing(header).items() if axis in axes},
        gdal=tuple(
            f'<Item name="{key.upper()}" sample="{band}" role="{key}">{each!r}</Item>'
            for band in range(dict(zip(axes, shape, strict=True)).get("c", 1))
            for key, each in terms.items()
        ),
        extras=tuple(
            Extra(NIFTI.name, key.encode(), note if isinstance(note, bytes) else repr(note).encode(), _NOTES[key])
            for key, note in notes.items()
            if note
        ),
        scanner=_scanner(header),
    )
    has_labels = notes["intent_code"] in _LABEL_INTENTS
    storage = Storage(compression="lossless" if is_gzipped else "none", has_labels=has_labels)
    color, alpha = "rgb" if bands else "gray", "straight" if bands == 4 else "none"
    return Description(shape, stored.newbyteorder("="), axes, color, alpha, None, metadata, storage), stored  # type: ignore[arg-type]


def _scanner(header: Any) -> Scanner:
    """A header that has neither form does not say where its grid lies."""
    with contextlib.suppress(HeaderDataError, ValueError), np.errstate(all="ignore"):  # Only writing needs a sound one.
        if header["sform_code"] or header["qform_code"]:
            affine = header.get_best_affine()[:3]
            along = dict(zip("xyz", (affine[:, :3] / np.linalg.norm(affine[:, :3], axis=0)).T, strict=True))
            along = {axis: each for axis, each in along.items() if np.isfinite(each @ affine[:, 3])}
            starts = {axis: float(each @ affine[:, 3]) for axis, each in along.items()}
            return Scanner(header.binaryblock, {axis: tuple(each.tolist()) for axis, each in along.items()}, starts)
    return Scanner(header.binaryblock, {}, {})


def _spacing(header: Any) -> dict[str, Spacing]:
    """Where the sform and `pixdim` disagree, the sform is what places the samples. Lengths without a unit are in mm."""
    stated, codes = np.abs(header["pixdim"][1:5]), int(header["xyzt_units"])
    if header["sform_code"]:
        measured = np.linalg.norm(header.get_sform()[:3, :3], axis=0)
        stated[:3] = np.where(np.isclose(measured, stated[:3], rtol=1e-4, atol=0), stated[:3], measured)
    spacing = {
        axis: Spacing(Fraction(str(size)) if 0 < size < np.inf else Fraction(1), _LENGTHS.get(codes & 7, "mm"))
        for axis, size in zip("xyz", stated, strict=False)
    }
    if 0 < stated[3] < np.inf:
        spacing["t"] = Spacing(Fraction(str(stated[3])), _TIMES.get(codes & 56, ""))
    return spacing


def header_of(result: Description) -> Any:
    shape, dtype = _layout(result)
    metadata = result.metadata
    before = metadata.scanner.header if metadata.scanner else b""
    size = 540 if max(shape) > _LONGEST_IN_VERSION_1 else len(before) or 348
    (header := HEADERS[size](endianness="<")).set_data_shape(shape)
    header.set_data_dtype(dtype)
    header["vox_offset"] = size + 4
    if metadata.scanner and {"z", "y", "x"} & set(result.axes) <= metadata.spacing.keys():
        with checked():
            _place_as(HEADERS[len(before)](before, "<", check=False), header, result)
    else:
        if metadata.scanner:
            warn("not kept: the place in the scanner, since an axis has no even spacing.", MetadataLoss)
        _place_upright(header, metadata)
    if step := metadata.spacing.get("t"):
        unit = symbol_of(step.unit) if symbol_of(step.unit) in _TIMES.values() or not step.unit else "s"
        scale = convert(Fraction(1), step.unit, unit) or 1
        header["pixdim"][4] = float(step.size * scale)
        header["toffset"] += float(metadata.origin.get("t", 0) * scale)
        header["xyzt_units"] |= next((code for code, name in _TIMES.items() if name == unit), 0)
    for _, key, content, _ in metadata.extras:
        header[key.decode()] = content if header[key.decode()].dtype.kind == "S" else float(content)
    if not header["intent_code"] or header["intent_code"] in _LABEL_INTENTS:
        header["intent_code"] = (header["intent_code"] or _LABEL_INTENTS[0]) if result.holds_labels else 0
    _set_scaling(header, result)
    return header


def _layout(result: Description) -> tuple[tuple[int, ...], Any]:
    """In nibabel's terms."""
    axes, shape, dtype = result.axes, result.shape, np.dtype(np.uint8) if result.dtype == bool else result.dtype
    if result.color == "rgb" and dtype == np.uint8 and result.channels in (3, 4):
        axes, shape, dtype = axes[:-1], shape[:-1], np.dtype([(band, "u1") for band in "RGBA"[: result.channels]])
    if 0 in shape or dtype.name in ("float16", "bfloat16"):
        raise InputError(f"NIfTI cannot hold {result.dtype} {result.shape}. Use --dtype float32, or --format npy.")
    lengths: list[int] = []
    for axis, length in zip(axes[::-1], shape[::-1], strict=True):
        place = _AXES.index(axis) if axis in _AXES else max(3, len(lengths))
        if len(lengths) <= place < 7:
            lengths += [*[1] * (place - len(lengths)), length]
        elif length > 1:
            raise InputError(
                f"NIfTI holds the axes c, t, z, y and x in that order, and the result is {result.axes} {result.shape}. "
                "Reorder them with resample's --transpose, choose a channel with --select, or use --format tif."
            )
    return tuple(lengths) or (1,), dtype


def _place_as(before: Any, header: Any, result: Description) -> None:
    """Each sample where the input's sform and qform put that point of its grid."""
    old, metadata, to_old = _spacing(before), result.metadata, np.eye(4)
    for row, axis in enumerate("xyz"):
        to_old[row, row] = metadata.spacing.get(axis, old[axis]).size / old[axis].size
        to_old[row, 3] = metadata.origin.get(axis, 0) / old[axis].size
    header["pixdim"][1:4] = [float(old[axis].size) for axis in "xyz"] * np.diag(to_old)[:3]
    if before["qform_code"]:
        before["pixdim"][0] = -1 if before["pixdim"][0] < 0 else 1  # Many writers leave this sign at 0.
        before["pixdim"][1:4] = np.where(before["pixdim"][1:4] == 0, 1, np.abs(before["pixdim"][1:4]))
        header.set_qform(before.get_qform() @ to_old, int(before["qform_code"]))
    if before["sform_code"]:
        header.set_sform(before.get_sform() @ to_old, int(before["sform_code"]))
    elif not before["qform_code"] and not np.array_equal(to_old, np.eye(4)):  # Readers centre such a grid.
        header.set_sform(before.get_base_affine() @ to_old, "aligned")
    header["xyzt_units"], header["toffset"] = before["xyzt_units"] & 7, before["toffset"]
    if np.array_equal(to_old, np.eye(4)) and header["dim"][1:4].tolist() == before["dim"][1:4].tolist():
        for key in _SLICE_TIMING:
            header[key] = before[key]


def _place_upright(header: Any, metadata: Metadata) -> None:
    units = {symbol_of(metadata.spacing[axis].unit) for axis in "xyz" if axis in metadata.spacing}
    code = 3 if units & {"µm", "nm", "Å"} else 2
    affine = np.eye(4)
    for row, axis in enumerate("xyz"):
        if spacing := metadata.spacing.get(axis):
            if scale := convert(Fraction(1), spacing.unit, _LENGTHS[code]):
                header["xyzt_units"] = code
            affine[row, [row, 3]] = [
                float(each * (scale or 1)) for each in (spacing.size, metadata.origin.get(axis, 0))
            ]
    header["pixdim"][1:4] = np.diag(affine)[:3]
    header.set_sform(affine, "aligned")


def _set_scaling(header: Any, result: Description) -> None:
    stated = ((calibration.by_band(result.metadata, role), usual) for role, usual in (("scale", 1), ("offset", 0)))
    terms = [{float(texts.get(band, usual)) for band in range(result.length("c"))} for texts, usual in stated]
    is_shared = max(map(len, terms)) <= 1
    if not is_shared or not all('role="scale"' in item or 'role="offset"' in item for item in result.metadata.gdal):
        warn("not kept in NIfTI: GDAL's metadata.", MetadataLoss)
    slope, offset = terms if is_shared else ((), ())
    header["scl_slope"], header["scl_inter"] = min(slope, default=1), min(offset, default=0)
