"""The region adjacency graph, on which the labels are decided."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from napari_graphseg.core.parallel import parallel_map, split_slabs

# Two regions for each border, and the complex64 sum of its faces' ``area * (1 + 1j * gradient)``.
# SciPy adds both parts in one pass.
_Borders = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class RegionGraph:
    """R regions and the E borders between them.

    Attributes
    ----------
    sources, targets : (E,) ndarray of int
        The lower and the higher region at each border. `sources` is ascending.
    areas, edge_gradients : (E,) ndarray of float32
        Each border's area, and the mean gradient magnitude along it.
    sizes : (R,) ndarray of float32
        In pixels.
    colors : (C, R) ndarray of float32
        The mean of each channel.
    gradients : (R,) ndarray of float32
        The mean gradient magnitude.
    centroids : (D, R) ndarray of float32
        In units of the finest spacing.
    """

    sources: np.ndarray
    targets: np.ndarray
    areas: np.ndarray
    edge_gradients: np.ndarray
    sizes: np.ndarray
    colors: np.ndarray
    gradients: np.ndarray
    centroids: np.ndarray

    @classmethod
    def from_pixels(
        cls,
        region_of_pixel: np.ndarray,
        values: np.ndarray,
        gradient: np.ndarray,
        spacing: tuple[float, ...],
        mask: np.ndarray | None,
    ) -> Self:
        """Measure regions, given as flat uint32, on (C, ...) `values` and their `gradient`."""
        regions = region_of_pixel.reshape(gradient.shape)
        slabs = split_slabs(regions.shape)
        parts = parallel_map(lambda slab: _sum_faces(regions, gradient, spacing, mask, slab), slabs)
        borders = _sum_borders(*map(np.concatenate, zip(*parts, strict=True)))
        indices: tuple[np.ndarray, ...] = np.indices(regions.shape, np.float32, sparse=True)
        positions = [index * np.float32(step) for index, step in zip(indices, spacing, strict=True)]
        images = np.broadcast_arrays(1, gradient, *values, *positions)
        sums = np.zeros((len(images), int(regions.max()) + 1))
        for slab in slabs:
            slab_regions = regions[slab].astype(np.intp).ravel()
            for row, image in zip(sums, images, strict=True):
                np.add.at(row, slab_regions, image[slab].astype(float).ravel())
        return cls._from_sums(borders, sums, len(values))

    @classmethod
    def _from_sums(cls, borders: _Borders, sums: np.ndarray, channel_count: int) -> Self:
        """Average the regions' `sums` of 1, the gradient, each channel and each coordinate."""
        sources, targets, totals = borders
        means = np.divide(sums[1:], sums[0], dtype=np.float32)
        return cls(
            sources.astype(np.intp),
            targets.astype(np.intp),
            areas=totals.real.copy(),
            edge_gradients=totals.imag / totals.real,
            sizes=sums[0].astype(np.float32),
            colors=means[1 : 1 + channel_count],
            gradients=means[0],
            centroids=means[1 + channel_count :],
        )

    @property
    def region_count(self) -> int:
        """The number of regions, R."""
        return len(self.sizes)

    @property
    def ndim(self) -> int:
        """The number of spatial axes, D."""
        return len(self.centroids)

    @cached_property
    def edge_lengths(self) -> np.ndarray:
        """The distance between the centroids on the two sides of each border."""
        return np.maximum(self.compute_edge_distances(self.centroids), 1)

    def compute_edge_distances(self, features: np.ndarray) -> np.ndarray:
        """Compute the Euclidean distance across each border between (F, R) `features`."""
        squares = np.zeros(len(self.areas), np.float32)
        for row in np.asarray(features, np.float32):
            differences = row.take(self.sources) - row.take(self.targets)
            squares += np.square(differences, out=differences)
        return np.sqrt(squares, out=squares)

    def build_matrix(self, weights: np.ndarray) -> sparse.csr_array:
        """Build the symmetric (R, R) matrix that has `weights` at the borders."""
        pattern = self._edge_numbers
        arrays = weights.take(pattern.data - 1), pattern.indices, pattern.indptr
        return sparse.csr_array(arrays, pattern.shape)

    def find_components(self, labels: np.ndarray) -> np.ndarray:
        """Number the connected pieces of each positive label. Other regions are single pieces."""
        source_labels = labels.take(self.sources)
        edges = np.flatnonzero((source_labels > 0) & (source_labels == labels.take(self.targets)))
        links = self._build_upper_matrix(np.ones(len(edges)), edges)
        return connected_components(links, directed=False)[1]

    def extract_subgraph(self, regions: np.ndarray) -> Self:
        """Keep the ascending `regions`, and the borders between them."""
        new_indices = np.full(self.region_count, -1)
        new_indices[regions] = np.arange(len(regions))
        is_kept = new_indices >= 0
        edges = np.flatnonzero(is_kept.take(self.sources))
        edges = edges[is_kept.take(self.targets[edges])]
        return type(self)(
            new_indices[self.sources[edges]],
            new_indices[self.targets[edges]],
            areas=self.areas[edges],
            edge_gradients=self.edge_gradients[edges],
            sizes=self.sizes[regions],
            colors=self.colors.take(regions, axis=1),
            gradients=self.gradients[regions],
            centroids=self.centroids.take(regions, axis=1),
        )

    def contract_groups(self, groups: np.ndarray) -> Self:
        """Merge the regions that have the same value in `groups`, which count from 0."""
        rows = [1, self.gradients, *self.colors, *self.centroids]
        sums = np.array([np.bincount(groups, row * self.sizes) for row in rows])
        firsts, seconds = (
            groups.astype(np.int32).take(end) for end in (self.sources, self.targets)
        )
        edges = np.flatnonzero(firsts != seconds)
        totals = _pack_faces(self.areas[edges], self.edge_gradients[edges])
        borders = _sum_borders(firsts[edges], seconds[edges], totals)
        return self._from_sums(borders, sums, len(self.colors))

    @cached_property
    def _edge_numbers(self) -> sparse.csr_array:
        """The symmetric matrix of each border's index plus 1."""
        upper = self._build_upper_matrix(np.arange(len(self.areas)) + 1, slice(None))
        return upper + upper.T

    def _build_upper_matrix(
        self, values: np.ndarray, edges: np.ndarray | slice
    ) -> sparse.csr_array:
        indptr = np.bincount(self.sources[edges] + 1, minlength=self.region_count + 1).cumsum()
        arrays = values, self.targets[edges].astype(np.int32), indptr.astype(np.int32)
        return sparse.csr_array(arrays, (self.region_count, self.region_count))


