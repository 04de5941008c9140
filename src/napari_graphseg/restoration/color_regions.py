"""Laplacian Coordinates segmentation of color strokes, on a downsampled image."""

import numpy as np

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.restoration.options import REGIONS_METHOD
from napari_graphseg.session import Session

_TARGET_BLOCK_COUNT = 12_000  # the size of the downsampled image


class ColorRegionSegmenter:
    """Segments a single-channel image in blocks at most `max_block_size` pixels wide.

    Each label requires one linear solve, so the image is downsampled. The subsequent chroma
    diffusion moves the region boundaries back to the image edges.
    """

    def __init__(self, image: NormalizedImage, max_block_size: float) -> None:
        spacing = np.array(image.spacing)
        block_volume = image.size * spacing.prod() / _TARGET_BLOCK_COUNT
        block_size = min(block_volume ** (1 / image.ndim), max_block_size)
        factors = np.maximum(np.round(block_size / spacing), 1).astype(int)
        downsampled = _average_blocks(image.values[0], factors)
        self._session = Session(downsampled, REGIONS_METHOD, spacing=tuple(spacing * factors))
        self._shape = downsampled.shape
        block_indices = np.arange(downsampled.size, dtype=np.int32).reshape(self._shape)
        block_coordinates = [
            np.arange(length) // factor for length, factor in zip(image.shape, factors, strict=True)
        ]
        self._block_of_pixel = block_indices[np.ix_(*block_coordinates)].ravel()

    def segment(
        self, seeds: NodeSeeds, progress: ProgressCallback
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat label indices (1..K) and confidence of the full-resolution pixels."""
        block_of_pixel = self._block_of_pixel
        block_seeds = np.zeros(self._shape, np.int32)
        block_seeds.flat[block_of_pixel[seeds.indices]] = seeds.labels
        # If all labels are in the same blocks, only one of them remains.
        if np.unique(block_seeds[block_seeds > 0]).size < 2:
            labels = np.full(block_of_pixel.shape, block_seeds.max())
            return labels, np.zeros(block_of_pixel.shape, np.float32)
        result = self._session.segment(block_seeds, progress=progress)
        return result.labels.take(block_of_pixel), result.confidence.take(block_of_pixel)


def _average_blocks(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Downsample by one integer factor per axis. The last block of an axis may be shorter."""
    for axis, factor in enumerate(factors):
        starts = np.arange(0, values.shape[axis], factor)
        lengths = np.diff(starts, append=values.shape[axis])
        sums = np.add.reduceat(values, starts, axis)
        values = (sums.swapaxes(axis, -1) / lengths).swapaxes(axis, -1)
    return values
