"""Converts layers to the seeds, mask, ROI and array options of a `Work`, on its label grid."""

import numpy as np
from napari.layers import Image, Labels, Layer, Points, Shapes

from napari_graphseg.core.axes import get_nonsingleton_axes
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import DuckArray, resample_nearest
from napari_graphseg.core.sparse_labels import SparseLabels, transform_to_indices
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import MAX_VOXEL_DRIFT
from napari_graphseg.plugin.layers.layer_grid import (
    LayerGrid,
    RasterLayer,
    get_layer_data,
    get_pyramid_levels,
)
from napari_graphseg.workspace.roi import Roi, RoiPolygon

LABEL_FEATURE = "label"
_MAX_POINT_LABEL = np.iinfo(np.uint32).max
_OPEN_SHAPE_TYPES = ("line", "path")
_ELLIPSE_VERTEX_COUNT = 90
_VERTEX_DECIMALS = 4  # removes the rounding errors of the transforms


def read_seeds(layer: Labels | Points, grid: LayerGrid) -> DuckArray:
    """Return the array of `layer` if it is on `grid`, and otherwise `SparseLabels` on `grid`.

    Raises
    ------
    InvalidInputError
        If `layer` has seeds, and all are outside `grid`.
    """
    if isinstance(layer, Points):
        labels = get_point_labels(layer)
        has_seeds = bool(labels.any())
        seeds = SparseLabels.from_points(grid.shape, map_to_grid(layer, grid), labels)
    elif LayerGrid.from_layer(layer).matches(grid):
        return get_layer_data(layer)
    else:
        strokes = SparseLabels.from_array(get_layer_data(layer))
        padded_shape = (1,) * (grid.ndim - layer.ndim) + strokes.shape
        strokes = SparseLabels(padded_shape, strokes.indices, strokes.labels)
        has_seeds = len(strokes) > 0
        seeds = strokes.resample_affine(_compute_matrix_to_grid(layer, grid), grid.shape)
    if has_seeds and not len(seeds):
        raise InvalidInputError(
            f"All the seeds of “{layer.name}” are outside the image. Paint on the image."
        )
    return seeds


def map_to_grid(
    layer: Labels | Points, grid: LayerGrid, points: np.ndarray | None = None
) -> np.ndarray:
    """Convert `points` in the data coordinates of `layer`, by default its data, to `grid`."""
    points = np.asarray(layer.data) if points is None else points
    padded_points = np.pad(points, [(0, 0), (grid.ndim - layer.ndim, 0)])
    return transform_to_indices(padded_points, _compute_matrix_to_grid(layer, grid))


def get_point_labels(layer: Points) -> np.ndarray:
    """Return the `LABEL_FEATURE` of each point, as uint16 or uint32.

    Raises
    ------
    InvalidInputError
        If the feature is missing, or has a value that is not a valid label.
    """
    if not len(layer.data):
        return np.zeros(0, np.uint16)
    if LABEL_FEATURE not in layer.features:
        raise InvalidInputError(
            f"The points of “{layer.name}” have no “{LABEL_FEATURE}” feature. Add one, or start "
            "an empty Points layer and press Background or Next object before you add points."
        )
    try:
        labels = np.asarray(layer.features[LABEL_FEATURE], float)
    except (TypeError, ValueError):
        labels = np.array([np.nan])
    is_valid = (labels >= 0) & (labels <= _MAX_POINT_LABEL) & (labels == np.round(labels))
    if not is_valid.all():
        raise InvalidInputError(
            f"The “{LABEL_FEATURE}” feature of “{layer.name}” is invalid: expected a whole number "
            f"from 0 to {_MAX_POINT_LABEL} for every point."
        )
    return labels.astype(np.uint16 if labels.max() <= np.iinfo(np.uint16).max else np.uint32)


def read_mask(layer: Labels, grid: LayerGrid) -> DuckArray:
    """Return `layer` as a mask on `grid`. One with fewer axes applies to every slice and frame."""
    mask_grid = grid.select_last_axes(min(layer.ndim, grid.ndim))
    mask = _find_matching_level(layer, mask_grid)
    if mask is None:
        matrix = _compute_matrix_to_grid(layer, mask_grid)
        mask = SparseLabels.from_array(get_layer_data(layer))
        mask = mask.resample_affine(matrix, mask_grid.shape)
    if mask_grid.shape == grid.shape:
        return mask
    return np.broadcast_to(np.asarray(mask), grid.shape)


def read_option(layer: RasterLayer, image: Image, grid: LayerGrid) -> DuckArray:
    """Return `layer` as an array option on `grid`, which may be a coarser level of `image`.

    An Image layer may have one additional axis, at any position, with a map for each label. That
    axis becomes the last one. A layer with the identity transform, such as one from a plain TIFF
    file, is matched by its shape only.

    Raises
    ------
    InvalidInputError
        If `layer` has neither the extent of `image` nor contains its voxel grid.
    """
    layer_grid = LayerGrid.from_layer(layer)
    target_grid = grid.squeeze()
    image_grid = LayerGrid.from_layer(image).select_axes(get_nonsingleton_axes(grid.shape))
    has_identity_transform = np.array_equal(layer_grid.to_world, np.eye(layer.ndim + 1))
    for axes in _list_grid_axis_candidates(layer, layer_grid.shape):
        candidate_grid = layer_grid.select_axes(axes)
        crop = _find_crop(candidate_grid, image_grid)
        if crop is not None and not layer.multiscale:
            slice_by_axis = dict(zip(axes, crop.slices, strict=True))
            key = tuple(slice_by_axis.get(axis, slice(None)) for axis in range(layer.ndim))
            return resample_nearest(layer.data[key], axes, grid.shape)
        has_image_shape = candidate_grid.shape in (image_grid.shape, target_grid.shape)
        if candidate_grid.covers(target_grid) or (has_identity_transform and has_image_shape):
            level = _select_coarsest_level(layer, axes, target_grid.shape)
            return resample_nearest(level, axes, grid.shape)
    raise InvalidInputError(
        f"“{layer.name}” is not aligned with “{image.name}”. "
        "Select a layer with the shape, scale and position of the image."
    )


