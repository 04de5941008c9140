"""RGB renderings of a segmentation, for use without a viewer."""

from math import ceil, prod, sqrt

import numpy as np
from skimage import color, segmentation

from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.label_colors import HUE_STEP, SATURATION
from napari_graphseg.io import ImageFile
from napari_graphseg.io.array_layout import reorder_axes

_MAX_PLANES = 9
_MAX_MONTAGE_SIZE = 3072  # in pixels along each axis, excluding the padding
_TILE_PADDING = 2
_FILL_OPACITY = 0.35
_CONTRAST_PERCENTILES = (0.1, 99.9)


def draw_overlay(
    image: np.ndarray, labels: np.ndarray, seeds: np.ndarray | None = None
) -> np.ndarray:
    """Blend translucent label colors over an image, with opaque outlines and seeds.

    Parameters
    ----------
    image : (M, N) or (M, N, 3) ndarray
    labels, seeds : (M, N) ndarray of int
        Label 0 is transparent.

    Returns
    -------
    overlay : (M, N, 3) ndarray of uint8
    """
    background = _stretch_contrast(image)
    if background.ndim == 2:
        background = color.gray2rgb(background)
    is_opaque = segmentation.find_boundaries(labels, mode="inner")
    if seeds is not None:
        is_opaque |= seeds > 0
    label_opacity = np.where(is_opaque, 1.0, _FILL_OPACITY)
    opacity = np.where(labels > 0, label_opacity, 0)[..., None]
    hue = labels * HUE_STEP % 1
    hsv = np.stack([hue, np.full_like(hue, SATURATION), np.ones_like(hue)], axis=-1)
    blended = (1 - opacity) * background + opacity * color.hsv2rgb(hsv)
    return np.round(255 * blended).astype(np.uint8)


def draw_montage(
    image: ImageFile, labels: ChunkedArray, seeds: ChunkedArray | None = None
) -> np.ndarray:
    """Draw the overlays of up to nine evenly spaced planes in a grid.

    Only those planes are read, and large planes are subsampled.

    Parameters
    ----------
    image : ImageFile
    labels, seeds : array_like
        With the axes ``image.label_axes``. `seeds` may lack the time axis.

    Returns
    -------
    montage : (M, N, 3) ndarray of uint8
    """
    leading_shape = labels.shape[:-2]
    plane_count = prod(leading_shape)
    tile_count = min(plane_count, _MAX_PLANES)
    column_count = ceil(sqrt(tile_count))
    stride = ceil(column_count * max(labels.shape[-2:]) / _MAX_MONTAGE_SIZE)
    plane_slices = (slice(None, None, stride),) * 2
    pixels = reorder_axes(image.data, image.axes, image.label_axes + "CS")
    tiles = []
    for tile_index in range(tile_count):
        flat_index = (2 * tile_index + 1) * plane_count // (2 * tile_count)
        plane_index = map(int, np.unravel_index(flat_index, leading_shape))
        selection = (*(slice(index, index + 1) for index in plane_index), *plane_slices)
        plane = _combine_channels(np.asarray(pixels[selection])[(0,) * len(leading_shape)])
        plane_labels = _read_plane(labels, selection).astype(np.int64)
        plane_seeds = None if seeds is None else _read_plane(seeds, selection)
        tiles.append(draw_overlay(plane, plane_labels, plane_seeds))
    return tiles[0] if tile_count == 1 else _arrange_tiles(tiles, column_count)


def _read_plane(array: ChunkedArray, selection: tuple[slice, ...]) -> np.ndarray:
    """Read one 2D plane of `array`, which may lack the leading axes of `selection`."""
    plane = np.asarray(array[selection[-len(array.shape) :]])
    return plane.reshape(plane.shape[-2:])


def _combine_channels(plane: np.ndarray) -> np.ndarray:
    """Reduce an (M, N, channels, samples) plane to RGB, or to the mean of its scaled channels."""
    *_, channel_count, sample_count = plane.shape
    if channel_count == 1 and sample_count >= 3:
        return plane[..., 0, :3]
    channels = np.moveaxis(plane[..., 0], -1, 0)
    return np.mean([_stretch_contrast(channel) for channel in channels], axis=0)


def _arrange_tiles(tiles: list[np.ndarray], column_count: int) -> np.ndarray:
    blank_tiles = [np.zeros_like(tiles[0])] * (-len(tiles) % column_count)
    pad_widths = [(_TILE_PADDING, _TILE_PADDING)] * 2 + [(0, 0)]
    padded = [np.pad(tile, pad_widths) for tile in tiles + blank_tiles]
    row_starts = range(0, len(padded), column_count)
    return np.vstack([np.hstack(padded[start : start + column_count]) for start in row_starts])


def _stretch_contrast(image: np.ndarray) -> np.ndarray:
    """Scale to [0, 1] by percentiles, so that outliers and NaN do not affect the range."""
    values = image.astype(np.float32)
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, _CONTRAST_PERCENTILES) if finite.size else (0.0, 0.0)
    return np.nan_to_num((values - low) / (high - low or 1.0)).clip(0, 1)
