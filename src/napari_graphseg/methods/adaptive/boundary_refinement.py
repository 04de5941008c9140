"""Move the borders between labels to the pixel, by iterated conditional modes.

A pixel on a border compares its label with each one that touches it, by the labels and colors of
its neighborhood and by the network's probabilities.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.adaptive.coefficients import RefinementCoefficients
from napari_graphseg.methods.adaptive.fragments import find_face_neighbors
from napari_graphseg.methods.adaptive.neighborhood import Neighborhood
from napari_graphseg.methods.adaptive.object_maps import ObjectMaps, sample_label_map

_PIXELS_PER_TASK = 16_000


@dataclass(frozen=True, eq=False)
class BoundaryModel:
    """All that the refinement needs, apart from the pixels. It is the same for every block.

    Attributes
    ----------
    background, network_weights, dilations : (L + 1,) ndarray
        For each label, the probability that it is the background, the weight of `maps`, and its
        advantage over the background.
    membrane : float
        As in `ObjectProblem`.
    iteration_count : int
        How many pixels a border can move.
    """

    coefficients: RefinementCoefficients
    maps: ObjectMaps
    background: np.ndarray
    network_weights: np.ndarray
    dilations: np.ndarray
    membrane: float
    iteration_count: int


def refine_boundaries(
    labels: np.ndarray,
    image: NormalizedImage,
    denoised: np.ndarray,
    seeds: NodeSeeds,
    model: BoundaryModel,
    origin: tuple[int, ...] | None = None,
) -> None:
    """Apply the mask and the `seeds` to flat int32 `labels`, and move their borders, in place.

    `denoised` holds the channels of `image`, and `origin` its position in ``model.maps``.
    """
    if image.mask is not None:
        labels *= image.mask.ravel()
    labels[seeds.indices] = seeds.labels
    neighborhood = Neighborhood(denoised, image.spacing, model.coefficients, model.membrane)
    corner = np.array(origin or (0,) * image.ndim, float)[:, None]

    def choose_labels(start: int, stop: int) -> np.ndarray:
        choices = labels[front[start:stop]]
        rivals = labels[find_face_neighbors(front[start:stop], image.shape)]
        columns, pairs = _list_label_pairs(choices, rivals)
        pixels = front[start:stop][columns]
        positions = np.unravel_index(pixels, image.shape) + corner
        margins = _compare_maps(model, positions, pairs)
        margins += neighborhood.compare_labels(labels, pixels, pairs)
        best_margins = np.zeros(len(choices))
        np.maximum.at(best_margins, columns, margins)
        is_chosen = (margins > 0) & (margins == best_margins[columns])
        choices[columns[is_chosen]] = pairs[0, is_chosen]
        return choices

    is_queued = _flag_borders(labels, image.shape)
    for _ in range(model.iteration_count):
        is_queued[seeds.indices] = False
        front = np.flatnonzero(is_queued)
        if not len(front):
            break
        choices = np.concatenate(parallel_map_ranges(choose_labels, len(front), _PIXELS_PER_TASK))
        is_changed = choices != labels[front]
        labels[front] = choices
        is_queued[front] = is_changed
        is_queued[find_face_neighbors(front[is_changed], image.shape)] = True


def _flag_borders(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Flag the pixels that touch another label, and some on the sides of the image."""
    is_border = np.zeros(len(labels), bool)
    is_different = np.empty_like(is_border)
    for axis in range(len(shape)):
        stride = prod(shape[axis + 1 :])
        np.not_equal(labels[stride:], labels[:-stride], out=is_different[stride:])
        is_border[stride:] |= is_different[stride:]
        is_border[:-stride] |= is_different[stride:]
    return is_border


def _list_label_pairs(labels: np.ndarray, rivals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair N `labels` with their distinct (2D, N) `rivals`: return columns and (rival, label)."""
    is_listed = (rivals != labels) & (rivals > 0) & (labels > 0)
    for side in range(1, len(rivals)):
        is_listed[side] &= (rivals[:side] != rivals[side]).all(axis=0)
    columns, sides = np.divmod(np.flatnonzero(is_listed.T), len(rivals))
    return columns, np.array([rivals[sides, columns], labels[columns]])


def _compare_maps(model: BoundaryModel, positions: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Score ``pairs[0]`` against ``pairs[1]`` at (D, N) `positions`, by the network."""
    probabilities = np.zeros(pairs.size)
    for label in np.flatnonzero(np.bincount(pairs.ravel())).tolist():
        entries = np.flatnonzero(pairs == label)
        label_positions = positions.take(entries, axis=1, mode="wrap")
        probabilities[entries] = sample_label_map(model.maps, label_positions, label)
    rival, own = probabilities.reshape(pairs.shape)
    background_difference = np.subtract(*model.background.take(pairs))
    margins = rival - own + np.maximum(1 - rival - own, 0) * background_difference
    margins *= model.network_weights.take(pairs).max(axis=0)
    return np.asarray(margins - model.dilations.take(pairs).max(axis=0) * background_difference)
