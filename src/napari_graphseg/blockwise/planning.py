"""Divide a memory budget. The plan, and so the labels, never depend on the number of cores."""

from dataclasses import dataclass
from math import prod

import numpy as np

from napari_graphseg.blockwise.block_grid import BlockGrid
from napari_graphseg.core.memory import format_bytes
from napari_graphseg.errors import TooLargeError
from napari_graphseg.graph.image import NormalizedImage

_TARGET_CONCURRENT_BLOCKS = 3  # blocks are sized so that this many fit in the budget
_MAX_BLOCK_PIXELS = 160**3
_GRAPH_BUDGET_FRACTION = 0.7  # the rest is memory that the allocator retains from the blocks
_MIN_NODES_PER_BLOCK = 32
_MAX_NODE_COUNT = 2**27

# The overlap of adjacent blocks beyond the filter radius, in pixels of the finest axis.
_BLOCK_LENGTH_PER_OVERLAP = 12
_MIN_OVERLAP = 5
_MAX_OVERLAP = 32
_MIN_AXIS_OVERLAP = 2  # pixels of any axis, however coarse

# The search for the budget that an error message recommends.
_MIN_RECOMMENDED_BUDGET = 10**6
_BUDGET_SEARCH_FACTOR = 1.2
_ROUNDING_FACTOR = 1.02  # these two keep the size sufficient after `format_bytes` rounds it
_ROUNDING_BYTES = 5e4


@dataclass(frozen=True)
class ResourceRequirements:
    """What a backend requires of a plan.

    Attributes
    ----------
    bytes_per_pixel, bytes_per_node : float
        The peak memory for each pixel of a block, and for each node of the global graph.
    filter_radius : tuple of int
        The radius of the backend's filters along each axis, in pixels.
    alignment : tuple of int
        Block lengths are multiples of these.
    min_node_count : int
        The global graph may have this many nodes at any budget.
    """

    bytes_per_pixel: float
    bytes_per_node: float
    filter_radius: tuple[int, ...]
    alignment: tuple[int, ...]
    min_node_count: int = 0


@dataclass(frozen=True)
class ExecutionPlan:
    """The partition of a job, and its memory limits.

    Attributes
    ----------
    grid : BlockGrid
    halo : tuple of int
        The pixels that a task may read around its block, along each axis.
    max_concurrent_blocks : int
        How many blocks one machine processes at once.
    bytes_per_block : int
        The memory for each of them.
    max_node_count : int
        The size limit of the global graph.
    """

    grid: BlockGrid
    halo: tuple[int, ...]
    max_concurrent_blocks: int
    bytes_per_block: int
    max_node_count: int


def make_plan(
    image: NormalizedImage, requirements: ResourceRequirements, budget: int
) -> ExecutionPlan:
    """Plan a job within `budget` bytes.

    Raises
    ------
    TooLargeError
        If no plan fits. The message states a sufficient budget.
    """
    if plan := _find_plan(image, requirements, budget):
        return plan
    sufficient_budget = max(budget, _MIN_RECOMMENDED_BUDGET)
    while not _find_plan(image, requirements, sufficient_budget):
        sufficient_budget = int(_BUDGET_SEARCH_FACTOR * sufficient_budget)
    recommendation = format_bytes(_ROUNDING_FACTOR * sufficient_budget + _ROUNDING_BYTES)
    raise TooLargeError(
        f"This job of {image.size:,} pixels needs about {recommendation} even block by block, "
        f"and may use {format_bytes(budget)}. Allow more memory, or crop the image."
    )


def _find_plan(
    image: NormalizedImage, requirements: ResourceRequirements, budget: int
) -> ExecutionPlan | None:
    """Return the plan for `budget`, or None if one block or the global graph does not fit."""
    max_pixels = budget / _TARGET_CONCURRENT_BLOCKS / requirements.bytes_per_pixel
    max_pixels = min(max_pixels, _MAX_BLOCK_PIXELS)
    block_length = max_pixels ** (1 / image.ndim)
    overlap = np.clip(block_length / _BLOCK_LENGTH_PER_OVERLAP, _MIN_OVERLAP, _MAX_OVERLAP)
    halo = tuple(
        radius + max(round(overlap / step), _MIN_AXIS_OVERLAP)
        for radius, step in zip(requirements.filter_radius, image.spacing, strict=True)
    )
    grid = BlockGrid.from_pixel_limit(image.shape, max_pixels, halo, requirements.alignment)
    padded_shape = np.minimum(np.add(grid.block_shape, 2 * np.array(halo)), image.shape)
    bytes_per_block = int(prod(padded_shape.tolist()) * requirements.bytes_per_pixel)
    node_count = int(_GRAPH_BUDGET_FRACTION * budget / requirements.bytes_per_node)
    node_count = min(max(node_count, requirements.min_node_count), _MAX_NODE_COUNT)
    if bytes_per_block > budget or node_count < _MIN_NODES_PER_BLOCK * len(grid):
        return None
    return ExecutionPlan(grid, halo, budget // bytes_per_block, bytes_per_block, node_count)
