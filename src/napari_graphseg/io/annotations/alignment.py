"""Align a raster annotation (seeds, a mask, a prior or a ground truth) to the grid of its image."""

from dataclasses import replace

import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import GridAlignment, VoxelGeometry, find_alignment
from napari_graphseg.io.annotations.exif import create_orientation_error, find_exif_alignment
from napari_graphseg.io.array_layout import reorder_axes
from napari_graphseg.io.axes import list_significant_axes, resolve_axes
from napari_graphseg.io.image_file import UNNAMED, ImageFile

_PLACEHOLDER_AFFINES = (np.eye(4), np.diag([-1, -1, 1, 1]))
"""What nibabel scripts and SimpleITK write for an array that has no geometry."""


def align_annotation(
    stored: ImageFile, like: ImageFile, axes: str | None = None, drawn_on: str | None = None
) -> ImageFile:
    """Name the axes of a stored file, and flip, permute, crop or pad it to the grid of `like`.

    The result has the label axes of `like` or only its spatial axes, then S if the file has it.
    """
    annotation = _resolve_axes_like(stored, like, axes)
    sample_axis = "S" if "S" in annotation.axes else ""
    grid_axes = annotation.axes.replace("S", "")
    data = reorder_axes(annotation.data, annotation.axes, sample_axis + grid_axes)
    shape = data.shape[len(sample_axis) :]
    axes_by_shape = {like.label_shape: like.label_axes, like.geometry.shape: like.spatial_axes}
    if grid_axes not in axes_by_shape.values() and shape in axes_by_shape:
        # Programs disagree on whether the planes of a stack are slices or frames.
        grid_axes = axes_by_shape[shape]
    elif "C" in grid_axes or annotation.sizes.get("T") not in (None, like.sizes.get("T")):
        raise _create_shape_error(shape, like)
    else:
        time_axis = "T" if "T" in grid_axes else ""
        data = reorder_axes(annotation.data, annotation.axes, sample_axis + annotation.label_axes)
        alignment = _find_grid_alignment(annotation, like, drawn_on)
        aligned = alignment.apply(data)
        _validate_nothing_dropped(data, aligned, alignment)
        data = aligned
        grid_axes = time_axis + like.spatial_axes
    data = reorder_axes(data, sample_axis + grid_axes, grid_axes + sample_axis)
    return replace(annotation, data=data, axes=grid_axes + sample_axis, coarser_levels=())


def _resolve_axes_like(stored: ImageFile, like: ImageFile, axes: str | None) -> ImageFile:
    """Name the axes that the file does not name, by matching their lengths to those of `like`."""
    grids = {like.label_axes: like.label_shape, like.spatial_axes: like.geometry.shape}
    stored_shape = stored.data.shape
    lengths = [stored_shape[index] for index in list_significant_axes(stored.axes, stored_shape)]
    names = next((key for key, shape in grids.items() if sorted(shape) == sorted(lengths)), None)
    if names is not None and axes is not None:
        names = "".join(axis for axis in axes.upper() if axis in names)
    elif UNNAMED not in stored.axes and "S" not in stored.axes:
        names = None
    if names is None and stored.axes.endswith("SYX") and like.axes.endswith("SYX"):
        raise InvalidInputError(
            f"it and the image are stored as {lengths[-3]} color planes, as tifffile also stores "
            "that many slices. If they are slices, set axes to ZYX.",
            parameter="axes",
        )
    return resolve_axes(stored, names)


def _find_grid_alignment(
    annotation: ImageFile, like: ImageFile, drawn_on: str | None
) -> GridAlignment:
    source = annotation.geometry
    target = like.geometry
    exif_alignment = find_exif_alignment(like)
    if exif_alignment is not None and _is_in_stored_orientation(
        annotation, exif_alignment, drawn_on
    ):
        return exif_alignment
    if source.shape == target.shape and has_placeholder_affine(source, target):
        return GridAlignment(source.shape, target.shape)
    if source.shape != target.shape and annotation.affine is None and not annotation.origin:
        raise _create_shape_error(source.shape, like)
    return find_alignment(source, target)


def _is_in_stored_orientation(
    annotation: ImageFile, exif_alignment: GridAlignment, drawn_on: str | None
) -> bool:
    shape = annotation.geometry.shape
    if shape != exif_alignment.source_shape or drawn_on == "upright":
        return False
    if drawn_on == "stored" or shape != exif_alignment.target_shape:
        return True
    # Paint programs, which write color, apply the orientation, and so does `read_image`.
    if "S" in annotation.axes or annotation.is_labels or find_exif_alignment(annotation):
        return False
    raise create_orientation_error()


def has_placeholder_affine(source: VoxelGeometry, target: VoxelGeometry) -> bool:
    """Return whether `source` has a default affine that is not a reorientation of `target`."""
    if not any(np.array_equal(source.to_ras_affine(), affine) for affine in _PLACEHOLDER_AFFINES):
        return False
    center_index = (np.array([source.shape]) - 1) / 2
    return not np.allclose(source.index_to_world(center_index), target.index_to_world(center_index))


def _validate_nothing_dropped(
    data: np.ndarray, aligned: np.ndarray, alignment: GridAlignment
) -> None:
    """Refuse non-zero voxels outside the image, unless the image is a crop of the annotation."""
    starts = np.array(alignment.offsets)
    stops = starts + np.take((1, *alignment.source_shape)[-3:], alignment.source_axes)
    limits = (1, *alignment.target_shape)[-3:]
    is_inside_image = (starts >= 0).all() and (stops <= limits).all()
    contains_image = (starts <= 0).all() and (stops >= limits).all()
    if is_inside_image or contains_image:
        return
    dropped_count = int(np.count_nonzero(data)) - int(np.count_nonzero(aligned))
    if dropped_count:
        raise InvalidInputError(
            f"its origin and orientation put {dropped_count:,} of its non-zero voxels outside "
            "the image. Resample it onto the image, or save it with the image's geometry."
        )


def _create_shape_error(shape: tuple[int, ...], like: ImageFile) -> InvalidInputError:
    return InvalidInputError(
        f"its shape is {shape}, and the image's is {like.label_shape} ({like.label_axes}). "
        "They must be equal. If the image's axes were misread, set axes.",
        parameter="axes",
    )
