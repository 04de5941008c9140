"""The method ``spectral``: a cut of the cartoon component (Casaca, Nonato and Taubin)."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from napari_graphseg.automatic.spectral.affinity import build_cartoon_graph, downsample_channels
from napari_graphseg.automatic.spectral.boundary_constraints import (
    validate_strokes,
    weaken_stroke_edges,
)
from napari_graphseg.automatic.spectral.downsampling import DownsamplingGrid
from napari_graphseg.automatic.spectral.options import SpectralOptions
from napari_graphseg.automatic.spectral.recursive_bisection import partition_graph
from napari_graphseg.automatic.spectral.refinement import (
    REFINEMENT_BETA,
    REFINEMENT_PROGRESS_START,
    refine_boundaries,
)
from napari_graphseg.automatic.spectral.vese_osher import decompose_image
from napari_graphseg.automatic.spectral.wave_atoms import compute_texture_strength
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.core.result import Result
from napari_graphseg.graph.edge_costs import compute_squared_differences, standardize_costs
from napari_graphseg.graph.grid_graph import build_conductance_graph, get_neighbor_offsets
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.solvers.graph_types import GridGraph

_MAX_REGIONS = 500
_DEFAULT_CELL_COUNTS = {2: 10_000, 3: 40_000}  # by the number of dimensions
_DEFAULT_ETAS = {"default": 0.1, "paper": 5.0}  # by preset
_DEFAULT_LIMITS = {"default": 0.04, "paper": 0.16}
_MIN_AGGREGATE_COUNT = 300
_AGGREGATES_PER_LABEL = 10
_PARTITION_PROGRESS_START = 0.6


def run(
    image: NormalizedImage,
    n_labels: int | None,
    options: SpectralOptions,
    progress: ProgressCallback,
) -> Result:
    """Remove the texture, partition the downsampled cartoon, and refine the boundaries."""
    stroke_mask = validate_strokes(options.strokes, image)
    grid = DownsamplingGrid.from_image(image, options.cells or _DEFAULT_CELL_COUNTS[image.ndim])
    grid.validate_label_count(n_labels, _MAX_REGIONS)
    cartoon, texture = decompose_image(
        image.values,
        image.spacing,
        options.fidelity,
        options.texture_cost,
        options.steps,
        scale_progress(progress, 0, _PARTITION_PROGRESS_START),
    )
    get_texture_strength = cache(partial(compute_texture_strength, texture))

    is_default_preset = options.preset == "default"
    cell_values = downsample_channels(cartoon, grid, image.rgb, options.chroma)
    eta = options.eta or _DEFAULT_ETAS[options.preset]
    cell_graph = build_cartoon_graph(cell_values, grid.spacing, eta, long_range=is_default_preset)
    pixel_graph = _build_pixel_graph(cartoon, image)
    if stroke_mask is not None:
        strength = get_texture_strength()
        stroke_fractions, cell_strength = grid.downsample_values(
            np.stack([stroke_mask, strength], dtype=np.float32)
        )
        weaken_stroke_edges(cell_graph, stroke_fractions > 0, cell_strength)
        weaken_stroke_edges(pixel_graph, stroke_mask, strength)

    max_cost = np.inf
    if n_labels is None:
        limit = _DEFAULT_LIMITS[options.preset] if options.limit is None else options.limit
        max_cost = limit * _estimate_uniform_bisection_cost(grid, long_range=is_default_preset)
    aggregate_count = max(_MIN_AGGREGATE_COUNT, _AGGREGATES_PER_LABEL * (n_labels or 0))
    cell_regions = partition_graph(
        cell_graph,
        n_labels or _MAX_REGIONS,
        max_cost,
        optimize_threshold=is_default_preset,
        progress=scale_progress(progress, _PARTITION_PROGRESS_START, REFINEMENT_PROGRESS_START),
        aggregate_count=aggregate_count if is_default_preset else None,
    )
    result = refine_boundaries(
        cell_regions, grid, pixel_graph, scale_progress(progress, REFINEMENT_PROGRESS_START, 1)
    )
    maps = {
        "cartoon": lambda: _convert_to_gray(cartoon, image.rgb),
        "texture": lambda: _convert_to_gray(texture, image.rgb),
    }
    if image.ndim == 2:
        maps["wave atoms"] = get_texture_strength
    return replace(result, maps=maps)


def _build_pixel_graph(cartoon: np.ndarray, image: NormalizedImage) -> GridGraph:
    """Weight edges by forward differences: central ones spread a boundary over two edges."""
    offsets = get_neighbor_offsets(image.shape)
    differences = np.sqrt(compute_squared_differences(cartoon, offsets))
    costs = standardize_costs(differences, image, offsets)
    return build_conductance_graph(image, offsets, costs, REFINEMENT_BETA)


def _estimate_uniform_bisection_cost(grid: DownsamplingGrid, long_range: bool) -> float:
    """Estimate the minimum normalized cut that bisects a constant image on `grid`."""
    constant_image = np.zeros((1, *grid.shape), np.float32)
    graph = build_cartoon_graph(constant_image, grid.spacing, 1, long_range)
    if not graph.offsets:
        return 0.0
    weights = graph.weights.max(axis=1)
    cut_by_axis = weights @ np.abs(graph.offsets) / grid.shape
    return float(2 * cut_by_axis[cut_by_axis > 0].min() / weights.sum())


def _convert_to_gray(channels: np.ndarray, rgb: bool) -> np.ndarray:
    """Return the lightness of Lab channels, or else the mean over channels."""
    gray: np.ndarray = (channels[:1] if rgb else channels).mean(axis=0)
    return gray
