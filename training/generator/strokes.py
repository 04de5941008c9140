"""Simulate a user's brush strokes in one plane."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from training.generator.sampler import Sampler

STEERING_ANGLES = np.array([0, 0.25, -0.25, 0.5, -0.5, 0.8, -0.8, 1.2, -1.2])
HEADING_TRIAL_COUNT = 4
MAX_MARGIN = 14.0


@dataclass(frozen=True)
class Brush:
    """One user's habits.

    Attributes
    ----------
    kind : {"line", "curve", "click", "outline", "fill"}
    radius : int
        0 is one pixel wide.
    length : float
        In radii of the painted region.
    margin : float
        Distance kept from the boundary, as a fraction of the region's radius.
    """

    kind: str
    radius: int
    length: float
    margin: float


def sample_brush(s: Sampler) -> Brush:
    """Draw a user's habits."""
    kind = s.choose_key({"line": 5, "curve": 3, "click": 1, "outline": 0.7, "fill": 0.6})
    radius = s.choose_key({0: 2.5, 1: 5, 2: 2, 3: 0.7 / s.ndim, 5: 0.4 * (s.ndim == 2)})
    return Brush(kind, radius, 6 * 0.04 ** s.rng.beta(1, 1.6), s.uniform(0.05, 0.6))


@njit(cache=True)
def _trace_path(
    distance: np.ndarray, y: float, x: float, heading: float, turns: np.ndarray, margin: float,
    angles: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Walk a pixel for each of `turns`, steering by `angles` to keep `margin`. Returns (x, y)."""
    points = np.empty((len(turns) + 1, 2), np.int32)
    for step in range(len(turns) + 1):
        points[step, 0] = round(x)
        points[step, 1] = round(y)
        if step == len(turns):
            break
        heading += turns[step]
        is_blocked = True
        for angle in angles:
            row = round(y + 2 * math.sin(heading + angle))
            column = round(x + 2 * math.cos(heading + angle))
            is_in_bounds = 0 <= row < distance.shape[0] and 0 <= column < distance.shape[1]
            if is_in_bounds and distance[row, column] >= margin:
                heading += angle
                is_blocked = False
                break
        if is_blocked:
            return points[: step + 1]
        y += math.sin(heading)
        x += math.cos(heading)
    return points


def compute_inner_distance(mask: np.ndarray) -> np.ndarray:
    """Compute the distance to the nearest pixel outside the 2D `mask` or outside the array."""
    padded = cv2.copyMakeBorder(mask.astype(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    return np.ascontiguousarray(cv2.distanceTransform(padded, cv2.DIST_L2, 3)[1:-1, 1:-1])


def paint_region(s: Sampler, mask: np.ndarray, brush: Brush, count: int = 1) -> np.ndarray:
    """Paint `count` strokes inside the 2D `mask`."""
    distance = compute_inner_distance(mask)
    radius = float(distance.max())
    margin = max(min(brush.margin * radius, brush.margin * MAX_MARGIN), 0.5)
    if radius == 0 or brush.kind == "fill":
        return distance >= (margin if s.bernoulli(0.7) else 0.5)
    if brush.kind == "outline" and radius > 4:
        band = (distance >= margin + 1) & (distance < margin + 2.2 + brush.radius)
        return _cut_arc(s, band)
    painted = np.zeros(mask.shape, np.uint8)
    is_thin = radius < 5 and mask.sum() > 30 * radius**2
    is_steered = brush.kind != "line" or (is_thin and s.bernoulli(0.7))
    angles = STEERING_ANGLES if is_steered else STEERING_ANGLES[:1]
    candidates = np.flatnonzero(distance >= margin)
    candidates = candidates[s.integer(0, len(candidates) - 1, 64)]
    weights = distance.ravel()[candidates] ** s.uniform(0, 5)
    for _ in range(count):
        y, x = divmod(int(candidates[s.choose_index(weights)]), mask.shape[1])
        length = brush.length * s.uniform(0.6, 1.4) * (radius + 12 * is_thin)
        step_count = 0 if brush.kind == "click" else int(min(length / 2, s.side / 3))
        turns = np.zeros(step_count)
        if brush.kind == "curve":
            turns = s.normal(1.5 / (step_count + 5)) + s.normal(0.06, step_count)
        trials = []
        for heading in s.uniform(0, np.pi, s.integer(1, HEADING_TRIAL_COUNT)):
            forward = _trace_path(distance, float(y), float(x), heading, turns, margin, angles)
            back = _trace_path(
                distance, float(y), float(x), heading + np.pi, -turns, margin, angles
            )
            trials.append(np.concatenate([back[::-1], forward]))
        cv2.polylines(painted, [max(trials, key=len)], False, 1, max(2 * brush.radius, 1))
    return (painted > 0) & mask


def paint_lasso(s: Sampler, mask: np.ndarray, brush: Brush) -> np.ndarray:
    """Paint a loop around the 2D `mask`, or everything beyond that loop."""
    if not mask.any():
        return np.zeros_like(mask)
    enclosed = mask.astype(np.uint8)
    if s.bernoulli(0.4):
        cv2.fillConvexPoly(enclosed, cv2.convexHull(cv2.findNonZero(enclosed)), 1)
    distance = cv2.distanceTransform(1 - enclosed, cv2.DIST_L2, 3)
    offset = 1.5 + math.sqrt(mask.sum()) * s.log_uniform(0.04, 0.5)
    wobble = cv2.resize(s.normal(s.uniform(0, 0.35), (6, 6)), mask.shape[::-1], None, 0, 0, 2)
    excess = distance - offset * np.exp(wobble)
    if s.bernoulli(0.2):
        return excess > 0
    return _cut_arc(s, (excess > 0) & (excess < 1.3 + 2 * brush.radius))


def paint_sections(s: Sampler, mask: np.ndarray) -> np.ndarray:
    """Paint the lines in which other planes of a volume cross the 2D `mask`.

    Returns (2, Y, X) strokes: positive within the mask, and negative from a margin beyond it.
    """
    rows, columns = np.nonzero(mask)
    lines = np.zeros_like(mask)
    width = s.choose_key({1: 5, 2: 2, 3: 1, 5: 0.5})
    for index in s.integer(0, len(rows) - 1, s.choose_key({1: 6, 2: 3, 3: 1})):
        if s.bernoulli(0.5):
            lines[rows[index] : rows[index] + width] = True
        else:
            lines[:, columns[index] : columns[index] + width] = True
    outer_distance = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)
    positive = compute_inner_distance(mask) > s.uniform(0, 2.5)
    return lines & np.stack([positive, outer_distance > s.uniform(1, 6)])


def _cut_arc(s: Sampler, loop: np.ndarray) -> np.ndarray:
    """Sometimes open the 2D `loop` by erasing it beyond a random line."""
    rows, columns = np.nonzero(loop)
    if len(rows) and s.bernoulli(0.4):
        projection = s.normal() * rows + s.normal() * columns
        is_erased = projection > np.quantile(projection, s.uniform(0.5, 0.95))
        loop[rows[is_erased], columns[is_erased]] = False
    return loop
