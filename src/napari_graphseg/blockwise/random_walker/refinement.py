"""Solve the random walker on one block's pixels, with the coarse solution as boundary values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from napari_graphseg.blockwise.context import BlockContext, Checkpoint
from napari_graphseg.blockwise.node_index import EDGES_STEP, GlobalNodeIndex
from napari_graphseg.blockwise.random_walker.edge_weights import EdgeWeightParameters
from napari_graphseg.blockwise.scratch_storage import load_arrays, map_arrays, save_arrays
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.solvers.argmax import ArgmaxAccumulator
from napari_graphseg.solvers.graph_types import GridGraph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.laplacian import apply_jacobi_step
from napari_graphseg.solvers.multigrid import LaplacianSystem

SOURCE_NODES_KEY = "nodes"
"""The checkpoint array that lists the nodes of the sources. All other keys are labels."""

# A label with this fraction of the highest probability may become the highest after refinement.
_CANDIDATE_PROBABILITY_RATIO = 0.8
# A block with this fraction of a label's energy affects that label's probabilities everywhere.
_MIN_ENERGY_FRACTION = 0.005


@dataclass(frozen=True, eq=False)
class CoarseProbabilities:
    """The solution on the coarse graph. All probabilities are 0 where no seed can reach.

    Attributes
    ----------
    directory : Path
        Contains one file for each label, with its probability at every node.
    energies : (K,) ndarray
        Each label's Dirichlet energy over the whole graph.
    """

    directory: Path
    energies: np.ndarray

    def get_path(self, label: int) -> Path:
        """Return the file of `label`."""
        return self.directory / f"{label}.arrays"

    def write_probabilities(self, label: int, probabilities: np.ndarray) -> None:
        """Write the `probabilities` of `label` at all nodes."""
        save_arrays(self.get_path(label), {"probabilities": probabilities})

    def read_probabilities(self, label: int, nodes: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Read the probabilities of `label` at the global `nodes`, by default all."""
        return np.array(map_arrays(self.get_path(label))["probabilities"][nodes])


@dataclass(frozen=True, eq=False)
class _CoarseSummary:
    """The coarse solution in one block."""

    labels: np.ndarray  # of the block's nodes
    margins: np.ndarray
    candidate_labels: set[int]  # may be the most probable at some pixel
    active_labels: set[int]  # have much of their energy in the block


