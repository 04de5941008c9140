"""Label every pixel with the painted class that it looks like, for `lookalikes`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.adaptive.boundary_refinement import BoundaryModel, refine_boundaries
from napari_graphseg.methods.adaptive.coefficients import load_coefficients
from napari_graphseg.methods.adaptive.object_maps import pack_dense_maps
from napari_graphseg.methods.adaptive.options import EDGES, MEMBRANE_SIGNS
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.network.classes import (
    fit_class_prototypes,
    predict_class_maps,
    sample_class_features,
    sample_image_features,
)
from napari_graphseg.network.prototypes import Prototypes
from napari_graphseg.network.tiling import TiledEncoder
from napari_graphseg.solvers.argmax import ArgmaxAccumulator

CELL_SIZES = {2: (1.0, 2.0), 3: (2.0,)}
"""The scales, in pixels, whose predictions are averaged."""
_BACKGROUND_WEIGHT = 0.7
# Without a background stroke, the whole image is the negative example, although it has objects too.
UNPAINTED_BACKGROUND_BIAS = 1.0
_ITERATION_COUNT = 3
_NETWORK_PROGRESS = 0.95


@dataclass(frozen=True, eq=False)
class ClassModel:
    """The `prototypes` of each class at each of `CELL_SIZES`, and the `points` that they sum up.

    Attributes
    ----------
    foreground_bias : float
        Is added to the logits of the classes, except for a painted background.
    background_weight : float or None
        None unless the first class is a painted background. Then it is the weight of its own
        prediction, against what the other classes leave. 0 saves a pass of the decoder.
    """

    prototypes: list[list[Prototypes]]
    points: list[np.ndarray]
    has_unpainted_background: bool
    foreground_bias: float
    background_weight: float | None
    membrane: float = 0.0


def fit_class_model(
    encoders: Sequence[TiledEncoder], seeds: SeedPoints, boundary_type: str | None
) -> ClassModel:
    """Summarize the strokes, given an encoder of the whole image for each of `CELL_SIZES`."""
    points = [seeds.select_points(label) for label in range(1, seeds.label_count + 1)]
    prototypes = []
    for encoder in encoders:
        image_samples = sample_image_features(encoder) if len(points) == 1 else None
        prototypes.append(
            fit_class_prototypes(sample_class_features(encoder, points), image_samples)
        )
    membrane = MEMBRANE_SIGNS[boundary_type or EDGES]
    if seeds.has_unpainted_background:
        bias = UNPAINTED_BACKGROUND_BIAS * (len(points) == 1)
        return ClassModel(prototypes, points, True, bias, None, membrane)
    weight = None
    if seeds.ids[1] == BACKGROUND_ID:
        weight = 0 if len(points) == 2 else _BACKGROUND_WEIGHT  # of two, it is the complement
    return ClassModel(prototypes, points, False, 0.0, weight, membrane)


def label_classes(
    encoders: Sequence[TiledEncoder],
    model: ClassModel,
    image: NormalizedImage,
    denoised: np.ndarray,
    seeds: NodeSeeds,
    progress: ProgressCallback,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat labels and confidence of `image`, which is the box of the `encoders`.

    An unpainted background gets the label K + 1.
    """
    first = int(model.background_weight == 0)
    points = [*model.points[first:], *model.points[:first]]
    logits = np.zeros((len(points), *image.shape), np.float32)
    for number, (encoder, prototypes) in enumerate(zip(encoders, model.prototypes, strict=True)):
        start, stop = _NETWORK_PROGRESS * np.array([number, number + 1]) / len(encoders)
        report = scale_progress(progress, start, stop)
        maps = predict_class_maps(encoder, prototypes[first:], points, progress=report)
        logits[first:] += maps[:, 0]
    logits /= len(encoders)
    if (weight := model.background_weight) is None:
        logits += model.foreground_bias
    else:
        logits[1:] += model.foreground_bias
        logits[0] = weight * logits[0] - (1 - weight) * logits[1:].max(axis=0)
    probabilities = expit(logits, out=logits)
    if model.has_unpainted_background:
        probabilities = np.vstack([probabilities, 1 - probabilities.max(axis=0, keepdims=True)])
    probabilities /= probabilities.sum(axis=0)
    winners = ArgmaxAccumulator(image.size)
    for label, probability in enumerate(probabilities, 1):
        winners.add_scores(label, probability.reshape(-1))
    coefficients = load_coefficients(image.ndim).class_refinement
    boundary_model = BoundaryModel(
        coefficients,
        pack_dense_maps(probabilities),
        background=np.zeros(len(probabilities) + 1),
        network_weights=np.full(len(probabilities) + 1, coefficients.network),
        dilations=np.zeros(len(probabilities) + 1),
        membrane=model.membrane,
        iteration_count=_ITERATION_COUNT,
    )
    refine_boundaries(winners.labels, image, denoised, seeds, boundary_model)
    return winners.labels, winners.compute_margin()
