"""The power watershed: the limit of the random walker on the weights ``w**p`` as p → ∞.

Edges are visited in order of decreasing weight. A *plateau* is a connected set of edges of equal
weight. It is contracted if it touches no known value, and takes the value if it touches exactly
one. Otherwise it is *contested*, and a random walker with unit weights determines its values. The
contested plateaus are the same for all labels, so they are found once. Each label then solves them
in the order of their discovery.

References
----------
C. Couprie, L. Grady, L. Najman and H. Talbot, "Power watershed: a unifying graph-based
optimization framework", IEEE TPAMI 33(7), 2011.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse

from napari_graphseg.core.jit import jit_reduction_kernel
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.solvers.argmax import iter_label_scores
from napari_graphseg.solvers.graph_types import CSRGraph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.multigrid import NO_FIXED_NODES, LaplacianSystem
from napari_graphseg.solvers.plateaus import find_contested_plateaus
from napari_graphseg.solvers.spanning_forest import SpanningForest

_MIN_MULTIGRID_SIZE = 3000  # from this plateau size, multigrid is faster than conjugate gradients
_MIN_PROBABILITY = 1e-4  # a plateau is skipped for a label whose boundary values are below this
_SQUARED_TOLERANCE = 1e-8  # the reduction of the squared residual in conjugate gradients


class PlateauSystem:
    """The linear systems that remain after flooding a graph from one set of seeds.

    Parameters
    ----------
    forest : SpanningForest
        Supplies the edge ranks.
    seed_indices, seed_labels : (S,) ndarray of int
        The seeded nodes, and their labels in 1..K.
    reconstruct : bool, optional
        Apply geodesic reconstruction: limit each weight to the bottleneck of the best path from a
        seed. This flattens each basin that has no seed.

    Attributes
    ----------
    variable_index : (N,) ndarray of int32
        Each node's index into the vectors of `iter_probabilities`: 0 if no seed reaches it, its
        label if it belongs entirely to one, and a value above K if it is contested.
    """

    def __init__(
        self,
        forest: SpanningForest,
        seed_indices: np.ndarray,
        seed_labels: np.ndarray,
        reconstruct: bool = False,
    ) -> None:
        self._label_count = int(seed_labels.max())
        self.variable_index, plateau_of_variable, edges = find_contested_plateaus(
            forest, seed_indices, seed_labels, reconstruct
        )
        plateau_starts = np.flatnonzero(np.diff(plateau_of_variable)) + 1
        self._plateau_bounds = np.append(plateau_starts, len(plateau_of_variable))

        adjacency = _build_adjacency(edges, plateau_of_variable, self._label_count)
        del edges  # lowers the peak memory
        large_plateaus = np.flatnonzero(np.diff(self._plateau_bounds) >= _MIN_MULTIGRID_SIZE)
        self._large_systems = {
            plateau: _build_large_system(adjacency, *self._plateau_bounds[plateau : plateau + 2])
            for plateau in large_plateaus.tolist()
        }
        self._graph = CSRGraph.from_matrix(adjacency)

    def iter_probabilities(
        self, progress: ProgressCallback = ignore_progress
    ) -> Iterator[np.ndarray]:
        """Yield the float32 probability of each variable, for each of the labels 1..K."""
        return iter_label_scores(self._solve_label, self._label_count, self._graph.size, progress)

    def _solve_label(self, label: int, progress: ProgressCallback) -> np.ndarray:
        graph = self._graph
        bounds = self._plateau_bounds
        x = np.zeros(graph.size, np.float32)
        x[label] = 1
        buffers = np.empty((5, _MIN_MULTIGRID_SIZE))
        # Alternate between a run of small plateaus and the large plateau that follows it.
        for previous, plateau in pairwise([-1, *self._large_systems, len(bounds) - 1]):
            progress(bounds[previous + 1] / graph.size)
            run_bounds = bounds[previous + 1 : plateau + 1]
            _solve_small_plateaus(
                graph.indptr, graph.indices, graph.weights, run_bounds, x, buffers
            )
            if plateau in self._large_systems:
                system, boundary = self._large_systems[plateau]
                start, stop = bounds[plateau : plateau + 2]
                source = boundary @ x[:start]
                if source.max() > _MIN_PROBABILITY:
                    x[start:stop] = source.sum() / boundary.sum()
                    system.solve(x[start:stop], source)
        return x


def _build_large_system(
    adjacency: sparse.csr_array, start: int, stop: int
) -> tuple[LaplacianSystem, sparse.csr_array]:
    """Return the system of the variables ``start:stop``, and their adjacency to earlier ones."""
    boundary = adjacency[start:stop, :start]
    hierarchy = MultigridHierarchy(CSRGraph.from_matrix(adjacency[start:stop, start:stop]))
    return LaplacianSystem(hierarchy, NO_FIXED_NODES, boundary.sum(axis=1)), boundary


def _build_adjacency(
    edges: np.ndarray, plateau_of_variable: np.ndarray, label_count: int
) -> sparse.csr_array:
    """Count the edges from each contested variable to its own plateau and to earlier ones."""
    rows, columns = np.concatenate([edges, edges[:, ::-1]]).T
    is_used = (rows > label_count) & (plateau_of_variable[rows] >= plateau_of_variable[columns])
    entries = (np.ones(is_used.sum(), np.float32), (rows[is_used], columns[is_used]))
    variable_count = len(plateau_of_variable)
    return sparse.csr_array(entries, shape=(variable_count, variable_count))


@jit_reduction_kernel
def _solve_small_plateaus(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    plateau_bounds: np.ndarray,
    x: np.ndarray,
    buffers: np.ndarray,
) -> None:
    """Solve consecutive plateaus by conjugate gradients with a Jacobi preconditioner."""
    residual = buffers[0]
    direction = buffers[1]
    product = buffers[2]
    degrees = buffers[3]
    inverse_degrees = buffers[4]
    # The edges within one plateau. A flat list has no inner loop of unpredictable length.
    max_edge_count = 0
    for plateau in range(len(plateau_bounds) - 1):
        entry_count = indptr[plateau_bounds[plateau + 1]] - indptr[plateau_bounds[plateau]]
        max_edge_count = max(max_edge_count, entry_count)
    endpoints = np.empty((max_edge_count, 2), np.uint32)
    edge_weights = np.empty(max_edge_count)
    for plateau in range(len(plateau_bounds) - 1):
        start = plateau_bounds[plateau]
        values = x[start : plateau_bounds[plateau + 1]]
        nodes = range(np.uint64(len(values)))
        squared_norm = 0.0
        edge_count = 0
        for i in range(len(values)):
            residual[i] = degrees[i] = 0
            for k in range(indptr[start + i], indptr[start + i + 1]):
                residual[i] += weights[k] * x[indices[k]]
                degrees[i] += weights[k]
                endpoints[edge_count, 0] = i
                endpoints[edge_count, 1] = indices[k] - start
                edge_weights[edge_count] = weights[k]
                edge_count += indices[k] > start + i
            inverse_degrees[i] = 1 / degrees[i]
            direction[i] = residual[i] * inverse_degrees[i]
            squared_norm += residual[i] * direction[i]
        if not squared_norm > _MIN_PROBABILITY**2:
            continue
        threshold = _SQUARED_TOLERANCE * squared_norm
        while squared_norm > threshold:
            for node in nodes:
                product[node] = degrees[node] * direction[node]
            for edge in range(np.uint64(edge_count)):
                a = endpoints[edge, 0]
                b = endpoints[edge, 1]
                product[a] -= edge_weights[edge] * direction[b]
                product[b] -= edge_weights[edge] * direction[a]
            curvature = 0.0
            for node in nodes:
                curvature += product[node] * direction[node]
            step = squared_norm / curvature
            new_squared_norm = 0.0
            for node in nodes:
                values[node] += step * direction[node]
                residual[node] -= step * product[node]
                new_squared_norm += residual[node] ** 2 * inverse_degrees[node]
            momentum = new_squared_norm / squared_norm
            for node in nodes:
                direction[node] *= momentum
                direction[node] += residual[node] * inverse_degrees[node]
            squared_norm = new_squared_norm
