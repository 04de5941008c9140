"""The network's object probabilities, cropped, and their values at any position."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.network.objects import ObjectPrediction

_MIN_WEIGHT = 0.02  # a window with less is left out


class WindowMap(NamedTuple):
    """Probability `levels` out of 255, between the (D, 1) pixel coordinates `start` and `stop`.

    `step` is the size of a cell in pixels.
    """

    levels: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    step: np.ndarray | float
    weight: float


ObjectMaps = list[list[list[WindowMap]]]
"""For each label from 0, for each of its objects, the windows at several scales."""


def pack_object_maps(objects_by_label: Sequence[Sequence[ObjectPrediction]]) -> ObjectMaps:
    """Crop the predictions of labels 1..K."""
    return [list(map(_crop_windows, objects)) for objects in [[], *objects_by_label]]


def pack_dense_maps(probabilities: np.ndarray) -> ObjectMaps:
    """Pack the (K, ...) probabilities of labels 1..K at every pixel."""
    stop = np.array(probabilities.shape[1:])[:, None] - 0.5
    levels = (np.rint(255 * probability).astype(np.uint8) for probability in probabilities)
    return [[], *([[WindowMap(each, np.full_like(stop, -0.5), stop, 1, 1)]] for each in levels)]


def sample_label_map(maps: ObjectMaps, positions: np.ndarray, label: int) -> np.ndarray:
    """Interpolate `label` at (D, N) pixel coordinates: a mean by scale, and a maximum by object."""
    probabilities = np.zeros(positions.shape[1], np.float32)
    for windows in maps[label]:
        totals = np.zeros_like(probabilities)
        for levels, start, stop, step, weight in windows:
            inside = np.flatnonzero(((positions >= start) & (positions <= stop)).all(axis=0))
            cells = (positions.take(inside, axis=1) - start) / step - 0.5
            values = ndi.map_coordinates(levels, cells, np.float32, order=1, mode="nearest")
            totals[inside] += values * np.float32(weight / 255)
        np.maximum(probabilities, totals, out=probabilities)
    return probabilities


def _crop_windows(prediction: ObjectPrediction) -> list[WindowMap]:
    windows = []
    for part, weight in zip(prediction.predictions, prediction.weights, strict=True):
        if weight >= _MIN_WEIGHT and part.support.size:
            step = part.window.step
            cells = np.array([part.support.start, part.support.stop])
            start, stop = (part.window.box.start + step * cells - 0.5)[..., None]
            levels = part.probability[part.support.slices]
            windows.append(WindowMap(levels, start, stop, step[:, None], weight))
    return windows
