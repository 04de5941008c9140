"""Correct a prior's labels so that they agree with the seeds and with the image's edges."""

from collections.abc import Sequence

import cv2
import numpy as np
import skimage as ski
from scipy import ndimage as ndi

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.graph.grid_graph import build_grid_graph, get_edge_slices
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.solvers.argmax import accumulate_argmax
from napari_graphseg.solvers.graph_types import GridGraph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.laplacian import compute_degrees
from napari_graphseg.solvers.random_walker import iter_probabilities

# Seed corrections. A stroke's radius is its depth in the object that it contradicts.
_RADIUS_OFFSET = 2.0  # pixels added to each radius, so that a stroke on a border can move it
_PRIOR_WEIGHT_SCALE = 0.3  # larger values keep a correction closer to its stroke
_MAX_DISTANCE_IN_RADII = 5  # no pixel changes beyond this distance from a stroke

# Border snapping. The pixels in a band along each border are labeled again.
_BAND_DEPTH_FRACTION = 0.3  # the default band width, relative to the object's maximum depth
_MIN_BAND_WIDTH = 4.0  # pixels
_MAX_BAND_WIDTH = 10.0  # pixels
_MAX_BAND_DEPTH_FRACTION = 0.7  # so that every object keeps a core
_MIN_BORDER_AGREEMENT = 1 / 3  # a prior with this fraction of the snapped borders is accurate,
_MAX_CUT_COST_RATIO = 0.04  # and changes only where the cut cost falls below this ratio


