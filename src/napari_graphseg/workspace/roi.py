"""Regions of interest (ROIs) that polygons define."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from skimage import draw

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.errors import InvalidInputError

_AXIS_ALIGNMENT_TOLERANCE = 1e-6  # in pixels


@dataclass(frozen=True)
class RoiPolygon:
    """A polygon whose `corners` are pixel coordinates along `axes`, extruded along the others."""

    axes: tuple[int, int]
    corners: tuple[tuple[float, float], ...]


Roi = tuple[RoiPolygon, ...]
"""The union of the polygons on the same two axes, intersected over different pairs of axes."""


def get_roi_bounds(roi: Roi, shape: Sequence[int]) -> BoundingBox:
    """Return the bounding box of `roi` in an array of `shape`. An empty tuple covers the array.

    Raises
    ------
    InvalidInputError
        If `roi` does not intersect the array.
    """
    full_box = BoundingBox.from_shape(shape)
    box = full_box
    for axes, polygons in _group_by_plane(roi).items():
        corners = np.concatenate(polygons)
        for axis, coordinates in zip(axes, corners.T, strict=True):
            start = int(np.ceil(coordinates.min()))
            stop = int(np.floor(coordinates.max())) + 1
            box &= full_box.with_axis_range(axis, start, stop)
    if box.size == 0:
        raise InvalidInputError(
            "The region of interest is outside the image. Draw it on the image."
        )
    return box


@lru_cache(2)
def rasterize_roi(roi: Roi, box: BoundingBox) -> np.ndarray | None:
    """Return a mask of `roi` that broadcasts to ``box.shape``, or None if `roi` covers `box`."""
    masks = []
    for axes, polygons in _group_by_plane(roi).items():
        mask = np.zeros([box.shape[axis] for axis in axes], bool)
        for corners in polygons:
            _fill_polygon(mask, corners - [box.start[axis] for axis in axes])
        if not mask.all():
            shape = [length if axis in axes else 1 for axis, length in enumerate(box.shape)]
            masks.append(mask.reshape(shape))
    return reduce(np.logical_and, masks) if masks else None


def _fill_polygon(mask: np.ndarray, corners: np.ndarray) -> None:
    edges = np.abs(corners - np.roll(corners, 1, axis=0))
    is_axis_aligned = (edges.min(axis=1) < _AXIS_ALIGNMENT_TOLERANCE).all()
    if len(corners) == 4 and is_axis_aligned:
        start = np.ceil(corners.min(axis=0)).astype(int).clip(0)
        stop = (np.floor(corners.max(axis=0)).astype(int) + 1).clip(0)
        mask[start[0] : stop[0], start[1] : stop[1]] = True
    else:
        mask[draw.polygon(corners[:, 0], corners[:, 1], shape=mask.shape)] = True


def _group_by_plane(roi: Roi) -> dict[tuple[int, int], list[np.ndarray]]:
    polygons_by_axes: dict[tuple[int, int], list[np.ndarray]] = {}
    for polygon in roi:
        polygons_by_axes.setdefault(polygon.axes, []).append(np.array(polygon.corners, float))
    return polygons_by_axes
