"""The mask of a painted object, predicted in windows that follow its size.

The network's accuracy depends on the scale at which it sees an object. Each object is therefore
predicted in windows of increasing size, and the predictions are averaged by their quality.
"""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage as ndi
from scipy.special import softmax

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.network.object_masks import (
    CORE_PROBABILITY,
    predict_plane_mask,
    predict_volume_mask,
    select_painted_components,
)
from napari_graphseg.network.runtime import MAX_CONSTANT_RANGE, STRIDE
from napari_graphseg.network.sources import ImageSource, PlaneSource
from napari_graphseg.network.windows import Window

MIN_STROKE_SIZE = 16
"""Shorter strokes are treated as if they were this many pixels long."""
MIN_CELL_SIZE = 0.4
"""In pixels: the strongest magnification at which the network sees an image."""
_MIN_VOLUME_STROKE_SIZE = 10
# For each number of dimensions: the cells in a window, and the sides of the first windows over that
# of the strokes (in 3D, of the painted plane's mask).
_CELL_COUNT = {2: 128**2, 3: 60**3}
_SIDE_RATIOS = {2: (3.5, 7.5, 24.0), 3: (2.5,)}
_WINDOW_GROWTH = 1.9  # of each further window, while the object is truncated
# The logarithm of a window's weight is a linear function of these four properties.
_CONFIDENCE_GAIN = 12
_TRUNCATION_PENALTY = 1.5
_LEVEL_PENALTY = 0.7
_SIZE_PENALTY = 0.35  # on the square of the log ratio of the mask's width to `_BEST_MASK_WIDTH`
_BEST_MASK_WIDTH = 27  # cells
_NEGLIGIBLE_LEVEL = 2  # out of 255
_MIN_IMAGE_WIDTH = 3  # pixels
_MAX_SQUEEZE = 0.3  # in strides: an axis that exceeds a multiple by less is compressed to it

_MaskFunction = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class WindowPrediction:
    """The network's output for one object in one `window`.

    Attributes
    ----------
    probability : ndarray of uint8
        That each cell is in the object, out of 255.
    confidence : float
        The IoU that the mask would have if its probabilities were right.
    is_truncated : bool
        Whether the mask reaches a side of the window that is not a side of the image.
    """

    window: Window
    probability: np.ndarray
    confidence: float
    is_truncated: bool

    @cached_property
    def support(self) -> BoundingBox:
        """The box of the cells whose probability is not negligible."""
        return _find_box(self.probability > _NEGLIGIBLE_LEVEL)

    @cached_property
    def mask_corners(self) -> np.ndarray:
        """The pixel coordinates of the first and last corner of the mask's box, if it has one."""
        cells = _find_box(self.probability > 255 / 2)
        corners = np.array([cells.start, cells.stop])[: 2 * bool(cells.size)]
        return np.asarray(self.window.box.start + self.window.step * corners)


@dataclass(frozen=True, eq=False)
class ObjectPrediction:
    """The `predictions` of one object at several scales, with `weights` that sum to 1."""

    predictions: list[WindowPrediction]
    weights: np.ndarray

    @property
    def confidence(self) -> float:
        """The weighted mean of the windows' confidence."""
        return float(self.weights @ [prediction.confidence for prediction in self.predictions])

    def select_coarsest(self) -> "ObjectPrediction":
        """Return the prediction of the largest window alone."""
        return ObjectPrediction(self.predictions[-1:], np.ones(1))

    def find_extent(self, stroke_box: BoundingBox) -> BoundingBox:
        """Find the box that contains `stroke_box` and the masks of all windows."""
        corners = np.array([stroke_box.start, np.subtract(stroke_box.stop, 1)])
        masks = (prediction.mask_corners for prediction in self.predictions)
        return BoundingBox.from_points(np.vstack([corners, *masks]))

    def find_pixels(self, threshold: float = 0.5) -> np.ndarray:
        """List the (N, D) pixels whose mean probability exceeds `threshold`."""
        windows = [prediction.window for prediction in self.predictions]
        start = np.min([window.box.start for window in windows], axis=0)
        total = np.zeros(
            np.max([window.box.stop for window in windows], axis=0) - start, np.float32
        )
        for prediction, weight in zip(self.predictions, self.weights, strict=True):
            window = prediction.window
            cells = prediction.probability[None] * np.float32(weight / 255)
            box = tuple(map(slice, window.box.start - start, window.box.stop - start))
            total[box] += window.resample_to_pixels(cells)[0]
        return np.asarray(np.argwhere(total > threshold) + start)


