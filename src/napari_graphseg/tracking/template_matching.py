"""Locates an object on another frame by normalized cross-correlation."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi
from skimage.feature import match_template

from napari_graphseg.core.bounding_box import BoundingBox

_SMOOTHING = 1  # in pixels of the finest axis
_DISPLACEMENT_PENALTY = 0.15  # subtracted from the correlation at the end of the search range
_MIN_CORRELATION = 0.45
_MIN_CONTRAST_RATIO = 0.35  # of the standard deviations of the match and the template


@dataclass(frozen=True, eq=False)
class TemplateMatch:
    """The best match of a template. It is verified if it resembles the template."""

    displacement: np.ndarray
    correlation: float
    is_verified: bool


def convert_to_gray(frame: np.ndarray, reference: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the smoothed mean of the channels, each scaled by its deviation in `reference`."""
    std = reference.std(axis=tuple(range(frame.ndim - 1)))
    gray = (frame / np.where(std, std, 1)).mean(axis=-1)
    return np.asarray(ndi.gaussian_filter(gray - gray.mean(), _SMOOTHING / steps))


def match_box(
    frame: np.ndarray, next_frame: np.ndarray, box: BoundingBox, search_range: np.ndarray
) -> TemplateMatch:
    """Find `box` of `frame` in `next_frame`. Of similar matches, the nearest is chosen."""
    template = frame[box.slices]
    if template.ndim < 2 or np.ptp(template) == 0:
        return TemplateMatch(np.zeros(template.ndim, int), 0.0, is_verified=True)
    window = box.expand(search_range)
    clipped = window & BoundingBox.from_shape(next_frame.shape)
    padding = np.column_stack(
        [np.subtract(clipped.start, window.start), np.subtract(window.stop, clipped.stop)]
    )
    pixels = np.pad(next_frame[clipped.slices], padding, "edge")
    correlations = match_template(pixels, template)
    offsets = np.ogrid[tuple(slice(-limit, limit + 1) for limit in search_range)]
    scores = correlations - _DISPLACEMENT_PENALTY * sum(
        (offset / limit) ** 2 for offset, limit in zip(offsets, search_range, strict=True)
    )
    corner = np.unravel_index(scores.argmax(), scores.shape)
    match = pixels[BoundingBox.from_corner(list(map(int, corner)), template.shape).slices]
    correlation = float(correlations[corner])
    has_contrast = bool(match.std() >= _MIN_CONTRAST_RATIO * template.std())
    is_verified = has_contrast and correlation >= _MIN_CORRELATION
    return TemplateMatch(np.subtract(corner, search_range), correlation, is_verified)
