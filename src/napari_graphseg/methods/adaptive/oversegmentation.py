"""From pixels to regions: watershed basins, merged by Ward's criterion."""

from math import prod

import numpy as np

from napari_graphseg.core.parallel import parallel_take
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.methods.adaptive.preprocessing import compute_gradient_magnitude
from napari_graphseg.methods.adaptive.region_graph import RegionGraph
from napari_graphseg.methods.adaptive.watershed import label_basins

_MIN_CELL_COUNT = 4000  # an image too small for this many cells is cut finer, down to its pixels
_MAX_CELL_SIDE = 24
_THICK_SLICE_SPACING = 3  # slices further apart than this are cut one by one
_MIN_REGION_COUNT = 5000
_PIXELS_PER_REGION = 40
# Past this many pixels regions grow, so that a stroke's cost grows slowly with the image.
_LARGE_PIXEL_COUNT = 1 << 20
_LARGE_IMAGE_EXPONENT = 0.4
_REGION_COUNT_TOLERANCE = 1.1
_MAX_MERGE_FRACTION = 0.75  # of the regions, in one round
_STALLED_FRACTION = 0.98
_GRADIENT_WEIGHT = 2  # against the difference in mean color
_MIN_DISSIMILARITY = np.float32(0.01)
_EDGE_BITS = 32
_NO_EDGE = np.iinfo(np.int64).max


def oversegment_image(
    image: NormalizedImage, smoothed: np.ndarray
) -> tuple[RegionGraph, np.ndarray]:
    """Cut an image into regions by its `smoothed` channels. Also returns each pixel's, flat."""
    gradient = compute_gradient_magnitude(smoothed, image.spacing)
    basins = label_basins(gradient, get_cell_shape(image.shape, image.spacing), image.mask)
    graph = RegionGraph.from_pixels(basins, smoothed, gradient, image.spacing, image.mask)
    graph, groups = merge_regions(graph, get_target_region_count(image.size))
    return graph, parallel_take(groups, basins)


def get_cell_shape(shape: tuple[int, ...], spacing: tuple[float, ...]) -> tuple[int, ...]:
    """Return the shape of the grid cells that split large basins."""
    side = min((prod(shape) * prod(spacing) / _MIN_CELL_COUNT) ** (1 / len(shape)), _MAX_CELL_SIDE)
    return tuple(1 if step > _THICK_SLICE_SPACING else max(int(side / step), 1) for step in spacing)


def get_target_region_count(pixel_count: int) -> float:
    """Return the number of regions for an image of `pixel_count` pixels."""
    excess = max(pixel_count / _LARGE_PIXEL_COUNT, 1)
    count = pixel_count / _PIXELS_PER_REGION * excess ** (_LARGE_IMAGE_EXPONENT - 1)
    return float(max(count, _MIN_REGION_COUNT))


def merge_regions(graph: RegionGraph, target_count: float) -> tuple[RegionGraph, np.ndarray]:
    """Merge regions until about `target_count` are left. Also returns each one's new index."""
    groups = np.arange(graph.region_count, dtype=np.uint32)
    while (count := graph.region_count) > _REGION_COUNT_TOLERANCE * target_count:
        fraction = min(_MAX_MERGE_FRACTION, 2 * (1 - target_count / count))
        round_groups = _group_regions(graph, fraction)
        graph = graph.contract_groups(round_groups)
        groups = parallel_take(round_groups, groups)
        if graph.region_count > _STALLED_FRACTION * count:  # a mask keeps the rest apart
            break
    return graph, groups


def _group_regions(graph: RegionGraph, fraction: float) -> np.ndarray:
    """Join about `fraction` of the regions to a neighbor: small ones, across weak borders.

    Each region points to its cheapest merge, which forms trees. Those at an odd depth join their
    parents, as if the merges were made in order of cost, and without chains.
    """
    # Positive floats sort like their bit patterns, and the index of the border breaks ties.
    keys = _compute_merge_costs(graph).view(np.int32).astype(np.int64) << _EDGE_BITS
    keys |= np.arange(len(keys))
    best_keys = np.full(graph.region_count, _NO_EDGE)
    np.minimum.at(best_keys, graph.sources, keys)
    np.minimum.at(best_keys, graph.targets, keys)
    rank = int(fraction * graph.region_count)
    selected = np.flatnonzero(best_keys <= min(np.partition(best_keys, rank)[rank], _NO_EDGE - 1))
    edges = best_keys[selected] & ((1 << _EDGE_BITS) - 1)
    regions = np.arange(graph.region_count)
    partners = regions.copy()
    partners[selected] = graph.sources[edges] + graph.targets[edges] - selected
    # Of two that choose each other, the larger is the root.
    surplus = graph.sizes - graph.sizes[partners]
    is_larger = (surplus > 0) | (surplus == 0) & (regions > partners)
    ancestors = np.where(is_larger & (partners[partners] == regions), regions, partners)
    is_odd = ancestors != regions
    while not np.array_equal(further_ancestors := ancestors[ancestors], ancestors):
        is_odd ^= is_odd[ancestors]
        ancestors = further_ancestors
    return (np.cumsum(~is_odd, dtype=np.uint32) - 1)[np.where(is_odd, partners, regions)]


def _compute_merge_costs(graph: RegionGraph) -> np.ndarray:
    dissimilarity = graph.compute_edge_distances(graph.colors)
    dissimilarity += _GRADIENT_WEIGHT * graph.edge_gradients + _MIN_DISSIMILARITY
    if graph.ndim == 3:
        widths = np.cbrt(graph.sizes)  # thick slices put neighbors further apart than this
        distances = graph.edge_lengths / (widths.take(graph.sources) + widths.take(graph.targets))
        dissimilarity *= np.maximum(distances, 1)
    source_sizes = graph.sizes.take(graph.sources)
    target_sizes = graph.sizes.take(graph.targets)
    reduced_sizes = source_sizes * target_sizes / (source_sizes + target_sizes)
    return np.asarray(np.square(dissimilarity) * reduced_sizes)