def _sum_faces(
    regions: np.ndarray,
    gradient: np.ndarray,
    spacing: tuple[float, ...],
    mask: np.ndarray | None,
    slab: slice,
) -> _Borders:
    """Measure the borders between the pixels of `slab` and their successors along each axis."""
    shape = regions[slab].shape
    extended = slice(slab.start, slab.stop + 1)
    flat_regions = regions[extended].view(np.int32).ravel()
    flat_gradient = gradient[extended].ravel()
    parts = []
    for axis, step in enumerate(spacing):
        rows = slab if axis else extended
        before, after = ((slice(None),) * axis + (key,) for key in (slice(-1), slice(1, None)))
        is_face = np.zeros(regions[rows].shape, bool)
        np.not_equal(regions[rows][before], regions[rows][after], out=is_face[before])
        if mask is not None:
            is_face[before] &= mask[rows][before] & mask[rows][after]
        firsts = np.flatnonzero(is_face)
        seconds = firsts + np.prod(shape[axis + 1 :], dtype=int)
        totals = _pack_faces(1 / step, np.maximum(flat_gradient[firsts], flat_gradient[seconds]))
        parts.append((flat_regions[firsts], flat_regions[seconds], totals))
    return _sum_borders(*map(np.concatenate, zip(*parts, strict=True)))


def _pack_faces(areas: np.ndarray | float, gradients: np.ndarray) -> np.ndarray:
    totals = np.empty(len(gradients), np.complex64)
    totals.real = areas
    totals.imag = areas * gradients
    return totals


def _sum_borders(firsts: np.ndarray, seconds: np.ndarray, totals: np.ndarray) -> _Borders:
    """Sort pairs of different regions, and add the `totals` of equal pairs."""
    if not len(totals):
        return firsts, seconds, totals
    rows = np.minimum(firsts, seconds)
    first_row = rows.min()
    rows -= first_row
    matrix = sparse.csr_array((totals, (rows, np.maximum(firsts, seconds))))
    sources = np.arange(first_row, first_row + matrix.shape[0], dtype=np.int32)
    return sources.repeat(np.diff(matrix.indptr)), matrix.indices, matrix.data
