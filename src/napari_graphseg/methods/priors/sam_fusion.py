"""Fuse the masks of Segment Anything with the labels of the graph method by weighted voting."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.normalization import (
    IntensityRanges,
    estimate_intensity_ranges,
    normalize_channels,
)
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.priors.sam_model import INPUT_SIZE, SamNetwork, load_model
from napari_graphseg.methods.priors.sam_prompts import MaskPrediction, SamImagePredictor

_GRAPH_WEIGHT = 0.1  # the vote of the graph's label, where a mask of confidence 1 has weight 1
_EXCLUSION_STRENGTH = 0.85  # how strongly a confident mask suppresses its label outside itself
_AREA_WEIGHT = 0.6  # the bias toward labels that cover a large fraction of the plane
_MAX_UNTILED_SIZE = 1536  # pixels; in a larger plane, small objects are predicted in tiles
_TILE_STRIDE = INPUT_SIZE // 2
_MAX_SLICE_COUNT = 6  # slices of a volume that are embedded
# SAM is abandoned if the median confidence of the first masks of a plane is too low.
_MIN_TRIAL_MASK_COUNT = 3
_MAX_TRIAL_MASK_COUNT = 10
_MIN_MEDIAN_CONFIDENCE = 0.3


@dataclass(frozen=True, eq=False)
class WindowMask:
    """A label's mask, and the window of the image in which it was predicted."""

    window: BoundingBox
    prediction: MaskPrediction


class SamPrior:
    """Segment Anything on one image. A 2D image is embedded at construction."""

    def __init__(self, image: NormalizedImage, model_name: str) -> None:
        model = load_model(model_name)
        # The mask is ignored, so that committing an object does not invalidate the embedding.
        intensity_ranges = estimate_intensity_ranges(image.raw, None, image.rgb)
        self._get_predictor = cache(partial(_create_predictor, model, image, intensity_ranges))
        if image.ndim == 2:
            self._get_predictor(BoundingBox.from_shape(image.shape)).get_embedding()

    def refine_labels(
        self, labels: np.ndarray, seeds: NodeSeeds, progress: ProgressCallback
    ) -> np.ndarray | None:
        """Refine the graph method's `labels` with one mask for each label of `seeds`.

        Returns
        -------
        ndarray or None
            The refined labels. In a volume they cover only the slices with the most seeds, and
            are 0 elsewhere. None if the masks disagree with the seeds.
        """
        points = np.stack(np.unravel_index(seeds.indices, seeds.shape), axis=1)
        planes = select_seeded_planes(points, seeds.shape)
        refined_labels = np.zeros_like(labels)
        for index, plane in enumerate(planes):
            plane_progress = scale_progress(
                progress, index / len(planes), (index + 1) / len(planes)
            )
            masks = self._predict_masks(plane, labels, points, seeds.labels, plane_progress)
            if masks is None:
                return None
            refined_labels[plane.slices] = fuse_masks(labels[plane.slices], masks, plane)
        return refined_labels

    def _predict_masks(
        self,
        plane: BoundingBox,
        labels: np.ndarray,
        points: np.ndarray,
        point_labels: np.ndarray,
        progress: ProgressCallback,
    ) -> dict[int, WindowMask] | None:
        """Predict a mask for each label with a seed in `plane`, or None if they are poor."""
        object_slices = ndi.find_objects(labels[plane.slices])
        target_labels = np.unique(point_labels[plane.contains(points)]).tolist()
        trial_count = min(_MAX_TRIAL_MASK_COUNT, len(target_labels))
        masks = {}
        for label in target_labels:
            window = select_window(plane, BoundingBox.from_slices(object_slices[label - 1]))
            is_inside = window.contains(points)
            window_points = (points[is_inside] - window.start)[:, _get_plane_axes(window)]
            predictor = self._get_predictor(window)
            prediction = predictor.predict_mask(window_points, point_labels[is_inside], label)
            masks[label] = WindowMask(window, prediction)
            progress(len(masks) / len(target_labels))
            if len(masks) == trial_count >= _MIN_TRIAL_MASK_COUNT:
                confidences = [mask.prediction.confidence for mask in masks.values()]
                if np.median(confidences) < _MIN_MEDIAN_CONFIDENCE:
                    return None
        return masks


