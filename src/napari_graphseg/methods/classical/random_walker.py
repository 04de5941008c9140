"""The random walker.

References
----------
L. Grady, "Random walks for image segmentation", IEEE TPAMI 28(11), 2006.
"""

from functools import partial

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.graph.grid_graph import compute_exponential_weights
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.base import Segmenter
from napari_graphseg.methods.classical.graph_builder import GraphSolver, build_graph_segmenter
from napari_graphseg.methods.classical.options import RandomWalkerOptions
from napari_graphseg.solvers.graph_types import Graph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.random_walker import solve_random_walker


def prepare(image: NormalizedImage, options: RandomWalkerOptions) -> Segmenter:
    """Build the graph and its multigrid hierarchy."""
    weight_function = partial(compute_exponential_weights, beta=options.beta)
    return build_graph_segmenter(image, options, _create_solver, weight_function, falloff=2)


def _create_solver(graph: Graph) -> GraphSolver:
    hierarchy = MultigridHierarchy(graph)

    def solve(seeds: NodeSeeds, progress: ProgressCallback) -> Result:
        argmax = solve_random_walker(hierarchy, seeds.indices, seeds.labels, progress=progress)
        return Result(argmax.labels, argmax.compute_margin)

    return solve
