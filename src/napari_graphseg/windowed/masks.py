"""Measurements of the boolean mask of an object in a window."""

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.bounding_box import BoundingBox


def label_components(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the connected components of `mask`, and count them. Diagonal neighbors connect."""
    return ndi.label(mask, np.ones((3,) * mask.ndim))


def select_components(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the connected components of `mask` that contain any of the (N, D) `points`."""
    components, count = label_components(mask)
    is_selected = np.zeros(count + 1, bool)
    is_selected[components[*points.T]] = True
    is_selected[0] = False
    return np.asarray(is_selected[components])


def compute_border_fraction(mask: np.ndarray) -> float:
    """Return the fraction of the border of its array that `mask` covers."""
    faces = [mask.take([0, -1], axis) for axis, length in enumerate(mask.shape) if length > 1]
    return float(np.concatenate(faces, axis=None).mean())


def compute_depths(
    mask: np.ndarray, spacing: np.ndarray, image_shape: tuple[int, ...]
) -> np.ndarray:
    """Return the distance of each pixel from the outside of `mask`, or from that of its array.

    The axes along which `image_shape` is 1 have no outside.
    """
    widths = np.greater(image_shape, 1).astype(int)
    depths = ndi.distance_transform_edt(np.pad(mask, np.c_[widths, widths]), spacing)
    return np.asarray(depths[BoundingBox.from_corner(widths.tolist(), mask.shape).slices])
