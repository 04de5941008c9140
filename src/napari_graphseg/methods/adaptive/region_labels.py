"""Label the region graph: solve for each painted object in its own window, and combine them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from scipy.sparse.csgraph import dijkstra

from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.methods.adaptive.boundary_refinement import BoundaryModel
from napari_graphseg.methods.adaptive.coefficients import load_coefficients
from napari_graphseg.methods.adaptive.image_features import ImageFeatures
from napari_graphseg.methods.adaptive.label_ranking import LabelRanking
from napari_graphseg.methods.adaptive.object_features import POLARITY_GAIN, REFERENCE_RADIUS
from napari_graphseg.methods.adaptive.object_maps import sample_label_map
from napari_graphseg.methods.adaptive.object_problem import (
    ObjectProblem,
    ProblemBuilder,
    RegionSeeds,
)
from napari_graphseg.methods.adaptive.object_solution import (
    ObjectSolution,
    grow_object,
    solve_problem,
)
from napari_graphseg.methods.adaptive.options import MEMBRANE_SIGNS
from napari_graphseg.methods.adaptive.painted_objects import (
    PaintedObjects,
    SeedPoints,
    flag_backgrounds,
    predict_painted_objects,
)
from napari_graphseg.methods.adaptive.prediction_cache import PredictionCache

_NETWORK_PROGRESS = 0.7
_MAX_NETWORK_WEIGHT = 20
_MIN_ITERATION_COUNT = 5
_CONSENSUS_GAIN = 2.5
_MIN_CLAIM_PROBABILITY = 0.3  # a region with no more for any label goes to the nearest one


@dataclass(frozen=True, eq=False)
class RegionDecision:
    """Each region's label, its `margins` over the runner-up, and the `strength` of its borders.

    An unpainted background has the label K + 1, and regions out of every seed's reach have 0.
    """

    labels: np.ndarray
    margins: np.ndarray
    strength: np.ndarray
    boundary_model: BoundaryModel

    @property
    def boundary_type(self) -> str:
        """The value of the option `boundary` that is closest to what was used."""
        membrane = self.boundary_model.membrane
        return min(MEMBRANE_SIGNS, key=lambda name: abs(MEMBRANE_SIGNS[name] - membrane))


class RegionLabeler:
    """Labels the regions of one `image`, and reuses each solution whose inputs have not changed."""

    def __init__(
        self, image: ImageFeatures, predictor: PredictionCache, boundary_type: str | None
    ) -> None:
        self._image = image
        self._predictor = predictor
        self._boundary_type = boundary_type
        self._solutions: dict[bytes, ObjectSolution] = {}

    def create_builder(
        self, seeds: SeedPoints, seed_regions: np.ndarray, progress: ProgressCallback
    ) -> ProblemBuilder:
        """Run the network on the `seeds`, which lie in `seed_regions`."""
        objects = predict_painted_objects(self._predictor, seeds, self._image.spacing, progress)
        if self._boundary_type is None:
            membrane = _estimate_membrane(self._image, objects, seed_regions, seeds.labels)
        else:
            membrane = MEMBRANE_SIGNS[self._boundary_type]
        region_seeds = RegionSeeds.from_pixels(seed_regions, seeds.labels)
        is_fixed = self._boundary_type is not None
        ranking = LabelRanking(self._image.graph.region_count)
        for label in objects.object_labels:
            probability = sample_label_map(objects.maps, self._image.pixel_centroids, label)
            regions = np.flatnonzero(probability > 0)
            ranking.add_label(label, regions, probability[regions])
        return ProblemBuilder(self._image, region_seeds, objects, ranking, membrane, is_fixed)

    def label_regions(
        self, seeds: SeedPoints, seed_regions: np.ndarray, progress: ProgressCallback
    ) -> RegionDecision:
        """Predict the painted objects, and label the regions with their help."""
        report = scale_progress(progress, 0, _NETWORK_PROGRESS)
        builder = self.create_builder(seeds, seed_regions, report)
        report = scale_progress(progress, _NETWORK_PROGRESS, 1)
        used: dict[bytes, ObjectSolution] = {}

        def get_solution(problem: ObjectProblem) -> ObjectSolution:
            key = problem.compute_digest()
            used[key] = self._solutions.get(key) or solve_problem(self._image, problem)
            return used[key]

        solutions = {}
        for label in builder.objects.object_labels:
            report((label - 1) / seeds.label_count)
            solutions[label] = grow_object(builder, label, get_solution)
        self._solutions = used
        return _combine_solutions(builder, solutions)


def _estimate_membrane(
    image: ImageFeatures, objects: PaintedObjects, regions: np.ndarray, labels: np.ndarray
) -> float:
    """Estimate `ObjectProblem.membrane`: objects that fill the image and agree on a polarity."""
    density = 1 - float(objects.background.max())
    if density == 0:
        return 0.0
    values = image.wide_ridge[regions] + density * image.intensity[regions]
    contrasts = ndi.median(values, labels, np.arange(1, labels.max() + 1))
    weights = 1 - objects.background[1 : len(contrasts) + 1]
    polarity = -np.average(np.tanh(POLARITY_GAIN * contrasts), weights=weights)
    # Rounded, so that one more stroke seldom invalidates the other objects' solutions.
    return round(float(np.tanh(_CONSENSUS_GAIN * polarity)) ** 3 * density**2, 1)


def _combine_solutions(
    builder: ProblemBuilder, solutions: dict[int, ObjectSolution]
) -> RegionDecision:
    """Give each region its most probable label. A background gets what the objects leave."""
    graph = builder.image.graph
    ranking = LabelRanking(graph.region_count)
    strength = np.zeros(graph.region_count, np.float32)
    for label, solution in solutions.items():
        ranking.add_label(label, solution.regions, solution.probability)
        strength[solution.regions] = np.maximum(strength[solution.regions], solution.strength)
    if background_label := builder.objects.background_label:
        remainder = 1 - ranking.first - ranking.second
        ranking.add_label(background_label, np.arange(graph.region_count), remainder)
    labels = _reassign_fragments(builder, ranking.labels * (ranking.first > _MIN_CLAIM_PROBABILITY))
    margins = ranking.first - ranking.second
    return RegionDecision(labels, margins, strength, _build_model(builder, solutions))


def _reassign_fragments(builder: ProblemBuilder, labels: np.ndarray) -> np.ndarray:
    """Give the pieces of objects that have no stroke to the labels around them."""
    graph = builder.image.graph
    seeds = builder.seeds
    is_anchor = np.zeros(len(labels), bool)
    is_exempt = flag_backgrounds(builder.objects.background)[labels]
    components = graph.find_components(labels * ~is_exempt)
    is_anchor[components[seeds.regions[labels[seeds.regions] == seeds.labels]]] = True
    labels *= is_anchor[components] | is_exempt
    if labels.all():
        return labels
    labels = np.where(labels > 0, labels, seeds.label_regions(len(labels)))
    lengths = builder.image.build_geodesic_graph(builder.membrane)
    sources = np.flatnonzero((labels > 0) & (builder.image.contact_areas @ (labels == 0) > 0))
    nearest = dijkstra(lengths, indices=sources, return_predecessors=True, min_only=True)[2]
    is_reached = (labels == 0) & (nearest >= 0)
    labels[is_reached] = labels[nearest[is_reached]]
    return labels


def _build_model(builder: ProblemBuilder, solutions: dict[int, ObjectSolution]) -> BoundaryModel:
    """Weigh the network for each label: the smaller an object is, the finer its cells are."""
    graph = builder.image.graph
    coefficients = load_coefficients(graph.ndim).refinement
    objects = builder.objects
    weights, dilations = np.zeros((2, len(objects.background)))
    for label, solution in solutions.items():
        size = solution.radius / REFERENCE_RADIUS[graph.ndim]
        weight = min(coefficients.network * size**-coefficients.size_exponent, _MAX_NETWORK_WEIGHT)
        weights[label] = weight * solution.mask_overlap**coefficients.overlap_exponent
        dilations[label] = coefficients.dilation
        dilations[label] += coefficients.glow_dilation * solution.distinctness * solution.blur
    weights *= 1 - coefficients.membrane_discount * abs(builder.membrane)
    region_width = graph.sizes.mean() ** (1 / graph.ndim)
    iteration_count = max(_MIN_ITERATION_COUNT, round(region_width))
    return BoundaryModel(
        coefficients,
        objects.maps,
        objects.background,
        weights,
        dilations,
        builder.membrane,
        iteration_count,
    )
