"""Seed positions: SIFT keypoints, and grid points where SIFT detects none.

References
----------
.. [1] D. G. Lowe, "Distinctive image features from scale-invariant keypoints", International
   Journal of Computer Vision 60(2), 2004.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from napari_graphseg.automatic.sift.working_image import WorkingImage
from napari_graphseg.core.parallel import parallel_map

_MAX_KEYPOINTS = 3000
_MAX_SEARCHED_PLANES = 24
_DESCRIPTOR_LENGTH = 128
_MAX_GRID_POINTS = {2: 1200, 3: 2000}  # by the number of dimensions
_MIN_SEED_INTERVAL = 4.0
_INTERVAL_GROWTH = 1.02  # the step of the search for the seed interval
# Minimum distances to a detected keypoint, relative to the seed interval.
_MIN_KEYPOINT_DISTANCE = 0.6
_MIN_GRID_POINT_DISTANCE = 0.4


@dataclass(frozen=True, eq=False)
class Keypoints:
    """Distinct pixels of a `WorkingImage`.

    Attributes
    ----------
    points : (N, D) ndarray of int
        Pixel coordinates.
    frames : (N, 3) ndarray
        The size, angle and octave of each OpenCV keypoint.
    is_detected : (N,) ndarray of bool
        False for grid points.
    """

    points: np.ndarray
    frames: np.ndarray
    is_detected: np.ndarray


def detect_keypoints(image: WorkingImage) -> Keypoints:
    """Detect SIFT keypoints, in order of descending response. A stack is searched by plane."""
    planes = _convert_to_uint8_planes(image)

    def detect_in_plane(plane_index: int) -> np.ndarray:
        records = [
            (plane_index, *point.pt[::-1], point.size, point.angle, point.octave, -point.response)
            for point in cv2.SIFT.create().detect(planes[plane_index], None)
        ]
        return np.reshape(records, (-1, 7))

    plane_indices = np.linspace(0, len(planes) - 1, _MAX_SEARCHED_PLANES).round().astype(int)
    records = np.concatenate(parallel_map(detect_in_plane, np.unique(plane_indices).tolist()))
    records = records[np.lexsort(records.T)]
    zyx, frames, _ = np.split(records, [3, 6], axis=1)
    points = zyx[:, -len(image.shape) :].round().astype(np.intp)
    points = points.clip(0, np.subtract(image.shape, 1))
    selected = np.sort(np.unique(points, axis=0, return_index=True)[1])[:_MAX_KEYPOINTS]
    return Keypoints(points[selected], frames[selected], np.ones(len(selected), bool))


def compute_descriptors(image: WorkingImage, keypoints: Keypoints) -> np.ndarray:
    """Return the (N, 128) unit-length SIFT descriptors, each computed in its point's plane."""
    planes = _convert_to_uint8_planes(image)
    points = keypoints.points
    plane_of_point = points[:, 0] if points.shape[1] == 3 else np.zeros(len(points), int)
    descriptors = np.empty((len(points), _DESCRIPTOR_LENGTH), np.float32)
    for plane_index in np.unique(plane_of_point):
        is_in_plane = plane_of_point == plane_index
        opencv_keypoints = [
            cv2.KeyPoint(float(x), float(y), size, angle, 0, int(octave))
            for (y, x), (size, angle, octave) in zip(
                points[is_in_plane, -2:], keypoints.frames[is_in_plane], strict=True
            )
        ]
        _, plane_descriptors = cv2.SIFT.create().compute(planes[plane_index], opencv_keypoints)
        descriptors[is_in_plane] = plane_descriptors
    return descriptors / np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), 1)


def compute_seed_interval(image: WorkingImage) -> float:
    """Return the target distance between seeds, in units of the finest spacing."""
    extents = np.multiply(image.shape, image.spacing)
    max_count = _MAX_GRID_POINTS[len(extents)]
    interval = _MIN_SEED_INTERVAL
    while np.prod(np.ceil(extents / np.maximum(interval, image.spacing))) > max_count:
        interval *= _INTERVAL_GROWTH
    return interval


def equalize_keypoint_density(
    image: WorkingImage, keypoints: Keypoints, boundary_map: np.ndarray
) -> Keypoints:
    """Suppress keypoints close to a stronger one, and add grid points where there are none."""
    interval = compute_seed_interval(image)
    spacing = np.array(image.spacing)
    is_retained = np.ones(len(keypoints.points), bool)
    close_pairs = KDTree(keypoints.points * spacing).query_pairs(_MIN_KEYPOINT_DISTANCE * interval)
    for stronger, weaker in sorted(close_pairs):
        if is_retained[stronger]:
            is_retained[weaker] = False
    detected_points = keypoints.points[is_retained]

    grid_points = _place_grid_points(boundary_map, np.maximum(interval / spacing, 1))
    distances, _ = KDTree(detected_points * spacing).query(grid_points * spacing)
    grid_points = grid_points[distances > _MIN_GRID_POINT_DISTANCE * interval]
    grid_frames = np.tile((interval / 3, 0, 0), (len(grid_points), 1))
    points = np.vstack([detected_points, grid_points])
    frames = np.vstack([keypoints.frames[is_retained], grid_frames])
    return Keypoints(points, frames, np.arange(len(points)) < len(detected_points))


def _place_grid_points(boundary_map: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """Return a regular grid, with each point moved to a nearby minimum of `boundary_map`.

    The displacement keeps seeds off edges. It is at most a third of `strides` along each axis.
    """
    shape = boundary_map.shape
    counts = np.ceil(shape / strides).astype(int)
    centers = ((np.argwhere(np.ones(counts)) + 0.5) * shape / counts).astype(np.intp)
    radii = (strides / 3).astype(int)
    shifts = np.argwhere(np.ones(2 * radii + 1)) - radii
    shifts = shifts[np.argsort(np.linalg.norm(shifts, axis=1), kind="stable")]
    candidates = (centers[:, None] + shifts).clip(0, np.subtract(shape, 1))
    best_shifts = boundary_map[tuple(np.moveaxis(candidates, -1, 0))].argmin(axis=1)
    return np.unique(candidates[np.arange(len(candidates)), best_shifts], axis=0)


def _convert_to_uint8_planes(image: WorkingImage) -> np.ndarray:
    """Return the intensity as a (P, M, N) uint8 stack, the only dtype that OpenCV's SIFT takes."""
    gray = image.intensity.mean(axis=0).reshape(-1, *image.shape[-2:])
    return (gray.clip(0, 1) * 255).round().astype(np.uint8)
