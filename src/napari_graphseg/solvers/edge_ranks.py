"""Quantize edge weights to uint16 ranks, so that sorting and queueing take O(1) for each edge."""

from functools import partial

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.solvers.adjacency import ArcList, KernelInt

NO_EDGE = 65535
"""The rank of an arc of weight 0, and the bottleneck rank of an unreachable node."""


def compute_arc_ranks(arcs: ArcList, level_count: int) -> np.ndarray:
    """Return the uint16 rank of each arc, from 1 for the heaviest to `level_count`.

    The ranks are linear in the bit patterns of the float32 weights, so they are approximately
    linear in their logarithms.
    """
    weights = arcs.graph.weights
    bits = weights.reshape(-1).view(np.int32)
    ranges = parallel_map_ranges(partial(_find_positive_range, bits), len(bits))
    min_bits = min(minimum for minimum, _ in ranges)
    max_bits = max(maximum for _, maximum in ranges)
    scale = np.float32((level_count - 1) / max(max_bits - min_bits, 1))
    ranks = np.empty(weights.shape, np.uint16)
    quantize = partial(_quantize_bits, bits, max_bits, scale, ranks.reshape(-1))
    parallel_map_ranges(quantize, len(bits))
    return arcs.expand_edge_values(ranks, NO_EDGE)


@jit_kernel
def _find_positive_range(bits: np.ndarray, start: int, stop: int) -> tuple[KernelInt, KernelInt]:
    """Return the minimum positive value and the maximum."""
    minimum = np.uint32(2**31)
    maximum = np.int32(0)
    for i in range(np.uint64(start), np.uint64(stop)):
        minimum = min(minimum, np.uint32(bits[i] - 1))  # 0 wraps around, and is thereby ignored
        maximum = max(maximum, bits[i])
    return minimum + 1, maximum


@jit_kernel
def _quantize_bits(
    bits: np.ndarray, max_bits: int, scale: np.float32, out: np.ndarray, start: int, stop: int
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        # The addend is 1 for the first rank, plus 0.5 to round to the nearest.
        rank = np.int32(np.float32(np.int32(max_bits - bits[i])) * scale + np.float32(1.5))
        out[i] = rank if bits[i] > 0 else NO_EDGE
