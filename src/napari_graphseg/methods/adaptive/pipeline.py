"""The adaptive method on an image in memory."""

from dataclasses import dataclass

import numpy as np

from napari_graphseg.core.parallel import parallel_take
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.result import Result
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.adaptive.class_labels import CELL_SIZES, fit_class_model, label_classes
from napari_graphseg.methods.adaptive.image_features import ImageFeatures
from napari_graphseg.methods.adaptive.options import EDGES, AdaptiveOptions
from napari_graphseg.methods.adaptive.oversegmentation import oversegment_image
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.adaptive.pixel_labels import finish_pixels
from napari_graphseg.methods.adaptive.prediction_cache import PredictionCache
from napari_graphseg.methods.adaptive.preprocessing import Preprocessing
from napari_graphseg.methods.adaptive.region_labels import RegionLabeler
from napari_graphseg.network.channels import sample_lines
from napari_graphseg.network.sources import ArraySource
from napari_graphseg.network.tiling import TiledEncoder, measure_standardization

_REGION_PROGRESS = 0.9
_FEATURE_CACHE_BYTES_PER_PIXEL = 140  # for all scales; enough for every feature of a 2D image
_MAX_FEATURE_CACHE_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class AdaptiveResult(Result):
    """A result, with the `boundary_type` that best describes what parts its labels."""

    boundary_type: str = EDGES


class _Segmenter:
    """Holds the prepared channels of one `image`."""

    def __init__(self, image: NormalizedImage, options: AdaptiveOptions) -> None:
        self.image = image
        self.options = options
        lines = sample_lines(image.values, image.spacing)
        self.preprocessing = Preprocessing.from_lines(lines, image.rgb, options.sigma)
        self.source = ArraySource(image.values, image.spacing, self.preprocessing.projection)
        self.denoised = self.preprocessing.denoise_channels(image.values, image.spacing)


class ObjectSegmenter(_Segmenter):
    """Labels the painted objects of one image, for any seeds."""

    def __init__(self, image: NormalizedImage, options: AdaptiveOptions) -> None:
        super().__init__(image, options)
        smoothed = self.preprocessing.smooth_channels(image.values, image.spacing)
        graph, self.region_of_pixel = oversegment_image(image, smoothed)
        self.labeler = RegionLabeler(
            ImageFeatures(graph, image.rgb, image.shape, image.spacing),
            PredictionCache(self.source, self.preprocessing.min_cell_size),
            options.boundary,
        )

    def __call__(self, seeds: NodeSeeds, progress: ProgressCallback) -> AdaptiveResult:
        """Label the regions, and then the pixels."""
        regions = self.region_of_pixel
        report = scale_progress(progress, 0, _REGION_PROGRESS)
        decision = self.labeler.label_regions(
            SeedPoints.from_seeds(seeds), regions[seeds.indices], report
        )
        labels = parallel_take(decision.labels, regions)
        radius_factor = self.preprocessing.radius_factor
        finish_pixels(
            labels, self.image, self.denoised, seeds, decision.boundary_model, radius_factor
        )
        return AdaptiveResult(
            _clear_background(labels, seeds),
            lambda: parallel_take(decision.margins, regions),
            self.preprocessing.describe_result(decision.boundary_type),
            {"boundaries": lambda: parallel_take(decision.strength, regions)},
            decision.boundary_type,
            diagnostics={"boundary_type": decision.boundary_type},
        )


class ClassSegmenter(_Segmenter):
    """Labels every pixel of one image with a painted class, for any seeds."""

    def __init__(self, image: NormalizedImage, options: AdaptiveOptions) -> None:
        super().__init__(image, options)
        standardization = measure_standardization(self.source)
        cell_sizes = np.array(CELL_SIZES[image.ndim])
        cache_bytes = min(_FEATURE_CACHE_BYTES_PER_PIXEL * image.size, _MAX_FEATURE_CACHE_BYTES)
        shares = cell_sizes**-image.ndim / (cell_sizes**-image.ndim).sum()
        self._encoders = [
            TiledEncoder(self.source, standardization, size, cache_bytes=int(share * cache_bytes))
            for size, share in zip(cell_sizes, shares, strict=True)
        ]

    def __call__(self, seeds: NodeSeeds, progress: ProgressCallback) -> AdaptiveResult:
        """Fit the classes to the strokes, and label the pixels."""
        model = fit_class_model(self._encoders, SeedPoints.from_seeds(seeds), self.options.boundary)
        labels, confidence = label_classes(
            self._encoders, model, self.image, self.denoised, seeds, progress
        )
        return AdaptiveResult(
            _clear_background(labels, seeds),
            lambda: confidence,
            self.preprocessing.describe_result(None),
            {"boundaries": self._encoders[0].predict_edges},
            self.options.boundary or EDGES,
        )


def prepare(image: NormalizedImage, options: AdaptiveOptions) -> ObjectSegmenter | ClassSegmenter:
    """Do the work that does not depend on the seeds."""
    return (ClassSegmenter if options.lookalikes else ObjectSegmenter)(image, options)


def _clear_background(labels: np.ndarray, seeds: NodeSeeds) -> np.ndarray:
    """Turn the label of an unpainted background into 0, in place."""
    if seeds.has_unpainted_background:
        labels *= labels <= seeds.label_count
    return labels
