"""The coarse grid on which the spectral methods solve their eigenproblems."""

from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from napari_graphseg.core.memory import require_memory
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.image import NormalizedImage

_BYTES_PER_CELL = 3000  # the edges of a cell, and its entry in each eigenvector
_CELL_SIZE_GROWTH = 1.02  # the step of the search for the cell size


@dataclass(frozen=True)
class DownsamplingGrid:
    """A grid of cells. Each is a box of whole pixels, as isotropic as the spacing permits.

    Attributes
    ----------
    image_shape : tuple of int
        The number of pixels along each axis.
    shape : tuple of int
        The number of cells along each axis.
    spacing : tuple of float
        The cell size along each axis, with the smallest as 1.
    """

    image_shape: tuple[int, ...]
    shape: tuple[int, ...]
    spacing: tuple[float, ...]

    @classmethod
    def from_image(cls, image: NormalizedImage, max_cell_count: int) -> Self:
        """Create the finest grid over `image` that has at most `max_cell_count` cells."""
        extents = np.multiply(image.shape, image.spacing)
        shape = image.shape
        cell_size = 1.0
        while prod(shape) > max_cell_count:
            cell_size *= _CELL_SIZE_GROWTH
            lengths = np.clip(np.round(extents / cell_size), 1, image.shape)
            shape = tuple(lengths.astype(int).tolist())
        require_memory(prod(shape), _BYTES_PER_CELL)
        spacing = extents / shape
        min_step = min(spacing[np.greater(shape, 1)], default=1.0)
        return cls(image.shape, shape, tuple(np.round(spacing / min_step, 6).tolist()))

    @property
    def size(self) -> int:
        """The number of cells."""
        return prod(self.shape)

    def validate_label_count(self, n_labels: int | None, max_count: int) -> None:
        """Raise `InvalidInputError` if `n_labels` exceeds `max_count` or the number of cells."""
        if n_labels is not None and n_labels > min(max_count, self.size):
            raise InvalidInputError(
                f"n_labels={n_labels} is too large: this method gives at most {max_count} "
                f"regions, and the image is partitioned as {self.size} cells."
            )

    def downsample_values(self, values: np.ndarray) -> np.ndarray:
        """Average (C, ...) channels over each cell."""
        for axis, cell_indices in enumerate(self._compute_cell_indices(), 1):
            counts = np.bincount(cell_indices)
            values = np.add.reduceat(values, np.cumsum(counts) - counts, axis=axis)
            values /= counts.reshape(-1, *[1] * (values.ndim - 1 - axis)).astype(np.float32)
        return values

    def upsample_values(self, cell_values: np.ndarray) -> np.ndarray:
        """Return an image in which each pixel has the value of its cell."""
        return cell_values[np.ix_(*self._compute_cell_indices())]

    def _compute_cell_indices(self) -> list[np.ndarray]:
        """Return, for each axis, the index of the cell that contains each pixel's center."""
        return [
            (2 * np.arange(pixel_count) + 1) * cell_count // (2 * pixel_count)
            for pixel_count, cell_count in zip(self.image_shape, self.shape, strict=True)
        ]
