"""A prior that consists of one probability map, or of one map for each label."""

import numpy as np
from skimage import measure

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.filters import apply_gaussian_filter
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.priors.interpretation import scale_probabilities
from napari_graphseg.methods.priors.provider import PriorPrediction, PriorProvider

_MIN_MARGIN = 0.3  # a pixel is undecided unless its two highest probabilities differ by more
_SNAP_SIGMA = 1.0  # pixels; smooths the maps if their borders are snapped
_MIN_TOTAL = 1e-12  # avoids division by zero where all maps are 0


class ProbabilityPrior(PriorProvider):
    """Probability maps as a prior.

    Parameters
    ----------
    values : ndarray
        One foreground map in the image's shape, or K maps along an additional first or last axis.
    image : NormalizedImage
    is_snapped : bool
        Whether the borders will be moved to the image's edges. If not, every pixel that the maps
        clearly assign keeps that assignment.
    """

    def __init__(self, values: np.ndarray, image: NormalizedImage, is_snapped: bool) -> None:
        self._is_snapped = is_snapped
        self._is_single_map = values.shape == image.input_shape
        maps = _stack_maps(values, image.input_shape)
        maps = maps.reshape(-1, *image.shape).astype(np.float32).clip(min=0)
        if is_snapped:
            maps = apply_gaussian_filter(maps, _SNAP_SIGMA, image.spacing)
        self._probabilities = maps / np.maximum(maps.sum(axis=0), _MIN_TOTAL)

    def predict(self, seeds: NodeSeeds) -> PriorPrediction:
        """Return the most probable label of each pixel, or 0 where the margin is small."""
        probabilities = self._probabilities
        map_count = len(probabilities)
        if map_count != seeds.label_count:
            raise InvalidInputError(
                f"prior has probabilities for {map_count} labels, but the seeds have ids up to "
                f"{seeds.ids[-1]}. Use the ids 1 to {map_count}, or paint one id for each map."
            )
        if self._is_single_map and _is_first_label_foreground(probabilities[1], seeds):
            probabilities = probabilities[::-1]
        second_highest, highest = np.partition(probabilities, -2, axis=0)[-2:]
        labels = probabilities.argmax(axis=0) + 1
        is_decided = highest - second_highest > _MIN_MARGIN
        if not self._is_snapped:
            # A component with no decided pixel would otherwise be absorbed by its neighbors.
            components = measure.label(np.where(highest > second_highest, labels, 0))
            has_decided_pixel = np.bincount(components.ravel(), is_decided.ravel()) > 0
            has_decided_pixel[0] = True
            is_decided |= ~has_decided_pixel[components]
        return PriorPrediction(np.where(is_decided, labels, 0))


def _stack_maps(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return `values` as (K, *shape). A single map becomes its complement and itself."""
    if values.shape == shape:
        foreground = scale_probabilities(values)
        return np.stack([1 - foreground, foreground])
    if values.shape[1:] == shape:
        return values
    if values.shape[:-1] == shape:
        return np.moveaxis(values, -1, 0)
    raise InvalidInputError(
        f"The shape of the prior is {values.shape}: expected the image's shape, {shape}, "
        "optionally with a first or last axis for the labels."
    )


def _is_first_label_foreground(foreground: np.ndarray, seeds: NodeSeeds) -> bool:
    """Return whether `foreground` is higher at the seeds of label 1 than at those of label 2."""
    seed_values = foreground.ravel()[seeds.indices]
    first_values = seed_values[seeds.labels == 1]
    second_values = seed_values[seeds.labels == 2]
    if not first_values.size or not second_values.size:
        return False
    return bool(first_values.mean() > second_values.mean())
