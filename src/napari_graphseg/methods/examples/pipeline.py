"""Segmentation from examples, for an image in memory."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.result import FoundObjects, KnownObjects, Result
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.adaptive.class_labels import ClassModel, label_classes
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.adaptive.preprocessing import Preprocessing
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.methods.examples.agglomeration import Grouping, group_basins
from napari_graphseg.methods.examples.basin_graph import build_basin_graph
from napari_graphseg.methods.examples.collection import ExampleCollector, Guidance
from napari_graphseg.methods.examples.example_set import ExampleSet
from napari_graphseg.methods.examples.instance_maps import InstancePredictor
from napari_graphseg.methods.examples.object_ids import assign_object_ids
from napari_graphseg.methods.examples.options import ExampleOptions
from napari_graphseg.network.channels import fit_channel_projection, sample_lines
from napari_graphseg.network.sources import ArraySource
from napari_graphseg.network.tiling import TiledEncoder

_FEATURE_CACHE_BYTES_PER_PIXEL = 130  # enough for all features of a 2D image magnified twice
_MAX_FEATURE_CACHE_BYTES = 1 << 30
# Strokes show less of the objects' variety than of the background's, so on another 2D image the
# background would take too much. This logit was selected on the transfer benchmark.
_FOREGROUND_BIAS = {2: 0.9, 3: -0.2}
# The fractions of the time after the examples are measured, and after the maps are predicted.
_EXAMPLES_MEASURED = 0.2
_MAPS_PREDICTED = 0.95


class _ExampleSegmenter:
    """Holds the examples and the network's features of one `image`."""

    def __init__(self, image: NormalizedImage, options: ExampleOptions) -> None:
        self._image = image
        self._options = options
        self._collector = create_collector(image, options.example_set)
        self._encoders: dict[tuple[float, ...], list[TiledEncoder]] = {}

    def _get_encoders(self, cell_sizes: tuple[float, ...]) -> list[TiledEncoder]:
        if cell_sizes not in self._encoders:
            source = self._collector.source
            standardization = self._collector.standardization
            cache_bytes = _FEATURE_CACHE_BYTES_PER_PIXEL * self._image.size
            shares = np.array(cell_sizes) ** -self._image.ndim
            budgets = min(cache_bytes, _MAX_FEATURE_CACHE_BYTES) * shares / shares.sum()
            encoders = [
                TiledEncoder(source, standardization, size, cache_bytes=int(budget))
                for size, budget in zip(cell_sizes, budgets, strict=True)
            ]
            self._encoders = {cell_sizes: encoders}
        return self._encoders[cell_sizes]


class InstanceSegmenter(_ExampleSegmenter):
    """Finds every object that looks like the examples. An object keeps its id between calls."""

    _previous_labels: np.ndarray | None = None
    _max_id = 0

    def __call__(self, seeds: NodeSeeds, progress: ProgressCallback) -> Result:
        """Return the finished result, with the objects' ids and the shape of the input."""
        image = self._image
        known = validate_known_objects(seeds.known, image)
        guidance = self._collector.collect_objects(
            SeedPoints.from_seeds(seeds), known, scale_progress(progress, 0, _EXAMPLES_MEASURED)
        )
        predictor = InstancePredictor.from_guidance(guidance)
        encoders = self._get_encoders(guidance.cell_sizes)
        report = scale_progress(progress, _EXAMPLES_MEASURED, _MAPS_PREDICTED)
        box = BoundingBox.from_shape(image.shape)
        maps = predictor.predict_maps(encoders, box, image.spacing, report)
        if image.mask is not None:
            maps.is_foreground[~image.mask] = False
        if known.committed is not None:
            maps.is_foreground[known.committed != 0] = False
        graph, basins = build_basin_graph(maps, image.shape, guidance.strokes)
        grouping = group_basins(graph, predictor, image.spacing, self._options)
        ids = self._assign_ids(grouping, known)
        self._previous_labels = np.insert(ids, 0, 0)[grouping.object_of_basin][basins]
        labels = self._previous_labels.reshape(image.input_shape)
        probabilities = maps.probabilities
        diagnostics = self._collector.diagnostics
        return Result(
            labels.copy(),
            lambda: compute_confidence(probabilities, labels),
            describe_examples(guidance, diagnostics),
            {"boundaries": lambda: encoders[0].predict_edges().reshape(image.input_shape)},
            diagnostics=diagnostics,
            objects=list_objects(grouping, ids, image.input_shape),
        )

    def _assign_ids(self, grouping: Grouping, known: KnownObjects) -> np.ndarray:
        previous = self._previous_labels if known.previous is None else known.previous
        previous_ids = np.zeros(len(grouping.peak_indices), np.int32)
        if previous is not None:
            self._max_id = max(self._max_id, int(previous.max()))
            previous_ids = previous.ravel()[grouping.peak_indices]
        committed = np.zeros(0) if known.committed is None else known.committed
        committed_ids = np.unique(committed[committed != 0])
        ids = assign_object_ids(previous_ids, grouping.pixel_counts, committed_ids, self._max_id)
        self._max_id = int(ids.max(initial=self._max_id))
        return ids


