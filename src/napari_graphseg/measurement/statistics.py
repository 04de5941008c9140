"""The statistics of each object in a block, and their merging over the blocks of a frame.

A block is encoded as runs, the maximal row segments of one label, so that the cost does not depend
on the number of objects or on the size of their bounding boxes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.measurement.convex_hull import find_slice_vertices
from napari_graphseg.measurement.crofton import CroftonStencil, sum_boundaries
from napari_graphseg.measurement.label_blocks import VOLUME_NDIM, LabelBlock

_INTENSITY_STATISTIC_COUNT = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectStatistics:
    """Arrays with one item for each of N objects, in pixel indices (z, y, x).

    Attributes
    ----------
    ids, pixel_counts : (N,) ndarray
        `ids` is ascending.
    coordinate_sums : (N, 3) ndarray
    product_sums : (N, 3, 3) ndarray
        The sums of the products of two coordinates.
    first_indices, last_indices : (N, 3) ndarray
        The inclusive bounding boxes.
    boundary_sizes : (N,) ndarray
        The perimeter or surface area, in physical units.
    finite_counts, intensity_sums, squared_deviations, minima, maxima : (N, C) ndarray
        The statistics of the finite pixels of each channel.
    hull_ids, hull_points : (V,) and (V, 3) ndarray
        Pixels that include all the vertices of each object's convex hull, sorted by id.
    """

    ids: np.ndarray
    pixel_counts: np.ndarray
    coordinate_sums: np.ndarray
    product_sums: np.ndarray
    first_indices: np.ndarray
    last_indices: np.ndarray
    boundary_sizes: np.ndarray
    finite_counts: np.ndarray
    intensity_sums: np.ndarray
    squared_deviations: np.ndarray
    minima: np.ndarray
    maxima: np.ndarray
    hull_ids: np.ndarray
    hull_points: np.ndarray

    @classmethod
    def from_block(
        cls, block: LabelBlock, channels: np.ndarray, stencil: CroftonStencil | None
    ) -> Self:
        """Measure `block` and its (z, y, x, C) `channels`. Without `stencil`, omit the shapes."""
        run_ids, runs = _encode_runs(block.labels)
        # The stable sort leaves the runs of each object in C order.
        order = np.argsort(run_ids, kind="stable")
        run_ids = run_ids[order]
        runs = runs[order]
        starts = _find_group_starts(run_ids)
        offsets = np.append(starts, len(runs))
        pixel_counts, sums, products, first, last = _sum_coordinates(runs, offsets, block.corner)
        intensities = np.empty((_INTENSITY_STATISTIC_COUNT, len(starts), channels.shape[-1]))
        dtype = np.float32 if np.can_cast(channels.dtype, np.float32) else np.float64
        for index in range(channels.shape[-1]):
            channel = np.require(channels[..., index], dtype, ["C", "W"])
            intensities[..., index] = _sum_intensities(channel, runs, offsets)
        boundary_sizes = np.zeros(len(starts))
        hull_runs = np.zeros(0, np.int64)
        hull_points = np.zeros((0, VOLUME_NDIM), np.int64)
        if stencil is not None:
            boundary_sizes = sum_boundaries(block, runs, offsets, stencil)
            hull_runs, hull_points = find_slice_vertices(runs, offsets)
        return cls(
            ids=run_ids[starts],
            pixel_counts=pixel_counts,
            coordinate_sums=sums,
            product_sums=products,
            first_indices=first,
            last_indices=last,
            boundary_sizes=boundary_sizes,
            finite_counts=intensities[0],
            intensity_sums=intensities[1],
            squared_deviations=intensities[2],
            minima=intensities[3],
            maxima=intensities[4],
            hull_ids=run_ids[hull_runs],
            hull_points=hull_points + block.corner,
        )

    @classmethod
    def create_empty(cls, channel_count: int) -> Self:
        """Return the statistics of no object."""
        labels = np.zeros((1, 1, 1), np.uint32)
        zeros = np.zeros(VOLUME_NDIM, np.int64)
        block = LabelBlock(BoundingBox.from_shape(labels.shape), zeros, labels, zeros)
        return cls.from_block(block, np.zeros((*labels.shape, channel_count), np.float32), None)

    @property
    def means(self) -> np.ndarray:
        """The (N, C) mean intensities. They are 0 where `finite_counts` is 0."""
        return np.asarray(self.intensity_sums / np.maximum(self.finite_counts, 1))


def merge_statistics(blocks: Sequence[ObjectStatistics]) -> ObjectStatistics:
    """Combine the statistics of the `blocks` of one frame."""
    if len(blocks) == 1:
        return blocks[0]
    names = [field.name for field in fields(ObjectStatistics)]
    arrays = {name: np.concatenate([getattr(block, name) for block in blocks]) for name in names}
    parts = ObjectStatistics(**arrays)
    order = np.argsort(parts.ids, kind="stable")
    starts = _find_group_starts(parts.ids[order])
    ids = parts.ids[order[starts]]

    def reduce_parts(values: np.ndarray, function: np.ufunc = np.add) -> np.ndarray:
        return function.reduceat(values[order], starts)

    finite_counts = reduce_parts(parts.finite_counts)
    intensity_sums = reduce_parts(parts.intensity_sums)
    means = intensity_sums / np.maximum(finite_counts, 1)
    mean_shifts = parts.means - means[np.searchsorted(ids, parts.ids)]
    squared_deviations = parts.squared_deviations + parts.finite_counts * mean_shifts**2
    hull_order = np.argsort(parts.hull_ids, kind="stable")
    return ObjectStatistics(
        ids=ids,
        pixel_counts=reduce_parts(parts.pixel_counts),
        coordinate_sums=reduce_parts(parts.coordinate_sums),
        product_sums=reduce_parts(parts.product_sums),
        first_indices=reduce_parts(parts.first_indices, np.minimum),
        last_indices=reduce_parts(parts.last_indices, np.maximum),
        boundary_sizes=reduce_parts(parts.boundary_sizes),
        finite_counts=finite_counts,
        intensity_sums=intensity_sums,
        squared_deviations=reduce_parts(squared_deviations),
        minima=reduce_parts(parts.minima, np.minimum),
        maxima=reduce_parts(parts.maxima, np.maximum),
        hull_ids=parts.hull_ids[hull_order],
        hull_points=parts.hull_points[hull_order],
    )


def _find_group_starts(sorted_ids: np.ndarray) -> np.ndarray:
    is_start = np.ones(len(sorted_ids), bool)
    is_start[1:] = sorted_ids[1:] != sorted_ids[:-1]
    return np.flatnonzero(is_start)


def _encode_runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the id and the (z, y, first x, last x) of each nonzero run, in C order."""
    is_change = np.ones((*labels.shape[:-1], labels.shape[-1] + 1), bool)
    np.not_equal(labels[..., 1:], labels[..., :-1], out=is_change[..., 1:-1])
    is_object = labels != 0
    starts = np.flatnonzero(is_change[..., :-1] & is_object)
    ends = np.flatnonzero(is_change[..., 1:] & is_object)
    z, y, x = np.unravel_index(starts, labels.shape)
    return labels[z, y, x], np.stack([z, y, x, x + ends - starts], axis=1, dtype=np.int32)


