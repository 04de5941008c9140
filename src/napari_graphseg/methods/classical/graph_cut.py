"""Graph cuts, with unary terms from the intensity histograms of the seeds.

References
----------
Y. Boykov and G. Funka-Lea, "Graph cuts and efficient N-D image segmentation", IJCV 70(2), 2006.
"""

from functools import partial

import numpy as np
from scipy import sparse

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.graph.grid_graph import compute_exponential_weights
from napari_graphseg.graph.histograms import HistogramAppearanceModel
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.base import Segmenter
from napari_graphseg.methods.classical.graph_builder import GraphSolver, build_graph_segmenter
from napari_graphseg.methods.classical.options import GraphCutOptions
from napari_graphseg.solvers.alpha_expansion import AlphaExpansion, UnaryCost
from napari_graphseg.solvers.graph_types import Graph


def prepare(image: NormalizedImage, options: GraphCutOptions) -> Segmenter:
    """Build the graph and assign the pixels to histogram bins."""
    appearance = HistogramAppearanceModel(image)

    def create_solver(graph: Graph) -> GraphSolver:
        expansion = AlphaExpansion(graph)

        def solve(seeds: NodeSeeds, progress: ProgressCallback) -> Result:
            unary_cost = _build_unary_cost(appearance, seeds, options.regions)
            labels = expansion.compute_labels(seeds.indices, seeds.labels, unary_cost, progress)
            return Result(labels, partial(expansion.compute_margin, labels, unary_cost))

        return solve

    weight_function = partial(compute_exponential_weights, beta=options.beta)
    return build_graph_segmenter(
        image, options, create_solver, weight_function, falloff=1, diagonal=image.ndim == 2
    )


def _build_unary_cost(
    appearance: HistogramAppearanceModel, seeds: NodeSeeds, weight: float
) -> UnaryCost:
    """Return the cost of a label at a node. A superpixel's cost is the sum over its pixels."""
    pixel_seeds = seeds if seeds.pixel_seeds is None else seeds.pixel_seeds
    bin_costs = appearance.compute_unary_costs(pixel_seeds) * np.float32(weight)
    bin_of_pixel = appearance.bins
    if seeds.node_of_pixel is None:
        return lambda labels, nodes: bin_costs[labels, bin_of_pixel[nodes]]
    ones = np.ones(len(bin_of_pixel), np.float32)
    node_histograms = sparse.csr_array((ones, (seeds.node_of_pixel, bin_of_pixel)))
    node_costs = node_histograms @ bin_costs[:, : node_histograms.shape[1]].T
    return lambda labels, nodes: node_costs[nodes, labels]
