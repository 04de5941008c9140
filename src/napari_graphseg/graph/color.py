"""Infer from pixel values, never from the dtype, whether channels are RGB colors."""

import numpy as np

from napari_graphseg.graph.normalization import find_dim_channels, subsample_array

COLOR_CHANNEL_COUNT = 3
# Shading changes red, green and blue together. Separately acquired channels correlate at about 0.
_MIN_SIGN_CORRELATION = 0.1


def count_signal_channels(channels: np.ndarray, mask: np.ndarray | None, rgb: bool | None) -> int:
    """Count the (C, ...) `channels`, excluding alpha.

    The last of four channels is alpha if `rgb` is True, or if `rgb` is None and it is constant
    inside `mask`.
    """
    if len(channels) != COLOR_CHANNEL_COUNT + 1 or rgb is False:
        return len(channels)
    if rgb:
        return COLOR_CHANNEL_COUNT
    last_channel = channels[-1] if mask is None else channels[-1][mask]
    is_constant = last_channel.size > 0 and last_channel.min() == last_channel.max()
    return COLOR_CHANNEL_COUNT if is_constant else len(channels)


def is_color_image(channels: np.ndarray, mask: np.ndarray | None) -> bool:
    """Return True for three (C, ...) `channels` of similar range whose gradients correlate.

    Color images are normalized to a shared range and converted to Lab, which would suppress a
    dim channel.
    """
    if len(channels) != COLOR_CHANNEL_COUNT:
        return False
    ndim = channels.ndim - 1
    sample = subsample_array(channels, ndim).astype(float)
    if mask is not None:
        sample[:, ~subsample_array(mask, ndim)] = np.nan
    sample[~np.isfinite(sample)] = np.nan
    products = np.zeros((COLOR_CHANNEL_COUNT, COLOR_CHANNEL_COUNT))
    for axis in range(1, sample.ndim):
        differences = np.diff(sample, axis=axis).reshape(COLOR_CHANNEL_COUNT, -1)
        signs = (differences > 0).astype(np.float32) - (differences < 0)  # 0 for NaN
        products += np.einsum("in,jn->ij", signs, signs)
    norms = np.sqrt(products.diagonal())
    is_correlated = (products > _MIN_SIGN_CORRELATION * np.outer(norms, norms)).all()
    return bool(is_correlated) and not find_dim_channels(sample, None)
