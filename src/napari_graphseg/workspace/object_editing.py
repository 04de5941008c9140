"""The geometry of the edits of one object, which is given as its (N, ndim) pixel indices."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray, iter_blocks
from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.sparse_labels import SparseLabels

_MIN_PART_FRACTION = 0.03
"""A smaller fraction of a section is not cut off: the stroke only grazed the object."""
_CORE_DEPTH_FRACTION = 0.5
"""The radius of an object's core, relative to the distance from its center to the boundary."""
_COMPONENT_BYTES_PER_PIXEL = 5


def extract_objects(labels: ChunkedArray, ids: Collection[int], box: BoundingBox) -> SparseLabels:
    """Return the pixels in `box` of `labels` that have one of `ids`.

    Examples
    --------
    >>> labels = np.array([[2, 0, 3], [3, 3, 0]])
    >>> extract_objects(labels, [3], BoundingBox((0, 0), (1, 3))).points.tolist()
    [[0, 2]]
    """
    parts = [SparseLabels.create_empty(labels.shape, labels.dtype)]
    for block, values in iter_blocks(labels, box):
        is_selected = np.isin(values, list(ids))
        parts.append(SparseLabels.from_box(labels.shape, block, values * is_selected))
    return SparseLabels.concatenate(parts)


def split_object(
    points: np.ndarray, stroke: np.ndarray, plane_axes: Sequence[int], spacing: Sequence[float]
) -> np.ndarray:
    """Divide an object along a stroke. Every pixel belongs to one of the parts.

    The stroke cuts the object's section in its plane, and the cut extends perpendicularly through
    a volume. A stroke that cuts nothing separates the connected components that it touches.

    Parameters
    ----------
    points, stroke : (N, ndim) and (M, ndim) ndarray of int
        The pixels of the object and of the stroke.
    plane_axes : sequence of int
        The two axes of the plane in which the stroke was drawn.
    spacing : sequence of float
        The step along each axis.

    Returns
    -------
    parts : (N,) ndarray of int
        The index of each pixel's part, by decreasing size. All are 0 if nothing is divided.

    Examples
    --------
    >>> points = np.argwhere(np.ones((1, 8)))
    >>> split_object(points, np.array([[0, 2], [0, 3]]), (0, 1), (1, 1)).tolist()
    [1, 1, 1, 0, 0, 0, 0, 0]
    """
    parts = _cut_section(points, stroke, sorted(plane_axes), np.asarray(spacing))
    if parts is None:
        parts = _separate_components(points, stroke)
    _, part_indices, sizes = np.unique(parts, return_inverse=True, return_counts=True)
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.asarray(ranks[part_indices])


def find_core(
    points: np.ndarray, spacing: Sequence[float], weights: np.ndarray | None = None
) -> np.ndarray:
    """Return a mask of `points` that selects a disk well inside the object's largest section.

    The center of the disk maximizes its distance to the boundary, multiplied by `weights`.

    Examples
    --------
    >>> points = np.argwhere(np.ones((3, 3)))
    >>> points[find_core(points, (1, 1))].tolist()
    [[1, 1]]
    """
    plane_axes = np.sort(np.argsort(np.ptp(points, axis=0) > 0, kind="stable")[-2:])
    projected = points.copy()
    projected[:, plane_axes] = 0
    plane_ids = np.ravel_multi_index(tuple(projected.T), tuple(projected.max(axis=0) + 1))
    section = np.flatnonzero(plane_ids == np.bincount(plane_ids).argmax())
    section_points = points[section][:, plane_axes]
    steps = np.asarray(spacing)[plane_axes]
    box = BoundingBox.from_points(section_points, margin=1)
    depth_map = ndimage.distance_transform_edt(_rasterize_points(section_points, box), steps)
    depths = _sample_points(np.asarray(depth_map), section_points, box)
    center = np.argmax(depths if weights is None else depths * weights[section])
    radii = np.linalg.norm((section_points - section_points[center]) * steps, axis=1)
    is_core = np.zeros(len(points), bool)
    is_core[section] = radii < _CORE_DEPTH_FRACTION * depths[center]
    return is_core


