"""Upsampling of cell labels to pixels, with a random walker along the boundaries."""

from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.automatic.label_propagation import propagate_labels
from napari_graphseg.automatic.spectral.downsampling import DownsamplingGrid
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.graph.edge_costs import compute_edge_costs
from napari_graphseg.graph.grid_graph import build_conductance_graph, get_neighbor_offsets
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.solvers.graph_types import GridGraph

REFINEMENT_BETA = 3.0  # higher values make the boundaries follow fainter edges
REFINEMENT_PROGRESS_START = 0.85
_SOLVER_TOLERANCE = 1e-2  # the band is narrow, so tighter values change under 0.1% of the labels


def build_pixel_graph(image: NormalizedImage) -> GridGraph:
    """Build the full-resolution graph for `refine_boundaries` from the image's differences."""
    offsets = get_neighbor_offsets(image.shape)
    costs = compute_edge_costs(image, offsets, None)
    return build_conductance_graph(image, offsets, costs, REFINEMENT_BETA)


def refine_boundaries(
    cell_regions: np.ndarray,
    grid: DownsamplingGrid,
    pixel_graph: GridGraph,
    progress: ProgressCallback,
) -> Result:
    """Convert a region index per cell to pixel labels, from 1 in order of descending size.

    Only the pixels of cells adjacent to another region are solved for. The confidence is the
    probability margin at those pixels, and 1 elsewhere.
    """
    _, indices, sizes = np.unique(cell_regions.ravel(), return_inverse=True, return_counts=True)
    region_count = len(sizes)
    if region_count == 1:
        shape = grid.image_shape
        note = "Found one region. Increase the limit, or set the number of regions."
        return Result(np.ones(shape, np.int32), lambda: np.ones(shape, np.float32), note)
    ranks = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.uint32)
    regions = ranks[indices].reshape(grid.shape)
    is_boundary = ndi.maximum_filter(regions, 3) != ndi.minimum_filter(regions, 3)
    # A region without interior cells retains all of its cells, or it would have no seed.
    has_interior = np.bincount(regions[~is_boundary], minlength=region_count) > 0
    cell_seeds = np.where(is_boundary & has_interior[regions], 0, regions + 1)
    result = propagate_labels(
        pixel_graph, grid.upsample_values(cell_seeds), progress, _SOLVER_TOLERANCE
    )
    return replace(result, note=f"{region_count} regions.")
