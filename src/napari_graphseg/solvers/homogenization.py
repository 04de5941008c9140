"""A multigrid hierarchy whose coarse weights approximate the conductances between aggregates.

The summed weight between two aggregates treats their interiors as perfect conductors, which makes
a coarse Laplacian up to 4 times too stiff. A constant factor corrects this well enough for L, but
L² squares the remaining error. Here each coarse edge is in series with the estimated resistance
from the center of each of its aggregates to their common face.

A coarse node that contains a seed is constrained as a whole. Two kinds of nodes therefore stay
unmerged. On level 0, these are the nodes near the seeds' border: a stroke constrains the slope as
well as the value, which an aggregate that spans it would not. On every level, they are seeded nodes
of low degree, which would constrain a region that they barely touch.
"""

from dataclasses import replace

import numpy as np

from napari_graphseg.solvers.contraction import contract_graph
from napari_graphseg.solvers.graph_types import CSRGraph, Graph, GridGraph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy, coarsen_graph
from napari_graphseg.solvers.laplacian import apply_jacobi_step

# The resistances are scaled by these factors. The first is exact for a uniform 8-connected grid.
# The second is lower, because a W-cycle diverges where a level is too compliant.
_FINE_RESISTANCE_FACTOR = 0.75
_COARSE_RESISTANCE_FACTOR = 0.4
_BORDER_RING_COUNT = 2  # rings of unseeded nodes in the seeds' border
# With more than this fraction of the nodes in the seeds' border, level 0 would be too large.
_MAX_BORDER_FRACTION = 0.1
_NEGLIGIBLE_BORDER_SIZE = 10_000  # this many nodes are accepted in a graph of any size
# Seeded nodes leave an aggregate if they have less than this fraction of its summed degree.
_MIN_SEEDED_VOLUME_FRACTION = 0.1
# They do so only if they add at most this fraction to the level, so that the levels keep shrinking.
_MAX_WEAK_SEED_FRACTION = 0.25
_PAIRWISE_AGGREGATE_NDIM = 2  # a pair of pairs spans two dimensions at most
_MIN_DIVISOR = 1e-60  # prevents division by zero in an empty or isolated aggregate


def build_homogenized_hierarchy(graph: Graph, seed_indices: np.ndarray) -> MultigridHierarchy:
    """Return the hierarchy of `graph` for the seeded nodes `seed_indices`."""
    seeded_nodes = seed_indices  # on the level that is coarsened next

    def coarsen_level(level: Graph, degrees: np.ndarray) -> tuple[np.ndarray, CSRGraph]:
        nonlocal seeded_nodes
        aggregate_of_node, coarse_graph = coarsen_graph(level, degrees)
        singleton_nodes = _find_seed_border(graph, seed_indices) if level is graph else None
        if singleton_nodes is None:
            singleton_nodes = _find_weak_seeds(aggregate_of_node, degrees, seeded_nodes)
        if len(singleton_nodes):
            aggregate_count = coarse_graph.size + len(singleton_nodes)
            aggregate_of_node[singleton_nodes] = np.arange(coarse_graph.size, aggregate_count)
            coarse_graph = contract_graph(level, aggregate_of_node, aggregate_count)
        seeded_nodes = np.unique(aggregate_of_node[seeded_nodes])
        ndim = len(level.shape) if isinstance(level, GridGraph) else _PAIRWISE_AGGREGATE_NDIM
        sides, resistances = _fit_cubes(aggregate_of_node, coarse_graph.size, degrees, ndim)
        resistances *= _FINE_RESISTANCE_FACTOR if level is graph else _COARSE_RESISTANCE_FACTOR
        return aggregate_of_node, _add_series_resistances(coarse_graph, sides, resistances)

    return MultigridHierarchy(graph, coarsen_level)


def _find_seed_border(graph: Graph, seed_indices: np.ndarray) -> np.ndarray | None:
    """Return the outermost seeds and as many rings around them as fit the size limit, or None."""
    max_size = max(_MAX_BORDER_FRACTION * graph.size, _NEGLIGIBLE_BORDER_SIZE)
    indicator = np.zeros(graph.size, np.float32)
    indicator[seed_indices] = 1
    is_border = np.zeros(graph.size, bool)
    border = None
    for _ in range(_BORDER_RING_COUNT):
        is_border |= apply_jacobi_step(graph, indicator, np.empty_like(indicator)) != 0
        if is_border.sum() > max_size:
            break
        border = np.flatnonzero(is_border)
        indicator[border] = 1
    return border


def _find_weak_seeds(
    aggregate_of_node: np.ndarray, degrees: np.ndarray, seeded_nodes: np.ndarray
) -> np.ndarray:
    """Return the `seeded_nodes` whose degree is too low to constrain their aggregate."""
    volumes = np.bincount(aggregate_of_node, degrees)
    aggregates = aggregate_of_node[seeded_nodes]
    seeded_volumes = np.bincount(aggregates, degrees[seeded_nodes], len(volumes))
    is_weak = seeded_volumes < _MIN_SEEDED_VOLUME_FRACTION * volumes
    weak_seeds: np.ndarray = seeded_nodes[is_weak[aggregates]]
    is_affordable = len(weak_seeds) <= _MAX_WEAK_SEED_FRACTION * len(volumes)
    return weak_seeds if is_affordable else weak_seeds[:0]


def _fit_cubes(
    aggregate_of_node: np.ndarray, aggregate_count: int, degrees: np.ndarray, ndim: int
) -> tuple[np.ndarray, np.ndarray]:
    """Model each aggregate as a uniform cube. Return its side and its center-to-face resistance.

    A cube of side H has ``(H - 1) / 2`` layers of edges between its center and a face. Each layer
    has the conductance ``volume / (2 ndim H)``, where the volume is the sum of the degrees.
    """
    volumes = np.bincount(aggregate_of_node, degrees, aggregate_count)
    square_sums = np.bincount(aggregate_of_node, np.square(degrees), aggregate_count)
    # Members of low degree carry little current, so they count less.
    member_counts = volumes**2 / np.maximum(square_sums, _MIN_DIVISOR)
    sides = np.maximum(member_counts, 1) ** (1 / ndim)
    resistances = ndim * sides * (sides - 1) / np.maximum(volumes, _MIN_DIVISOR)
    return sides.astype(np.float32), resistances.astype(np.float32)


def _add_series_resistances(
    graph: CSRGraph, sides: np.ndarray, resistances: np.ndarray
) -> CSRGraph:
    """Return `graph` with each edge in series with the `resistances` of its endpoints.

    A weight falls at most by the mean of the two `sides`, as it does in a uniform grid.
    """

    def sum_endpoint_values(values: np.ndarray) -> np.ndarray:
        sums: np.ndarray = np.repeat(values, np.diff(graph.indptr)) + values[graph.indices]
        return sums

    divisors = 1 + graph.weights * sum_endpoint_values(resistances)
    np.minimum(divisors, sum_endpoint_values(sides / 2), out=divisors)
    return replace(graph, weights=graph.weights / divisors)
