"""The method ``ncut``: the k-way normalized cut.

References
----------
.. [1] J. Shi and J. Malik, "Normalized cuts and image segmentation", IEEE Transactions on Pattern
   Analysis and Machine Intelligence 22(8), 2000.
"""

import numpy as np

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
from napari_graphseg.automatic.spectral.options import NcutOptions
from napari_graphseg.automatic.spectral.refinement import (
    REFINEMENT_PROGRESS_START,
    build_pixel_graph,
    refine_boundaries,
)
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.result import Result
from napari_graphseg.graph.grid_graph import build_grid_graph, compute_offset_lengths
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.solvers.eigen import eigenpairs
from napari_graphseg.solvers.graph_types import GridGraph
from napari_graphseg.solvers.laplacian import compute_degrees

_MIN_WEIGHT = np.float32(1e-6)  # keeps the graph connected
_SPATIAL_BANDWIDTH = 0.8  # relative to the option `radius`


def run(
    image: NormalizedImage, n_labels: int | None, options: NcutOptions, progress: ProgressCallback
) -> Result:
    """Cluster the cells by the lowest eigenvectors of their graph, and refine the boundaries."""
    grid = DownsamplingGrid.from_image(image, options.cells or BASELINE_CELL_COUNTS[image.ndim])
    grid.validate_label_count(n_labels, MAX_REGIONS)
    cell_regions = np.zeros(grid.size, int)
    eigenvector_count = get_eigenvector_count(n_labels, grid.size)
    if eigenvector_count:
        values = downsample_channels(image.values, grid, image.rgb, options.chroma)
        graph = build_ncut_graph(values, grid.spacing, options)
        solver_progress = scale_progress(progress, 0, REFINEMENT_PROGRESS_START)
        eigenvalues, eigenvectors = eigenpairs(
            graph, eigenvector_count, EIGENSOLVER_TOLERANCE, solver_progress
        )
        if n_labels is None:
            uniform_graph = build_ncut_graph(0 * values[:1], grid.spacing, options)
            (uniform_eigenvalue,), _ = eigenpairs(uniform_graph, 1, EIGENSOLVER_TOLERANCE)
            count = select_eigenvector_count(eigenvalues, options.limit * uniform_eigenvalue)
            eigenvectors = eigenvectors[:count]
        cell_regions = discretize_eigenvectors(eigenvectors, compute_degrees(graph))
    refinement_progress = scale_progress(progress, REFINEMENT_PROGRESS_START, 1)
    return refine_boundaries(cell_regions, grid, build_pixel_graph(image), refinement_progress)


def build_ncut_graph(
    values: np.ndarray, spacing: tuple[float, ...], options: NcutOptions
) -> GridGraph:
    """Connect the pixels of (C, ...) channels within a radius, by similarity times proximity."""
    offsets = get_offsets_within_radius(values.shape[1:], spacing, options.radius)
    weights = compute_similarity(values, offsets, options.contrast)
    lengths = compute_offset_lengths(offsets, spacing)
    for offset_weights, length in zip(weights, lengths, strict=True):
        relative_length = min(length / options.radius, 1)
        offset_weights *= np.exp(-((relative_length / _SPATIAL_BANDWIDTH) ** 2))
    return build_grid_graph(weights + _MIN_WEIGHT, offsets, None)
