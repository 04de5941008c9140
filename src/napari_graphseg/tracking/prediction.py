"""Predicts the seeds of a frame from the objects of an adjacent one, and verifies each object."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.axes import get_nonsingleton_axes
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.tracking.blob_following import assign_blobs, link_blobs
from napari_graphseg.tracking.blobs import BlobDetector, compute_depth
from napari_graphseg.tracking.template_matching import convert_to_gray, match_box

# The "radius" of an object is the maximum of its distance transform.
_EROSION_PER_RADIUS = 0.5  # the depth by which an object is eroded to form its seed
_SEARCH_RANGE_PER_RADIUS = 2  # the maximum displacement of a template
_CONTEXT_PER_RADIUS = 10  # the margin around the objects in which blobs are detected
_CLEARANCE_PER_RADIUS = 0.75  # the distance between an object and the background seeds
_MIN_CLEARANCE = 3  # in pixels of the finest axis
_TEMPLATE_MARGIN = 2  # the pixels around an object that its template includes
_BACKGROUND_GRID_STEP = 8  # the pixels between the lines of background seeds
_MAX_SHARED_SEED_FRACTION = 0.3  # a seed that overlaps another one more is the same object


@dataclass(frozen=True, eq=False)
class Prediction:
    """The seeds of a frame, and the parent of each daughter of a division between the frames."""

    seeds: np.ndarray
    parents: dict[int, int]


def predict_seeds(
    labels: np.ndarray,
    frame: np.ndarray,
    next_frame: np.ndarray,
    spacing: tuple[float, ...],
    background: int,
    new_ids: Iterator[int],
    *,
    is_forward: bool = True,
) -> Prediction:
    """Predict seeds for `next_frame` from the `labels` of `frame`.

    An object that is a blob of distinct intensity or color is linked to the blobs of
    `next_frame`, and may divide. Any other object is located by correlation. An object that is
    not found gets no seed. The background is seeded on other blobs and on grid lines.

    Parameters
    ----------
    labels : ([P,] M, N) ndarray of int
        Neither 0 nor `background` is an object. There is at least one object.
    frame, next_frame : ([P,] M, N, C) ndarray
    spacing : tuple of float
        The step along each axis of `labels`.
    background : int
        If it is 0, the labels are classes, which are located without verification.
    new_ids : iterator of int
        Supplies the ids of daughters, or of their mother if not `is_forward`.
    is_forward : bool
        Whether `next_frame` is later than `frame`.
    """
    steps = np.array(spacing)[get_nonsingleton_axes(labels.shape)]
    predictor = _SeedPredictor(np.squeeze(labels), background, steps / steps.min())
    frames = [_convert_to_float(pixels, predictor.seeds.shape) for pixels in (frame, next_frame)]
    if background and len(steps) > 1:
        predictor.follow_blobs(frames[0], frames[1], new_ids, is_forward)
    predictor.follow_templates(frames[0], frames[1])
    predictor.seed_background()
    return Prediction(predictor.seeds.reshape(labels.shape), predictor.parents)


class _SeedPredictor:
    """Accumulates the seeds of the objects, which it numbers from 1 in the order of their ids."""

    def __init__(self, labels: np.ndarray, background: int, steps: np.ndarray) -> None:
        self._background = background
        self._steps = steps
        self._full_box = BoundingBox.from_shape(labels.shape)
        is_object = (labels != 0) & (labels != background)
        ids, indices = np.unique(labels[is_object], return_inverse=True)
        self._ids = dict(enumerate(ids.tolist(), 1))
        self._objects = np.zeros(labels.shape, np.int32)
        self._objects[is_object] = indices + 1
        self._boxes = dict(enumerate(ndi.find_objects(self._objects), 1))
        self._unlocated = set(self._ids)
        self._is_near_object = np.zeros(labels.shape, bool)
        self._is_near_blob = np.zeros(labels.shape, bool)
        self._other_blobs: list[tuple[np.ndarray, np.ndarray]] = []
        self.seeds = np.zeros(labels.shape, np.uint32)
        self.parents: dict[int, int] = {}

    def follow_blobs(
        self, frame: np.ndarray, next_frame: np.ndarray, new_ids: Iterator[int], is_forward: bool
    ) -> None:
        """Seed or end the objects that are blobs."""
        steps = self._steps
        masks = (self._objects[box] == number for number, box in self._boxes.items())
        radius = float(np.median([compute_depth(mask, steps).max() for mask in masks]))
        margin = _CONTEXT_PER_RADIUS * radius / steps
        box = BoundingBox.from_points(np.argwhere(self._objects), margin) & self._full_box
        objects = self._objects[box.slices]
        detector = BlobDetector.from_objects(frame[box.slices], objects, steps, radius)
        sources = assign_blobs(objects, detector.detect_blobs(frame[box.slices]), steps)
        followed = self._unlocated.intersection(np.unique(sources).tolist())
        if not followed:
            return
        self._unlocated -= followed
        blobs = detector.detect_blobs(next_frame[box.slices])
        pairs = [
            pair for pair in link_blobs(sources, blobs, steps, is_forward) if pair[0] in followed
        ]
        blob_ids = self._name_blobs(pairs, new_ids)
        for blob, slices in enumerate(ndi.find_objects(blobs), 1):
            if slices is None:
                continue
            corner = np.add(box.start, BoundingBox.from_slices(slices).start)
            points, core, blob_radius = self._erode_mask(blobs[slices] == blob, corner)
            if blob in blob_ids:
                self.seeds[tuple(core.T)] = blob_ids[blob]
                self._mark_neighborhood(self._is_near_blob, points, blob_radius)
            else:
                self._other_blobs.append((points, core))

    def follow_templates(self, frame: np.ndarray, next_frame: np.ndarray) -> None:
        """Seed the remaining objects at their verified matches, from the best match down."""
        if not self._unlocated:
            return
        grays = [convert_to_gray(pixels, frame, self._steps) for pixels in (frame, next_frame)]
        candidates = []
        for number in sorted(self._unlocated):
            box = BoundingBox.from_slices(self._boxes[number])
            points, core, radius = self._erode_mask(self._objects[box.slices] == number, box.start)
            search_range = np.ceil(_SEARCH_RANGE_PER_RADIUS * radius / self._steps).astype(int)
            template_box = box.expand(_TEMPLATE_MARGIN) & self._full_box
            match = match_box(grays[0], grays[1], template_box, search_range)
            if match.is_verified or not self._background:
                candidates.append((-match.correlation, number, match, points, core, radius))
        for _, number, match, points, core, radius in sorted(candidates):
            core = core + match.displacement
            index = tuple(core[self._full_box.contains(core)].T)
            is_shared = self.seeds[index] != 0
            if is_shared.sum() <= _MAX_SHARED_SEED_FRACTION * len(is_shared):
                self.seeds[index] = np.where(is_shared, self.seeds[index], self._ids[number])
                self._mark_neighborhood(self._is_near_object, points + match.displacement, radius)

    def seed_background(self) -> None:
        """Seed grid lines away from the objects, a contour around the blobs, and other blobs."""
        is_seed = _create_grid_lines(self.seeds.shape) & ~np.isin(
            self._objects, list(self._unlocated)
        )
        is_seed |= ndi.binary_dilation(self._is_near_blob)
        is_seed &= ~self._is_near_blob
        for points, core in self._other_blobs:
            if not self.seeds[tuple(points.T)].any():
                is_seed[tuple(core.T)] = True
        self.seeds[is_seed & ~self._is_near_object & (self.seeds == 0)] = self._background

    def _name_blobs(self, pairs: list[tuple[int, int]], new_ids: Iterator[int]) -> dict[int, int]:
        """Return the id of each linked blob, and record the divisions."""
        blobs_by_id = defaultdict(list)
        ids_by_blob = defaultdict(list)
        for number, blob in pairs:
            blobs_by_id[self._ids[number]].append(blob)
            ids_by_blob[blob].append(self._ids[number])
        blob_ids = {}
        for blob, ids in ids_by_blob.items():
            if len(ids) > 1:  # Backward in time, two daughters become their mother.
                blob_ids[blob] = next(new_ids)
                self.parents |= dict.fromkeys(ids, blob_ids[blob])
            elif len(blobs_by_id[ids[0]]) > 1:
                blob_ids[blob] = next(new_ids)
                self.parents[blob_ids[blob]] = ids[0]
            else:
                blob_ids[blob] = ids[0]
        return blob_ids

    def _erode_mask(
        self, mask: np.ndarray, corner: np.ndarray | tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the points of `mask`, those of its core, and its radius."""
        depth = compute_depth(mask, self._steps)
        radius = float(depth.max())
        core = np.argwhere(depth > _EROSION_PER_RADIUS * radius)
        return np.argwhere(mask) + corner, core + corner, radius

    def _mark_neighborhood(self, mask: np.ndarray, points: np.ndarray, radius: float) -> None:
        """Set `mask` to True within the clearance of the object that consists of `points`."""
        points = points[self._full_box.contains(points)]
        if not len(points):
            return
        distance = max(_CLEARANCE_PER_RADIUS * radius, _MIN_CLEARANCE)
        box = BoundingBox.from_points(points, np.ceil(distance / self._steps)) & self._full_box
        is_outside = np.ones(box.shape, bool)
        is_outside[tuple((points - box.start).T)] = False
        mask[box.slices] |= ndi.distance_transform_edt(is_outside, self._steps) <= distance


def _convert_to_float(frame: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.nan_to_num(np.asarray(frame, np.float32), posinf=0, neginf=0).reshape(*shape, -1)


def _create_grid_lines(shape: tuple[int, ...]) -> np.ndarray:
    """Return a mask of regularly spaced rows and columns, which broadcasts to `shape`."""
    indices = np.indices(shape, sparse=True)[-2:]
    is_row = indices[0] % _BACKGROUND_GRID_STEP == 0
    is_column = indices[-1] % _BACKGROUND_GRID_STEP == 0
    return np.asarray(is_row | is_column)
