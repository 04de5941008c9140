"""The method ``multiscale-ncut``: a normalized cut of several coupled scales.

Each layer is a graph on blocks 3 times wider than those of the previous layer, and the value of a
block is constrained to be the mean of its children. Writing the values of all layers as ``P x``,
where x is the finest layer, satisfies the constraint exactly and gives the eigenproblem
``Pᵀ L P x = λ Pᵀ D P x``.

References
----------
.. [1] T. Cour, F. Bénézit and J. Shi, "Spectral segmentation with multiscale graph
   decomposition", CVPR, 2005.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from napari_graphseg.automatic.spectral.affinity import (
    compute_similarity,
    downsample_channels,
    get_offsets_within_radius,
)
from napari_graphseg.automatic.spectral.discretization import (
    BASELINE_CELL_COUNTS,
    EIGENSOLVER_TOLERANCE,
    MAX_REGIONS,
    discretize_eigenvectors,
    get_eigenvector_count,
    select_eigenvector_count,
)
from napari_graphseg.automatic.spectral.downsampling import DownsamplingGrid
from napari_graphseg.automatic.spectral.options import MultiscaleOptions
from napari_graphseg.automatic.spectral.refinement import (
    REFINEMENT_PROGRESS_START,
    build_pixel_graph,
    refine_boundaries,
)
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.result import Result
from napari_graphseg.graph.filters import apply_gaussian_filter
from napari_graphseg.graph.grid_graph import build_grid_graph, get_edge_slices
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.solvers.eigen import apply_laplacian, build_preconditioner
from napari_graphseg.solvers.graph_types import CSRGraph, GridGraph, Offset
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.laplacian import compute_degrees
from napari_graphseg.solvers.lobpcg import GeneralizedEigenproblem, Operator, solve_lobpcg

_SCALE_FACTOR = 3  # between consecutive layers
_LAYER_RADII = (2, 3, 7)  # of each layer's neighborhood, in its own nodes
_LAYER_WEIGHTS = (1, 2, 5)  # multiplies each layer's edge weights
_MIN_WEIGHT = np.float32(1e-4)  # without it, the cells on a strong contour have no edges


def run(
    image: NormalizedImage,
    n_labels: int | None,
    options: MultiscaleOptions,
    progress: ProgressCallback,
) -> Result:
    """Cluster the cells by the lowest eigenvectors of all layers, and refine the boundaries."""
    grid = DownsamplingGrid.from_image(image, options.cells or BASELINE_CELL_COUNTS[image.ndim])
    grid.validate_label_count(n_labels, MAX_REGIONS)
    cell_regions = np.zeros(grid.size, int)
    eigenvector_count = get_eigenvector_count(n_labels, grid.size)
    if eigenvector_count:
        values = downsample_channels(image.values, grid, image.rgb, options.chroma)
        problem = build_eigenproblem(build_layer_graphs(values, grid, options))
        solver_progress = scale_progress(progress, 0, REFINEMENT_PROGRESS_START)
        eigenvalues, eigenvectors = solve_lobpcg(
            problem, eigenvector_count, EIGENSOLVER_TOLERANCE, solver_progress
        )
        if n_labels is None:
            uniform_problem = build_eigenproblem(build_layer_graphs(0 * values[:1], grid, options))
            (uniform_eigenvalue,), _ = solve_lobpcg(uniform_problem, 1, EIGENSOLVER_TOLERANCE)
            count = select_eigenvector_count(eigenvalues, options.limit * uniform_eigenvalue)
            eigenvectors = eigenvectors[:count]
        degrees = problem.apply_mass(np.ones(grid.size, np.float32))
        cell_regions = discretize_eigenvectors(eigenvectors, degrees)
    refinement_progress = scale_progress(progress, REFINEMENT_PROGRESS_START, 1)
    return refine_boundaries(cell_regions, grid, build_pixel_graph(image), refinement_progress)


def build_layer_graphs(
    values: np.ndarray, grid: DownsamplingGrid, options: MultiscaleOptions
) -> list[GridGraph]:
    """Build one graph per scale, weighted by intensity similarity and intervening contours."""
    contours = _compute_contour_strength(values)
    graphs = []
    for level in range(options.layers):
        stride = _SCALE_FACTOR**level
        centers = [
            np.minimum(np.arange(0, length, stride) + stride // 2, length - 1)
            for length in grid.shape
        ]
        samples = values[:, *np.ix_(*centers)]
        offsets = get_offsets_within_radius(samples.shape[1:], grid.spacing, _LAYER_RADII[level])
        if not offsets:
            break
        intervening_contours = _find_intervening_contours(contours, centers, offsets)
        contour_affinity = np.exp(-np.square(intervening_contours / options.contour))
        similarity = compute_similarity(samples, offsets, options.contrast)
        weights = np.sqrt(similarity * contour_affinity) + contour_affinity + _MIN_WEIGHT
        graphs.append(build_grid_graph(_LAYER_WEIGHTS[level] * weights, offsets, None))
    return graphs


def build_eigenproblem(graphs: Sequence[GridGraph]) -> GeneralizedEigenproblem:
    """Combine the layers into one eigenproblem on the nodes of the finest layer."""
    restrictions = [
        _build_averaging_matrix(fine.shape, coarse.shape) for fine, coarse in pairwise(graphs)
    ]
    prolongations = [restriction.T.tocsr() for restriction in restrictions]
    degrees = [compute_degrees(graph) for graph in graphs]

    def apply_to_all_layers(
        apply_layer: Callable[[int, np.ndarray], np.ndarray], vector: np.ndarray, level: int = 0
    ) -> np.ndarray:
        product = apply_layer(level, vector)
        if level < len(restrictions):
            coarse = apply_to_all_layers(apply_layer, restrictions[level] @ vector, level + 1)
            product += prolongations[level] @ coarse
        return product

    def apply_layer_laplacian(level: int, vector: np.ndarray) -> np.ndarray:
        return apply_laplacian(graphs[level], vector)

    def apply_layer_degrees(level: int, vector: np.ndarray) -> np.ndarray:
        return degrees[level] * vector

    return GeneralizedEigenproblem(
        graphs[0].size,
        graphs[0].size,
        partial(apply_to_all_layers, apply_layer_laplacian),
        partial(apply_to_all_layers, apply_layer_degrees),
        _create_preconditioner_factory(graphs, restrictions, np.concatenate(degrees)),
    )


def _create_preconditioner_factory(
    graphs: Sequence[GridGraph], restrictions: list[sparse.csr_array], degrees: np.ndarray
) -> Callable[[float], Operator]:
    """Return a function that builds the preconditioner for a spectral shift.

    The preconditioner runs a multigrid cycle on one graph of all layers, and projects onto the
    constraint before and after. In that graph, edges from each child to its parent approximate
    the constraint. Their weight is dominated by the child of lowest degree, because that child
    can shift the mean at the lowest cost.
    """
    fine_count = graphs[0].size
    total_count = len(degrees)
    empty_block = sparse.csr_array((0, graphs[-1].size))
    averaging = sparse.block_diag([*restrictions, empty_block], format="csr")
    parent_selection = sparse.eye_array(total_count - fine_count, total_count, k=fine_count)
    constraints = sparse.csr_array(averaging - parent_selection)
    scaled_constraints = sparse.csr_array(constraints.multiply(1 / degrees.astype(float)))
    schur_complement = sparse.csc_array(scaled_constraints @ constraints.T)
    solve_multipliers = splu(schur_complement).solve

    parent_edges = sparse.diags_array(1 / schur_complement.diagonal()) @ averaging
    parent_edges = sparse.vstack([sparse.csr_array((fine_count, total_count)), parent_edges])
    layer_edges = sparse.block_diag([graph.to_matrix() for graph in graphs])
    joint_graph = CSRGraph.from_matrix(layer_edges + parent_edges + parent_edges.T)
    hierarchy = MultigridHierarchy(joint_graph)
    residual_correction = constraints.T.tocsr()
    solution_correction = scaled_constraints.T.tocsr()[:fine_count]

    def create_preconditioner(shift: float) -> Operator:
        run_cycle = build_preconditioner(hierarchy, np.float32(shift) * degrees)

        def apply_preconditioner(fine_residual: np.ndarray) -> np.ndarray:
            residual = np.zeros(total_count)
            residual[:fine_count] = fine_residual
            residual -= residual_correction @ solve_multipliers(scaled_constraints @ residual)
            solution = run_cycle(residual.astype(np.float32))
            correction = solution_correction @ solve_multipliers(constraints @ solution)
            return np.subtract(solution[:fine_count], correction, dtype=np.float32)

        return apply_preconditioner

    return create_preconditioner


def _build_averaging_matrix(
    fine_shape: tuple[int, ...], coarse_shape: tuple[int, ...]
) -> sparse.csr_array:
    """Return the matrix that averages the children of each coarse node."""
    parent_coordinates = tuple(np.indices(fine_shape) // _SCALE_FACTOR)
    parents = np.ravel(np.ravel_multi_index(parent_coordinates, coarse_shape))
    weights = (1 / np.bincount(parents)[parents]).astype(np.float32)
    return sparse.csr_array((weights, (parents, np.arange(len(parents)))))


def _compute_contour_strength(values: np.ndarray) -> np.ndarray:
    """Return the gradient magnitude of (C, ...) channels, scaled to a maximum of 1."""
    smoothed = apply_gaussian_filter(values, 1.0, (1,) * (values.ndim - 1))
    axes = [axis for axis in range(1, values.ndim) if values.shape[axis] > 1]
    squares = [np.square(np.gradient(smoothed, axis=axis)).sum(axis=0) for axis in axes]
    magnitude = np.sqrt(sum(squares))
    strength: np.ndarray = magnitude / max(magnitude.max(), np.float32(1e-6))
    return strength


def _find_intervening_contours(
    contours: np.ndarray, centers: list[np.ndarray], offsets: tuple[Offset, ...]
) -> np.ndarray:
    """Return the (A, ...) maximum of `contours` on the line between each pair of nodes."""
    coordinates = np.stack(np.meshgrid(*centers, indexing="ij"))
    maxima = np.zeros((len(offsets), *coordinates.shape[1:]), np.float32)
    for offset_maxima, offset in zip(maxima, offsets, strict=True):
        sources, targets = get_edge_slices(offset)
        starts = coordinates[:, *sources]
        displacements = coordinates[:, *targets] - starts
        fractions = np.linspace(0, 1, np.abs(displacements).max() + 1)
        lines = np.rint(starts[..., None] + displacements[..., None] * fractions).astype(np.intp)
        offset_maxima[sources] = contours[tuple(lines)].max(axis=-1)
    return maxima
