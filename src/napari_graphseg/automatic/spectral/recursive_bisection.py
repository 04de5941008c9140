"""Recursive spectral bisection of a connected graph by its Fiedler vector."""

import heapq
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from napari_graphseg.automatic.spectral.aggregation import (
    aggregate_cells,
    contract_graph,
    extract_subgraph,
)
from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.solvers.eigen import apply_laplacian, build_preconditioner
from napari_graphseg.solvers.graph_types import CSRGraph, GridGraph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.lobpcg import GeneralizedEigenproblem, solve_lobpcg

_EIGENSOLVER_TOLERANCE = 1e-2  # a cut depends only on the order of the eigenvector's entries
_TYPICAL_REGION_COUNT = 8  # for progress reports, when the final count is unknown
_UNASSIGNED = -1
_MAX_DENSE_SIZE = 400  # nodes up to which LAPACK is faster than LOBPCG


class _Subgraph(NamedTuple):
    nodes: np.ndarray
    weights: sparse.csr_array


class _Bisection(NamedTuple):
    """A heap entry. `first_node` is unique, so `halves` is never compared."""

    cost: float
    first_node: int
    halves: list[_Subgraph]


def partition_graph(
    graph: GridGraph,
    max_region_count: int,
    max_cost: float = np.inf,
    optimize_threshold: bool = True,
    progress: ProgressCallback = ignore_progress,
    aggregate_count: int | None = None,
) -> np.ndarray:
    """Repeatedly apply the lowest-cost bisection of any region.

    The nodes along a blurred boundary resemble neither side, so they are cheap to cut off. A part
    without an interior node is therefore merged into its neighbors, unless `max_cost` is infinite
    and `max_region_count` cannot be reached without such parts.

    Parameters
    ----------
    graph : GridGraph
    max_region_count : int
    max_cost : float
        The maximum normalized cut of a bisection.
    optimize_threshold : bool
        As for `bisect_graph`.
    progress : callable
    aggregate_count : int, optional
        If given, cuts run between about this many aggregates of nodes (see `aggregate_cells`).

    Returns
    -------
    regions : (N,) ndarray of int32
        The region index of each node. Every region is connected in `graph`.
    """
    weights = graph.to_matrix()
    aggregates: np.ndarray = np.arange(graph.size)
    aggregate_weights = weights
    if aggregate_count is not None and graph.size > aggregate_count:
        min_coupling = 0 if np.isinf(max_cost) else max_cost
        aggregates = aggregate_cells(graph, aggregate_count, min_coupling)
        aggregate_weights = contract_graph(weights, aggregates)

    def has_interior(nodes: np.ndarray) -> bool:
        is_member = np.zeros(aggregate_weights.shape[0], bool)
        is_member[nodes] = True
        return _has_interior(is_member.take(aggregates).reshape(graph.shape))

    bisect = partial(
        _bisect_recursively, aggregate_weights, max_region_count, max_cost, optimize_threshold
    )
    regions = bisect(has_interior, progress)[aggregates]
    if np.isinf(max_cost) and regions.max() + 1 < max_region_count:
        return bisect(lambda _: True, ignore_progress)[aggregates]
    if (regions == _UNASSIGNED).any():
        assigned_nodes = np.flatnonzero(regions != _UNASSIGNED)
        _, _, nearest_assigned = dijkstra(
            weights.power(-1), indices=assigned_nodes, min_only=True, return_predecessors=True
        )
        regions = regions[nearest_assigned]
    return regions


def bisect_graph(
    weights: sparse.csr_array, optimize_threshold: bool = True
) -> tuple[float, np.ndarray]:
    """Split a connected graph into two connected parts by thresholding its Fiedler vector.

    The threshold minimizes the normalized cut if `optimize_threshold` is true, and is 0 otherwise.

    Returns
    -------
    cost : float
        The normalized cut.
    side : (N,) ndarray of bool
    """
    degrees = weights.sum(axis=1)
    fiedler_vector = _compute_fiedler_vector(weights, degrees)
    if optimize_threshold:
        side = _find_best_threshold_cut(weights, degrees, fiedler_vector)
    else:
        side = fiedler_vector > 0
    side = _find_largest_component(weights, degrees, side)
    side = ~_find_largest_component(weights, degrees, ~side)
    cut = (weights @ side)[~side].sum()
    return float(cut / degrees[side].sum() + cut / degrees[~side].sum()), side


