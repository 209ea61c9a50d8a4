"""A label image goes along with its image, though it may lack that one's channels or lie on a coarser grid."""

from collections.abc import Mapping, Sequence

from tiletool.errors import InputError
from tiletool.formats.opening import Opened, blaming_tensor
from tiletool.tensor.axes import Axis, Choice, axis_index
from tiletool.tensor.description import Description


def selection_of_labels(
    selection: Sequence[tuple[Axis, Choice]], labels: Description, image: Description
) -> tuple[tuple[str, Choice], ...]:
    """An axis's number is the image's. Labels serve all its channels."""
    named = (
        (axis if isinstance(axis, str) else image.axes[axis_index(axis, image.axes)], choice)
        for axis, choice in selection
    )
    own = tuple((axis, choice) for axis, choice in named if axis != "c")
    _check_share_grid(labels, image, [axis for axis, _ in own], "--select")
    return own


def _check_share_grid(labels: Description, image: Description, axes: Sequence[str], option: str) -> None:
    for axis in axes:
        if (own := labels.length(axis)) != (theirs := image.length(axis)):
            raise InputError(
                f"it has {own:,} samples on {axis} and its image {theirs:,}, so {option} would take other ground. "
                "Resample both to one --shape first."
            )


def check_labels_follow(
    file: Opened, changes: Mapping[str | None, tuple[Description, Description]], cropped: str = ""
) -> None:
    """`changes` has each tensor with its result, and `cropped` the axes that are cut to a count of samples."""
    for name, image in file.labels.items():
        if name in changes and image in changes:
            with blaming_tensor(name):
                _check_follows(*changes[name], *changes[image], cropped)


def _check_follows(
    labels: Description, new_labels: Description, image: Description, new_image: Description, cropped: str
) -> None:
    _check_share_grid(labels, image, cropped, "--crop")
    if labels.axes != image.axes:  # so that a number may mean another axis to each
        for axis in labels.axes.replace("c", ""):
            if labels.length(axis) == image.length(axis) and new_labels.length(axis) != new_image.length(axis):
                raise InputError(
                    f"it would no longer match its image on {axis}. Its axes are {labels.axes} and the image's "
                    f"{image.axes}, so give axes by their names."
                )
