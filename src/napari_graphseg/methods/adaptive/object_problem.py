"""One label against all the others, on the regions around its objects."""

import hashlib
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.methods.adaptive.image_features import ImageFeatures
from napari_graphseg.methods.adaptive.label_ranking import LabelRanking
from napari_graphseg.methods.adaptive.object_maps import sample_label_map
from napari_graphseg.methods.adaptive.painted_objects import PaintedObjects

_MARGIN_RATIO = 0.5  # of the longest side of an object's box
_MIN_MARGIN = {2: 28, 3: 10}  # pixels
_MIN_BACKGROUND_REGION_COUNT = 64


@dataclass(frozen=True, eq=False)
class RegionSeeds:
    """The painted `pixel_counts` of each distinct pair of `regions` and `labels`, ascending."""

    regions: np.ndarray
    labels: np.ndarray
    pixel_counts: np.ndarray

    @classmethod
    def from_pixels(cls, regions: np.ndarray, labels: np.ndarray) -> Self:
        """Count the painted pixels, given the region and the label of each."""
        base = int(labels.max()) + 1
        keys, counts = np.unique(regions.astype(np.int64) * base + labels, return_counts=True)
        order = np.argsort(counts, kind="stable")
        pair_regions, pair_labels = np.divmod(keys[order], base)
        return cls(pair_regions, pair_labels, counts[order])

    def label_regions(self, region_count: int) -> np.ndarray:
        """Give each region the label that is painted most on it, or 0."""
        labels = np.zeros(region_count, np.int32)
        labels[self.regions] = self.labels
        return labels


@dataclass(frozen=True, eq=False)
class ObjectProblem:
    """All that one label's solution depends on. Row 0 is the label, and row 1 is its rivals.

    Attributes
    ----------
    regions : (R,) ndarray of int
        The regions of the window, ascending. If it has few background strokes, the nearest
        other ones are included, as examples of their appearance.
    is_in_window : (R,) ndarray of bool
    pixel_counts : (2, R) ndarray of float32
        The painted pixels.
    is_background_stroke : (R,) ndarray of bool
        Whether the background is painted there or, if no label is certainly that, any rival.
    probabilities : (2, R) ndarray of float32
        The network's.
    coarse_probability : (R,) ndarray of float32
        The network's for the label, at the coarsest scale.
    background : (2, 1) ndarray of float32
        The probability that the label, or a rival, is the background.
    confidence : float
        The network's estimate of its accuracy for the label.
    membrane : float
        From -1 if dark membranes separate the labels, through 0 for none, to 1 for bright ones.
    is_boundary_fixed : bool
        Whether `membrane` is the user's choice, which excludes any other polarity.
    """

    regions: np.ndarray
    is_in_window: np.ndarray
    pixel_counts: np.ndarray
    is_background_stroke: np.ndarray
    probabilities: np.ndarray
    coarse_probability: np.ndarray
    background: np.ndarray
    confidence: float
    membrane: float
    is_boundary_fixed: bool

    def compute_digest(self) -> bytes:
        """Hash the attributes, as the key of a cached solution."""
        parts = [np.asarray(getattr(self, field.name)).tobytes() for field in fields(self)]
        return hashlib.sha256(b"".join(parts)).digest()


