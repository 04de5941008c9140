"""Combines the user's strokes with the seeds that were propagated from another frame."""

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.workspace.source import Source

_MIN_OVERRIDE_RADIUS = 12  # in pixels of the finest axis
_OVERRIDE_RADIUS_PER_SEED_WIDTH = 2  # a propagated seed has about half the width of its object


def merge_seeds(
    propagated: SparseLabels, strokes: SparseLabels, background: int, source: Source
) -> SparseLabels:
    """Return `strokes` and the `propagated` seeds that do not conflict with them.

    A stroke on a propagated seed of another label removes the nearby seeds of that label. A stroke
    of any object removes the nearby `background` seeds. The radius is about the median width of
    the propagated objects.
    """
    if not len(propagated) or not len(strokes):
        return SparseLabels.concatenate([strokes, propagated])
    spacing = np.array(source.spacing) / min(source.select_spatial(source.spacing))
    seed_positions = propagated.points * spacing
    stroke_positions = strokes.points * spacing
    seed_width = _compute_median_width(seed_positions, propagated.labels, background)
    radius = max(_MIN_OVERRIDE_RADIUS, _OVERRIDE_RADIUS_PER_SEED_WIDTH * seed_width)

    covered_labels = propagated.get_labels_at(strokes.indices)
    is_retained = np.ones(len(propagated), bool)
    for label in {*np.unique(covered_labels[covered_labels != 0]).tolist(), background}:
        is_conflicting = strokes.labels != label
        if label != background:
            is_conflicting &= covered_labels == label
        if is_conflicting.any():
            has_label = propagated.labels == label
            tree = KDTree(stroke_positions[is_conflicting])
            distances, _ = tree.query(seed_positions[has_label], distance_upper_bound=radius)
            is_retained[has_label] = np.isinf(distances)
    return SparseLabels.concatenate([strokes, propagated.select(is_retained)])


def _compute_median_width(positions: np.ndarray, labels: np.ndarray, background: int) -> float:
    """Return the median extent of the objects' seeds along the last axis on which they vary."""
    is_object = labels != background
    if not is_object.any():
        return 0.0
    axis = np.flatnonzero(np.ptp(positions, axis=0)).max(initial=0)
    coordinates = positions[is_object, axis]
    object_ids, object_indices = np.unique(labels[is_object], return_inverse=True)
    all_objects = np.arange(len(object_ids))
    maxima = ndi.maximum(coordinates, object_indices, all_objects)
    minima = ndi.minimum(coordinates, object_indices, all_objects)
    return float(np.median(maxima - minima))