def _has_interior(mask: np.ndarray) -> bool:
    """Return whether `mask` contains a node with all of its neighbors, diagonal ones included.

    `mask` is eroded in place.
    """
    for axis in range(mask.ndim):
        lines = mask.swapaxes(0, axis)
        lines[1:] &= lines[:-1]
        lines[:-1] &= lines[1:]
    return bool(mask.any())


def _compute_fiedler_vector(weights: sparse.csr_array, degrees: np.ndarray) -> np.ndarray:
    """Return the second eigenvector of ``(D - W) x = λ D x``. `weights` may have loops."""
    size = len(degrees)
    if size <= _MAX_DENSE_SIZE:
        scales = degrees**-0.5
        adjacency = weights.toarray() * scales * scales[:, None]
        _, vectors = linalg.eigh(adjacency, subset_by_index=(size - 2, size - 2))
        return np.asarray(scales * vectors[:, 0])
    graph = CSRGraph.from_matrix(weights - sparse.diags_array(weights.diagonal()))
    hierarchy = MultigridHierarchy(graph)
    masses = degrees.astype(np.float32)
    problem = GeneralizedEigenproblem(
        size,
        size,
        partial(apply_laplacian, graph),
        lambda x: masses * x,
        lambda shift: build_preconditioner(hierarchy, np.float32(shift) * masses),
    )
    return np.asarray(solve_lobpcg(problem, 1, _EIGENSOLVER_TOLERANCE)[1][0])


def _bisect_recursively(
    weights: sparse.csr_array,
    max_region_count: int,
    max_cost: float,
    optimize_threshold: bool,
    is_valid_region: Callable[[np.ndarray], bool],
    progress: ProgressCallback,
) -> np.ndarray:
    """Return each node's region index, or `_UNASSIGNED` in parts that are not valid regions."""

    def compute_bisection(subgraph: _Subgraph) -> _Bisection:
        cost, side = bisect_graph(subgraph.weights, optimize_threshold)
        halves = [
            _Subgraph(subgraph.nodes[mask], extract_subgraph(subgraph.weights, mask))
            for mask in (side, ~side)
        ]
        return _Bisection(cost, int(subgraph.nodes[0]), halves)

    regions = np.zeros(weights.shape[0], np.int32)
    region_count = 1
    heap: list[_Bisection] = []
    pending = [_Subgraph(np.arange(len(regions)), weights)]
    while region_count < max_region_count:
        divisible = [subgraph for subgraph in pending if len(subgraph.nodes) > 1]
        for bisection in parallel_map(compute_bisection, divisible):
            heapq.heappush(heap, bisection)
        if not heap or heap[0].cost > max_cost:
            break
        pending = []
        rejected = []
        for half in heapq.heappop(heap).halves:
            if is_valid_region(half.nodes):
                pending.append(half)
            else:
                rejected.append(half)
        if len(pending) == 2:
            regions[pending[0].nodes] = region_count
            region_count += 1
        elif len(pending) == 1:
            regions[rejected[0].nodes] = _UNASSIGNED
        if np.isinf(max_cost):
            progress(region_count / max_region_count)
        else:
            progress(region_count / (region_count + _TYPICAL_REGION_COUNT))
    return regions


def _find_best_threshold_cut(
    weights: sparse.csr_array, degrees: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    """Return the mask of the nodes above the threshold of `vector` with the lowest normalized cut.

    All thresholds are evaluated in one pass, by moving the nodes across the cut in sorted order.
    """
    order = np.argsort(vector, kind="stable")
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    edge_signs = np.sign(ranks[weights.indices] - np.repeat(ranks, np.diff(weights.indptr)))
    cut_changes = np.add.reduceat(weights.data * edge_signs, weights.indptr[:-1])
    cuts = np.cumsum(cut_changes[order])[:-1]
    lower_volumes = np.cumsum(degrees[order])[:-1]
    upper_volumes = np.cumsum(degrees[order[::-1]])[-2::-1]
    is_above: np.ndarray = ranks > np.argmin(cuts / lower_volumes + cuts / upper_volumes)
    return is_above


def _find_largest_component(
    weights: sparse.csr_array, degrees: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Return the mask of the connected component of `mask` with the largest total degree."""
    nodes = np.flatnonzero(mask)
    _, components = connected_components(extract_subgraph(weights, mask), connection="strong")
    largest = np.bincount(components, degrees[nodes]).argmax()
    component_mask = np.zeros_like(mask)
    component_mask[nodes[components == largest]] = True
    return component_mask
