"""Resampled views of an image, which are the network's input and output grids."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from napari_graphseg.core.bounding_box import BoundingBox


@dataclass(frozen=True)
class Window:
    """A regular grid of `shape` cells that covers the image pixels in `box`."""

    box: BoundingBox
    shape: tuple[int, ...]

    @classmethod
    def from_box(cls, box: BoundingBox, spacing: ArrayLike, cell_size: ArrayLike) -> Self:
        """Cover `box` with cells that are `cell_size` wide, in the unit of `spacing`."""
        lengths = np.multiply(box.shape, spacing)
        shape = np.maximum(np.rint(lengths / np.asarray(cell_size)), 1).astype(int)
        return cls(box, tuple(shape.tolist()))

    @property
    def step(self) -> np.ndarray:
        """The size of a cell along each axis, in image pixels."""
        return np.array(self.box.shape) / np.array(self.shape)

    def rasterize_points(self, points: np.ndarray) -> np.ndarray:
        """Flag the cells that (N, D) pixels cover. Pixels outside the window are ignored."""
        for axis, (start, stop) in enumerate(zip(self.box.start, self.box.stop, strict=True)):
            points = points[(points[:, axis] >= start) & (points[:, axis] < stop)]
        # Where cells are smaller than pixels, rasterize at the pixels' resolution and repeat.
        coarse_shape = np.minimum(self.shape, self.box.shape)
        cells = (points + 0.5 - self.box.start) * (coarse_shape / self.box.shape)
        is_covered = np.zeros(coarse_shape, bool)
        is_covered[tuple(cells.astype(np.intp).T)] = True
        for axis, (count, coarse_count) in enumerate(zip(self.shape, coarse_shape, strict=True)):
            if count != coarse_count:
                index = ((np.arange(count) + 0.5) * coarse_count / count).astype(np.intp)
                is_covered = is_covered.take(index, axis)
        return is_covered

    def resample_to_cells(self, values: np.ndarray, box: BoundingBox | None = None) -> np.ndarray:
        """Resample the (C, ...) pixels of `box`, by default the window's own, to (C, *shape).

        The results for boxes that partition the window sum to the result for the whole window.
        """
        for axis, span in enumerate((box or self.box).relative_to(self.box).slices):
            matrix = _build_resampling_matrix(self.box.shape[axis], self.shape[axis])
            values = _multiply_axis(matrix if box is None else matrix[:, span], values, axis + 1)
        return values

    def resample_to_pixels(self, values: np.ndarray, box: BoundingBox | None = None) -> np.ndarray:
        """Resample (C, *shape) cell values to the pixels of `box`, by default the window's own."""
        spans = (box or self.box).relative_to(self.box).slices
        for axis in reversed(range(len(spans))):
            if self.shape[axis] == self.box.shape[axis]:
                values = values[(slice(None),) * (axis + 1) + (spans[axis],)]
            else:
                matrix = _build_resampling_matrix(self.shape[axis], self.box.shape[axis])
                values = _multiply_axis(matrix[spans[axis]], values, axis + 1)
        return values


def _build_resampling_matrix(input_count: int, output_count: int) -> sparse.csr_array:
    """Build the matrix of linear interpolation, with a filter widened to prevent aliasing."""
    ratio = input_count / output_count
    radius = max(ratio, 1.0)
    centers = (np.arange(output_count)[:, None] + 0.5) * ratio - 0.5
    tap_count = int(np.ceil(2 * radius))
    columns = np.floor(centers - radius).astype(np.int32) + 1 + np.arange(tap_count, dtype=np.int32)
    weights = np.maximum(1 - np.abs(columns - centers) / radius, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    row_starts = np.arange(output_count + 1, dtype=np.int32) * tap_count
    entries = weights.astype(np.float32).ravel(), columns.clip(0, input_count - 1).ravel()
    return sparse.csr_array((*entries, row_starts), shape=(output_count, input_count))


def _multiply_axis(matrix: sparse.csr_array, values: np.ndarray, axis: int) -> np.ndarray:
    """Apply `matrix` along `axis`. Unlike BLAS, this gives one result for any thread count."""
    moved = np.moveaxis(values, axis, 0)
    product = matrix @ moved.reshape(len(moved), -1)
    return np.moveaxis(product.reshape(-1, *moved.shape[1:]), 0, axis)
