"""Simulated user strokes, drawn from a ground truth, to evaluate on seeds not used for tuning."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage.draw import line
from skimage.graph import MCP_Geometric

from benchmarks.datasets import Case, fill_unlabeled_pixels

_CANDIDATE_ANGLE_COUNT = 4  # a straight stroke is the longest of this many candidates
_CURVED_SLICE_COUNT = 3
_THIN_STROKE_MAX_SIDE = 200  # in larger images, curved strokes are 3 pixels wide
_OVERSHOOT_PIXELS = 3
_SELECTED_OBJECT_COUNT = 3


def draw_straight_seeds(
    truth: np.ndarray, background: int, random_seed: int, strokes_per_object: int = 1
) -> np.ndarray:
    """Draw straight strokes in every object, each within one slice.

    The background gets 4 times `strokes_per_object` in 2D, and 8 times in 3D.
    """
    rng = np.random.default_rng(random_seed)
    truth_stack = truth.reshape(-1, *truth.shape[-2:])
    seeds = np.zeros_like(truth_stack)
    for label, box in enumerate(ndimage.find_objects(truth_stack.astype(int)), 1):
        if box is None:
            continue
        mask = truth_stack[box] == label
        areas = mask.sum(axis=(1, 2))
        stroke_count = strokes_per_object
        if label == background:
            stroke_count *= 4 * (truth.ndim - 1)
        min_relative_depth = 0.6 if stroke_count == 1 else 0.2
        for _ in range(stroke_count):
            z = rng.choice(np.flatnonzero(areas >= 0.7 * areas.max()))
            seeds[box][z][draw_straight_stroke(mask[z], rng, min_relative_depth)] = label
    return seeds.reshape(truth.shape)


def draw_curved_seeds(truth: np.ndarray, background: int, random_seed: int) -> np.ndarray:
    """Draw long curved strokes inside and around the objects, on up to 3 slices of each."""
    rng = np.random.default_rng(random_seed)
    truth_stack = truth.reshape(-1, *truth.shape[-2:])
    seeds = np.zeros_like(truth_stack)
    for label, box in enumerate(ndimage.find_objects(truth_stack.astype(int)), 1):
        if box is None:
            continue
        if label == background:
            mask = (truth_stack > 0) & (truth_stack != label)
        else:
            mask = truth_stack[box] == label
        offsets = rng.uniform(0.2, 0.8, _CURVED_SLICE_COUNT)
        quantiles = (np.arange(_CURVED_SLICE_COUNT) + offsets) / _CURVED_SLICE_COUNT
        cumulative_areas = mask.sum(axis=(1, 2)).cumsum()
        for z in np.unique(np.searchsorted(cumulative_areas, quantiles * cumulative_areas[-1])):
            if label == background:
                stroke = _draw_enclosing_stroke(mask[z], rng)
                selection = (z,)
            else:
                stroke = _draw_branching_stroke(mask[z], rng, rng.integers(2, 6))
                selection = (box[0].start + z, *box[1:])
            if min(truth.shape[-2:]) > _THIN_STROKE_MAX_SIDE:
                stroke = ndimage.binary_dilation(stroke)
            seeds[selection][stroke & (truth_stack[selection] == label)] = label
    return seeds.reshape(truth.shape)


def apply_straight_style(case: Case, random_seed: int) -> Case:
    """Replace the seeds with straight strokes."""
    return replace(case, seeds=draw_straight_seeds(case.truth, case.background, random_seed))


def apply_curved_style(case: Case, random_seed: int) -> Case:
    """Replace the seeds with curved strokes."""
    return replace(case, seeds=draw_curved_seeds(case.truth, case.background, random_seed))


def apply_clicks_style(case: Case, _random_seed: int) -> Case:
    """Reduce each stroke to the pixel nearest its centroid."""
    seeds = np.zeros_like(case.seeds)
    for label in np.unique(case.seeds[case.seeds > 0]):
        components, _ = ndimage.label(case.seeds == label, np.ones((3,) * seeds.ndim))
        for indices in ndimage.value_indices(components, ignore_value=0).values():
            points = np.transpose(indices)
            squared_distances = np.square(points - points.mean(axis=0)).sum(axis=1)
            seeds[tuple(points[squared_distances.argmin()])] = label
    return replace(case, seeds=seeds)


def apply_stray_style(case: Case, _random_seed: int) -> Case:
    """Extend a stroke of each label across its nearest boundary. A volume is unchanged."""
    if case.truth.ndim != 2:
        return case
    seeds = case.seeds.copy()
    for label in np.unique(case.seeds[case.seeds > 0]):
        points = np.argwhere((case.seeds == label) & (case.truth == label))
        if not len(points):
            continue
        depth, nearest_indices = ndimage.distance_transform_edt(
            (case.truth == label) | (case.truth == 0), return_indices=True
        )
        start = points[depth[tuple(points.T)].argmin()]
        direction = nearest_indices[:, start[0], start[1]] - start
        scale = 1 + (_OVERSHOOT_PIXELS - 1) / np.hypot(*direction)
        end = (start + direction * scale).round().astype(int)
        stroke = np.zeros(seeds.shape, bool)
        stroke[line(*start, *end.clip(0, np.array(seeds.shape) - 1))] = True
        seeds[ndimage.binary_dilation(stroke) & (case.seeds == 0)] = label
    return replace(case, seeds=seeds)


def apply_one_slice_style(case: Case, _random_seed: int) -> Case:
    """Seed only the slice with the largest object area, and score only the objects seeded there."""
    if case.seeds.ndim == 2:
        return case
    is_object = (case.truth > 0) & (case.truth != case.background)
    z = is_object.sum(axis=(1, 2)).argmax()
    seeds = np.zeros_like(case.seeds)
    seeds[z] = draw_curved_seeds(case.truth[z], case.background, 0)
    truth = np.where(np.isin(case.truth, np.unique(seeds)), case.truth, case.background)
    return replace(case, seeds=seeds, truth=truth)


def apply_few_style(case: Case, random_seed: int) -> Case:
    """Select three objects at random, and merge the others into the background, label 1."""
    object_labels = np.unique(case.seeds)[2:]
    shuffled_labels = np.random.default_rng(random_seed).permutation(object_labels)
    selected_labels = shuffled_labels[:_SELECTED_OBJECT_COUNT]
    truth = np.where(np.isin(case.truth, [0, *selected_labels]), case.truth, 1)
    seeds = draw_straight_seeds(fill_unlabeled_pixels(truth), 1, random_seed)
    return replace(case, seeds=seeds * (seeds == truth), truth=truth, background=1)


SEED_STYLES: dict[str, Callable[[Case, int], Case]] = {
    "original": lambda case, _random_seed: case,
    "straight": apply_straight_style,
    "curved": apply_curved_style,
    "clicks": apply_clicks_style,
    "stray": apply_stray_style,
    "one-slice": apply_one_slice_style,
    "few": apply_few_style,
}
"""Functions of a case and a random seed that return the case with other seeds."""


def _compute_depth(mask: np.ndarray) -> np.ndarray:
    """Return the distance to the nearest pixel outside the 2D `mask` or outside the array."""
    return ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]


def draw_straight_stroke(
    mask: np.ndarray, rng: np.random.Generator, min_relative_depth: float
) -> np.ndarray:
    """Draw a line, 3 pixels wide, in the interior of the 2D `mask`."""
    depth = _compute_depth(mask)
    margin = min(0.4 * depth.max(), 8)
    center = rng.choice(np.argwhere(depth >= max(min_relative_depth * depth.max(), margin)))
    distances = np.arange(max(mask.shape) // 5)[:, None]
    candidates = []
    for angle in rng.uniform(0, np.pi, _CANDIDATE_ANGLE_COUNT):
        endpoints = []
        for sign in (1, -1):
            ray = (center + sign * distances * [np.sin(angle), np.cos(angle)]).round().astype(int)
            ray = ray.clip(0, np.array(mask.shape) - 1)
            interior_length = np.cumprod(depth[tuple(ray.T)] >= margin).sum()
            endpoints.append(ray[int(0.8 * (interior_length - 1))])
        candidates.append(line(*endpoints[0], *endpoints[1]))
    stroke = np.zeros(mask.shape, bool)
    stroke[max(candidates, key=lambda indices: len(indices[0]))] = True
    return ndimage.binary_dilation(stroke) & (depth >= min(2, depth.max()))


def _draw_branching_stroke(
    mask: np.ndarray, rng: np.random.Generator, branch_count: int
) -> np.ndarray:
    """Draw paths near the medial axis of the 2D `mask`, from its deepest point to distant ones."""
    depth = _compute_depth(mask)
    margin = min(rng.uniform(0.25, 0.5) * depth.max(), rng.uniform(4, 10))
    noise = ndimage.zoom(rng.standard_normal((8, 8)), np.divide(mask.shape, 8), order=1)
    costs = np.where(depth >= min(2, depth.max()), np.exp(0.5 * noise) / (depth + 1), -1)
    path_finder = MCP_Geometric(costs)
    start = np.unravel_index(depth.argmax(), depth.shape)
    is_reachable = np.isfinite(path_finder.find_costs([start])[0])
    candidates = rng.permutation(np.argwhere(is_reachable & (depth >= margin)))[:30]
    stroke = np.zeros(mask.shape, bool)
    stroke[start] = True
    for _ in range(branch_count):
        end = candidates[cdist(candidates, np.argwhere(stroke)).min(axis=1).argmax()]
        stroke[tuple(np.transpose(path_finder.traceback(end)))] = True
    return stroke


def _draw_enclosing_stroke(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a contour around the 2D `mask`, at a varying distance and with random gaps."""
    distances = ndimage.distance_transform_edt(~mask)
    zoom = (1, *np.divide(mask.shape, 5))
    offset_noise, gap_noise = ndimage.zoom(rng.standard_normal((2, 5, 5)), zoom, order=1)
    offsets = rng.uniform(0.08, 0.25) * np.sqrt(mask.sum()) * np.exp(0.3 * offset_noise)
    is_enclosed = distances < np.maximum(offsets, 3)
    return ndimage.binary_dilation(is_enclosed) & ~is_enclosed & (gap_noise > -0.6)
