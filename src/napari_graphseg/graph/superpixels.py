"""Watershed superpixels, on which the classical methods solve a smaller graph."""

import numpy as np

from napari_graphseg.graph.grid_graph import (
    WeightFunction,
    build_weighted_graph,
    compute_reciprocal_weights,
)
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.region_adjacency import compute_boundary_means
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.solvers.contraction import contract_graph
from napari_graphseg.solvers.graph_types import CSRGraph, GridGraph, Offset
from napari_graphseg.solvers.spanning_forest import SpanningForest

_COST_SHIFT = 1  # makes every cost positive, for `compute_boundary_means`


class Superpixels:
    """A watershed of the edge costs, from a regular grid of markers.

    Parameters
    ----------
    image : NormalizedImage
        Supplies the spacing and the mask.
    offsets : tuple of Offset
        The neighborhood.
    costs : (A, ...) ndarray of float32
        The edge costs.
    marker_distance : int
        The approximate distance between markers, in units of the finest spacing.

    Attributes
    ----------
    region_of_pixel : (N,) ndarray of uint32
        The superpixel of each pixel. Those outside the mask are in region 0, which has no edges.
    """

    def __init__(
        self,
        image: NormalizedImage,
        offsets: tuple[Offset, ...],
        costs: np.ndarray,
        marker_distance: int,
    ) -> None:
        self._image = image
        self._offsets = offsets
        self._costs = costs
        graph = self._build_pixel_graph(compute_reciprocal_weights, falloff=0)
        markers = _create_markers(image, marker_distance)
        regions = SpanningForest(graph).run_prim(markers, np.arange(1, len(markers) + 1))
        is_unreached = regions == 0
        if image.mask is not None:
            is_unreached &= image.mask.ravel()
        self.region_of_pixel = _split_into_pixels(regions.view(np.uint32), is_unreached)

    def split_conflicting_superpixels(self, seeds: NodeSeeds) -> np.ndarray:
        """Return a partition in which no region has seeds of different labels.

        This is `region_of_pixel`, or a copy with the conflicting superpixels split into pixels.
        """
        regions = self.region_of_pixel
        seed_regions = regions[seeds.indices]
        label_of_region = np.zeros(regions.max() + 1, np.int32)
        label_of_region[seed_regions] = seeds.labels
        conflicting_regions = seed_regions[label_of_region[seed_regions] != seeds.labels]
        if len(conflicting_regions) == 0:
            return regions
        return _split_into_pixels(regions.copy(), np.isin(regions, conflicting_regions))

    def build_graph(
        self, region_of_pixel: np.ndarray, compute_weights: WeightFunction, falloff: int
    ) -> CSRGraph:
        """Build the region graph, with weights computed from the mean cost of each boundary.

        Parameters
        ----------
        region_of_pixel : (N,) ndarray of uint32
            The result of `split_conflicting_superpixels`.
        compute_weights, falloff
            See `build_weighted_graph`.
        """
        region_count = int(region_of_pixel.max()) + 1
        boundaries = contract_graph(
            self._build_pixel_graph(lambda _, out: out.fill(1), falloff),
            region_of_pixel,
            region_count,
        )
        cost_graph = self._build_pixel_graph(
            lambda costs, out: np.add(costs, _COST_SHIFT, out=out), falloff
        )
        mean_costs = compute_boundary_means(cost_graph, region_of_pixel, boundaries, _COST_SHIFT)
        weights = np.empty_like(mean_costs)
        compute_weights(np.maximum(mean_costs, 0), weights)
        if falloff:
            weights *= boundaries.weights
        if falloff == 2:  # a conductance also falls with the distance between the region centers
            pixel_counts = np.bincount(region_of_pixel, minlength=region_count)
            diameters = pixel_counts ** (1 / self._image.ndim)
            source_diameters = diameters.repeat(np.diff(boundaries.indptr))
            weights /= (source_diameters + diameters[boundaries.indices]) / 2
        # The two entries of a boundary are summed in different orders, so their rounding differs.
        matrix = CSRGraph(boundaries.indptr, boundaries.indices, weights).to_matrix()
        return CSRGraph.from_matrix((matrix + matrix.T) / 2)

    def _build_pixel_graph(self, compute_weights: WeightFunction, falloff: int) -> GridGraph:
        return build_weighted_graph(
            self._image, self._offsets, self._costs, compute_weights, falloff
        )


def _create_markers(image: NormalizedImage, distance: int) -> np.ndarray:
    """Return flat indices inside the mask, on a grid that is regular in physical units."""
    coordinates = []
    for length, step in zip(image.shape, image.spacing, strict=True):
        count = min(max(round(length * step / distance), 1), length)
        coordinates.append(((np.arange(count) + 0.5) * length / count).astype(int))
    markers = np.ravel_multi_index(np.ix_(*coordinates), image.shape).ravel()
    return markers if image.mask is None else markers[image.mask.ravel()[markers]]


def _split_into_pixels(region_of_pixel: np.ndarray, is_selected: np.ndarray) -> np.ndarray:
    """Assign a new region to each selected pixel, in place."""
    new_regions = region_of_pixel.max() + 1 + np.arange(np.count_nonzero(is_selected))
    region_of_pixel[is_selected] = new_regions
    return region_of_pixel
