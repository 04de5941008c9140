"""Multilabel diffusion from the seeds over the pixel grid (Eqs. 20 to 23)."""

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.automatic.label_propagation import propagate_labels
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.graph.edge_costs import compute_edge_costs
from napari_graphseg.graph.grid_graph import build_conductance_graph, get_neighbor_offsets
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.classical.options import RandomWalkerOptions
from napari_graphseg.solvers.argmax import ArgmaxAccumulator


def diffuse_to_steady_state(
    image: NormalizedImage, seeds: NodeSeeds, progress: ProgressCallback
) -> Result:
    """Solve for the limit of the diffusion, which is the random walker with default options."""
    options = RandomWalkerOptions()
    offsets = get_neighbor_offsets(image.shape)
    costs = compute_edge_costs(image, offsets, options.sigma)
    graph = build_conductance_graph(image, offsets, costs, options.beta)
    return propagate_labels(graph, seeds.dense().reshape(image.shape), progress)


def diffuse_iteratively(
    image: NormalizedImage, seeds: NodeSeeds, sweep_count: int, progress: ProgressCallback
) -> Result:
    """Iterate Eq. 21 on each label's indicator function, with Gaussian weights and fixed seeds.

    A label advances one pixel per sweep. A pixel that no label reaches gets the nearest label
    and a confidence of 0.
    """
    offsets = get_neighbor_offsets(image.shape)
    squared_costs = np.square(compute_edge_costs(image, offsets, 0.0))
    weights = build_conductance_graph(image, offsets, squared_costs, 1.0).to_matrix()
    transition_matrix = weights.multiply(1 / weights.sum(axis=1)[:, None]).tocsr()
    argmax = ArgmaxAccumulator(image.size)
    score_sums = np.zeros(image.size, np.float32)
    for label in range(1, seeds.label_count + 1):
        seed_values = seeds.labels == label
        indicator = np.zeros(image.size)
        indicator[seeds.indices] = seed_values
        for sweep in range(sweep_count):
            progress((label - 1 + sweep / sweep_count) / seeds.label_count)
            indicator = transition_matrix @ indicator
            indicator[seeds.indices] = seed_values
        argmax.add_scores(label, indicator.astype(np.float32))
        score_sums += indicator.astype(np.float32)
    labels = argmax.labels.reshape(image.shape)
    is_unreached = (score_sums == 0).reshape(image.shape)
    if is_unreached.any():
        nearest = ndi.distance_transform_edt(
            is_unreached, image.spacing, return_distances=False, return_indices=True
        )
        labels = labels[tuple(nearest)]

    def compute_confidence() -> np.ndarray:
        return argmax.compute_margin() / np.where(score_sums > 0, score_sums, np.float32(1))

    return Result(labels, compute_confidence)