class _BlockSubgraph:
    """A block's edges in the coarse graph, with indices into `nodes`.

    Attributes
    ----------
    nodes : ndarray of int
        The global indices of the block's nodes and their neighbors, ascending.
    block_nodes : ndarray of int
        The indices into `nodes` of the block's nodes.
    """

    def __init__(self, node_index: GlobalNodeIndex, block_index: int) -> None:
        path = node_index.context.get_checkpoint_path(EDGES_STEP, block_index)
        row_lengths, neighbors, self._weights = load_arrays(path, "lengths", "neighbors", "weights")
        global_nodes = node_index.get_block_nodes(block_index)
        self._is_outgoing = (neighbors < global_nodes[0]) | (neighbors > global_nodes[-1])
        external_neighbors = neighbors[self._is_outgoing]
        self.nodes = np.union1d(global_nodes, external_neighbors)
        self.block_nodes: np.ndarray = np.searchsorted(self.nodes, global_nodes)
        self._sources = np.repeat(self.block_nodes, row_lengths)
        self._targets = neighbors + (self.block_nodes[0] - global_nodes[0])
        self._targets[self._is_outgoing] = np.searchsorted(self.nodes, external_neighbors)

    def summarize_solution(self, coarse: CoarseProbabilities) -> _CoarseSummary:
        """Label the block's nodes, and find the labels that need a solve on its pixels."""
        argmax = ArgmaxAccumulator(len(self.nodes))
        max_probabilities = np.zeros(len(self.nodes), np.float32)
        active_labels = set()
        for label, total_energy in enumerate(coarse.energies, start=1):
            probabilities = coarse.read_probabilities(label, self.nodes)
            argmax.add_scores(label, probabilities)
            np.maximum(max_probabilities, probabilities, out=max_probabilities)
            differences = probabilities[self._sources] - probabilities[self._targets]
            energy = np.sum(self._weights * np.square(differences)) / 2
            if energy > _MIN_ENERGY_FRACTION * total_energy:
                active_labels.add(label)
        thresholds = _CANDIDATE_PROBABILITY_RATIO * max_probabilities
        candidate_labels = {
            label
            for label in range(1, len(coarse.energies) + 1)
            if (coarse.read_probabilities(label, self.nodes) > thresholds).any()
        }
        labels = np.where(max_probabilities > 0, argmax.labels, 0)[self.block_nodes]
        margins = argmax.compute_margin()[self.block_nodes]
        return _CoarseSummary(labels, margins, candidate_labels, active_labels)

    def compute_outflow(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the net flow out of each node. Each block counts half of an edge between two."""
        is_outgoing = self._is_outgoing
        flows = self._weights * (probabilities[self._sources] - probabilities[self._targets])
        flows[is_outgoing] /= 2
        inflow = np.bincount(self._targets[is_outgoing], flows[is_outgoing], len(self.nodes))
        return np.bincount(self._sources, flows, len(self.nodes)) - inflow


def refine_block(
    parameters: EdgeWeightParameters,
    node_index: GlobalNodeIndex,
    halo: tuple[int, ...],
    coarse: CoarseProbabilities,
    context: BlockContext,
    block_index: int,
) -> Checkpoint:
    """Write a block's labels, and return the sources that correct the coarse graph in it.

    With these sources, the coarse solution equals the mean of the pixel solution on each node.
    The keys are the labels that were solved for, and `SOURCE_NODES_KEY`.
    """
    core = context.grid.get_box(block_index)
    subgraph = _BlockSubgraph(node_index, block_index)
    summary = subgraph.summarize_solution(coarse)
    local_nodes = node_index.local_nodes[core].reshape(-1)
    has_border = len(summary.candidate_labels) > 1
    labels = summary.active_labels
    if has_border:
        labels = labels | summary.candidate_labels
    else:
        context.write_result(block_index, summary.labels[local_nodes], summary.margins[local_nodes])
        if not labels:
            return {}

    box = context.grid.get_box(block_index, halo)
    relative_core = core.relative_to(box)
    graph = parameters.build_graph(context, box)
    box_nodes, node_of_pixel = node_index.read_nodes(box)
    node_of_pixel = node_of_pixel.astype(np.intp)
    node_sizes = np.bincount(node_of_pixel)
    # Clipped because a block's node 0 may have no pixel, and so may be absent from `box_nodes`.
    subgraph_to_box = np.searchsorted(box_nodes, subgraph.nodes).clip(max=len(box_nodes) - 1)
    inner_pixels, outer_pixels, edge_weights = _find_outgoing_edges(graph, relative_core)
    endpoints = np.concatenate([inner_pixels, outer_pixels])
    endpoint_nodes = np.searchsorted(subgraph.nodes, box_nodes[node_of_pixel[endpoints]])

    def crop_to_core(values: np.ndarray) -> np.ndarray:
        return values.reshape(box.shape)[relative_core.slices].ravel()

    def interpolate_coarse_solution(label: int) -> np.ndarray:
        return coarse.read_probabilities(label, box_nodes).take(node_of_pixel)

    def compute_sources(probabilities: np.ndarray) -> np.ndarray:
        node_means = (np.bincount(node_of_pixel, probabilities) / node_sizes)[subgraph_to_box]
        half_flows = edge_weights * (probabilities[inner_pixels] - probabilities[outer_pixels]) / 2
        sources = subgraph.compute_outflow(node_means)
        sources += np.bincount(endpoint_nodes, np.tile(half_flows, 2), len(sources))
        # The solver's residual is included: the sources must sum to 0 along every edge, or a
        # region that is attached only by weak edges would get a large error.
        residual = crop_to_core(
            apply_jacobi_step(graph, probabilities, np.empty_like(probabilities))
        )
        sources[subgraph.block_nodes] += np.bincount(local_nodes, residual, len(summary.labels))
        return sources.astype(np.float32)

    argmax = ArgmaxAccumulator(core.size)
    checkpoint = {SOURCE_NODES_KEY: subgraph.nodes}
    boundary_pixels = _find_boundary_pixels(box, context.grid.shape)
    for label, probabilities in _iter_pixel_probabilities(
        graph, context.read_seeds(box), boundary_pixels, sorted(labels), interpolate_coarse_solution
    ):
        if has_border:
            argmax.add_scores(label, crop_to_core(probabilities))
        checkpoint[str(label)] = compute_sources(probabilities)
    if has_border:
        pixel_labels = np.where((summary.labels > 0)[local_nodes], argmax.labels, 0)
        context.write_result(block_index, pixel_labels, argmax.compute_margin())
    return checkpoint


def _iter_pixel_probabilities(
    graph: GridGraph,
    seeds: NodeSeeds,
    boundary_pixels: np.ndarray,
    labels: list[int],
    get_initial_values: Callable[[int], np.ndarray],
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each of `labels` with its probabilities. `boundary_pixels` keep their initial values.

    If the job has only two labels, both are yielded, and the second is the complement of the first.
    """
    fixed_pixels = np.concatenate([boundary_pixels, seeds.indices])
    system = LaplacianSystem(MultigridHierarchy(graph), fixed_pixels)

    def solve_label(label: int) -> np.ndarray:
        initial_values = get_initial_values(label)
        initial_values[seeds.indices] = seeds.labels == label
        return system.solve(initial_values)

    if seeds.label_count == 2:
        probabilities = solve_label(1)
        yield 1, probabilities
        yield 2, 1 - probabilities
    else:
        for label in labels:
            yield label, solve_label(label)


def _find_boundary_pixels(box: BoundingBox, image_shape: tuple[int, ...]) -> np.ndarray:
    """Return the flat indices in `box` of its faces that are not faces of the image."""
    is_boundary = np.zeros(box.shape, bool)
    for axis, length in enumerate(image_shape):
        planes = np.moveaxis(is_boundary, axis, 0)
        planes[0] |= box.start[axis] > 0
        planes[-1] |= box.stop[axis] < length
    return np.flatnonzero(is_boundary)


def _find_outgoing_edges(graph: GridGraph, core: BoundingBox) -> list[np.ndarray]:
    """Return the inner pixels, outer pixels and weights of the edges that leave `core`."""
    edges = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))]
    for weights, offset, stride in zip(graph.weights, graph.offsets, graph.strides, strict=True):
        axis = offset.index(1)
        for position, direction in ((core.start[axis], -1), (core.stop[axis] - 1, 1)):
            if not 0 <= position + direction < graph.shape[axis]:
                continue
            face = core.with_axis_range(axis, position, position + 1)
            inner_pixels = np.ravel_multi_index(tuple(np.ogrid[face.slices]), graph.shape).ravel()
            outer_pixels = inner_pixels + direction * stride
            face_weights = weights[np.minimum(inner_pixels, outer_pixels)]
            is_edge = face_weights > 0
            edges.append((inner_pixels[is_edge], outer_pixels[is_edge], face_weights[is_edge]))
    return [np.concatenate(column) for column in zip(*edges, strict=True)]
