"""An appearance model for each label, from a smoothed histogram of its seeds."""

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.normalization import subsample_array
from napari_graphseg.graph.seeds import NodeSeeds

_BIN_COUNTS = {1: 96, 2: 48, 3: 40}  # along the widest axis, by the number of histogram axes
_MIN_VALUE_RANGE = 0.1  # keeps the bin width of a nearly constant image positive
# The smoothing for one seed, as a fraction of the widest axis. It decreases with this power of the
# seed count, down to one bin.
_SMOOTHING_FRACTION = 0.5
_SMOOTHING_EXPONENT = -0.4
# Log-likelihood differences below this cost nothing. Otherwise texture would split an object
# between labels of similar appearance.
_COST_THRESHOLD = 2.0
# Each label's density is mixed with that of the whole image: by at least this fraction, and as if
# by this many seeds, so that a single click has little effect.
_MIN_OUTLIER_FRACTION = 0.02
_PSEUDOCOUNT = 30


class HistogramAppearanceModel:
    """A quantization of the first one to three principal components of the channels.

    Attributes
    ----------
    bins : (N,) ndarray of int32
        The index of each pixel's bin, among the B non-empty bins.
    """

    def __init__(self, image: NormalizedImage) -> None:
        bins, self._histogram_shape = _quantize_pixels(image)
        self._image_counts = self._count_bins(
            bins if image.mask is None else bins[image.mask.ravel()]
        )
        self._nonempty_bins = np.flatnonzero(self._image_counts)
        self._image_density_by_sigma: dict[int, np.ndarray] = {}
        self.bins = (np.cumsum(self._image_counts > 0, dtype=np.int32) - 1).clip(0)[bins]

    def compute_unary_costs(self, seeds: NodeSeeds) -> np.ndarray:
        """Return the negative log-likelihood of each label and bin, relative to the best label.

        Returns
        -------
        (K + 1, B) ndarray of float32
            Non-negative costs. Row 0 is unused.
        """
        costs = np.zeros((seeds.label_count + 1, len(self._nonempty_bins)), np.float32)
        order = np.argsort(seeds.labels, kind="stable")
        seed_bins = self._nonempty_bins[self.bins[seeds.indices[order]]]
        label_starts = np.bincount(seeds.labels).cumsum()[1:-1]
        for label, label_bins in enumerate(np.split(seed_bins, label_starts), 1):
            costs[label] = -np.log(self._compute_likelihood_ratio(label_bins))
        return np.maximum(costs - costs[1:].min(axis=0) - np.float32(_COST_THRESHOLD), 0)

    def _compute_likelihood_ratio(self, seed_bins: np.ndarray) -> np.ndarray:
        """Return the (B,) density of one label's seeds, divided by that of the image."""
        seed_count = len(seed_bins)
        outlier_fraction = max(_MIN_OUTLIER_FRACTION, _PSEUDOCOUNT / (_PSEUDOCOUNT + seed_count))
        max_sigma = _SMOOTHING_FRACTION * max(self._histogram_shape)
        sigma = max(round(max_sigma * seed_count**_SMOOTHING_EXPONENT), 1)
        if sigma not in self._image_density_by_sigma:
            self._image_density_by_sigma[sigma] = self._estimate_density(self._image_counts, sigma)
        seed_density = self._estimate_density(self._count_bins(seed_bins), sigma)
        ratio = seed_density / self._image_density_by_sigma[sigma]
        return (1 - outlier_fraction) * ratio + outlier_fraction

    def _count_bins(self, bins: np.ndarray) -> np.ndarray:
        return np.bincount(bins, minlength=int(np.prod(self._histogram_shape)))

    def _estimate_density(self, counts: np.ndarray, sigma: int) -> np.ndarray:
        frequencies = (counts / counts.sum()).astype(np.float32).reshape(self._histogram_shape)
        return ndi.gaussian_filter(frequencies, sigma).ravel()[self._nonempty_bins]


def _quantize_pixels(image: NormalizedImage) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return the flat histogram index of each pixel, and the shape of the histogram."""
    channel_count = len(image.values)
    sample = subsample_array(image.values, image.ndim).reshape(channel_count, -1)
    if image.mask is not None:
        is_inside = subsample_array(image.mask, image.ndim).ravel()
        if is_inside.any():
            sample = sample[:, is_inside]
    _, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(sample, bias=True)))
    components = eigenvectors.T[::-1][: max(_BIN_COUNTS)].astype(np.float32)
    projections = components @ sample
    minima = projections.min(axis=1)
    ranges = projections.max(axis=1) - minima
    bin_width = max(ranges.max(), _MIN_VALUE_RANGE) / _BIN_COUNTS[len(components)]
    # The extremes of the sample are bin centers. One more bin at each end takes values beyond them.
    shape = tuple(np.rint(ranges / bin_width).astype(int) + 3)
    origins = minima / bin_width - 1.5
    pixels = image.values.reshape(channel_count, -1)
    bins = np.zeros(image.size, np.int32)
    for component, origin, length in zip(components / bin_width, origins, shape, strict=True):
        coordinates = np.einsum("c,cn->n", component, pixels) - origin
        bins *= length
        bins += coordinates.clip(0, length - 1).astype(np.int32)
    return bins, shape
