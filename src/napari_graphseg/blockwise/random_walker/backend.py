"""The random walker, block by block.

A coarse graph of the whole image is solved in memory. Each block in which labels meet, or which
carries much of a label's flow, is then solved on its pixels. The pixel solutions correct the coarse
graph through source terms, and the two steps alternate until the labels converge.

References
----------
A. Brandt, "Multi-level adaptive solutions to boundary-value problems", Mathematics of Computation
31(138), 1977. The correction is its full approximation scheme.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.blockwise.backend import BackendReport, BlockwiseBackend
from napari_graphseg.blockwise.context import BlockContext
from napari_graphseg.blockwise.node_index import (
    EDGES_STEP,
    NODES_STEP,
    GlobalNodeIndex,
    find_reachable_nodes,
    open_node_array,
)
from napari_graphseg.blockwise.planning import ExecutionPlan, ResourceRequirements
from napari_graphseg.blockwise.random_walker.coarsening import coarsen_block, connect_block
from napari_graphseg.blockwise.random_walker.edge_weights import (
    EdgeWeightParameters,
    compute_filter_radius,
)
from napari_graphseg.blockwise.random_walker.refinement import (
    SOURCE_NODES_KEY,
    CoarseProbabilities,
    refine_block,
)
from napari_graphseg.blockwise.scratch_storage import load_arrays, map_arrays
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.errors import TooLargeError
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.methods.classical.options import LEARNED_EDGES, RandomWalkerOptions
from napari_graphseg.solvers.argmax import ArgmaxAccumulator
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.laplacian import apply_jacobi_step
from napari_graphseg.solvers.multigrid import LaplacianSystem

_BYTES_PER_PIXEL = 130
_BYTES_PER_CHANNEL = 12
_BYTES_PER_NODE = 400
_BLOCK_ALIGNMENT = 4  # pixels
# One process solves the coarse graph, so it must remain a small part of the work.
_TARGET_NODE_COUNT = 100_000
_MIN_NODES_PER_PIXEL = 1 / 150
_MAX_NODES_PER_PIXEL = 1 / 16
_CONVERGED_FRACTION = 1e-3  # of the pixels, whose nodes may still change label in an iteration
_MAX_ITERATIONS = 8
_PROGRESS_DECAY = 0.4  # the fraction of the remaining progress that an iteration leaves


class RandomWalkerBackend(BlockwiseBackend[RandomWalkerOptions]):
    """The blockwise implementation of the method ``"random-walker"``."""

    def select_input(
        self, options: RandomWalkerOptions
    ) -> tuple[ArrayLike | None, RandomWalkerOptions]:
        """Select the boundary map if there is one, to be segmented as bright membranes."""
        if options.boundaries is None and options.edges == LEARNED_EDGES:
            raise TooLargeError(
                f"edges={LEARNED_EDGES!r} cannot run block by block. Crop the image, allow more "
                "memory, or use the method adaptive."
            )
        if options.boundaries is None:
            return None, options
        sigma = options.sigma or 0.0
        membrane_options = replace(options, boundaries=None, edges="bright-membrane", sigma=sigma)
        return options.boundaries, membrane_options

    def get_requirements(
        self, image: NormalizedImage, options: RandomWalkerOptions
    ) -> ResourceRequirements:
        """Return the requirements, or raise `TooLargeError` if superpixels are selected."""
        if options.uses_superpixels:
            raise TooLargeError(
                f"This job exceeds its memory budget, and superpixels={options.superpixels} is not "
                "supported block by block. Set superpixels to 0, or allow more memory."
            )
        return ResourceRequirements(
            bytes_per_pixel=_BYTES_PER_PIXEL + _BYTES_PER_CHANNEL * image.channel_count,
            bytes_per_node=_BYTES_PER_NODE,
            filter_radius=compute_filter_radius(image.spacing, options.sigma),
            alignment=(_BLOCK_ALIGNMENT,) * image.ndim,
        )

    def segment_blocks(
        self,
        context: BlockContext,
        plan: ExecutionPlan,
        options: RandomWalkerOptions,
        progress: ProgressCallback,
    ) -> BackendReport:
        """Write the labels of all blocks. The diagnostics report whether they converged."""
        parameters = EdgeWeightParameters.from_blocks(
            context, options, scale_progress(progress, 0, 0.08)
        )
        node_index = _build_coarse_graph(
            context, plan, parameters, scale_progress(progress, 0.08, 0.4)
        )
        node_sizes = node_index.gather_attribute(NODES_STEP, "size")
        solver_progress = scale_progress(progress, 0.4, 1)
        previous_labels = np.full(len(node_sizes), -1, np.int8)
        for iteration in range(_MAX_ITERATIONS + 1):
            iteration_progress = scale_progress(
                solver_progress,
                1 - _PROGRESS_DECAY**iteration,
                1 - _PROGRESS_DECAY ** (iteration + 1),
            )
            probabilities, labels = _solve_coarse_graph(
                node_index, iteration, scale_progress(iteration_progress, 0, 0.2)
            )
            changed_pixel_count = node_sizes[labels != previous_labels].sum()
            changed_fraction = changed_pixel_count / node_sizes[labels > 0].sum()
            if changed_fraction <= _CONVERGED_FRACTION:
                return BackendReport(diagnostics={"converged": True})
            if iteration < _MAX_ITERATIONS:
                context.run_checkpointed(
                    _get_sources_step(iteration),
                    partial(refine_block, parameters, node_index, plan.halo, probabilities),
                    scale_progress(iteration_progress, 0.2, 1),
                )
            previous_labels = labels
        note = f"{changed_fraction:.1%} of the pixels are near ties that did not converge."
        return BackendReport(note, {"converged": False})


BACKEND = RandomWalkerBackend()


def _build_coarse_graph(
    context: BlockContext,
    plan: ExecutionPlan,
    parameters: EdgeWeightParameters,
    progress: ProgressCallback,
) -> GlobalNodeIndex:
    """Save the nodes and then the edges of every block."""
    local_nodes = open_node_array(context)
    pixel_count = len(context.grid) * prod(context.grid.block_shape)
    nodes_per_pixel = min(
        np.clip(_TARGET_NODE_COUNT / pixel_count, _MIN_NODES_PER_PIXEL, _MAX_NODES_PER_PIXEL),
        plan.max_node_count / pixel_count,
    )
    coarsen = partial(coarsen_block, parameters, local_nodes, nodes_per_pixel)
    context.run_checkpointed(NODES_STEP, coarsen, scale_progress(progress, 0, 0.9))
    node_index = GlobalNodeIndex.from_checkpoints(context, local_nodes, plan.max_node_count)
    connect = partial(connect_block, node_index)
    context.run_checkpointed(EDGES_STEP, connect, scale_progress(progress, 0.9, 1))
    return node_index


def _solve_coarse_graph(
    node_index: GlobalNodeIndex, iteration: int, progress: ProgressCallback
) -> tuple[CoarseProbabilities, np.ndarray]:
    """Solve with the previous iteration's sources. Return the probabilities and the node labels.

    The graph is rebuilt in each iteration, so that its memory is free while blocks are refined.
    """
    context = node_index.context
    label_count = context.label_count
    graph = node_index.build_graph()
    seed_labels = node_index.gather_attribute(NODES_STEP, "label")
    seed_nodes = np.flatnonzero(seed_labels)
    if context.mask is None:
        is_reachable = node_index.gather_attribute(NODES_STEP, "size") > 0
    else:
        is_reachable = find_reachable_nodes(graph, seed_nodes)
    total_probability = is_reachable.astype(np.float32)
    system = LaplacianSystem(MultigridHierarchy(graph), seed_nodes)
    source_files = _list_source_files(context, iteration - 1) if iteration else {}
    result = CoarseProbabilities(_get_solution_directory(context, iteration), np.zeros(label_count))

    def solve_label(label: int) -> np.ndarray:
        source = np.zeros(graph.size, np.float32)
        for source_file in source_files.get(label, []):
            nodes, block_source = load_arrays(source_file, SOURCE_NODES_KEY, str(label))
            source[nodes] += block_source
        if iteration:
            previous_directory = _get_solution_directory(context, iteration - 1)
            initial = replace(result, directory=previous_directory).read_probabilities(label)
        else:
            initial = total_probability / np.float32(label_count)
        initial[seed_nodes] = seed_labels[seed_nodes] == label
        label_progress = scale_progress(progress, (label - 1) / label_count, label / label_count)
        solution = system.solve(initial, source * total_probability, progress=label_progress)
        solution *= total_probability
        return solution

    argmax = ArgmaxAccumulator(graph.size)
    probabilities = total_probability
    for label in range(1, label_count + 1):
        if result.get_path(label).exists():
            probabilities = result.read_probabilities(label)
        else:
            is_complement = label == label_count == 2
            probabilities = (
                total_probability - probabilities if is_complement else solve_label(label)
            )
            result.write_probabilities(label, probabilities)
        argmax.add_scores(label, probabilities)
        residual = apply_jacobi_step(graph, probabilities, np.empty_like(probabilities))
        result.energies[label - 1] = -np.sum(probabilities * residual, dtype=float)
    return result, np.where(is_reachable, argmax.labels, 0)


def _list_source_files(context: BlockContext, iteration: int) -> dict[int, list[Path]]:
    """Return, for each label, the checkpoints of `iteration` that contain sources for it."""
    source_files = defaultdict(list)
    for block_index in range(len(context.grid)):
        path = context.get_checkpoint_path(_get_sources_step(iteration), block_index)
        for key in set(map_arrays(path)) - {SOURCE_NODES_KEY}:
            source_files[int(key)].append(path)
    return source_files


def _get_sources_step(iteration: int) -> str:
    return f"sources-{iteration}"


def _get_solution_directory(context: BlockContext, iteration: int) -> Path:
    return context.directory / f"probabilities-{iteration}"