def find_contested_pixels(
    points: np.ndarray, stroke: np.ndarray, spacing: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Divide an object between a stroke of another label and a core that is far from the stroke.

    Returns
    -------
    is_contested : (N,) ndarray of bool
        The `points`, in the connected components that `stroke` touches, that are nearer to it than
        to the center of the core.
    is_core : (N,) ndarray of bool
        The `points` of the core, none of which is contested. A stroke on the center of one of
        several components contests all of that component, which then has no core.
    """
    is_touched = _separate_components(points, stroke) > 0
    touched_points = points[is_touched]
    positions = touched_points * spacing
    stroke_distances = np.asarray(KDTree(stroke * spacing).query(positions)[0])
    is_core = np.zeros(len(points), bool)
    if not is_touched.all() and not stroke_distances[find_core(touched_points, spacing)].all():
        return is_touched, is_core
    is_core[is_touched] = find_core(touched_points, spacing, stroke_distances)
    core_distances = np.linalg.norm(positions - points[is_core].mean(axis=0) * spacing, axis=1)
    is_contested = is_touched.copy()
    is_contested[is_touched] = stroke_distances <= core_distances
    return is_contested, is_core & ~is_contested


def _cut_section(
    points: np.ndarray, stroke: np.ndarray, plane_axes: list[int], spacing: np.ndarray
) -> np.ndarray | None:
    """Return a part id for each of `points`, or None if `stroke` does not cut their section."""
    is_in_plane = np.delete(points == stroke[0], plane_axes, axis=1).all(axis=1)
    projected = points[:, plane_axes]
    box = BoundingBox.from_points(projected)
    section = _rasterize_points(projected[is_in_plane], box)
    is_stroke = _rasterize_points(stroke[:, plane_axes], box)
    components, _ = ndimage.label(section)
    markers = np.zeros(box.shape, np.int32)
    for component_id in np.unique(components[section & is_stroke]):
        component = components == component_id
        pieces, _ = ndimage.label(component & ~is_stroke)
        is_large = np.bincount(pieces.ravel()) >= _MIN_PART_FRACTION * component.sum()
        is_large[0] = False
        if is_large.sum() > 1:
            is_marker = is_large[pieces]
            markers[is_marker] = pieces[is_marker] + markers.max()
    if not markers.any():
        return None
    nearest = ndimage.distance_transform_edt(
        markers == 0, spacing[plane_axes], return_distances=False, return_indices=True
    )
    return _sample_points(markers[tuple(np.asarray(nearest))], projected, box)


def _separate_components(points: np.ndarray, stroke: np.ndarray) -> np.ndarray:
    """Return the component id of the `points` whose component `stroke` touches, and otherwise 0."""
    box = BoundingBox.from_points(points)
    require_memory(box.size, _COMPONENT_BYTES_PER_PIXEL)
    components, _ = ndimage.label(_rasterize_points(points, box), np.ones((3,) * box.ndim))
    touched_ids = _sample_points(components, stroke[box.contains(stroke)], box)
    component_ids = _sample_points(components, points, box)
    return np.asarray(component_ids * np.isin(component_ids, touched_ids))


def _rasterize_points(points: np.ndarray, box: BoundingBox) -> np.ndarray:
    """Return a mask of `box` that is True at the `points` inside it."""
    mask = np.zeros(box.shape, bool)
    mask[tuple((points[box.contains(points)] - box.start).T)] = True
    return mask


def _sample_points(values: np.ndarray, points: np.ndarray, box: BoundingBox) -> np.ndarray:
    """Return the `values`, which fill `box`, at `points`."""
    return np.asarray(values[tuple((points - box.start).T)])
