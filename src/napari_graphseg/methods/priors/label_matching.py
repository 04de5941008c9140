"""A prior that is a label image, whose objects are matched to the labels of the seeds."""

from functools import cached_property

import numpy as np
from scipy import sparse

from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.base import BACKGROUND_ID
from napari_graphseg.methods.priors.provider import PriorPrediction, PriorProvider

# The seeds relabel the prior's objects if they lie in at least this fraction of them.
_MIN_SEEDED_OBJECT_FRACTION = 0.75
_ADJACENCY_DISTANCE = 3  # pixels; a seed this close to an object counts as lying on it
_PRIOR_BACKGROUND_LABEL = 1  # the label of id 0, in a prior that has that id
# A stroke whose mean is within this many standard deviations of the background's is no object.
_MAX_BACKGROUND_DEVIATION = 2.0


class LabelPrior(PriorProvider):
    """A label image as a prior.

    Parameters
    ----------
    values : ndarray
        The label image.
    ids : ndarray of int
        Its distinct values, ascending.
    image : NormalizedImage
    is_snapped : bool
        Whether the borders will be moved to the image's edges. Only then can the value 0 mean
        "undecided" instead of "background".
    """

    def __init__(
        self, values: np.ndarray, ids: np.ndarray, image: NormalizedImage, is_snapped: bool
    ) -> None:
        self._ids = ids
        self._id_index_of_pixel = np.searchsorted(ids, image.validate_shape(values, "prior"))
        self._image = image
        self._is_snapped = is_snapped

    def predict(self, seeds: NodeSeeds) -> PriorPrediction:
        """Return the prior's objects, relabeled where the seeds use different ids for them."""
        prior_labels = (np.searchsorted(seeds.ids[1:], self._ids) + 1).astype(np.int32)
        labels = prior_labels[self._id_index_of_pixel]
        label_map = self._match_labels(labels, prior_labels, seeds)
        if label_map is None:
            return PriorPrediction(labels)
        _, first_indices, inverse = np.unique(
            label_map[prior_labels], return_index=True, return_inverse=True
        )
        has_merged_objects = len(first_indices) < len(prior_labels)
        merge_key = tuple(first_indices[inverse]) if has_merged_objects else ()
        return PriorPrediction(label_map[labels], merge_key)

    def _match_labels(
        self, labels: np.ndarray, prior_labels: np.ndarray, seeds: NodeSeeds
    ) -> np.ndarray | None:
        """Return the new label for each label of the prior, or None if none changes."""
        seed_labels = np.unique(seeds.labels)
        if not seed_labels.size:
            return None
        # overlaps[i, j] counts the seeds of label i that lie on label j of the prior.
        overlaps = sparse.csr_array(
            (np.ones(len(seeds.indices)), (seeds.labels, labels.flat[seeds.indices]))
        )
        matched_labels = overlaps.argmax(axis=1)[seed_labels]
        label_map = np.arange(seeds.label_count + 1, dtype=np.int32)

        is_covered = len(set(matched_labels)) >= _MIN_SEEDED_OBJECT_FRACTION * len(prior_labels)
        if len(seed_labels) > 1 and is_covered and not _uses_prior_ids(labels, prior_labels, seeds):
            _displace_labels(label_map, prior_labels, seed_labels, matched_labels)
            label_map[matched_labels] = overlaps.argmax(axis=0)[matched_labels]
            return label_map
        if self._ids[0] != 0:
            return None

        is_fully_seeded = len(seed_labels) > 1 and set(prior_labels[1:]) <= set(seed_labels)
        background_labels = [
            label
            for label in seed_labels[matched_labels == _PRIOR_BACKGROUND_LABEL]
            if self._is_background_stroke(label, labels, seeds, is_fully_seeded)
        ]
        if background_labels:
            label = max(background_labels, key=lambda row: overlaps[row, _PRIOR_BACKGROUND_LABEL])
            if label in prior_labels:
                label_map[label] = _list_unused_labels(label_map, prior_labels, seed_labels)[0]
            label_map[_PRIOR_BACKGROUND_LABEL] = label
        elif is_fully_seeded and self._is_snapped and self._most_frequent_id != 0:
            label_map[_PRIOR_BACKGROUND_LABEL] = 0  # undecided
        else:
            return None
        return label_map

    def _is_background_stroke(
        self, label: int, labels: np.ndarray, seeds: NodeSeeds, is_fully_seeded: bool
    ) -> bool:
        """Return whether `label`, seeded mostly on id 0, marks the background and not an object."""
        label_id = seeds.ids[label]
        indices = seeds.indices[seeds.labels == label]
        if label_id not in self._ids:
            if label_id == BACKGROUND_ID:
                return True
            return is_fully_seeded and not self._resembles_objects(indices)
        # Id 1 of a binary mask is the foreground. Among several objects it is arbitrary.
        if label_id != BACKGROUND_ID or len(self._ids) == 2:
            return False
        is_adjacent = label in _find_adjacent_labels(labels, seeds)
        return not (is_adjacent or self._resembles_objects(indices))

    def _resembles_objects(self, indices: np.ndarray) -> bool:
        """Return whether the pixels at the flat `indices` differ from id 0 as the objects do."""
        if len(self._ids) == 1:
            return True
        values = self._image.values
        stroke_mean = values.reshape(len(values), -1)[:, indices].mean(axis=1)
        background_mean, background_std, object_mean = self._channel_statistics
        deviations = np.abs(stroke_mean - background_mean)
        is_outlier = (deviations > _MAX_BACKGROUND_DEVIATION * background_std).any()
        has_object_polarity = (stroke_mean - background_mean) @ (object_mean - background_mean) > 0
        return bool(is_outlier and has_object_polarity)

    @cached_property
    def _channel_statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean and the standard deviation over id 0, and the mean over the objects."""
        is_object = self._id_index_of_pixel > 0
        background = self._image.values[:, ~is_object]
        objects = self._image.values[:, is_object]
        return background.mean(axis=1), background.std(axis=1), objects.mean(axis=1)

    @cached_property
    def _most_frequent_id(self) -> int:
        return int(self._ids[np.bincount(self._id_index_of_pixel.ravel()).argmax()])


def _list_unused_labels(
    label_map: np.ndarray, prior_labels: np.ndarray, seed_labels: np.ndarray
) -> np.ndarray:
    return np.setdiff1d(np.arange(1, len(label_map)), np.union1d(prior_labels, seed_labels))


def _displace_labels(
    label_map: np.ndarray,
    prior_labels: np.ndarray,
    seed_labels: np.ndarray,
    matched_labels: np.ndarray,
) -> None:
    """Map each object that has no seed, and whose label the seeds use, to an unused label."""
    displaced = np.setdiff1d(np.intersect1d(prior_labels, seed_labels), matched_labels)
    unused = _list_unused_labels(label_map, prior_labels, seed_labels)
    label_map[displaced] = unused[: len(displaced)]


def _uses_prior_ids(labels: np.ndarray, prior_labels: np.ndarray, seeds: NodeSeeds) -> bool:
    """Return whether most labels in both seeds and prior have a seed on or near their object."""
    if len(prior_labels) == 2:  # the two values of a binary mask are unrelated to the seeds' ids
        return False
    consistent_count = len(_find_adjacent_labels(labels, seeds))
    return 2 * consistent_count > len(np.intersect1d(prior_labels, seeds.labels))


def _find_adjacent_labels(labels: np.ndarray, seeds: NodeSeeds) -> np.ndarray:
    """Return the labels that have a seed on or near the object with the same label in `labels`."""
    coordinates = np.array(np.unravel_index(seeds.indices, labels.shape))
    max_coordinates = np.array(labels.shape)[:, None] - 1
    is_on_object = labels.flat[seeds.indices] == seeds.labels
    unit_offsets = np.eye(labels.ndim, dtype=int)
    for offset in _ADJACENCY_DISTANCE * np.vstack([unit_offsets, -unit_offsets]):
        shifted = (coordinates + offset[:, None]).clip(0, max_coordinates)
        is_on_object |= labels[tuple(shifted)] == seeds.labels
    return np.unique(seeds.labels[is_on_object])
