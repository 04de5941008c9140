"""Flood a graph from its seeds, to find the contested plateaus of the power watershed.

Only tied nodes can be contested. The flood therefore runs on a smaller graph, in which node k
stands for all untied nodes of the label k, and the tied nodes follow from K + 1.
"""

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.solvers.adjacency import KernelInt, get_arc_range, get_arc_target
from napari_graphseg.solvers.connected_components import find_root
from napari_graphseg.solvers.kruskal import sort_edges
from napari_graphseg.solvers.spanning_forest import SpanningForest
from napari_graphseg.solvers.tied_nodes import is_supporting

_UNKNOWN = 0  # the variable of a node that has no value yet
_CONTESTED = -1  # marks a plateau that touches several values


def find_contested_plateaus(
    forest: SpanningForest, seed_indices: np.ndarray, seed_labels: np.ndarray, reconstruct: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Assign a variable to each node. The parameters are those of `PlateauSystem`.

    Returns
    -------
    variable_of_node : (N,) ndarray of int32
        0 if no seed reaches the node, its label if it has only one, and otherwise above K.
    plateau_of_variable : ndarray of int32
        The plateau of each variable, numbered from 1 and ascending. It is 0 for the variables 0..K.
    edges : (E, 2) ndarray of int32
        The contested edges, as pairs of variables.
    """
    label_count = int(seed_labels.max())
    variable_of_node, bottlenecks, tied_nodes = forest.label_untied_nodes(seed_indices, seed_labels)
    tied_range = slice(label_count + 1, None)
    parents = np.arange(label_count + 1 + len(tied_nodes), dtype=np.uint32)
    variable_of_node[tied_nodes] = parents[tied_range]
    edges, level_bounds = _sort_supporting_edges(
        forest, bottlenecks, tied_nodes, variable_of_node, reconstruct
    )
    variables = parents.astype(np.int32)
    variables[tied_range] = _UNKNOWN
    plateau_of_variable = np.zeros_like(variables)
    variable_count, edge_count = _flood_levels(
        edges,
        level_bounds,
        parents,
        variables,
        label_count,
        plateau_of_variable,
        parents.copy(),
        np.zeros_like(variables),
    )

    # Renumber the variables, so that each plateau is a contiguous range.
    order = np.argsort(plateau_of_variable[:variable_count], kind="stable")
    renumbering = np.empty(variable_count, np.int32)
    renumbering[order] = np.arange(variable_count)
    variable_of_node[tied_nodes] = renumbering[variables[tied_range]]
    return variable_of_node, plateau_of_variable[order], renumbering[edges[:edge_count]]


def _sort_supporting_edges(
    forest: SpanningForest,
    bottlenecks: np.ndarray,
    tied_nodes: np.ndarray,
    node_ids: np.ndarray,
    reconstruct: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges that support a tied node as pairs of `node_ids`, and the levels' bounds."""
    # The capacity is an upper bound. Only the pages that are written use memory.
    edges = np.empty((forest.arcs.arc_count // 2, 2), np.uint32)
    edge_ranks = np.empty(len(edges), np.uint16)
    nodes = (bottlenecks, tied_nodes, node_ids)
    edge_count = _collect_supporting_edges(
        *forest.arcs.layout, forest.ranks, *nodes, reconstruct, edges, edge_ranks
    )
    edges, rank_bounds = sort_edges(edges[:edge_count], edge_ranks[:edge_count])
    is_nonempty = np.diff(rank_bounds[:-1]) > 0
    return edges, np.append(0, rank_bounds[1:-1][is_nonempty])


@jit_kernel
def _collect_supporting_edges(
    arcs_per_node: int,
    indptr: np.ndarray,
    targets: np.ndarray,
    ranks: np.ndarray,
    bottlenecks: np.ndarray,
    tied_nodes: np.ndarray,
    node_ids: np.ndarray,
    reconstruct: bool,
    edges: np.ndarray,
    edge_ranks: np.ndarray,
) -> int:
    """Write each edge that supports a tied node once, and return their count.

    With `reconstruct`, an edge takes the bottleneck rank of the node that it supports.
    """
    count = 0
    for i in tied_nodes:
        base, first, last = get_arc_range(arcs_per_node, indptr, i)
        for k in range(first, last):
            j = get_arc_target(arcs_per_node, i, targets[k])
            rank = ranks[base + k]
            if j >= len(bottlenecks) or not is_supporting(rank, bottlenecks[j], bottlenecks[i]):
                continue
            # Nodes with equal bottlenecks support each other.
            if bottlenecks[j] < bottlenecks[i] or i < j:
                edges[count, 0] = node_ids[i]
                edges[count, 1] = node_ids[j]
                edge_ranks[count] = bottlenecks[i] if reconstruct else rank
                count += 1
    return count


@jit_kernel
def _flood_levels(
    edges: np.ndarray,
    level_bounds: np.ndarray,
    parents: np.ndarray,
    variables: np.ndarray,
    label_count: int,
    plateau_of_variable: np.ndarray,
    plateau_parents: np.ndarray,
    plateau_states: np.ndarray,
) -> tuple[int, int]:
    """Assign a variable to each node. Return the numbers of variables and of contested edges.

    `parents` is the union-find forest of the contracted nodes. `plateau_parents` also joins the
    edges of the current level. `plateau_states` has, at the root of a plateau, `_UNKNOWN`, the one
    variable that it touches, `_CONTESTED`, or ``_CONTESTED - plateau`` once it has a number. The
    contested edges overwrite the start of `edges`, as pairs of variables.
    """
    variable_count = label_count + 1
    edge_count = 0
    plateau_count = 0
    for level in range(len(level_bounds) - 1):
        level_edges = range(level_bounds[level], level_bounds[level + 1])
        first_new_variable = variable_count

        # Join the nodes without a value into plateaus.
        for edge in level_edges:
            a: KernelInt = find_root(parents, edges[edge, 0])
            b: KernelInt = find_root(parents, edges[edge, 1])
            edges[edge, 0] = a
            edges[edge, 1] = b
            if variables[a] == variables[b] == _UNKNOWN:
                a = find_root(plateau_parents, a)
                b = find_root(plateau_parents, b)
                plateau_parents[max(a, b)] = min(a, b)

        # Record the values that each plateau touches.
        for edge in level_edges:
            a = edges[edge, 0]
            b = edges[edge, 1]
            if (variables[a] == _UNKNOWN) != (variables[b] == _UNKNOWN):
                root = find_root(plateau_parents, b if variables[a] else a)
                variable = variables[a] | variables[b]  # one of the two is 0
                is_unique = plateau_states[root] == _UNKNOWN or plateau_states[root] == variable
                plateau_states[root] = variable if is_unique else _CONTESTED

        # Contract the uncontested plateaus, and create a variable for each node of the others.
        for edge in level_edges:
            a = edges[edge, 0]
            b = edges[edge, 1]
            for endpoint in (a, b):
                if variables[endpoint] != _UNKNOWN:
                    continue
                root = find_root(plateau_parents, endpoint)
                if plateau_states[root] >= 0:
                    parents[endpoint] = root
                    variables[endpoint] = plateau_states[root]
                    continue
                if plateau_states[root] == _CONTESTED:
                    plateau_count += 1
                    plateau_states[root] = _CONTESTED - plateau_count
                variables[endpoint] = variable_count
                plateau_of_variable[variable_count] = _CONTESTED - plateau_states[root]
                variable_count += 1
            if a != b and max(variables[a], variables[b]) >= first_new_variable:
                edges[edge_count, 0] = variables[a]
                edges[edge_count, 1] = variables[b]
                edge_count += 1
    for i in range(len(variables)):
        variables[i] = variables[find_root(parents, parents[i])]
    return variable_count, edge_count
