"""The maximum spanning forest rooted at the seeds, by Kruskal's or Prim's algorithm.

References
----------
J. Cousty, G. Bertrand, L. Najman and M. Couprie, "Watershed cuts: minimum spanning forests and
the drop of water principle", IEEE TPAMI 31(8), 2009.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.graph.grid_graph import compute_reciprocal_weights
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.base import Segmenter
from napari_graphseg.methods.classical.graph_builder import GraphSolver, build_graph_segmenter
from napari_graphseg.methods.classical.options import EdgeOptions
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.spanning_forest import SpanningForest

_ForestAlgorithm = Callable[[SpanningForest, np.ndarray, np.ndarray], np.ndarray]


def prepare_kruskal(image: NormalizedImage, options: EdgeOptions) -> Segmenter:
    """Build the graph and rank its edges for Kruskal's algorithm."""
    return _prepare_forest(image, options, SpanningForest.run_kruskal)


def prepare_prim(image: NormalizedImage, options: EdgeOptions) -> Segmenter:
    """Build the graph and rank its edges for Prim's algorithm."""
    return _prepare_forest(image, options, SpanningForest.run_prim)


def _prepare_forest(
    image: NormalizedImage, options: EdgeOptions, algorithm: _ForestAlgorithm
) -> Segmenter:
    def create_solver(graph: Graph) -> GraphSolver:
        forest = SpanningForest(graph)

        def solve(seeds: NodeSeeds, _: ProgressCallback) -> Result:
            labels = algorithm(forest, seeds.indices, seeds.labels)
            return Result(labels, partial(forest.compute_margin, seeds.indices, labels))

        return solve

    return build_graph_segmenter(
        image, options, create_solver, compute_reciprocal_weights, falloff=0
    )
