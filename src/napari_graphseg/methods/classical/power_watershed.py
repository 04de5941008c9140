"""The power watershed: a maximum spanning forest whose ties a random walker resolves.

References
----------
C. Couprie, L. Grady, L. Najman and H. Talbot, "Power watershed: a unifying graph-based
optimization framework", IEEE TPAMI 33(7), 2011.
"""

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.graph.grid_graph import compute_reciprocal_weights
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.base import Segmenter
from napari_graphseg.methods.classical.graph_builder import (
    GraphSolver,
    build_graph_segmenter,
    expand_result,
)
from napari_graphseg.methods.classical.options import PowerWatershedOptions
from napari_graphseg.solvers.argmax import accumulate_argmax
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.power_watershed import PlateauSystem
from napari_graphseg.solvers.spanning_forest import SpanningForest


def prepare(image: NormalizedImage, options: PowerWatershedOptions) -> Segmenter:
    """Build the graph and quantize its weights to `options.levels` levels."""

    def create_solver(graph: Graph) -> GraphSolver:
        forest = SpanningForest(graph, options.levels)

        def solve(seeds: NodeSeeds, progress: ProgressCallback) -> Result:
            plateaus = PlateauSystem(forest, seeds.indices, seeds.labels, options.reconstruct)
            argmax = accumulate_argmax(plateaus.iter_probabilities(progress))
            result = Result(argmax.labels, argmax.compute_margin)
            return expand_result(result, plateaus.variable_index)

        return solve

    return build_graph_segmenter(
        image, options, create_solver, compute_reciprocal_weights, falloff=0
    )
