"""Metrics that compare a segmentation with the ground truth, which is always the first argument.

IoU and Dice match labels by id, and the instance scores by overlap; all of these exclude 0. The
other metrics compare partitions, so ids are irrelevant and 0 is an ordinary region.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi
from scipy import sparse
from scipy.spatial import KDTree
from skimage.morphology import thin

from napari_graphseg.core.spacing import Spacing, validate_spacing
from napari_graphseg.errors import InvalidInputError, TooLargeError
from napari_graphseg.inputs import ImageInput, LabelsLike, get_label_array
from napari_graphseg.io.image_file import ImageFile

_MAX_CANDIDATE_PAIRS = 100_000_000  # limits the memory of the boundary matching
_MIN_IOU_THRESHOLD = 0.5  # above it, an object has at most one match


@dataclass(frozen=True)
class Match:
    """Counts of objects or of boundary pixels. Add instances to pool them over images."""

    matched_predicted_count: int = 0
    predicted_count: int = 0
    matched_true_count: int = 0
    true_count: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def precision(self) -> float:
        """The fraction of the prediction that is matched."""
        return self.matched_predicted_count / self.predicted_count if self.predicted_count else 1.0

    @property
    def recall(self) -> float:
        """The fraction of the truth that is matched."""
        return self.matched_true_count / self.true_count if self.true_count else 1.0

    @property
    def f(self) -> float:
        """The F-score, or F1: the harmonic mean of precision and recall."""
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


class Overlap:
    """The contingency table of two label images, with one method for each region metric.

    Parameters
    ----------
    truth, labels, where
        As for `score`.

    Examples
    --------
    >>> Overlap([1, 1, 2, 2], [1, 2, 2, 0]).ious()
    {1: 0.5, 2: 0.3333333333333333}
    """

    def __init__(
        self, truth: LabelsLike, labels: LabelsLike, where: ArrayLike | None = None
    ) -> None:
        truth, labels, mask = _validate_label_images(truth, labels, where)
        true_pixels = truth.ravel() if mask is None else truth[mask]
        predicted_pixels = labels.ravel() if mask is None else labels[mask]
        self._pixel_count = true_pixels.size
        # Run-length encoding leaves far fewer values to sort than there are pixels.
        is_new_run = true_pixels[1:] != true_pixels[:-1]
        is_new_run |= predicted_pixels[1:] != predicted_pixels[:-1]
        run_starts = np.flatnonzero(np.append(True, is_new_run))
        run_lengths = np.diff(run_starts, append=self._pixel_count).astype(float)
        self._true_ids, rows = np.unique(true_pixels[run_starts], return_inverse=True)
        predicted_ids, columns = np.unique(predicted_pixels[run_starts], return_inverse=True)
        table = sparse.csr_array((run_lengths, (rows, columns))).tocoo()
        self._row_sums = table.sum(axis=1)
        # The remaining arrays have one entry for each nonzero cell of the table.
        self._rows = table.row
        self._intersections = table.data
        self._true_areas = self._row_sums[table.row]
        self._predicted_areas = table.sum(axis=0)[table.col]
        self._has_equal_ids = self._true_ids[table.row] == predicted_ids[table.col]
        self._is_object_pair = (self._true_ids[table.row] != 0) & (predicted_ids[table.col] != 0)
        self._predicted_object_count = int(np.count_nonzero(predicted_ids))
        unions = self._true_areas + self._predicted_areas - self._intersections
        self._pair_ious = self._intersections / unions

    def ious(self) -> dict[int, float]:
        """Return the intersection over union (IoU) of each nonzero id of the truth."""
        ious = np.bincount(self._rows, np.where(self._has_equal_ids, self._pair_ious, 0))
        return {
            int(label_id): float(iou)
            for label_id, iou in zip(self._true_ids, ious, strict=True)
            if label_id != 0
        }

    def iou(self) -> float:
        """Return the mean of `ious`, or NaN if the truth is all 0."""
        return _compute_mean(list(self.ious().values()))

    def dice(self) -> float:
        """Return the mean Dice coefficient of the labels of `ious`."""
        return _compute_mean([2 * iou / (1 + iou) for iou in self.ious().values()])

    def match_objects(self, iou_threshold: float = _MIN_IOU_THRESHOLD) -> Match:
        """Match the nonzero labels whose IoU exceeds `iou_threshold`, in [0.5, 1), whatever ids.

        Examples
        --------
        >>> match = Overlap([1, 1, 1, 0, 2, 2], [7, 7, 0, 0, 0, 0]).match_objects()
        >>> match.precision, match.recall
        (1.0, 0.5)
        """
        if not _MIN_IOU_THRESHOLD <= iou_threshold < 1:
            raise InvalidInputError(
                f"iou_threshold={iou_threshold} is out of range: expected at least "
                f"{_MIN_IOU_THRESHOLD} and less than 1.",
                parameter="iou_threshold",
            )
        count = int(np.count_nonzero(self._is_object_pair & (self._pair_ious > iou_threshold)))
        true_count = int(np.count_nonzero(self._true_ids))
        return Match(count, self._predicted_object_count, count, true_count)

    def rand_index(self) -> float:
        """Return the fraction of pixel pairs that both images join, or both separate."""
        symmetric_differences = self._true_areas + self._predicted_areas - 2 * self._intersections
        pair_count = max(self._pixel_count * (self._pixel_count - 1), 1)
        return float(1 - self._intersections @ symmetric_differences / pair_count)

    def gce(self) -> float:
        """Return the global consistency error. It is 0 for any refinement: never use it alone."""
        consistent_area = max(
            self._intersections @ (self._intersections / areas)
            for areas in (self._true_areas, self._predicted_areas)
        )
        return float(1 - consistent_area / self._pixel_count)

    def variation_of_information(self) -> float:
        """Return the sum of the two conditional entropies, in bits."""
        information = np.log2(self._true_areas * self._predicted_areas / self._intersections**2)
        return float(self._intersections @ information / self._pixel_count)

    def covering(self) -> float:
        """Return the area-weighted mean, over the true regions, of the best IoU with any region."""
        best_ious = np.zeros(len(self._true_ids))
        np.maximum.at(best_ious, self._rows, self._pair_ious)
        return float(best_ious @ self._row_sums / self._pixel_count)


class BoundaryMatch(Match):
    """Counts of boundary pixels. A predicted pixel is matched if it is in any ground truth."""


def match_boundaries(
    truths: Sequence[LabelsLike],
    labels: LabelsLike,
    where: ArrayLike | None = None,
    *,
    spacing: Spacing | None = None,
    tolerance: float = 0.0075,
) -> BoundaryMatch:
    """Find a maximum one-to-one matching of boundary pixels with each of several ground truths.

    Parameters
    ----------
    truths : sequence of array_like or ImageFile
    labels, where, spacing
        As for `score`.
    tolerance : float
        The maximum distance of a matched pair, relative to the image diagonal.

    Returns
    -------
    match : BoundaryMatch

    Raises
    ------
    TooLargeError
        If more than 100 million pairs of boundary pixels are within the tolerance.

    Examples
    --------
    >>> match = match_boundaries([[1, 1, 2, 2]], [1, 1, 2, 3])
    >>> match.precision, match.recall
    (0.5, 1.0)
    """
    validated = [_validate_label_images(truth, labels, where) for truth in truths]
    if not validated:
        raise InvalidInputError("truths is empty: expected at least one label image.")
    _, label_array, mask = validated[0]
    steps = validate_spacing(spacing, label_array.shape)
    radius = tolerance * float(np.linalg.norm(steps * label_array.shape))
    predicted_tree = KDTree(_find_boundary_pixels(label_array, mask) * steps)
    is_matched_in_any = np.zeros(predicted_tree.n, bool)
    matched_true_count = 0
    true_count = 0
    for truth, _, _ in validated:
        true_tree = KDTree(_find_boundary_pixels(truth, mask) * steps)
        pair_count = predicted_tree.count_neighbors(true_tree, radius)
        if pair_count > _MAX_CANDIDATE_PAIRS:
            raise TooLargeError(
                f"{pair_count:,} pairs of boundary pixels are within tolerance={tolerance}, and "
                f"the limit is {_MAX_CANDIDATE_PAIRS:,}. Score a crop, or reduce the tolerance."
            )
        pairs = predicted_tree.sparse_distance_matrix(true_tree, radius, output_type="ndarray")
        is_matched = _find_maximum_matching(pairs["i"], pairs["j"], predicted_tree.n, true_tree.n)
        is_matched_in_any |= is_matched
        matched_true_count += int(is_matched.sum())
        true_count += true_tree.n
    return BoundaryMatch(
        int(is_matched_in_any.sum()), predicted_tree.n, matched_true_count, true_count
    )


def compute_boundary_displacement(
    truth: LabelsLike,
    labels: LabelsLike,
    where: ArrayLike | None = None,
    *,
    spacing: Spacing | None = None,
) -> float:
    """Return the boundary displacement error: the symmetric mean distance between the boundaries.

    The parameters are those of `score`. The boundary of an image with one region is its border.
    """
    truth, labels, mask = _validate_label_images(truth, labels, where)
    steps = validate_spacing(spacing, truth.shape)
    true_points = _find_boundary_or_border_pixels(truth, mask) * steps
    predicted_points = _find_boundary_or_border_pixels(labels, mask) * steps
    distances_to_truth, _ = KDTree(true_points).query(predicted_points)
    distances_to_prediction, _ = KDTree(predicted_points).query(true_points)
    return float((np.mean(distances_to_truth) + np.mean(distances_to_prediction)) / 2)


def score(
    truth: LabelsLike,
    labels: LabelsLike,
    where: ArrayLike | None = None,
    *,
    spacing: Spacing | None = None,
    iou_threshold: float = _MIN_IOU_THRESHOLD,
) -> dict[str, float]:
    """Compute all metrics.

    Parameters
    ----------
    truth, labels : array_like or ImageFile
        The ground truth and the segmentation: integer images of the same shape.
    where : array_like of bool, optional
        True at the pixels to score. The default is all pixels.
    spacing : sequence of float, optional
        The pixel size along each axis, for the boundary metrics.
    iou_threshold : float
        For the instance scores: two objects match if their IoU is higher. At least 0.5.

    Returns
    -------
    scores : dict of str to float
        With the keys ``iou``, ``dice``, ``rand_index``, ``gce``, ``variation_of_information``,
        ``covering``, ``boundary_f``, ``bde``, and the instance scores ``precision``, ``recall``
        and ``f1``.

    Raises
    ------
    InvalidInputError
        If the shapes differ, a value is not an integer, or no pixel is scored.

    Examples
    --------
    >>> score([1, 1, 2, 2], [1, 1, 1, 2])["rand_index"]
    0.5
    """
    overlap = Overlap(truth, labels, where)
    objects = overlap.match_objects(iou_threshold)
    return {
        "iou": overlap.iou(),
        "dice": overlap.dice(),
        "rand_index": overlap.rand_index(),
        "gce": overlap.gce(),
        "variation_of_information": overlap.variation_of_information(),
        "covering": overlap.covering(),
        "boundary_f": match_boundaries([truth], labels, where, spacing=spacing).f,
        "bde": compute_boundary_displacement(truth, labels, where, spacing=spacing),
        "precision": objects.precision,
        "recall": objects.recall,
        "f1": objects.f,
    }


def _validate_label_images(
    truth: LabelsLike, labels: LabelsLike, where: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the arguments as arrays of one shape. A file of labels is aligned to the truth's."""
    reference = ImageInput(None, file=truth if isinstance(truth, ImageFile) else None)
    label_array = np.atleast_1d(reference.resolve_labels(labels, "labels"))
    truth_array = np.atleast_1d(get_label_array(truth, "truth"))
    mask = None if where is None else np.asarray(where, bool)
    for name, array in (("labels", label_array), ("where", mask)):
        if array is not None and array.shape != truth_array.shape:
            raise InvalidInputError(
                f"{name} has shape {array.shape}, but truth has shape {truth_array.shape}. "
                "They must be the same."
            )
    for name, array in (("truth", truth_array), ("labels", label_array)):
        if not _has_integer_values(array):
            raise InvalidInputError(f"{name} has values that are not ids: expected integers.")
    if truth_array.size == 0 or (mask is not None and not mask.any()):
        raise InvalidInputError("There is no pixel to score: truth is empty or where is all false.")
    return truth_array, label_array, mask