class ModelClassSegmenter(_ExampleSegmenter):
    """Labels every pixel with the class of a model that it looks like."""

    def __call__(self, seeds: NodeSeeds, progress: ProgressCallback) -> Result:
        """Label the pixels, from the model's examples and any `seeds`."""
        image = self._image
        seed_points = SeedPoints.from_seeds(seeds)
        guidance = self._collector.collect_classes(seed_points)
        preprocessing = Preprocessing.from_lines(
            sample_lines(image.values, image.spacing), image.rgb, None
        )
        labels, confidence = label_classes(
            self._get_encoders(guidance.cell_sizes),
            fit_example_classes(guidance, seed_points),
            image,
            preprocessing.denoise_channels(image.values, image.spacing),
            seeds,
            progress,
        )
        labels *= labels <= seeds.label_count
        diagnostics = self._collector.diagnostics
        return Result(
            labels, lambda: confidence, describe_novelty(diagnostics), diagnostics=diagnostics
        )


def prepare(
    image: NormalizedImage, options: ExampleOptions
) -> InstanceSegmenter | ModelClassSegmenter:
    """Do the work that does not depend on the seeds."""
    return (InstanceSegmenter if options.instances else ModelClassSegmenter)(image, options)


def create_collector(image: NormalizedImage, examples: ExampleSet | None) -> ExampleCollector:
    """Create the collector of an image in memory, which continues from a model's `examples`."""
    if examples is None:
        lines = sample_lines(image.values, image.spacing)
        examples = ExampleSet(fit_channel_projection(lines, image.rgb))
    return ExampleCollector(ArraySource(image.values, image.spacing, examples.projection), examples)


def validate_known_objects(known: KnownObjects | None, image: NormalizedImage) -> KnownObjects:
    """Return `known` with its arrays in memory and in the shape of `image`."""
    known = known or KnownObjects()
    if known.committed is not None:
        known = replace(known, committed=image.validate_shape(known.committed, "committed labels"))
    if known.previous is not None:
        known = replace(known, previous=image.validate_shape(known.previous, "previous labels"))
    return known


def fit_example_classes(guidance: Guidance, seeds: SeedPoints) -> ClassModel:
    """Summarize the examples in the form in which `lookalikes` summarizes strokes."""
    examples = guidance.examples
    label_ids = examples.label_ids
    prototypes = [
        [examples.fit_prototypes(each, size, guidance.has_background) for each in label_ids]
        for size in guidance.cell_sizes
    ]
    point_ids = seeds.ids[seeds.labels]
    points = [seeds.points[point_ids == label_id] for label_id in label_ids]
    has_background_label = guidance.has_background and label_ids[0] == BACKGROUND_ID
    bias = _FOREGROUND_BIAS[seeds.points.shape[1]]
    is_unpainted = not guidance.has_background
    return ClassModel(prototypes, points, is_unpainted, bias, 0.0 if has_background_label else None)


def compute_confidence(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Compute the probability that each object pixel is not background. The others get 0."""
    return np.asarray(probabilities.sum(axis=0).reshape(labels.shape).clip(0, 1) * (labels > 0))


def list_objects(grouping: Grouping, ids: np.ndarray, shape: tuple[int, ...]) -> FoundObjects:
    """Describe the objects of `grouping`, which have `ids`, in the order of those."""
    order = np.argsort(ids)
    points = np.transpose(np.unravel_index(grouping.peak_indices[order], shape))
    return FoundObjects(ids[order], grouping.class_ids[order], points, grouping.scores[order])


def describe_examples(guidance: Guidance, diagnostics: Mapping[str, object]) -> str:
    """Describe the examples of objects in one line."""
    count = len(guidance.examples.sizes)
    noun = "example" if count == 1 else "examples"
    summary = f"From {count} {noun} about {guidance.examples.thickness:.0f} px thick."
    return f"{summary} {describe_novelty(diagnostics)}".strip()


def describe_novelty(diagnostics: Mapping[str, object]) -> str:
    """Return a warning if the image is unlike the model's examples, and otherwise ``""``."""
    return "The image is unlike the model's examples." if diagnostics.get("unlike_examples") else ""
