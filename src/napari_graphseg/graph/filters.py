"""Gaussian smoothing of 2D and 3D float32 images, and a test for whether it is needed."""

from collections.abc import Sequence

import cv2
import numpy as np

from napari_graphseg.graph.normalization import subsample_array

_IDENTITY_KERNEL = np.ones(1, np.float32)
_KERNEL_RADIUS_IN_SIGMAS = 3
_NOISE_SAMPLE_SIZE = 20_000  # pixels that `is_noiseless` reads for each axis
_MIN_SAMPLED_LINE_COUNT = 8
_MAX_CONSECUTIVE_FRACTION = 0.2  # of the intensity changes in a noiseless image


def apply_gaussian_filter(image: np.ndarray, sigma: float, spacing: Sequence[float]) -> np.ndarray:
    """Smooth the spatial axes of an image, with reflection at its borders.

    Parameters
    ----------
    image : ndarray of float32
        Its last ``len(spacing)`` axes are spatial.
    sigma : float
        The standard deviation, in the units of `spacing`.
    spacing : sequence of float
        The pixel size along each of the two or three spatial axes.

    Returns
    -------
    ndarray of float32
        A new array, or `image` itself if `sigma` is 0.
    """
    if sigma == 0:
        return image
    *z_kernels, y_kernel, x_kernel = (_create_gaussian_kernel(sigma / step) for step in spacing)
    smoothed = np.empty(image.shape, np.float32)
    planes_shape = (-1, *image.shape[-2:])
    for plane, out in zip(image.reshape(planes_shape), smoothed.reshape(planes_shape), strict=True):
        cv2.sepFilter2D(plane, cv2.CV_32F, x_kernel, y_kernel, out, borderType=cv2.BORDER_REFLECT)
    if z_kernels and len(z_kernels[0]) > 1:
        # OpenCV filters only 2D arrays, so each volume is viewed as (Z, Y * X).
        for volume in smoothed.reshape(-1, image.shape[-3], image.shape[-2] * image.shape[-1]):
            volume[:] = cv2.sepFilter2D(
                volume, cv2.CV_32F, _IDENTITY_KERNEL, z_kernels[0], borderType=cv2.BORDER_REFLECT
            )
    return smoothed


def compute_gaussian_radius(sigma: float) -> int:
    """Return the kernel radius of `apply_gaussian_filter`, for `sigma` in pixels."""
    return int(_KERNEL_RADIUS_IN_SIGMAS * sigma + 0.25)


def is_noiseless(values: np.ndarray) -> bool:
    """Return whether the (C, ...) `values` are piecewise constant.

    Noise and blur produce intensity changes at consecutive pixels, which such images rarely have.
    """
    change_count = 0
    consecutive_count = 0
    for axis in range(1, values.ndim):
        lines = np.moveaxis(values, axis, 0)
        line_count = max(_NOISE_SAMPLE_SIZE // len(lines), _MIN_SAMPLED_LINE_COUNT)
        lines = subsample_array(lines, values.ndim - 2, line_count)
        is_change = (lines[1:] != lines[:-1]).any(axis=1)
        change_count += int(is_change.sum())
        consecutive_count += int((is_change[1:] & is_change[:-1]).sum())
    return consecutive_count <= _MAX_CONSECUTIVE_FRACTION * change_count


def _create_gaussian_kernel(sigma: float) -> np.ndarray:
    return cv2.getGaussianKernel(2 * compute_gaussian_radius(sigma) + 1, sigma, cv2.CV_32F)
