"""The network's mask of the object under some strokes, on a grid of cells.

A volume is predicted plane by plane. The painted planes come first. Their masks then serve as the
strokes of the planes that cross them, along the two other axes, and the results are averaged.
"""

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.network.prototypes import FeatureSamples, fit_prototypes
from napari_graphseg.network.runtime import (
    MASK,
    OBJECT_NETWORK,
    Standardization,
    decode_features,
    encode_image,
)

CORE_PROBABILITY = 0.8
"""Cells above this serve as positive strokes for other planes."""
_EXTERIOR_PROBABILITY = 0.05  # and painted planes' cells below this as negative ones
_CORE_MARGIN = 1  # cells
_EXTERIOR_MARGIN = 3
_PLANE_STEP = 2  # the planes in between are interpolated
_MIN_SWEEP_COUNT = 1.5  # so that one sweep alone must be confident


def predict_plane_mask(values: np.ndarray, strokes: np.ndarray, variant: int) -> np.ndarray:
    """Predict the probability that each cell is in the object.

    Parameters
    ----------
    values : (3, M, N) ndarray of float32
    strokes : (2, M, N) ndarray of bool
        The cells under positive strokes, at least one, and those under negative strokes.
    variant : int
        Selects one of four mirror images, so that the errors of several calls average out.
    """
    values = Standardization.from_values(values).apply_to(values)
    if values[:, strokes[0]].mean() < 0:  # so that an inverted image gives the same result
        values = -values
    flipped_axes = tuple(axis for axis in (-1, -2) if variant & -axis)
    strokes = np.flip(strokes, flipped_axes)
    features = encode_image(np.flip(values, flipped_axes), OBJECT_NETWORK)
    has_negative_strokes = bool(strokes[1].any())
    positive = FeatureSamples.from_mask(features, strokes[0])
    negative = FeatureSamples.from_mask(features, strokes[1] | (not has_negative_strokes))
    prototypes = fit_prototypes(positive, negative, has_negative_strokes)
    logits = decode_features(features, prototypes, strokes)[MASK]
    return np.asarray(expit(np.flip(logits, flipped_axes)))


def predict_volume_mask(values: np.ndarray, strokes: np.ndarray, painted_axis: int) -> np.ndarray:
    """Like `predict_plane_mask` for a volume, whose strokes lie in planes across `painted_axis`."""
    painted = _predict_planes(values, strokes, painted_axis, step=1)
    is_painted_plane = _find_planes(strokes[0], painted_axis)
    positive = _extract_core(painted, strokes, painted_axis)
    footprint = _get_plane_footprint(painted_axis, _EXTERIOR_MARGIN)
    is_near = ndi.maximum_filter((painted > _EXTERIOR_PROBABILITY) | positive, footprint)
    section_strokes = np.array([positive, strokes[1] | is_painted_plane & ~is_near])
    crossing_axes = [axis for axis in range(3) if axis != painted_axis]
    sweeps = [_predict_planes(values, section_strokes, axis) for axis in crossing_axes]
    # A sweep says nothing where its planes miss the painted mask.
    sweep_counts = sum(_find_planes(positive, axis) for axis in crossing_axes)
    probability = sum(sweeps) / np.maximum(sweep_counts, _MIN_SWEEP_COUNT)
    return np.where(is_painted_plane, (probability + painted) / 2, probability)


def select_painted_components(mask: np.ndarray, is_painted: np.ndarray) -> np.ndarray:
    """Flag the painted cells, and the cells of `mask` that are connected to them."""
    components, count = ndi.label(mask | is_painted)
    is_selected = np.zeros(count + 1, bool)
    is_selected[components[is_painted]] = True
    return np.asarray(is_selected[components])


def _extract_core(probability: np.ndarray, strokes: np.ndarray, axis: int) -> np.ndarray:
    """Flag the confident interior that touches the strokes, eroded in the planes across `axis`."""
    footprint = _get_plane_footprint(axis, _CORE_MARGIN)
    is_core = ndi.minimum_filter(probability > CORE_PROBABILITY, footprint, mode="nearest")
    return select_painted_components(is_core & ~strokes[1], strokes[0])


def _get_plane_footprint(axis: int, radius: int) -> list[int]:
    return [1 if other == axis else 2 * radius + 1 for other in range(3)]


def _find_planes(mask: np.ndarray, axis: int) -> np.ndarray:
    """Flag the planes across `axis` that `mask` touches, in a shape that broadcasts to it."""
    other_axes = tuple(other for other in range(3) if other != axis)
    return np.asarray(mask.any(axis=other_axes, keepdims=True))


def _predict_planes(
    values: np.ndarray, strokes: np.ndarray, axis: int, step: int = _PLANE_STEP
) -> np.ndarray:
    """Predict every `step`-th plane that has positive strokes, and interpolate the others."""
    probability = np.zeros(strokes.shape[1:], np.float32)
    planes = np.moveaxis(probability, axis, 0)
    has_strokes = np.pad(_find_planes(strokes[0], axis).ravel(), 1)
    is_skipped = has_strokes[:-2] & has_strokes[2:] & (np.arange(len(planes)) % step == 1)

    def predict_plane(index: int) -> None:
        key: tuple[slice | int, ...] = (*[slice(None)] * (axis + 1), index)
        planes[index] = predict_plane_mask(values[key], strokes[key], index // step)

    parallel_map(predict_plane, np.flatnonzero(has_strokes[1:-1] & ~is_skipped).tolist())
    for index in np.flatnonzero(is_skipped):
        planes[index] = (planes[index - 1] + planes[index + 1]) / 2
    return probability
