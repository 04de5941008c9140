"""Collect the examples of one image, in memory or on disk, and add them to a model's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import KnownObjects
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.methods.examples.example_objects import (
    ExampleObject,
    StrokeMeasurer,
    enlarge_truncated_objects,
    measure_committed_objects,
)
from napari_graphseg.methods.examples.example_set import ExampleSet
from napari_graphseg.methods.examples.patches import UNLABELED_ID, PatchExtractor
from napari_graphseg.methods.examples.signature import MAX_FAMILIAR_NOVELTY, Signature
from napari_graphseg.methods.examples.strokes import Stroke, split_strokes
from napari_graphseg.network.sources import ImageSource
from napari_graphseg.network.tiling import measure_standardization

# The thickness of the examples in cells, for each number of dimensions.
_PREFERRED_THICKNESS = {2: 26, 3: 20}
_MAGNIFIED_THICKNESS = {2: 13, 3: 10}  # magnification is slow, so it stops at this
_MIN_COARSE_THICKNESS = 10
# In pixels. In 2D, classes transfer to other images as well as at 1, in half the time.
_CLASS_CELL_SIZE = {2: 2**0.5, 3: 2.0}
_MIN_CELL_SIZE = 0.35
_SCALES_PER_OCTAVE = 2  # few distinct scales let a session keep its features as strokes are added


@dataclass(frozen=True, eq=False)
class Guidance:
    """All that is known about the labels of one image.

    Attributes
    ----------
    examples : ExampleSet
        Those of a model, and of this image.
    cell_sizes : tuple of float
        The scales at which the network's predictions are averaged, the finest first.
    has_background : bool
        Whether the examples show what the objects or the only class are not.
    objects : sequence of ExampleObject
        The objects under this image's strokes.
    object_strokes, background_strokes : sequence of Stroke
        This image's strokes, with one entry of `object_strokes` for each object.
    """

    examples: ExampleSet
    cell_sizes: tuple[float, ...]
    has_background: bool
    objects: Sequence[ExampleObject] = ()
    object_strokes: Sequence[Stroke] = ()
    background_strokes: Sequence[Stroke] = ()

    @property
    def strokes(self) -> list[Stroke]:
        """The object strokes, followed by the background strokes."""
        return [*self.object_strokes, *self.background_strokes]


class ExampleCollector:
    """Turns the strokes on `source` into examples, added to the `examples` of other images."""

    def __init__(self, source: ImageSource, examples: ExampleSet) -> None:
        self.source = source
        self.standardization = measure_standardization(source)
        self._examples = examples
        self._measurer = StrokeMeasurer(source)
        self._extractor = PatchExtractor(source, self.standardization)

    def collect_classes(self, seeds: SeedPoints) -> Guidance:
        """Collect the examples of classes."""
        finest_size = _CLASS_CELL_SIZE[len(self.source.shape)] * self._examples.pixel_size
        cell_sizes = finest_size, 2 * finest_size
        patches = self._extractor.extract_stroke_patches(split_strokes(seeds), cell_sizes[0])
        examples = self._examples.add_patches(patches)
        if not examples.label_ids:
            raise InvalidInputError("Found no label in the seeds. Paint a stroke on each class.")
        return self._complete_guidance(Guidance(examples, cell_sizes, len(examples.label_ids) > 1))

    def collect_objects(
        self, seeds: SeedPoints, known: KnownObjects, progress: ProgressCallback
    ) -> Guidance:
        """Collect the examples of objects, and select the scale that suits their thickness.

        Raises
        ------
        InvalidInputError
            If there is no example of an object.
        """
        strokes = split_strokes(seeds)
        objects, unmeasured_strokes = self._measurer.measure_objects(strokes, progress)
        committed = []
        if known.committed is not None:
            class_ids = {*self._examples.label_ids, *(stroke.label_id for stroke in strokes)}
            default_class = min(class_ids - {BACKGROUND_ID}, default=BACKGROUND_ID + 1)
            committed = measure_committed_objects(
                self.source, known.committed, known.committed_classes, default_class
            )
        measured = enlarge_truncated_objects([*objects, *committed], self.source.shape)
        examples = replace(
            self._examples,
            thicknesses=(*self._examples.thicknesses, *(each.thickness for each in measured)),
            sizes=(*self._examples.sizes, *(each.size for each in measured)),
        )
        if not examples.sizes:
            raise InvalidInputError(
                f"Found no example of an object in the seeds: label {BACKGROUND_ID} is the "
                f"background. Paint a stroke on an object with label {BACKGROUND_ID + 1} or above."
            )
        cell_sizes = select_cell_sizes(examples.thickness, len(self.source.shape))
        for group in (strokes, [each.stroke for each in committed]):
            patches = self._extractor.extract_stroke_patches(group, cell_sizes[0])
            examples = examples.add_patches(patches)
        examples = examples.remove_contradictions(cell_sizes[0])
        guidance = Guidance(
            examples,
            cell_sizes,
            BACKGROUND_ID in examples.label_ids,
            objects,
            [*(each.stroke for each in objects), *unmeasured_strokes],
            [stroke for stroke in strokes if stroke.label_id == BACKGROUND_ID],
        )
        return self._complete_guidance(guidance)

    def add_signature(self, guidance: Guidance) -> ExampleSet:
        """Return the examples of `guidance` with this image's signature, for a model."""
        signature = Signature.from_image(self.source, self.standardization, guidance.cell_sizes[0])
        return replace(guidance.examples, signatures=(*guidance.examples.signatures, signature))

    @cached_property
    def diagnostics(self) -> dict[str, object]:
        """The comparison of this image with a model's images. It is empty without a model."""
        if not self._examples.signatures:
            return {}
        measure_signature = cache(partial(Signature.from_image, self.source, self.standardization))
        novelty = min(
            known.measure_novelty(measure_signature(known.cell_size))
            for known in self._examples.signatures
        )
        return {"novelty": novelty, "unlike_examples": novelty > MAX_FAMILIAR_NOVELTY}

    def _complete_guidance(self, guidance: Guidance) -> Guidance:
        """Let this image stand in for a missing background, unless a model's images do."""
        has_overview = any(patch.label_id == UNLABELED_ID for patch in self._examples.patches)
        if not (guidance.has_background or has_overview):
            overview = self._extractor.extract_overview_patches(guidance.cell_sizes[0])
            guidance = replace(guidance, examples=guidance.examples.add_patches(overview))
        self._extractor.evict_unused()
        return guidance


def select_cell_sizes(thickness: float, ndim: int) -> tuple[float, ...]:
    """Select the scales, in pixels, at which the network best separates objects of `thickness`.

    Examples
    --------
    >>> select_cell_sizes(52, ndim=2), select_cell_sizes(7, ndim=2)
    ((2.0, 4.0), (0.5,))
    """
    magnified_size = np.clip(thickness / _MAGNIFIED_THICKNESS[ndim], _MIN_CELL_SIZE, 1)
    exact_size = max(thickness / _PREFERRED_THICKNESS[ndim], magnified_size)
    size = float(2 ** (np.rint(np.log2(exact_size) * _SCALES_PER_OCTAVE) / _SCALES_PER_OCTAVE))
    has_coarse_scale = ndim == 2 and thickness / (2 * size) > _MIN_COARSE_THICKNESS
    return (size, 2 * size) if has_coarse_scale else (size,)
