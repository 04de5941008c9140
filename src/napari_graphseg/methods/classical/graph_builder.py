"""Build the pixel or superpixel graph of an image, and run a classical solver on it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.graph.edge_costs import compute_edge_costs
from napari_graphseg.graph.grid_graph import (
    WeightFunction,
    build_weighted_graph,
    get_neighbor_offsets,
)
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.graph.superpixels import Superpixels
from napari_graphseg.methods.base import Segmenter
from napari_graphseg.methods.classical.options import LEARNED_EDGES, EdgeOptions
from napari_graphseg.network.channels import fit_channel_projection, sample_lines
from napari_graphseg.network.sources import ArraySource
from napari_graphseg.network.tiling import TiledEncoder, measure_standardization
from napari_graphseg.solvers.graph_types import Graph

GraphSolver = Callable[[NodeSeeds, ProgressCallback], Result]
"""Labels the nodes of one graph from seeds on those nodes."""


def build_graph_segmenter(
    image: NormalizedImage,
    options: EdgeOptions,
    create_solver: Callable[[Graph], GraphSolver],
    weight_function: WeightFunction,
    falloff: int,
    diagonal: bool = False,
) -> Segmenter:
    """Build the graph of `image`, and return a segmenter that runs a solver on it.

    Parameters
    ----------
    image : NormalizedImage
    options : EdgeOptions
        Selects the edge costs, and pixels or superpixels as the nodes.
    create_solver : callable
        Does a solver's seed-independent work on a graph.
    weight_function : callable
        Converts edge costs to weights.
    falloff : int
        Each weight is divided by its edge's length to this power.
    diagonal : bool
        Whether diagonal neighbors are connected. Superpixels share faces, so they ignore this.
    """
    offsets = get_neighbor_offsets(image.shape, diagonal and not options.uses_superpixels)
    boundaries = options.boundaries
    if boundaries is None and options.edges == LEARNED_EDGES:
        boundaries = _predict_boundaries(image)
    costs = compute_edge_costs(image, offsets, options.sigma, options.edges, boundaries)
    if not options.uses_superpixels:
        return create_solver(build_weighted_graph(image, offsets, costs, weight_function, falloff))

    superpixels = Superpixels(image, offsets, costs, options.superpixels)
    # Holds one entry. The graph changes only when the seeds split a different set of superpixels.
    solver_cache: dict[bytes, GraphSolver] = {}

    def segment_superpixels(seeds: NodeSeeds, progress: ProgressCallback) -> Result:
        node_of_pixel = superpixels.split_conflicting_superpixels(seeds)
        is_split = node_of_pixel != superpixels.region_of_pixel
        cache_key = np.unique(superpixels.region_of_pixel[is_split]).tobytes()
        if cache_key not in solver_cache:
            solver_cache.clear()
            graph = superpixels.build_graph(node_of_pixel, weight_function, falloff)
            solver_cache[cache_key] = create_solver(graph)
        node_result = solver_cache[cache_key](seeds.map_to_nodes(node_of_pixel), progress)
        return expand_result(node_result, node_of_pixel)

    return segment_superpixels


def expand_result(result: Result, group_of_node: np.ndarray) -> Result:
    """Convert a `result` on groups of nodes to one on the nodes. Its maps stay lazy."""

    def expand_map(compute_map: Callable[[], np.ndarray]) -> np.ndarray:
        node_values: np.ndarray = compute_map()[group_of_node]
        return node_values

    return replace(
        result,
        labels=result.labels[group_of_node],
        find_confidence=partial(expand_map, result.find_confidence),
        maps={name: partial(expand_map, compute_map) for name, compute_map in result.maps.items()},
    )


def _predict_boundaries(image: NormalizedImage) -> np.ndarray:
    """Return the network's probability of a boundary at each pixel, in the input's shape."""
    projection = fit_channel_projection(sample_lines(image.values, image.spacing), image.rgb)
    source = ArraySource(image.values, image.spacing, projection)
    encoder = TiledEncoder(source, measure_standardization(source), cell_size=1)
    return encoder.predict_edges().reshape(image.input_shape)
