"""Maps of whole classes, from prototypes that apply to any image or block.

Use one cell size, in physical terms, for the three steps::

    samples = sample_class_features(encoder, points_by_class)     # pool images by `concatenate`
    prototypes = fit_class_prototypes(samples)
    maps = predict_class_maps(other_encoder, prototypes)
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.network.prototypes import FeatureSamples, Prototypes, fit_prototypes
from napari_graphseg.network.runtime import MASK, Features, decode_features
from napari_graphseg.network.tiling import PlaneFunction, PlaneIndex, Tile, TiledEncoder

_MAX_LOGIT = 10.0
_MAX_SAMPLED_TILE_COUNT = 4
_MAX_SAMPLED_PLANE_COUNT = 4


def sample_class_features(
    encoder: TiledEncoder, points_by_class: Sequence[np.ndarray]
) -> list[FeatureSamples]:
    """Sample the features under each class's (N, D) pixels. At least one must be in the box."""
    planes = []
    for tile in encoder.tiles:
        core_points = [points[tile.core.contains(points)] for points in points_by_class]
        if not any(map(len, core_points)):
            continue
        masks = np.array([tile.window.rasterize_points(points) for points in core_points])
        is_painted = np.asarray(masks.any(axis=0))
        plane_counts = {axis: len(np.unique(np.nonzero(is_painted)[axis])) for axis in encoder.axes}
        axis = min(plane_counts, key=plane_counts.__getitem__)
        indices = tile.list_planes(axis, is_painted)
        planes += encoder.map_tile_planes(partial(_sample_plane, masks), tile, indices)
    return [FeatureSamples.concatenate(parts) for parts in zip(*planes, strict=True)]


def sample_image_features(encoder: TiledEncoder) -> FeatureSamples:
    """Sample features all over the image, to stand in for a background that has no strokes."""
    planes = []
    axis = encoder.axes[0]
    for tile in encoder.tiles[:: -(-len(encoder.tiles) // _MAX_SAMPLED_TILE_COUNT)]:
        indices = tile.list_planes(axis)
        step = -(-len(indices) // _MAX_SAMPLED_PLANE_COUNT)
        sample_plane = partial(_sample_plane, np.ones((1, *tile.window.shape), bool))
        planes += encoder.map_tile_planes(sample_plane, tile, indices[step // 2 :: step])
    return FeatureSamples.concatenate([samples for (samples,) in planes])


def _sample_plane(masks: np.ndarray, features: Features, index: PlaneIndex) -> list[FeatureSamples]:
    return [FeatureSamples.from_mask(features, mask[index]) for mask in masks]


def fit_class_prototypes(
    samples_by_class: Sequence[FeatureSamples], image_samples: FeatureSamples | None = None
) -> list[Prototypes]:
    """Fit each class against all the others, or a single class against `image_samples`."""
    if len(samples_by_class) == 1:
        if image_samples is None:
            raise ValueError("image_samples is required when there is only one class.")
        return [fit_prototypes(samples_by_class[0], image_samples, has_negative_strokes=False)]
    prototypes = []
    for samples in samples_by_class:
        others = [other for other in samples_by_class if other is not samples]
        prototypes.append(fit_prototypes(samples, FeatureSamples.concatenate(others)))
    return prototypes


def predict_class_maps(
    encoder: TiledEncoder,
    prototypes_by_class: Sequence[Prototypes],
    points_by_class: Sequence[np.ndarray] | None = None,
    channels: Sequence[int] = (MASK,),
    progress: ProgressCallback = ignore_progress,
) -> np.ndarray:
    """Predict logits for each class at the pixels of ``encoder.box``.

    Parameters
    ----------
    prototypes_by_class : sequence of K dict
    points_by_class : sequence of (N, D) ndarray, optional
        This image's own strokes, if it has any. The first K entries belong to the prototypes;
        any further ones are negative for all of them.
    channels : sequence of int
        Which of `MASK`, `BOUNDARY` and `DEPTH` to return.

    Returns
    -------
    logits : (K, len(channels), ...) ndarray of float32
    """

    def create_decoder(tile: Tile) -> PlaneFunction:
        masks = [tile.window.rasterize_points(points) for points in points_by_class or ()]
        return partial(_decode_plane, prototypes_by_class, masks, list(channels))

    class_count = len(prototypes_by_class)
    logits = encoder.map_planes(create_decoder, class_count * len(channels), progress)
    return logits.reshape(class_count, len(channels), *encoder.box.shape)


def _decode_plane(
    prototypes_by_class: Sequence[Prototypes],
    masks: list[np.ndarray],
    channels: list[int],
    features: Features,
    index: PlaneIndex,
) -> np.ndarray:
    is_painted = np.any([mask[index] for mask in masks], axis=0)
    logits = []
    for number, prototypes in enumerate(prototypes_by_class):
        strokes = None
        if masks:
            strokes = np.array([masks[number][index], is_painted & ~masks[number][index]])
        logits.append(decode_features(features, prototypes, strokes)[channels])
    return np.asarray(np.concatenate(logits).clip(-_MAX_LOGIT, _MAX_LOGIT))