def _has_integer_values(array: np.ndarray) -> bool:
    if array.dtype.kind == "f":
        return bool((np.isfinite(array) & (array == array.round())).all())
    return array.dtype.kind in "biu"


def _compute_mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else np.nan


def _find_boundary_pixels(labels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return the coordinates of the pixels whose successor along any axis differs, thinned in 2D.

    Pixels outside `mask` take the nearest label inside it, so that a gap retains its boundary.
    """
    if mask is not None:
        nearest = ndi.distance_transform_edt(~mask, return_distances=False, return_indices=True)
        labels = labels[tuple(nearest)]
    is_boundary = np.zeros(labels.shape, bool)
    for axis in range(labels.ndim):
        lines = np.moveaxis(labels, axis, 0)
        np.moveaxis(is_boundary, axis, 0)[:-1] |= lines[1:] != lines[:-1]
    if is_boundary.squeeze().ndim == 2:
        is_boundary = thin(is_boundary.squeeze()).reshape(labels.shape)
    return np.argwhere(is_boundary)


def _find_boundary_or_border_pixels(labels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    boundary = _find_boundary_pixels(labels, mask)
    if len(boundary):
        return boundary
    is_border = np.ones(labels.shape, bool)
    if labels.size > 1:
        interior = tuple(slice(1, -1) if length > 1 else slice(1) for length in labels.shape)
        is_border[interior] = False
    return np.argwhere(is_border)


def _find_maximum_matching(
    left_nodes: np.ndarray, right_nodes: np.ndarray, left_count: int, right_count: int
) -> np.ndarray:
    """Return a mask of the left nodes in a maximum matching of the given bipartite edges."""
    source = left_count + right_count
    sink = source + 1
    tails = np.concatenate(
        [np.full(left_count, source), left_nodes, np.arange(left_count, source)], dtype=np.int32
    )
    heads = np.concatenate(
        [np.arange(left_count), right_nodes + left_count, np.full(right_count, sink)],
        dtype=np.int32,
    )
    capacities = sparse.csr_array(
        (np.ones(len(tails), np.int32), (tails, heads)), shape=(sink + 1, sink + 1)
    )
    flow = sparse.csgraph.maximum_flow(capacities, source, sink).flow
    is_matched: np.ndarray = flow[[source]].toarray()[0, :left_count] > 0
    return is_matched