class ObjectPredictor:
    """Predicts objects in one image, and reuses each window whose strokes have not changed.

    `min_cell_size` keeps the network from magnifying a noisy `source`.
    """

    def __init__(self, source: ImageSource, min_cell_size: float = MIN_CELL_SIZE) -> None:
        self._source = source
        self._min_cell_size = min_cell_size
        self._cache: dict[Hashable, WindowPrediction] = {}
        self._used_keys: set[Hashable] = set()

    def predict_object(self, positive: np.ndarray, negative: np.ndarray) -> ObjectPrediction:
        """Predict the object under the (N, D) `positive` pixels, which excludes `negative` ones."""
        source = self._source
        if len(source.shape) == 2:
            return self._predict_scales(source, predict_plane_mask, positive, negative, positive)
        # The mask in the most painted plane sets the scale of the volume's windows.
        plane_counts = [len(np.unique(coordinates)) for coordinates in positive.T]
        axis = min(range(3), key=lambda axis: (plane_counts[axis], -source.spacing[axis]))
        plane = PlaneSource(source, axis, int(np.bincount(positive[:, axis]).argmax()))
        plane_positive = plane.select_points(positive)
        section = self._predict_scales(
            plane, predict_plane_mask, plane_positive, plane.select_points(negative), plane_positive
        )
        return self._predict_scales(
            source,
            lambda values, strokes, _: predict_volume_mask(values, strokes, axis),
            np.vstack([positive, plane.lift_points(section.find_pixels(CORE_PROBABILITY))]),
            negative,
            extent=np.vstack([positive, plane.lift_points(section.find_pixels())]),
        )

    def evict_unused(self) -> None:
        """Drop the cached windows that were not requested since the previous call."""
        self._cache = {key: self._cache[key] for key in self._used_keys & self._cache.keys()}
        self._used_keys = set()

    def _predict_scales(
        self,
        source: ImageSource,
        predict_mask: _MaskFunction,
        positive: np.ndarray,
        negative: np.ndarray,
        extent: np.ndarray,
    ) -> ObjectPrediction:
        """Predict ever larger windows around the pixels `extent`, until one holds the object."""
        box = BoundingBox.from_points(extent)
        min_size = MIN_STROKE_SIZE if len(self._source.shape) == 2 else _MIN_VOLUME_STROKE_SIZE
        size = max(np.multiply(box.shape, source.spacing).max(), min_size)
        plane_key = (source.axis, source.index) if isinstance(source, PlaneSource) else None
        ratios = _SIDE_RATIOS[box.ndim]
        windows: list[Window] = []

        def add_window(level: int) -> list[tuple[Window, int]]:
            index = min(level, len(ratios) - 1)
            margin = size * (ratios[index] * _WINDOW_GROWTH ** (level - index) - 1) / 2
            windows.append(_fit_window(source, box, margin, self._min_cell_size))
            return [] if windows[-1] in windows[:-1] else [(windows[-1], level)]

        def predict_window(job: tuple[Window, int]) -> WindowPrediction:
            window, level = job
            strokes = np.array([window.rasterize_points(points) for points in (positive, negative)])
            strokes[1] &= ~strokes[0]
            key = plane_key, window, level, hashlib.sha256(np.packbits(strokes).tobytes()).digest()
            self._used_keys.add(key)
            if key not in self._cache:
                self._cache[key] = _predict_window(source, window, predict_mask, strokes, level)
            return self._cache[key]

        jobs = [job for level in range(len(ratios)) for job in add_window(level)]
        predictions = parallel_map(predict_window, jobs)
        while predictions[-1].is_truncated:
            predictions += map(predict_window, add_window(len(windows)))
        scores = [_score_window(part, level) for level, part in enumerate(predictions)]
        return ObjectPrediction(predictions, softmax(scores))


