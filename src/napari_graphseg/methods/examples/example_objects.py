"""The objects that the user marked as examples: their masks, thickness and size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.sparse_labels import SparseLabels
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.methods.examples.strokes import Stroke, sample_indices, select_painted_plane
from napari_graphseg.network.objects import MIN_STROKE_SIZE, ObjectPredictor
from napari_graphseg.network.sources import ImageSource, PlaneSource

MAX_MEASURED_COUNT = 64
"""The most strokes, and the most committed objects, of one image whose masks are computed."""
_CONTEXT_RADIUS = 1.5  # in stroke lengths: more distant strokes do not affect an object's mask
_CORE_DEPTH = 0.3  # the part of a committed object that stands in for a stroke


@dataclass(frozen=True, eq=False)
class ExampleObject:
    """An object under a `stroke`. Lengths are in the unit of the image's spacing.

    Attributes
    ----------
    pixels : (N, D) ndarray of int
    depths : (N,) ndarray of float32
        The distance of each pixel from the object's boundary, relative to the maximum.
    thickness : float
        The diameter of the largest inscribed disk in the painted plane.
    size : float
        The area or volume.
    """

    stroke: Stroke
    pixels: np.ndarray
    depths: np.ndarray
    thickness: float
    size: float

    @classmethod
    def from_pixels(cls, source: ImageSource, stroke: Stroke, pixels: np.ndarray) -> Self:
        """Measure the object that has the (N, D) `pixels`, which include those of `stroke`."""
        pixels, distances = _compute_distances(pixels, source.spacing)
        radius = distances.max()
        plane, _ = select_painted_plane(source, stroke.points)
        if isinstance(plane, PlaneSource):
            radius = _compute_distances(plane.select_points(pixels), plane.spacing)[1].max()
        depths = (distances / distances.max()).astype(np.float32)
        return cls(stroke, pixels, depths, 2 * float(radius), len(pixels) * prod(source.spacing))


class StrokeMeasurer:
    """Finds the objects under the strokes of one image, and reuses those that have not changed."""

    def __init__(self, source: ImageSource) -> None:
        self._source = source
        self._cache: dict[tuple[int, bytes, bytes], ExampleObject] = {}

    def measure_objects(
        self, strokes: Sequence[Stroke], progress: ProgressCallback
    ) -> tuple[list[ExampleObject], list[Stroke]]:
        """Return the measured objects, and the object strokes beyond `MAX_MEASURED_COUNT`.

        Each stroke marks its own object, except that strokes in different planes of a volume may
        mark the same one.
        """
        candidates = [stroke for stroke in strokes if stroke.label_id != BACKGROUND_ID]
        measured_count = min(len(candidates), MAX_MEASURED_COUNT)
        measured = [candidates[index] for index in sample_indices(len(candidates), measured_count)]
        planes = {
            stroke: select_painted_plane(self._source, stroke.points)[0] for stroke in strokes
        }
        cache = {}
        objects: list[ExampleObject] = []
        for index, stroke in enumerate(measured):
            progress(index / measured_count)
            rivals = [
                other
                for other in strokes
                if other is not stroke
                and (other.label_id != stroke.label_id or planes[other] == planes[stroke])
            ]
            if _join_earlier_object(objects, stroke, rivals):
                continue
            negative = self._select_nearby_points(stroke, rivals)
            key = stroke.label_id, stroke.points.tobytes(), negative.tobytes()
            example = self._cache.get(key) or self._predict_object(stroke, negative)
            cache[key] = example
            objects.append(replace(example, stroke=stroke))
        self._cache = cache
        return objects, [stroke for stroke in candidates if stroke not in measured]

    def _select_nearby_points(self, stroke: Stroke, others: Sequence[Stroke]) -> np.ndarray:
        spacing = np.array(self._source.spacing)
        length = max((np.ptp(stroke.points, axis=0) * spacing).max(), MIN_STROKE_SIZE)
        box = BoundingBox.from_points(stroke.points, _CONTEXT_RADIUS * length / spacing)
        points = np.concatenate([stroke.points[:0], *(other.points for other in others)])
        return np.asarray(points[box.contains(points)])

    def _predict_object(self, stroke: Stroke, negative: np.ndarray) -> ExampleObject:
        plane, positive = select_painted_plane(self._source, stroke.points)
        if isinstance(plane, PlaneSource):
            negative = plane.select_points(negative)
        prediction = ObjectPredictor(plane).predict_object(positive, negative)
        pixels = np.vstack([positive, prediction.find_pixels()])
        pixels = _exclude_rivals(pixels, positive, negative, plane.spacing)
        if isinstance(plane, PlaneSource):
            pixels = np.vstack([stroke.points, _inflate_section(plane, pixels)])
        return ExampleObject.from_pixels(self._source, stroke, pixels)


def measure_committed_objects(
    source: ImageSource, labels: ChunkedArray, classes: Mapping[int, int], default_class: int
) -> list[ExampleObject]:
    """Measure at most `MAX_MEASURED_COUNT` of the objects in `labels`, with cores as strokes."""
    sparse = SparseLabels.from_array(labels)
    ids = np.unique(sparse.labels)
    objects = []
    for object_id in ids[sample_indices(len(ids), min(len(ids), MAX_MEASURED_COUNT))].tolist():
        pixels = sparse.select(sparse.labels == object_id).points
        stroke = Stroke(classes.get(object_id, default_class), pixels)
        example = ExampleObject.from_pixels(source, stroke, pixels)
        core = example.pixels[example.depths > _CORE_DEPTH]
        objects.append(replace(example, stroke=replace(stroke, points=core)))
    return objects


def enlarge_truncated_objects(
    objects: Sequence[ExampleObject], shape: tuple[int, ...]
) -> list[ExampleObject]:
    """Give each object that touches the border at least the smallest measurements of the others."""
    interior = BoundingBox.from_shape(shape).expand(-1)
    whole = [each for each in objects if interior.contains(each.pixels).all()]
    if not whole:
        return list(objects)
    thickness, size = np.min([(each.thickness, each.size) for each in whole], axis=0).tolist()
    return [
        each
        if each in whole
        else replace(each, thickness=max(each.thickness, thickness), size=max(each.size, size))
        for each in objects
    ]


def _exclude_rivals(
    pixels: np.ndarray, positive: np.ndarray, negative: np.ndarray, spacing: tuple[float, ...]
) -> np.ndarray:
    """Remove the `pixels` of a mask that are nearer to a `negative` point in it than to its own."""
    pixels, _ = _compute_distances(pixels, spacing)  # the network leaves a hole at such a point
    rivals = negative[KDTree(pixels).query(negative)[0] == 0]
    own_distances, rival_distances = (
        KDTree(points * spacing).query(pixels * spacing)[0] for points in (positive, rivals)
    )
    return np.asarray(pixels[own_distances <= rival_distances])


def _join_earlier_object(
    objects: list[ExampleObject], stroke: Stroke, rivals: Sequence[Stroke]
) -> bool:
    """Add `stroke` to an object that contains its middle point, unless its stroke is a rival."""
    middle = stroke.points[len(stroke.points) // 2]
    for index, example in enumerate(objects):
        is_compatible = example.stroke.label_id == stroke.label_id and example.stroke not in rivals
        if is_compatible and (example.pixels == middle).all(axis=1).any():
            points = np.vstack([example.stroke.points, stroke.points])
            objects[index] = replace(example, stroke=replace(stroke, points=points))
            return True
    return False


def _inflate_section(plane: PlaneSource, pixels: np.ndarray) -> np.ndarray:
    """Return the voxels of a round body around a section, such as a ball around a disk.

    This estimates the size as reliably as a prediction in 3D, in a fraction of the time.
    """
    pixels, distances = _compute_distances(pixels, plane.spacing)
    heights = np.sqrt(distances * (2 * distances.max() - distances))
    volume = plane.volume
    offsets = np.abs(np.arange(volume.shape[plane.axis]) - plane.index) * volume.spacing[plane.axis]
    sections = [
        replace(plane, index=int(index)).lift_points(pixels[heights > offsets[index]])
        for index in np.flatnonzero(offsets < heights.max())
    ]
    return np.vstack(sections)


def _compute_distances(
    pixels: np.ndarray, spacing: tuple[float, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Fill the holes among `pixels`, and return all pixels with their distance to the outside."""
    box = BoundingBox.from_points(pixels, 1)
    mask = np.zeros(box.shape, bool)
    mask[tuple((pixels - box.start).T)] = True
    components, _ = ndi.label(~mask)
    mask = components != components.flat[0]
    return np.argwhere(mask) + box.start, ndi.distance_transform_edt(mask, spacing)[mask]
