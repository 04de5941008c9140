"""The network's maps of all objects that look like the examples, corrected by the strokes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.special import expit

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.graph.filters import apply_gaussian_filter
from napari_graphseg.methods.adaptive.class_labels import UNPAINTED_BACKGROUND_BIAS
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.methods.examples.collection import Guidance
from napari_graphseg.network.prototypes import Prototypes
from napari_graphseg.network.runtime import BOUNDARY, DEPTH, MASK, Features, decode_features
from napari_graphseg.network.tiling import PlaneFunction, PlaneIndex, Tile, TiledEncoder

_SIGMA_PER_THICKNESS = 0.05
# Few examples show little of the objects' variety, so the threshold rises with their number.
_FOREGROUND_THRESHOLDS = {3: 0.25, 8: 0.35}
_MIN_FOUND_FRACTION = 0.5  # of a stroke: if less is foreground, its object was missed
_IMPOSED_PROBABILITY = 0.9
_EXAMPLE_HEIGHT = 0.5  # is added at the center of each example, so that it has a peak
_EPSILON = np.float32(1e-6)


@dataclass(frozen=True, eq=False)
class InstanceMaps:
    """Maps of the pixels in `box`.

    Attributes
    ----------
    probabilities : (K, ...) ndarray of float32
        That a pixel is in an object of each class.
    height : ndarray of float32
        Has a peak in the middle of each object, and valleys between objects.
    is_foreground : ndarray of bool
        Whether a pixel may be part of an object.
    """

    box: BoundingBox
    probabilities: np.ndarray
    height: np.ndarray
    is_foreground: np.ndarray


@dataclass(frozen=True, eq=False)
class InstancePredictor:
    """Holds the `prototypes` of each of `class_ids`, for each scale of the `guidance`."""

    guidance: Guidance
    class_ids: list[int]
    prototypes: list[list[Prototypes]]

    @classmethod
    def from_guidance(cls, guidance: Guidance) -> Self:
        """Fit the prototypes to the examples."""
        examples = guidance.examples
        class_ids = [label_id for label_id in examples.label_ids if label_id != BACKGROUND_ID]
        prototypes = [
            [examples.fit_prototypes(each, size, guidance.has_background) for each in class_ids]
            for size in guidance.cell_sizes
        ]
        return cls(guidance, class_ids, prototypes)

    @property
    def sigma(self) -> float:
        """The standard deviation with which the height is smoothed, in pixels."""
        return _SIGMA_PER_THICKNESS * self.guidance.examples.thickness

    @property
    def threshold(self) -> float:
        """The probability above which a pixel may be part of an object."""
        counts, thresholds = zip(*_FOREGROUND_THRESHOLDS.items(), strict=True)
        return float(np.interp(len(self.guidance.examples.sizes), counts, thresholds))

    def predict_maps(
        self,
        encoders: Sequence[TiledEncoder],
        box: BoundingBox,
        spacing: tuple[float, ...],
        progress: ProgressCallback,
    ) -> InstanceMaps:
        """Predict `box`, which is within the box of the `encoders`, one for each scale."""
        outer = encoders[0].box
        bias = 0.0 if self.guidance.has_background else UNPAINTED_BACKGROUND_BIAS
        total = np.zeros((len(self.class_ids) + 1, *outer.shape), np.float32)
        for index, (encoder, prototypes) in enumerate(zip(encoders, self.prototypes, strict=True)):
            report = scale_progress(progress, index / len(encoders), (index + 1) / len(encoders))
            total += encoder.map_planes(
                partial(_create_decoder, prototypes, bias), len(total), report
            )
        total /= len(encoders)
        core = box.relative_to(outer).slices
        height = apply_gaussian_filter(total[-1:], self.sigma, spacing)[0][core]
        probabilities = total[:-1, *core]
        is_foreground = probabilities.sum(axis=0) > self.threshold
        maps = InstanceMaps(box, probabilities, np.ascontiguousarray(height), is_foreground)
        self._impose_strokes(maps)
        return maps

    def _impose_strokes(self, maps: InstanceMaps) -> None:
        """Give each painted object a body and a peak, and clear the background strokes."""
        for example in self.guidance.objects:
            is_inside = maps.box.contains(example.pixels)
            if not is_inside.any():
                continue
            index = tuple((example.pixels[is_inside] - maps.box.start).T)
            maps.height[index] += _EXAMPLE_HEIGHT * example.depths[is_inside]
            # A block that has no part of the stroke judges by its part of the object.
            points = _select_points(example.stroke.points, maps.box)
            if maps.is_foreground[points if len(points[0]) else index].mean() < _MIN_FOUND_FRACTION:
                class_index = self.class_ids.index(example.stroke.label_id)
                maps.probabilities[class_index, *index] = _IMPOSED_PROBABILITY
                maps.is_foreground[index] = True
        for stroke in self.guidance.strokes:
            points = _select_points(stroke.points, maps.box)
            maps.is_foreground[points] = stroke.label_id != BACKGROUND_ID


def _select_points(points: np.ndarray, box: BoundingBox) -> tuple[np.ndarray, ...]:
    """Index those of the (N, D) `points` that are in `box`, in an array that covers it."""
    return tuple((points[box.contains(points)] - box.start).T)


def _create_decoder(prototypes: Sequence[Prototypes], bias: float, _: Tile) -> PlaneFunction:
    """Return the function of a tile's planes, which is the same for every tile."""
    return partial(_decode_plane, prototypes, bias)


def _decode_plane(
    prototypes_by_class: Sequence[Prototypes], bias: float, features: Features, _: PlaneIndex
) -> np.ndarray:
    """Compute the probability of each class, followed by the height."""
    outputs = np.array([decode_features(features, each, None) for each in prototypes_by_class])
    outputs[:, MASK] += bias
    expit(outputs, out=outputs)
    probabilities = outputs[:, MASK]
    heights = outputs[:, DEPTH] * (1 - outputs[:, BOUNDARY])
    weights = probabilities + _EPSILON
    height = (weights * heights).sum(axis=0) / weights.sum(axis=0)
    return np.concatenate([probabilities, height[None]])
