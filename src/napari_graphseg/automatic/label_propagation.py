"""Random walker propagation of labels to the unlabeled pixels of a mostly labeled image."""

import numpy as np
from scipy import sparse

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.solvers.graph_types import CSRGraph, Graph, GridGraph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.multigrid import TOLERANCE
from napari_graphseg.solvers.random_walker import solve_random_walker

_MAX_SUBGRAPH_FRACTION = 0.25  # with more unlabeled pixels, the full grid is solved


def propagate_labels(
    graph: GridGraph,
    partial_labels: np.ndarray,
    progress: ProgressCallback,
    tolerance: float = TOLERANCE,
) -> Result:
    """Label the pixels that are 0 in `partial_labels`.

    The confidence is the probability margin at those pixels, and 1 elsewhere. `tolerance` is
    that of the random walker.
    """
    shape = partial_labels.shape
    labels = partial_labels.astype(np.int32).ravel()
    confidence = np.ones(graph.size, np.float32)
    pixels, subgraph = _extract_unlabeled_subgraph(graph, labels == 0)
    if subgraph.size:
        node_labels = labels[pixels]
        seed_nodes = np.flatnonzero(node_labels)
        label_ids, label_indices = np.unique(node_labels[seed_nodes], return_inverse=True)
        seed_labels = label_indices.astype(np.int32) + 1
        argmax = solve_random_walker(
            MultigridHierarchy(subgraph),
            seed_nodes,
            seed_labels,
            tolerance=tolerance,
            progress=progress,
        )
        labels[pixels] = label_ids[argmax.labels - 1]
        confidence[pixels] = argmax.compute_margin().clip(0, 1)
    return Result(labels.reshape(shape), lambda: confidence.reshape(shape))


def _extract_unlabeled_subgraph(
    graph: GridGraph, is_unlabeled: np.ndarray
) -> tuple[np.ndarray | slice, Graph]:
    """Return the flat indices and the graph of the unlabeled pixels and their neighbors."""
    if np.count_nonzero(is_unlabeled) > _MAX_SUBGRAPH_FRACTION * graph.size:
        return slice(None), graph
    is_included = is_unlabeled.copy()
    edge_groups = []
    for weights, stride in zip(graph.weights, graph.strides, strict=True):
        has_unlabeled_end = is_unlabeled[:-stride] | is_unlabeled[stride:]
        sources = np.flatnonzero(has_unlabeled_end & (weights[:-stride] > 0))
        targets = sources + stride
        is_included[sources] = True
        is_included[targets] = True
        edge_groups.append((weights[sources], sources, targets))
    weights, sources, targets = map(np.concatenate, zip(*edge_groups, strict=True))
    pixels = np.flatnonzero(is_included)
    node_of_pixel = np.cumsum(is_included, dtype=np.int32) - 1
    upper_triangle = sparse.csr_array(
        (weights, (node_of_pixel[sources], node_of_pixel[targets])), (len(pixels), len(pixels))
    )
    return pixels, CSRGraph.from_matrix(upper_triangle + upper_triangle.T)
