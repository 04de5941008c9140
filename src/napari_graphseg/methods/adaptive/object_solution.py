"""Solve for one label, in a window that grows until it contains the label's objects."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from napari_graphseg.methods.adaptive.coefficients import load_coefficients
from napari_graphseg.methods.adaptive.image_features import ImageFeatures
from napari_graphseg.methods.adaptive.inference import RandomWalkerSolution
from napari_graphseg.methods.adaptive.object_features import ObjectFeatures
from napari_graphseg.methods.adaptive.object_problem import ObjectProblem, ProblemBuilder
from napari_graphseg.methods.adaptive.region_graph import RegionGraph

_BLUR_RANGE = 2.5, 5  # the widths, in pixels, of a sharp and of a blurred border
# A distinct, thin object is traced: its core seeds the next window. Any other that reaches a side
# may have leaked, and a larger window can retract that.
_MIN_TRACING_DISTINCTNESS = 0.7
_MIN_TRACING_ELONGATION = 2.5  # its length over its `radius`
_CORE_PROBABILITY = 0.7
_GROWTH_PROBABILITY = 0.4  # a window grows while the object reaches its side with more


@dataclass(frozen=True, eq=False)
class ObjectSolution:
    """One label's `probability` and boundary `strength` at the `regions` of its window.

    Attributes
    ----------
    extent, core : ndarray of int
        The regions that are probable and connected to the strokes, and the most probable of those.
    is_truncated : bool
        Whether `extent` reaches a side of the window.
    radius : float
        The side of a square or cube as large as the object.
    mask_overlap : float
        The IoU of the object and the network's mask, or 0 if the network saw no shape.
    distinctness : float
        As in `ObjectFeatures`.
    blur : float
        From 0 for a sharp border to 1 for a blurred one.
    """

    regions: np.ndarray
    probability: np.ndarray
    strength: np.ndarray
    extent: np.ndarray
    core: np.ndarray
    is_truncated: bool
    radius: float
    mask_overlap: float
    distinctness: float
    blur: float


def grow_object(
    builder: ProblemBuilder, label: int, solve: Callable[[ObjectProblem], ObjectSolution]
) -> ObjectSolution:
    """Solve in ever larger windows, until one contains the object."""
    is_in_window = builder.select_window(label)
    while (solution := solve(builder.build_problem(label, is_in_window))).is_truncated:
        is_in_window = builder.grow_window(is_in_window, solution.extent)
        length = np.ptp(builder.image.graph.centroids[:, solution.extent], axis=1).max()
        is_thin = length > _MIN_TRACING_ELONGATION * solution.radius
        if is_thin and solution.distinctness > _MIN_TRACING_DISTINCTNESS:
            builder = builder.add_seeds(label, solution.core)
    return solution


def solve_problem(image: ImageFeatures, problem: ObjectProblem) -> ObjectSolution:
    """Solve for one label in its window."""
    features = ObjectFeatures(image, problem)
    graph = features.graph
    walker = RandomWalkerSolution(features, load_coefficients(graph.ndim).graph)
    probability = expit(walker.log_odds) * problem.is_in_window
    is_painted = features.pixel_counts[0] > features.pixel_counts[1]
    is_probable = is_painted | (probability > _GROWTH_PROBABILITY)
    components = graph.find_components(is_probable)
    is_in_extent = np.isin(components, components[is_painted])
    is_in_object = is_in_extent & (probability > 0.5) | is_painted
    volumes = features.image.volumes * np.array([is_in_object, features.mask[0] > 0.5])
    mask_overlap = (volumes.min(axis=0).sum() + 1) / (volumes.max(axis=0).sum() + 1)
    strength = features.image.average_edges(walker.edge_costs)
    return ObjectSolution(
        problem.regions,
        probability,
        np.maximum(strength - np.median(strength), 0),
        problem.regions[is_in_extent],
        problem.regions[is_in_extent & (probability > _CORE_PROBABILITY)],
        bool(features.is_cut[is_in_extent].any()),
        max(float(volumes[0].sum()) ** (1 / graph.ndim), features.radius),
        float(mask_overlap) if problem.confidence else 0.0,
        features.distinctness,
        _measure_blur(graph, is_in_object),
    )


def _measure_blur(graph: RegionGraph, is_in_object: np.ndarray) -> float:
    """Rate an object's border from 0 to 1, by its step in color over its gradient."""
    border = np.flatnonzero(is_in_object[graph.sources] != is_in_object[graph.targets])
    if not border.size:
        return 0.0
    areas = graph.areas[border]
    sources = graph.sources[border]
    outer = np.where(is_in_object[sources], graph.targets[border], sources)
    inner = np.average(graph.colors, axis=1, weights=graph.sizes * is_in_object)
    step = np.linalg.norm(graph.colors[:, outer].T - inner, axis=1) @ areas
    return float(
        np.interp(step / (graph.edge_gradients[border] @ areas + 1e-9), _BLUR_RANGE, (0, 1))
    )