def read_roi(layer: Shapes, grid: LayerGrid) -> Roi:
    """Return the rectangles, ellipses and polygons of `layer`. Lines and paths are ignored."""
    ndim = min(layer.ndim, grid.ndim)
    layer_grid = LayerGrid.from_layer(layer).select_last_axes(ndim)
    matrix = layer_grid.get_matrix_to(grid.select_last_axes(ndim))
    polygons = []
    for vertices, shape_type in zip(layer.data, layer.shape_type, strict=True):
        if shape_type in _OPEN_SHAPE_TYPES:
            continue
        corners = np.asarray(vertices, float)[:, -ndim:] @ matrix[:-1, :-1].T + matrix[:-1, -1]
        if shape_type == "ellipse":
            corners = _approximate_ellipse(corners)
        extents = np.ptp(corners, axis=0)
        plane_axes = np.sort(np.argsort(extents)[-2:])
        if extents[plane_axes].min() >= 1:
            row_axis, column_axis = (plane_axes + grid.ndim - ndim).tolist()
            plane_corners = corners[:, plane_axes].round(_VERTEX_DECIMALS).tolist()
            polygons.append(RoiPolygon((row_axis, column_axis), tuple(map(tuple, plane_corners))))
    return tuple(polygons)


def _approximate_ellipse(corners: np.ndarray) -> np.ndarray:
    """Return the vertices of the ellipse inside the parallelogram with the four `corners`."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)[:, None]
    semi_axes = (corners[[1, 3]] - corners[0]) / 2
    center = corners.mean(axis=0)
    return np.asarray(center + np.cos(angles) * semi_axes[0] + np.sin(angles) * semi_axes[1])


def _list_grid_axis_candidates(layer: RasterLayer, shape: tuple[int, ...]) -> list[list[int]]:
    """List the sets of axes of `layer` that may be those of the image, most likely first.

    After all non-singleton axes, each is omitted in turn as the label axis: the first axis, then
    the others from last to second.
    """
    axes = get_nonsingleton_axes(shape)
    if isinstance(layer, Labels) or layer.rgb:
        return [axes]
    label_axes = [*axes[:1], *reversed(axes[1:])]
    return [axes, *([axis for axis in axes if axis != label_axis] for label_axis in label_axes)]


def _select_coarsest_level(
    layer: RasterLayer, axes: list[int], min_shape: tuple[int, ...]
) -> DuckArray:
    """Return the coarsest level with at least `min_shape` along `axes`, or else the finest."""
    for level in reversed(get_pyramid_levels(layer)):
        if all(level.shape[axis] >= length for axis, length in zip(axes, min_shape, strict=True)):
            return level
    return get_layer_data(layer)


def _find_crop(grid: LayerGrid, target: LayerGrid) -> BoundingBox | None:
    """Return the box of `grid` that has the voxels of `target`, if that is a proper subset."""
    if grid.ndim != target.ndim or grid.shape == target.shape:
        return None
    matrix = target.get_matrix_to(grid)
    start = np.round(matrix[:-1, -1]).astype(int)
    stop = start + target.shape
    matrix[:-1, -1] -= start
    drift = np.abs(matrix - np.eye(len(matrix))) @ (*target.shape, 1)
    if drift.max() > MAX_VOXEL_DRIFT or (start < 0).any() or (stop > grid.shape).any():
        return None
    return BoundingBox.from_corner(start.tolist(), target.shape)


def _find_matching_level(layer: RasterLayer, grid: LayerGrid) -> DuckArray:
    """Return the pyramid level of `layer` whose last axes match `grid`, or None."""
    layer_grid = LayerGrid.from_layer(layer)
    for level in get_pyramid_levels(layer):
        level_grid = layer_grid.with_shape(level.shape[: layer.ndim])
        if level_grid.select_last_axes(grid.ndim).matches(grid):
            return level
    return None


def _compute_matrix_to_grid(layer: Layer, grid: LayerGrid) -> np.ndarray:
    """Return the matrix from `layer` to `grid`, which may have extra leading axes of length 1."""
    extra_axis_count = grid.ndim - layer.ndim
    if extra_axis_count < 0 or max(grid.shape[:extra_axis_count], default=1) > 1:
        raise InvalidInputError(
            f"“{layer.name}” has {layer.ndim} axes and the image has {grid.ndim}. "
            "Use a layer that matches, such as one from New seeds layer."
        )
    matrix = np.eye(grid.ndim + 1)
    layer_matrix = LayerGrid.from_layer(layer).get_matrix_to(grid.select_last_axes(layer.ndim))
    matrix[extra_axis_count:, extra_axis_count:] = layer_matrix
    return matrix