def fuse_masks(
    labels: np.ndarray, masks: Mapping[int, WindowMask], plane: BoundingBox
) -> np.ndarray:
    """Return the label with the highest vote at each pixel of `plane`.

    Each mask votes for its label inside itself and against it outside, in proportion to its
    confidence. `labels`, the graph method's result in `plane`, has a small constant vote.
    """
    confidences = np.zeros(labels.max() + 1, np.float32)
    for label, mask in masks.items():
        confidences[label] = mask.prediction.confidence
    area_biases = (_AREA_WEIGHT * np.bincount(labels.ravel()) / labels.size).astype(np.float32)
    outside_weights = _GRAPH_WEIGHT * (1 - _EXCLUSION_STRENGTH * confidences)
    # Pixels that the masks exclude go to a large label with no good mask, usually the background.
    fallback_label = int((outside_weights * area_biases).argmax())
    fallback_score = outside_weights[fallback_label] * area_biases[fallback_label]
    best_scores = (outside_weights * (1 + area_biases))[labels]
    fused_labels = np.where(best_scores < fallback_score, fallback_label, labels)
    np.maximum(best_scores, fallback_score, out=best_scores)

    for label, mask in masks.items():
        confidence = mask.prediction.confidence
        if not confidence:
            continue
        window_slices = mask.window.relative_to(plane).slices
        shape = _get_plane_shape(mask.window)
        mask_slices, probabilities = mask.prediction.compute_probabilities(shape)
        label_view, score_view, fused_view = (
            array[window_slices].reshape(shape)[mask_slices]
            for array in (labels, best_scores, fused_labels)
        )
        graph_scores = _GRAPH_WEIGHT * ((label_view == label) + area_biases[label])
        scores = graph_scores + confidence * probabilities
        scores *= 1 - _EXCLUSION_STRENGTH * confidence * (1 - probabilities)
        fused_view[scores > score_view] = label
        np.maximum(score_view, scores, out=score_view)

    # In a volume, a label whose seeds are on other slices has no mask, and keeps its pixels.
    has_mask = np.zeros(len(confidences), bool)
    has_mask[list(masks)] = True
    return np.where(has_mask[labels], fused_labels, labels)


def select_seeded_planes(points: np.ndarray, shape: tuple[int, ...]) -> list[BoundingBox]:
    """Return a whole 2D image, or the slices of a volume that contain the most seed `points`.

    The slices are taken along the axis on which the smallest fraction of slices has seeds.
    """
    image_box = BoundingBox.from_shape(shape)
    if len(shape) == 2:
        return [image_box]
    seed_counts = [np.bincount(coordinates) for coordinates in points.T]
    seeded_slice_counts = np.array([np.count_nonzero(counts) for counts in seed_counts])
    axis = int(np.argmin(seeded_slice_counts / shape))
    slice_count = min(_MAX_SLICE_COUNT, seeded_slice_counts[axis])
    slice_indices = np.argsort(-seed_counts[axis], kind="stable")[:slice_count]
    return [image_box.with_axis_range(axis, index, index + 1) for index in slice_indices.tolist()]


def select_window(plane: BoundingBox, object_box: BoundingBox) -> BoundingBox:
    """Return the input for one object: `plane`, or a tile if the object is small and it is large.

    `object_box` is relative to `plane`. Tiles lie on a fixed grid, so objects share embeddings.
    """
    if max(plane.shape) <= _MAX_UNTILED_SIZE or max(object_box.shape) > _TILE_STRIDE:
        return plane
    corner = [
        plane_start + max(min(start // _TILE_STRIDE * _TILE_STRIDE, length - INPUT_SIZE), 0)
        for plane_start, start, length in zip(
            plane.start, object_box.start, plane.shape, strict=True
        )
    ]
    return plane & BoundingBox.from_corner(corner, [INPUT_SIZE] * len(corner))


def _create_predictor(
    model: SamNetwork,
    image: NormalizedImage,
    intensity_ranges: IntensityRanges,
    window: BoundingBox,
) -> SamImagePredictor:
    return SamImagePredictor(model, partial(_render_rgb, image, intensity_ranges, window))


def _render_rgb(
    image: NormalizedImage, intensity_ranges: IntensityRanges, window: BoundingBox
) -> np.ndarray:
    """Return a planar `window` of `image` as (height, width, 3) float32 in [0, 1]."""
    raw = image.raw[:, *window.slices]
    raw = raw.reshape(len(raw), *_get_plane_shape(window))
    channels = normalize_channels(raw, intensity_ranges, rgb=False).clip(0, 1)
    if not image.rgb:  # any number of channels is averaged or repeated to give three
        first_indices = np.arange(3) % len(channels)
        channels = np.stack([channels[first::3].mean(axis=0) for first in first_indices])
    return np.ascontiguousarray(np.moveaxis(channels, 0, -1))


def _get_plane_axes(plane: BoundingBox) -> list[int]:
    """Return the two axes that `plane` extends along."""
    return [axis for axis, length in enumerate(plane.shape) if plane.ndim == 2 or length > 1]


def _get_plane_shape(plane: BoundingBox) -> tuple[int, ...]:
    return tuple(plane.shape[axis] for axis in _get_plane_axes(plane))
