"""Laplacian Coordinates.

References
----------
W. Casaca, L. G. Nonato and G. Taubin, "Laplacian coordinates for seeded image segmentation",
CVPR 2014.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain

import numpy as np

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.graph.grid_graph import compute_exponential_weights
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.base import Segmenter
from napari_graphseg.methods.classical.graph_builder import build_graph_segmenter, expand_result
from napari_graphseg.methods.classical.options import LaplacianCoordinatesOptions
from napari_graphseg.solvers.argmax import accumulate_argmax, iter_label_scores
from napari_graphseg.solvers.contraction import contract_graph
from napari_graphseg.solvers.coupled_multigrid import HARD_STIFFNESS, CoupledSystem
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.label_grouping import group_coarse_labels
from napari_graphseg.solvers.laplacian import apply_jacobi_step
from napari_graphseg.solvers.laplacian_coordinates import (
    TOLERANCE,
    iter_coordinates,
    iter_coordinates_direct,
)
from napari_graphseg.solvers.multigrid import LaplacianSystem
from napari_graphseg.solvers.random_walker import iter_probabilities

# The energy squares the weights. With a larger exponent, the scores overshoot far beyond [0, 1].
_MAX_EXPONENT = 7.0
# With this fraction of the nodes seeded, as by a lasso, contracting the seeds saves time.
_MIN_SEED_FRACTION_FOR_CONTRACTION = 0.5
# Up to this many nodes per label, by image dimension, factorization is faster than multigrid.
_MAX_DIRECT_NODES_PER_LABEL = {2: 4000, 3: 500}
_MAX_DIRECT_LABEL_FACTOR = 4  # further labels do not raise that limit, which bounds the memory
# With more labels than this, distant labels share a solve.
_MAX_UNGROUPED_LABELS = 12
_MAX_INTERFERENCE = 0.02  # see `group_coarse_labels`
# The tolerance is relative to the standard deviation of a score, which falls with the label count.
_TOLERANCE_FOR_MANY_LABELS = 2.5e-3
# The solutions of this many labels or groups are kept for the next call, at 8 bytes per node each.
_MAX_STORED_STATES = 8


def prepare(image: NormalizedImage, options: LaplacianCoordinatesOptions) -> Segmenter:
    """Build the graph."""

    def compute_weights(costs: np.ndarray, out: np.ndarray) -> None:
        compute_exponential_weights(costs, out, options.beta, _MAX_EXPONENT)
        if options.first_order:
            out *= out / 2

    create_solver = partial(_CoordinatesSolver, options=options, ndim=image.ndim)
    return build_graph_segmenter(
        image, options, create_solver, compute_weights, falloff=2, diagonal=image.ndim == 2
    )


class _CoordinatesSolver:
    """A `GraphSolver` that selects the fastest algorithm for each set of seeds."""

    def __init__(self, graph: Graph, options: LaplacianCoordinatesOptions, ndim: int) -> None:
        self._graph = graph
        self._options = options
        self._ndim = ndim
        self._stiffness = options.stiffness if options.soft else HARD_STIFFNESS
        # The last solutions, by the label ids that they were solved for.
        self._states: dict[bytes, np.ndarray] = {}

    def __call__(self, seeds: NodeSeeds, progress: ProgressCallback) -> Result:
        is_sparse = len(seeds.indices) < _MIN_SEED_FRACTION_FOR_CONTRACTION * self._graph.size
        if is_sparse or self._options.soft:
            return self._solve(seeds, progress)
        group_of_node = _group_interior_seeds(self._graph, seeds)
        contracted = contract_graph(self._graph, group_of_node, int(group_of_node.max()) + 1)
        solver = _CoordinatesSolver(contracted, self._options, self._ndim)
        result = solver._solve(seeds.map_to_nodes(group_of_node), progress)
        return expand_result(result, group_of_node)

    @cached_property
    def _hierarchy(self) -> MultigridHierarchy:
        return MultigridHierarchy(self._graph)

    def _solve(self, seeds: NodeSeeds, progress: ProgressCallback) -> Result:
        if self._options.first_order:
            stiffness = self._stiffness if self._options.soft else None
            scores = _iter_first_order_scores(self._hierarchy, seeds, stiffness, progress)
            return _build_result(scores)
        label_factor = min(int(seeds.labels.max()), _MAX_DIRECT_LABEL_FACTOR)
        if self._graph.size <= _MAX_DIRECT_NODES_PER_LABEL[self._ndim] * label_factor:
            return _build_result(
                iter_coordinates_direct(self._graph, seeds.indices, seeds.labels, self._stiffness)
            )
        return self._solve_by_multigrid(seeds, progress)

    def _solve_by_multigrid(self, seeds: NodeSeeds, progress: ProgressCallback) -> Result:
        """Solve once for each label or, if there are many, for each group of distant labels."""
        create_system = partial(CoupledSystem, self._graph, seeds.indices, self._stiffness)
        system = create_system()
        groups = None
        tolerance = TOLERANCE
        if seeds.labels.max() > _MAX_UNGROUPED_LABELS:
            tolerance = _TOLERANCE_FOR_MANY_LABELS
            problem = system.levels.build_coarse_problem(seeds.labels)
            groups = group_coarse_labels(problem, seeds.indices, seeds.labels, _MAX_INTERFERENCE)
        group_of_label = np.arange(len(seeds.ids)) if groups is None else groups.group_of_label
        states = self._select_states(seeds.ids, group_of_label)
        seed_groups = group_of_label[seeds.labels]
        scores = iter_coordinates(
            system, seed_groups, states=states, tolerance=tolerance, progress=progress
        )
        if groups is None:
            return _build_result(scores)

        def compute_saliency() -> np.ndarray:
            first_versus_rest = np.minimum(seeds.labels, 2)
            return 1 - next(iter_coordinates(create_system(), first_versus_rest))

        argmax = accumulate_argmax(scores)
        labels = groups.resolve_labels(argmax.labels)
        return Result(labels, argmax.compute_margin, maps={"saliency": compute_saliency})

    def _select_states(self, ids: np.ndarray, group_of_label: np.ndarray) -> dict[int, np.ndarray]:
        """Return the initial guesses of the first groups, and discard all other stored states."""
        groups = range(1, min(group_of_label.max(), _MAX_STORED_STATES) + 1)
        keys = [ids[group_of_label == group].tobytes() for group in groups]
        self._states = {key: self._states[key] for key in keys if key in self._states}
        for key in keys:
            self._states.setdefault(key, np.zeros((2, self._graph.size), np.float32))
        return {group: self._states[key] for group, key in zip(groups, keys, strict=True)}


def _build_result(label_scores: Iterator[np.ndarray]) -> Result:
    """Take the argmax over the labels. The saliency is the complement of the first score."""
    first_scores = next(label_scores)
    argmax = accumulate_argmax(chain([first_scores], label_scores))
    return Result(argmax.labels, argmax.compute_margin, maps={"saliency": lambda: 1 - first_scores})


def _group_interior_seeds(graph: Graph, seeds: NodeSeeds) -> np.ndarray:
    """Return a group for each node, merging by label the seeds that have no unseeded neighbor.

    This does not change the solution, because hard seeds of one label have the same scores.
    """
    unseeded = np.ones(graph.size, np.float32)
    unseeded[seeds.indices] = 0
    is_interior = apply_jacobi_step(graph, unseeded, np.empty_like(unseeded))[seeds.indices] == 0
    interior_nodes = seeds.indices[is_interior]
    is_singleton = np.ones(graph.size, bool)
    is_singleton[interior_nodes] = False
    group_of_node = np.cumsum(is_singleton, dtype=np.uint32) + np.uint32(seeds.label_count - 1)
    group_of_node[interior_nodes] = seeds.labels[is_interior] - 1
    return group_of_node


def _iter_first_order_scores(
    hierarchy: MultigridHierarchy,
    seeds: NodeSeeds,
    stiffness: float | None,
    progress: ProgressCallback,
) -> Iterator[np.ndarray]:
    """Minimize ``sum(w (xi - xj)²) + stiffness sum((x - b)²)``: a random walker with soft seeds."""
    if stiffness is None:
        return iter_probabilities(hierarchy, seeds.indices, seeds.labels, progress=progress)
    node_count = hierarchy.graph.size
    label_count = int(seeds.labels.max())
    seed_weights = np.zeros(node_count, np.float32)
    seed_weights[seeds.indices] = stiffness
    no_fixed_nodes = seeds.indices[:0]
    system = LaplacianSystem(hierarchy, no_fixed_nodes, seed_weights)

    def solve_label(label: int, label_progress: ProgressCallback) -> np.ndarray:
        source = np.zeros(node_count, np.float32)
        source[seeds.indices[seeds.labels == label]] = stiffness
        initial_scores = np.full(node_count, 1 / label_count, np.float32)
        return system.solve(initial_scores, source, progress=label_progress)

    return iter_label_scores(solve_label, label_count, node_count, progress)