def _find_box(mask: np.ndarray) -> BoundingBox:
    boxes = ndi.find_objects(mask.view(np.uint8))
    return BoundingBox.from_slices(boxes[0]) if boxes else BoundingBox.from_shape([0] * mask.ndim)


def _score_window(prediction: WindowPrediction, level: int) -> float:
    """Score how likely a window is to show the object at the right scale."""
    probability = prediction.probability
    width = (np.count_nonzero(probability > 255 / 2) + 1) ** (1 / probability.ndim)
    score = _CONFIDENCE_GAIN * prediction.confidence - _TRUNCATION_PENALTY * prediction.is_truncated
    score -= _LEVEL_PENALTY * level + _SIZE_PENALTY * np.log(width / _BEST_MASK_WIDTH) ** 2
    return float(score)


def _fit_window(
    source: ImageSource, box: BoundingBox, margin: float, min_cell_size: float
) -> Window:
    """Fit a window of about `_CELL_COUNT` cells around `box` and `margin`."""
    shape = np.array(source.shape)
    spacing = np.array(source.spacing)
    start = np.maximum(box.start - margin / spacing, 0)
    stop = np.minimum(box.stop + margin / spacing, shape)
    lengths = (stop - start) * spacing
    cell_size = max((lengths.prod() / _CELL_COUNT[box.ndim]) ** (1 / box.ndim), min_cell_size)
    # The network pads its input to a multiple of the stride, so fill that with pixels.
    tile_size = cell_size * STRIDE
    tile_counts = np.maximum(np.ceil(lengths / tile_size - _MAX_SQUEEZE), 1)
    lengths = np.maximum(lengths, tile_counts * tile_size)
    sides = np.minimum(np.ceil(lengths / spacing), shape).astype(int)
    start = np.clip((np.add(box.start, box.stop) - sides) // 2, 0, shape - sides)
    cell_counts = np.clip(np.rint(sides * spacing / cell_size), 1, tile_counts * STRIDE)
    window_box = BoundingBox.from_corner(start.tolist(), sides.tolist())
    return Window(window_box, tuple(cell_counts.astype(int).tolist()))


def _predict_window(
    source: ImageSource,
    window: Window,
    predict_mask: _MaskFunction,
    strokes: np.ndarray,
    level: int,
) -> WindowPrediction:
    """Run the network, unless the window shows no shapes. Then all of it may be the object."""
    values = source.read_window(window)
    contrast = np.ptp(values.reshape(len(values), -1), axis=1).max()
    if contrast > MAX_CONSTANT_RANGE and sorted(source.shape)[-2] >= _MIN_IMAGE_WIDTH:
        return _assess_mask(predict_mask(values, strokes, level), strokes[0], window, source.shape)
    prediction = _assess_mask(np.ones(window.shape), strokes[0], window, source.shape)
    return replace(prediction, confidence=0.0)


def _assess_mask(
    probability: np.ndarray, is_painted: np.ndarray, window: Window, image_shape: tuple[int, ...]
) -> WindowPrediction:
    """Keep the parts of a mask that touch the strokes, and estimate their quality."""
    is_inside = probability > 0.5
    mask = select_painted_components(is_inside, is_painted)
    confidence = probability[mask].sum() / (mask.sum() + probability[~mask].sum())
    is_truncated = any(
        (window.box.start[axis] > 0 and mask.take(0, axis).any())
        or (window.box.stop[axis] < length and mask.take(-1, axis).any())
        for axis, length in enumerate(image_shape)
    )
    probability = np.where(is_inside & ~mask, 1 - probability, probability)
    levels = np.rint(255 * probability).astype(np.uint8)
    return WindowPrediction(window, levels, float(confidence), is_truncated)
