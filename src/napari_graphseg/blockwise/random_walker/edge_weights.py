"""The random walker's edge weights in any box of an image, equal to those of the whole image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from napari_graphseg.blockwise.context import BlockContext, Checkpoint
from napari_graphseg.blockwise.sampling import get_sample_indices, locate_sample
from napari_graphseg.blockwise.scratch_storage import load_arrays
from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.progress import ProgressCallback, scale_progress
from napari_graphseg.graph.edge_costs import (
    COST_SAMPLE_SIZE,
    compute_cost_scales,
    compute_raw_edge_costs,
)
from napari_graphseg.graph.filters import compute_gaussian_radius, is_noiseless
from napari_graphseg.graph.grid_graph import (
    build_conductance_graph,
    get_edge_slices,
    get_neighbor_offsets,
)
from napari_graphseg.methods.classical.options import RandomWalkerOptions
from napari_graphseg.solvers.graph_types import GridGraph

_COST_SAMPLES_STEP = "cost-samples"
_DEFAULT_SIGMA = 1.0  # pixels; for an image with noise
_NOISE_SAMPLE_BLOCK_COUNT = 32
_COST_STENCIL_RADIUS = 2  # pixels that the cost models read beyond the Gaussian kernel


def compute_filter_radius(spacing: Sequence[float], sigma: float | None) -> tuple[int, ...]:
    """Return the distance in pixels, along each axis, over which the image affects a weight."""
    sigma = _DEFAULT_SIGMA if sigma is None else sigma
    return tuple(compute_gaussian_radius(sigma / step) + _COST_STENCIL_RADIUS for step in spacing)


@dataclass(frozen=True, eq=False)
class EdgeWeightParameters:
    """The parameters of the edge weights, including those that depend on the whole image.

    Attributes
    ----------
    sigma, edge_model, beta
        The options `sigma`, `edges` and `beta`, with an automatic `sigma` resolved.
    cost_scales : ndarray
        The typical raw cost along each neighbor offset.
    """

    sigma: float
    edge_model: str
    beta: float
    cost_scales: np.ndarray

    @classmethod
    def from_blocks(
        cls, context: BlockContext, options: RandomWalkerOptions, progress: ProgressCallback
    ) -> Self:
        """Select the smoothing, and measure the cost scales on a sample of the edges."""
        sigma = options.sigma
        if sigma is None:
            has_no_noise = _is_image_noiseless(context, scale_progress(progress, 0, 0.3))
            sigma = 0.0 if has_no_noise else _DEFAULT_SIGMA
        offsets = get_neighbor_offsets(context.grid.shape)
        indices_by_offset = [
            get_sample_indices(np.subtract(context.grid.shape, offset).tolist(), COST_SAMPLE_SIZE)
            for offset in offsets
        ]
        sample_block = partial(_sample_costs, sigma, options.edges, indices_by_offset)
        context.run_checkpointed(_COST_SAMPLES_STEP, sample_block, scale_progress(progress, 0.3, 1))
        samples = _gather_cost_samples(context, indices_by_offset)
        cost_scales = compute_cost_scales(samples, offsets, context.spacing)
        return cls(sigma, options.edges, options.beta, cost_scales)

    def build_graph(self, context: BlockContext, box: BoundingBox) -> GridGraph:
        """Return the graph of `box`. Weights within the filter radius of a cut are approximate."""
        image = context.read_image(box)
        offsets = get_neighbor_offsets(image.shape)
        costs = compute_raw_edge_costs(image, offsets, self.sigma, self.edge_model)
        for offset_costs, scale in zip(costs, self.cost_scales, strict=True):
            offset_costs /= scale
        if self.edge_model == "inner-product":
            np.log1p(np.square(costs, out=costs), out=costs)
        return build_conductance_graph(image, offsets, costs, self.beta)


def _is_image_noiseless(context: BlockContext, progress: ProgressCallback) -> bool:
    """Return whether at least half of the sampled blocks that are not constant have no noise."""
    shuffled_indices = np.random.default_rng(0).permutation(len(context.grid))
    block_indices = shuffled_indices[:_NOISE_SAMPLE_BLOCK_COUNT].tolist()
    votes = context.map_blocks(_compute_noise_vote, scale_progress(progress, 0, 0.5), block_indices)
    if not any(votes):
        votes = context.map_blocks(_compute_noise_vote, scale_progress(progress, 0.5, 1))
    return sum(votes) >= 0


def _compute_noise_vote(context: BlockContext, block_index: int) -> int:
    """Return 1 for a noiseless block, -1 for a noisy block, and 0 for a constant block."""
    values = context.read_image(context.grid.get_box(block_index, 1)).values
    if all(channel.min() == channel.max() for channel in values):
        return 0
    return 1 if is_noiseless(values) else -1


def _sample_costs(
    sigma: float,
    edge_model: str,
    indices_by_offset: list[list[np.ndarray]],
    context: BlockContext,
    block_index: int,
) -> Checkpoint:
    """Return a block's part of the sample of each offset's raw costs, with NaN outside the mask."""
    core = context.grid.get_box(block_index)
    box = context.grid.get_box(block_index, compute_filter_radius(context.spacing, sigma))
    image = context.read_image(box)
    offsets = get_neighbor_offsets(image.shape)
    costs = compute_raw_edge_costs(image, offsets, sigma, edge_model)
    samples = {}
    for index, offset in enumerate(offsets):
        if image.mask is not None:
            sources, targets = get_edge_slices(offset)
            costs[index][sources][~(image.mask[sources] & image.mask[targets])] = np.nan
        _, box_index = locate_sample(indices_by_offset[index], core, box)
        samples[str(index)] = costs[index][box_index]
    return samples


def _gather_cost_samples(
    context: BlockContext, indices_by_offset: list[list[np.ndarray]]
) -> list[np.ndarray]:
    """Assemble the checkpoints of `_sample_costs` into one sample for each offset."""
    samples = [np.empty(list(map(len, indices)), np.float32) for indices in indices_by_offset]
    keys = [str(index) for index in range(len(samples))]
    for block_index, box in enumerate(context.grid):
        parts = load_arrays(context.get_checkpoint_path(_COST_SAMPLES_STEP, block_index), *keys)
        for sample, indices, part in zip(samples, indices_by_offset, parts, strict=True):
            sample_slices, _ = locate_sample(indices, box, box)
            sample[sample_slices] = part
    if context.mask is None:
        return samples
    return [sample[~np.isnan(sample)] for sample in samples]
