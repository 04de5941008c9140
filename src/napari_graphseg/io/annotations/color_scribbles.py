"""Decode an image of colored strokes, as a paint program saves it, to seeds.

Colors are compared as integers 0xRRGGBB ("packed"). Unpainted pixels have the value `_UNPAINTED`.
"""

import colorsys
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.annotations.class_ids import MAX_COLOR_DIFFERENCE

Color: TypeAlias = tuple[int, int, int]

MAX_COLOR_COUNT = 255
_UNPAINTED = -1
_BLACK = 0x000000
_WHITE = 0xFFFFFF
_EIGHT_CONNECTIVITY = np.ones((3, 3), bool)
_ANTIALIASING_WIDTH = 2  # The distance, in pixels, over which a stroke's edge is blended.
_MIN_COVERAGE = 0.6  # A blended pixel with more than this fraction of a stroke's color is a seed.
_ALPHA_THRESHOLD_DIVISOR = 4  # A painted pixel has over the maximum alpha divided by this.
_NOISE_TOLERANCE = 8  # 8-bit samples that differ by at most this are considered equal.
_MIN_PHOTO_GRAY_COUNT = 65  # A background with this many grays is a photograph.
_MAX_PAINTED_FRACTION = 0.5  # Strokes on a photograph cover less than this fraction of it.
_PLAIN_BACKGROUND_DIVISOR = 10  # A plain background covers at least the area divided by this.


@dataclass(frozen=True)
class _StrokeLayer:
    """The (M, N) mask of painted pixels, and the (M, N, 3) colors that they were painted over."""

    is_painted: np.ndarray
    background: np.ndarray
    is_on_image: bool = False


def decode_color_strokes(
    samples: np.ndarray, image_rgb: np.ndarray | None
) -> tuple[np.ndarray, list[Color]]:
    """Assign a label to each stroke color, and leave antialiased edge pixels unlabeled.

    Parameters
    ----------
    samples : (M, N, 3) or (M, N, 4) ndarray of uint8
        Strokes on a transparent or plain background, or on the image itself.
    image_rgb : (M, N, 3) ndarray of uint8, or None
        The image that the strokes annotate.

    Returns
    -------
    seeds : (M, N) ndarray of uint8
    colors : list of (r, g, b)
        The colors of labels 1, 2, ..., in order of hue from red.

    Raises
    ------
    InvalidInputError
        If there is no identifiable background, or there are over `MAX_COLOR_COUNT` colors.
    """
    rgb = samples[..., :3].astype(np.int32)
    packed = rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]
    layer = _separate_background(samples, packed, image_rgb)
    packed[~layer.is_painted] = _UNPAINTED
    is_uniform = ndi.minimum_filter(packed, 3) == ndi.maximum_filter(packed, 3)
    stroke_colors = np.unique(packed[layer.is_painted & is_uniform]).tolist()
    _add_thin_strokes(rgb, packed, layer, stroke_colors)
    if len(stroke_colors) > MAX_COLOR_COUNT:
        raise InvalidInputError(
            f"it has more than {MAX_COLOR_COUNT} colors, so it is not an image of strokes. "
            "Paint the strokes in solid colors, on a separate layer."
        )
    stroke_colors.sort(key=lambda color: (colorsys.rgb_to_hsv(*_unpack_rgb(color))[0], -color))
    seeds = np.zeros(packed.shape, np.uint8)
    for label, color in enumerate(stroke_colors, 1):
        seeds[packed == color] = label
    return seeds, [_unpack_rgb(color) for color in stroke_colors]