@dataclass(frozen=True, eq=False)
class ProblemBuilder:
    """Builds each label's problem, on the region graph of the whole `image`.

    `ranking` holds the network's probabilities of the `objects`.
    """

    image: ImageFeatures
    seeds: RegionSeeds
    objects: PaintedObjects
    ranking: LabelRanking
    membrane: float
    is_boundary_fixed: bool

    def select_window(self, label: int) -> np.ndarray:
        """Flag the regions around the strokes and the masks of `label`."""
        is_in_window = np.full(self.image.graph.region_count, self.objects.background[label] > 0)
        is_in_window[self.seeds.regions[self.seeds.labels == label]] = True
        for box in self.objects.boxes[label]:
            is_in_window |= self._select_surroundings(box)
        return is_in_window

    def grow_window(self, is_in_window: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Add the surroundings and the neighbors of an object's `regions` to a window."""
        box = BoundingBox.from_points(self.image.pixel_centroids[:, regions].T)
        is_in_window = is_in_window | self._select_surroundings(box)
        is_in_window[self.image.contact_areas[regions].indices] = True
        return is_in_window

    def add_seeds(self, label: int, regions: np.ndarray) -> Self:
        """Return a copy in which `label` has one pixel in each of the unpainted `regions`."""
        regions = np.setdiff1d(regions, self.seeds.regions)
        seeds = RegionSeeds(
            np.append(regions, self.seeds.regions),
            np.append(np.full(len(regions), label), self.seeds.labels),
            np.append(np.ones(len(regions), int), self.seeds.pixel_counts),
        )
        return replace(self, seeds=seeds)

    def build_problem(self, label: int, is_in_window: np.ndarray) -> ObjectProblem:
        """Restrict the seeds and the network's maps to a window."""
        seeds = self.seeds
        objects = self.objects
        is_selected = is_in_window.copy()
        is_background = seeds.labels != label
        if objects.background_label:
            is_background = seeds.labels == objects.background_label
        has_background = np.zeros_like(is_selected)
        has_background[seeds.regions[is_background]] = True
        background_regions = np.flatnonzero(has_background)
        is_selected[self._find_nearest_regions(label, background_regions, is_in_window)] = True
        regions = np.flatnonzero(is_selected)
        pairs = np.flatnonzero(is_selected[seeds.regions])
        pixel_counts = np.zeros((2, len(regions)), np.float32)
        rows = (seeds.labels[pairs] != label).astype(int)
        columns = np.searchsorted(regions, seeds.regions[pairs])
        np.add.at(pixel_counts, (rows, columns), seeds.pixel_counts[pairs])
        is_in_window = is_in_window[regions]
        positions = self.image.pixel_centroids.take(regions[is_in_window], axis=1)
        probabilities = np.zeros((3, len(regions)), np.float32)
        probabilities[0, is_in_window] = sample_label_map(objects.maps, positions, label)
        probabilities[1] = self.ranking.get_rival_probability(label, regions) * is_in_window
        probabilities[2, is_in_window] = sample_label_map(objects.coarse_maps, positions, label)
        background = objects.background[label], np.delete(objects.background, label).max()
        return ObjectProblem(
            regions,
            is_in_window,
            pixel_counts,
            has_background[regions],
            probabilities[:2],
            probabilities[2],
            np.c_[list(background)],
            float(objects.confidence[label]),
            self.membrane,
            self.is_boundary_fixed,
        )

    def _select_surroundings(self, box: BoundingBox) -> np.ndarray:
        spacing = np.array(self.image.spacing)
        margin = max(_MARGIN_RATIO * (spacing * box.shape).max(), _MIN_MARGIN[box.ndim])
        box = box.expand(np.ceil(margin / spacing).astype(int))
        is_inside = np.ones(self.image.graph.region_count, bool)
        for row, start, stop in zip(self.image.pixel_centroids, box.start, box.stop, strict=True):
            is_inside &= (row >= start) & (row < stop)
        return is_inside

    def _find_nearest_regions(
        self, label: int, regions: np.ndarray, is_in_window: np.ndarray
    ) -> np.ndarray:
        """Select a few of `regions`: those in the window, and then the nearest to `label`."""
        centroids = self.image.graph.centroids
        center = centroids[:, self.seeds.regions[self.seeds.labels == label]].mean(axis=1)
        distances = np.linalg.norm(centroids[:, regions].T - center, axis=1)
        order = np.argsort(distances * ~is_in_window[regions], kind="stable")
        return np.asarray(regions[order[:_MIN_BACKGROUND_REGION_COUNT]])