@jit_kernel
def _sum_coordinates(
    runs: np.ndarray, offsets: np.ndarray, corner: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the pixel counts, moments and bounds of the objects that `offsets` delimits."""
    object_count = len(offsets) - 1
    pixel_counts = np.zeros(object_count, np.int64)
    sums = np.zeros((object_count, VOLUME_NDIM))
    products = np.zeros((object_count, VOLUME_NDIM, VOLUME_NDIM))
    first = np.full((object_count, VOLUME_NDIM), np.iinfo(np.int64).max)
    last = np.zeros((object_count, VOLUME_NDIM), np.int64)
    center = np.zeros(VOLUME_NDIM)
    for index in range(object_count):
        for run in range(offsets[index], offsets[index + 1]):
            length = runs[run, 3] - runs[run, 2] + 1
            pixel_counts[index] += length
            for axis in range(VOLUME_NDIM):
                start = corner[axis] + runs[run, axis]
                end = start + length - 1 if axis == 2 else start
                first[index, axis] = min(first[index, axis], start)
                last[index, axis] = max(last[index, axis], end)
                center[axis] = (start + end) / 2
            for axis in range(VOLUME_NDIM):
                sums[index, axis] += length * center[axis]
                for other in range(VOLUME_NDIM):
                    products[index, axis, other] += length * center[axis] * center[other]
            # The variance of `length` consecutive integers is (length² - 1) / 12.
            products[index, 2, 2] += length * (length * length - 1.0) / 12
    return pixel_counts, sums, products, first, last


@jit_kernel
def _sum_intensities(channel: np.ndarray, runs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the count, sum, squared deviation, minimum and maximum of the finite pixels."""
    statistics = np.zeros((_INTENSITY_STATISTIC_COUNT, len(offsets) - 1))
    for index in range(len(offsets) - 1):
        count = 0
        total = 0.0
        minimum = np.inf
        maximum = -np.inf
        for run in range(offsets[index], offsets[index + 1]):
            for value in channel[runs[run, 0], runs[run, 1], runs[run, 2] : runs[run, 3] + 1]:
                if np.isfinite(value):
                    count += 1
                    total += value
                    minimum = min(minimum, value)
                    maximum = max(maximum, value)
        # A second pass avoids the cancellation of a sum of squares, for a large offset.
        mean = total / max(count, 1)
        squared_deviation = 0.0
        for run in range(offsets[index], offsets[index + 1]):
            for value in channel[runs[run, 0], runs[run, 1], runs[run, 2] : runs[run, 3] + 1]:
                if np.isfinite(value):
                    squared_deviation += (value - mean) * (value - mean)
        statistics[0, index] = count
        statistics[1, index] = total
        statistics[2, index] = squared_deviation
        statistics[3, index] = minimum
        statistics[4, index] = maximum
    return statistics