def compute_border_distances(labels: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Return each pixel's depth in its label as float32: 1 plus the distance to a border pixel.

    Examples
    --------
    >>> compute_border_distances(np.array([[1, 1, 1, 2, 2]]), (1, 1)).tolist()
    [[3.0, 2.0, 1.0, 1.0, 2.0]]
    """
    is_border = ski.segmentation.find_boundaries(labels)
    if not is_border.any():
        return np.full(labels.shape, max(labels.shape), np.float32)
    distances: np.ndarray
    if labels.ndim == 2 and spacing[0] == spacing[1]:  # OpenCV is ten times faster than SciPy
        distances = cv2.distanceTransform((~is_border).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    else:
        distances = np.asarray(ndi.distance_transform_edt(~is_border, spacing), np.float32)
    return 1 + distances


def apply_seed_corrections(
    labels: np.ndarray,
    depths: np.ndarray,
    seeds: NodeSeeds,
    graph: GridGraph,
    image: NormalizedImage,
    progress: ProgressCallback,
) -> np.ndarray:
    """Return a copy of `labels` that is corrected around the seeds that contradict it.

    A random walker relabels the contradicted objects, with `labels` as a prior whose weight grows
    with the distance from the stroke. Distance is measured in units of the stroke's depth in the
    object. So a stroke in one half of a merged object relabels that half, and a stroke near a
    border moves only that border.

    Parameters
    ----------
    labels : ndarray of int
        Label indices in the image's shape, with 0 for undecided pixels.
    depths : ndarray of float32
        The result of `compute_border_distances` for `labels`.
    seeds : NodeSeeds
    graph : GridGraph
        The conductances of the whole image.
    image : NormalizedImage
    progress : callable
    """
    labels = labels.copy()
    seed_image = seeds.dense()
    is_seed = seed_image > 0
    is_conflict = is_seed & (seed_image != labels) & (labels > 0)
    if is_conflict.any():
        strokes, stroke_count = ndi.label(is_conflict, np.ones((3,) * image.ndim))
        stroke_radii = np.zeros(stroke_count + 1)
        np.maximum.at(stroke_radii, strokes[is_conflict], depths[is_conflict] + _RADIUS_OFFSET)
        max_distance = _MAX_DISTANCE_IN_RADII * stroke_radii.max()
        window = _get_padded_slices(is_conflict, max_distance, image.spacing)
        distances, nearest = ndi.distance_transform_edt(
            ~is_conflict[window], image.spacing, return_indices=True
        )
        radii = stroke_radii[strokes[window][tuple(nearest)]]
        prior_labels = labels[window]
        # Only the contradicted objects can lose pixels.
        is_in_contradicted_object = prior_labels == prior_labels[tuple(nearest)]
        is_free = (distances < _MAX_DISTANCE_IN_RADII * radii) & is_in_contradicted_object
        fixed_labels = np.where(is_free, 0, prior_labels)
        fixed_labels = np.where(is_seed[window], seed_image[window], fixed_labels)
        prior_weights = _PRIOR_WEIGHT_SCALE * distances**2 / radii**4
        solved_labels = _label_free_pixels(
            _crop_graph(graph, window), fixed_labels, prior_labels, prior_weights, progress
        )
        # Adjacent objects limit a stroke's effect, but do not grow without a stroke of their own.
        is_accepted = np.isin(solved_labels, seed_image[is_conflict]) | (prior_labels == 0)
        labels[window] = np.where(is_accepted, solved_labels, prior_labels)
    labels[is_seed] = seed_image[is_seed]
    return labels


def extract_cores(
    labels: np.ndarray, spacing: Sequence[float], band_width: float | None
) -> np.ndarray:
    """Return `labels` with 0 in a band along each border.

    `band_width` is in pixels. If it is None, it is a fraction of each label's maximum depth.
    """
    depths = compute_border_distances(labels, spacing)
    max_depths = np.zeros(labels.max() + 1, np.float32)
    np.maximum.at(max_depths, labels.ravel(), depths.ravel())
    default_widths = np.clip(_BAND_DEPTH_FRACTION * max_depths, _MIN_BAND_WIDTH, _MAX_BAND_WIDTH)
    requested_widths = default_widths if band_width is None else band_width
    band_widths = np.minimum(requested_widths, _MAX_BAND_DEPTH_FRACTION * max_depths)
    return np.where(depths > band_widths[labels], labels, 0)


def select_snapped_regions(
    labels: np.ndarray, snapped_labels: np.ndarray, graph: GridGraph
) -> np.ndarray:
    """Choose between `labels` and `snapped_labels` in each region where they differ.

    If the borders of the two often coincide, `labels` are considered accurate. They then change
    only in the regions whose new border has a far lower cut cost in `graph` than the old one.
    """
    is_old_border = ski.segmentation.find_boundaries(labels)
    is_new_border = ski.segmentation.find_boundaries(snapped_labels)
    if is_old_border[is_new_border].mean() < _MIN_BORDER_AGREEMENT:
        return snapped_labels
    changed_labels = np.where(snapped_labels != labels, snapped_labels, 0)
    regions, region_count = ski.measure.label(changed_labels, return_num=True)
    old_costs = _compute_cut_costs(labels, regions, region_count, graph)
    new_costs = _compute_cut_costs(snapped_labels, regions, region_count, graph)
    is_improved = new_costs < _MAX_CUT_COST_RATIO * old_costs
    return np.where(is_improved[regions] | (labels == 0), snapped_labels, labels)


def _compute_cut_costs(
    labels: np.ndarray, regions: np.ndarray, region_count: int, graph: GridGraph
) -> np.ndarray:
    """Sum, for each region, the weights of its edges that connect different `labels`."""
    costs = np.zeros(region_count + 1)
    for weights, offset in zip(graph.weights.reshape(-1, *graph.shape), graph.offsets, strict=True):
        sources, targets = get_edge_slices(offset)
        is_cut = labels[sources] != labels[targets]
        region_of_edge = np.maximum(regions[sources][is_cut], regions[targets][is_cut])
        costs += np.bincount(region_of_edge, weights[sources][is_cut], region_count + 1)
    return costs


def _get_padded_slices(
    mask: np.ndarray, distance: float, spacing: Sequence[float]
) -> tuple[slice, ...]:
    """Return the slices that contain all pixels within `distance` of `mask`."""
    margins = np.ceil(distance / np.array(spacing)).astype(int)
    (bounds,) = ndi.find_objects(mask.view(np.uint8))
    return tuple(
        slice(max(bound.start - margin, 0), bound.stop + margin)
        for bound, margin in zip(bounds, margins, strict=True)
    )


def _crop_graph(graph: GridGraph, window: tuple[slice, ...]) -> GridGraph:
    weights = graph.weights.reshape(-1, *graph.shape)[:, *window]
    return build_grid_graph(weights.copy(), graph.offsets, None)


def _label_free_pixels(
    graph: GridGraph,
    fixed_labels: np.ndarray,
    prior_labels: np.ndarray,
    relative_weights: np.ndarray,
    progress: ProgressCallback,
) -> np.ndarray:
    """Label the pixels where `fixed_labels` is 0, by a random walker with a prior.

    The weight of `prior_labels` at a pixel is `relative_weights` times its mean edge weight.
    """
    is_free = fixed_labels == 0
    is_adjacent = ndi.binary_dilation(is_free) & ~is_free
    candidates = np.unique(np.concatenate([fixed_labels[is_adjacent], prior_labels[is_free]]))
    candidates = candidates[candidates > 0]
    if len(candidates) < 2:
        return np.where(is_free, prior_labels, fixed_labels)
    fixed_indices = np.flatnonzero(~is_free)
    # A fixed pixel whose label is not a candidate has no free neighbor, so any label serves.
    candidate_indices = np.searchsorted(candidates, fixed_labels.ravel()[fixed_indices])
    flat_prior = prior_labels.ravel()
    prior_weights = np.where(flat_prior > 0, relative_weights.ravel(), 0)
    prior_weights = prior_weights * compute_degrees(graph) / len(graph.offsets) / 2
    probabilities = iter_probabilities(
        MultigridHierarchy(graph),
        fixed_indices,
        candidate_indices.clip(max=len(candidates) - 1) + 1,
        prior_weights=prior_weights.astype(np.float32),
        get_prior=lambda label: flat_prior == candidates[label - 1],
        progress=progress,
        label_count=len(candidates),
    )
    best_indices = accumulate_argmax(probabilities).labels.reshape(fixed_labels.shape) - 1
    return np.where(is_free, candidates[best_indices], fixed_labels)