def _separate_background(
    samples: np.ndarray, packed: np.ndarray, image_rgb: np.ndarray | None
) -> _StrokeLayer:
    """Identify the background: transparent, the image, a gray photograph or a plain color."""
    rgb = samples[..., :3]
    if samples.shape[-1] == 4 and (samples[..., 3] == 0).any():
        alpha = samples[..., 3]
        return _StrokeLayer(alpha > alpha.max() // _ALPHA_THRESHOLD_DIVISOR, np.zeros_like(rgb))
    colors, counts = np.unique(packed, return_counts=True)
    if image_rgb is not None:
        is_changed = np.abs(rgb.astype(np.int16) - image_rgb).max(axis=-1) > _NOISE_TOLERANCE
        if is_changed.mean() < _MAX_PAINTED_FRACTION and (~is_changed).sum() >= counts.max():
            return _StrokeLayer(is_changed, image_rgb, is_on_image=True)
    else:
        is_gray = np.ptp(rgb, axis=-1) <= _NOISE_TOLERANCE
        is_mostly_gray = is_gray.mean() > 1 - _MAX_PAINTED_FRACTION
        if is_mostly_gray and np.unique(packed[is_gray]).size >= _MIN_PHOTO_GRAY_COUNT:
            return _StrokeLayer(~is_gray, rgb.min(axis=-1, keepdims=True).repeat(3, -1))
    if counts.max() < packed.size / _PLAIN_BACKGROUND_DIVISOR:
        raise InvalidInputError(
            "its background is not plain, transparent or the image itself, so its strokes "
            "cannot be identified. Paint them on a separate layer."
        )
    background_color = int(colors[counts.argmax()])
    if np.ptp(_unpack_rgb(background_color)) > _NOISE_TOLERANCE:
        # A dense label map has no background, but black and white are never its labels.
        neutral_colors = (color for color in (_BLACK, _WHITE) if color in colors)
        background_color = next(neutral_colors, _UNPAINTED)
    background = np.array(_unpack_rgb(max(background_color, _BLACK)), np.uint8)
    return _StrokeLayer(packed != background_color, np.broadcast_to(background, rgb.shape))


def _add_thin_strokes(
    rgb: np.ndarray, packed: np.ndarray, layer: _StrokeLayer, stroke_colors: list[int]
) -> None:
    """Decode strokes with no uniform 3x3 interior. Modify `packed` and `stroke_colors` in place.

    Each iteration takes one unexplained color, and explains the blends of it with the background
    in the connected components that contain it.
    """
    components = ndi.label(layer.is_painted, _EIGHT_CONNECTIVITY)[0]
    is_unexplained = layer.is_painted & ~_dilate_strokes(np.isin(packed, stroke_colors))
    while is_unexplained.any() and len(stroke_colors) <= MAX_COLOR_COUNT:
        color = _select_stroke_color(rgb, packed, layer, is_unexplained)
        color_rgb = np.array(_unpack_rgb(color))
        is_stroke = packed == color
        is_connected = is_unexplained & np.isin(components, components[is_stroke])
        coverage = _estimate_coverage(rgb[is_connected], layer.background[is_connected], color_rgb)
        is_stroke[is_connected] |= coverage > _MIN_COVERAGE
        similar_colors = (
            known_color
            for known_color in stroke_colors
            if np.abs(color_rgb - _unpack_rgb(known_color)).max() <= MAX_COLOR_DIFFERENCE
        )
        stroke_color = next(similar_colors, color)
        if stroke_color not in stroke_colors:
            stroke_colors.append(stroke_color)
        packed[is_stroke] = stroke_color
        is_unexplained[is_connected] = np.isnan(coverage)
        is_unexplained &= ~_dilate_strokes(is_stroke)


def _select_stroke_color(
    rgb: np.ndarray, packed: np.ndarray, layer: _StrokeLayer, mask: np.ndarray
) -> int:
    """Return the color in `mask` with the highest contrast, or on the image the most frequent."""
    contrast = np.abs(rgb[mask] - layer.background[mask]).sum(axis=-1)
    colors, first_indices, counts = np.unique(packed[mask], return_index=True, return_counts=True)
    sort_keys = [contrast[first_indices]]
    if layer.is_on_image:
        sort_keys.append(counts)  # The last key of lexsort is the primary one.
    return int(colors[np.lexsort(sort_keys)[-1]])


def _dilate_strokes(mask: np.ndarray) -> np.ndarray:
    return ndi.binary_dilation(mask, _EIGHT_CONNECTIVITY, _ANTIALIASING_WIDTH)


def _estimate_coverage(pixels: np.ndarray, background: np.ndarray, color: np.ndarray) -> np.ndarray:
    """Return the fraction of `color` in a blend with `background`, or NaN if none fits."""
    color_offset = color - background
    pixel_offset = pixels - background
    squared_norm = np.maximum((color_offset * color_offset).sum(axis=-1), 1)
    coverage = (color_offset * pixel_offset).sum(axis=-1) / squared_norm
    residual = np.abs(pixel_offset - coverage.clip(0, 1)[:, None] * color_offset).max(axis=-1)
    return np.where(residual > MAX_COLOR_DIFFERENCE, np.nan, coverage)


def _unpack_rgb(color: int) -> Color:
    return color >> 16, color >> 8 & 255, color & 255
