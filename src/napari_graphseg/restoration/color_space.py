"""Conversions between pixel values, CIE luminance, lightness and chroma, and sRGB.

Literals inside the conversion formulas are those of the sRGB and CIE L*a*b* definitions.
"""

import numpy as np
from skimage.color import rgb2lab

from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.errors import InvalidInputError

_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)  # the maxima of common bit depths
_MAX_HEADROOM = 8  # a white level is rejected if it is this many times the brightest pixel
_OUTLIER_FRACTION = 1e-3  # ignored at each end of the histogram
_FLOAT_OVERSHOOT = 0.2  # filtered float images exceed their nominal range by up to this fraction
_PIXELS_PER_TASK = 1 << 14
_RGB_TO_LUMINANCE = np.array([0.212671, 0.715160, 0.072169], np.float32)
# Maps (X/Xn - Y, Z/Zn - Y) to linear sRGB minus Y.
_XZ_TO_RGB = np.array([[3.07998, -0.54282], [-0.92125, 0.04525], [0.05289, 1.15122]], np.float32)


def compute_luminance(channels: np.ndarray, black: float | None, white: float | None) -> np.ndarray:
    """Return the float32 luminance in [0, 1] of (1 or 3, ...) sRGB channels. NaN maps to 0."""
    black, white = _resolve_display_range(channels, black, white)
    scaled = ((channels.astype(float) - black) / (white - black)).clip(0, 1)
    encoded = np.nan_to_num(scaled).astype(np.float32)
    linear = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    if len(linear) == 1:
        return linear[0]
    return np.tensordot(_RGB_TO_LUMINANCE, linear, 1).clip(0, 1)


def compute_lightness(luminance: np.ndarray) -> np.ndarray:
    """Convert luminance to L*/100."""
    return np.where(luminance > 0.008856, 1.16 * np.cbrt(luminance) - 0.16, 9.03292 * luminance)


def compute_chroma(colors: np.ndarray) -> np.ndarray:
    """Convert (K, 3) sRGB colors to (K, 2) float32 a*/100 and b*/100."""
    chroma: np.ndarray = (rgb2lab(colors)[:, 1:] / 100).astype(np.float32)
    return chroma


def convert_to_rgb(luminance: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    """Combine (N,) luminance and (2, N) chroma into (N, 3) sRGB.

    A color outside the sRGB gamut is desaturated toward the gray of equal luminance, because
    clipping its channels would change its lightness.
    """
    rgb = np.empty((len(luminance), 3), np.float32)

    def convert_range(start: int, stop: int) -> None:
        gray = luminance[start:stop]
        a_star, b_star = chroma[:, start:stop]
        roots = (compute_lightness(gray) + 0.16) / 1.16 + np.stack([a_star / 5, -b_star / 2])
        xz = np.where(roots > 0.206893, roots * roots * roots, (roots - 16 / 116) / 7.787) - gray
        offsets = _XZ_TO_RGB[:, :1] * xz[0] + _XZ_TO_RGB[:, 1:] * xz[1]
        max_increase = offsets.max(axis=0).clip(1e-12)
        max_decrease = (-offsets.min(axis=0)).clip(1e-12)
        saturation = np.minimum((1 - gray) / max_increase, gray / max_decrease).clip(0, 1)
        linear = (gray + offsets * saturation).clip(0, 1)
        encoded = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
        rgb[start:stop] = encoded.clip(0, 1).T

    parallel_map_ranges(convert_range, len(luminance), _PIXELS_PER_TASK)
    return rgb


def _estimate_display_range(values: np.ndarray) -> tuple[float, float]:
    """Infer the pixel values of black and white from the range of `values`, without outliers."""
    if values.dtype == np.uint8:
        return 0, 255
    finite = values[np.isfinite(values)].astype(float)
    if finite.size == 0:
        raise InvalidInputError("image has no finite pixel to colorize.")
    quantiles = (_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION)
    low, high = np.quantile(finite, quantiles, method="nearest").tolist()
    if low == high:
        low = float(finite.min())
        high = float(finite.max())
    overshoot = _FLOAT_OVERSHOOT if values.dtype.kind == "f" else 0
    if low < -overshoot * high:
        return low, (high if high > low else low + 1)
    if high <= 1 + overshoot:
        return 0, 1
    for white in _WHITE_LEVELS:
        if white / _MAX_HEADROOM < high <= white * (1 + overshoot):
            return 0, white
    return 0, high


def _resolve_display_range(
    values: np.ndarray, black: float | None, white: float | None
) -> tuple[float, float]:
    """Replace `black` or `white` by its estimate if it is None, and validate the pair."""
    if black is None or white is None:
        estimated_black, estimated_white = _estimate_display_range(values)
        black = estimated_black if black is None else black
        white = estimated_white if white is None else white
    if not -np.inf < black < white < np.inf:
        raise InvalidInputError(
            f"black={black} and white={white} are invalid: expected finite values with "
            "black below white."
        )
    return black, white
