"""Edge costs: the evidence for an object boundary between each pair of neighboring pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.filters import apply_gaussian_filter, is_noiseless
from napari_graphseg.graph.grid_graph import compute_offset_lengths, get_edge_slices
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.normalization import (
    estimate_intensity_ranges,
    normalize_channels,
    subsample_array,
)
from napari_graphseg.solvers.graph_types import GridGraph, Offset

COST_SAMPLE_SIZE = 100_000
"""The approximate number of edges along each offset from which the cost scale is estimated."""

_DEFAULT_SIGMA = 1.0  # for images with noise, in units of the finest spacing
# Sampled costs are clipped at this percentile, so that a few extreme edges do not set the scale.
_CLIP_PERCENTILE = 99
_PERCENTILE_SAMPLE_SIZE = 10_000
_LENGTH_TOLERANCE = 0.05  # offsets whose lengths differ by less than this fraction share a scale
_MIN_COST_SCALE = 1e-6  # prevents division by zero in a constant image


def compute_edge_costs(
    image: NormalizedImage,
    offsets: tuple[Offset, ...],
    sigma: float | None,
    model: str = "step",
    boundaries: ArrayLike | None = None,
) -> np.ndarray:
    """Compute standardized edge costs, whose typical value is about 1.

    Parameters
    ----------
    image : NormalizedImage
        The image.
    offsets : tuple of Offset
        The neighborhood.
    sigma : float or None
        The Gaussian smoothing, in units of the finest spacing. None selects 0 for a noiseless
        image or a boundary map, and 1 otherwise.
    model : {"step", "dark-membrane", "bright-membrane", "inner-product"}
        The appearance of a boundary.
    boundaries : array_like, optional
        A map that is high on boundaries. It replaces the pixel values and `model`.

    Returns
    -------
    (A, ...) ndarray of float32
        The cost of the edge from each pixel along each offset.

    Raises
    ------
    InvalidInputError
        If `boundaries` has the wrong shape, or no finite real value.
    """
    if boundaries is not None:
        boundary_map = _normalize_boundary_map(image, boundaries)
        boundary_map = apply_gaussian_filter(boundary_map, sigma or 0, image.spacing)
        return standardize_costs(_compute_ridge_costs(boundary_map, offsets), image, offsets)
    if sigma is None:
        sigma = 0.0 if is_noiseless(image.values) else _DEFAULT_SIGMA
    costs = standardize_costs(compute_raw_edge_costs(image, offsets, sigma, model), image, offsets)
    if model == "inner-product":  # makes exp(-cost) the weight 1 / (1 + eta h²), with eta = 1
        np.log1p(np.square(costs, out=costs), out=costs)
    return costs


def compute_raw_edge_costs(
    image: NormalizedImage, offsets: tuple[Offset, ...], sigma: float, model: str = "step"
) -> np.ndarray:
    """Return (A, ...) costs before standardization. Each depends only on nearby pixels."""
    if model.endswith("membrane"):
        intensity = image.values[0] if image.rgb else image.values.mean(axis=0)
        intensity = apply_gaussian_filter(intensity, sigma, image.spacing)
        boundary_map = 1 - intensity if model == "dark-membrane" else intensity
        return _compute_ridge_costs(boundary_map, offsets)
    values = apply_gaussian_filter(image.values, sigma, image.spacing)
    if model == "inner-product":
        return compute_inner_product_costs(values, offsets, image.spacing)
    squared_differences = compute_squared_differences(values, offsets)
    if sigma == 0:
        return np.sqrt(squared_differences, out=squared_differences)
    costs = np.empty_like(squared_differences)
    graph = GridGraph(image.shape, offsets, squared_differences.reshape(len(offsets), image.size))
    strides = graph.strides

    def thin_offset(index: int) -> None:
        _suppress_non_maxima(graph.weights[index], strides[index], costs[index].reshape(-1))

    parallel_map(thin_offset, range(len(offsets)))
    return costs


def compute_squared_differences(values: np.ndarray, offsets: tuple[Offset, ...]) -> np.ndarray:
    """Return the (A, ...) squared Euclidean distances between neighbors in (C, ...) `values`.

    Examples
    --------
    >>> compute_squared_differences(np.float32([[[0, 3, 1]]]), ((0, 1),)).tolist()
    [[[9.0, 4.0, 0.0]]]
    """
    squared_differences = np.zeros((len(offsets), *values.shape[1:]), np.float32)

    def fill_offset(index: int) -> None:
        sources, targets = get_edge_slices(offsets[index])
        total = squared_differences[index][sources]
        np.subtract(values[0][targets], values[0][sources], out=total)
        total *= total
        for channel in values[1:]:
            total += np.square(channel[targets] - channel[sources])

    parallel_map(fill_offset, range(len(offsets)))
    return squared_differences


def compute_inner_product_costs(
    values: np.ndarray, offsets: tuple[Offset, ...], spacing: Sequence[float]
) -> np.ndarray:
    """Compute the largest directional derivative from either endpoint of an edge to the other.

    This is h in Casaca's Eq. 1, where the weight is ``1 / (1 + eta h²)``. Gradients are central
    differences per unit of `spacing`.

    Returns
    -------
    (A, ...) ndarray of float32
        The maximum over the (C, ...) `values`, and at least 0.
    """
    costs = np.zeros((len(offsets), *values.shape[1:]), np.float32)
    axes = [axis for axis, length in enumerate(values.shape[1:]) if length > 1]
    lengths = compute_offset_lengths(offsets, spacing)
    for channel in values:
        gradient = {axis: np.gradient(channel, spacing[axis], axis=axis) for axis in axes}
        for cost, offset, length in zip(costs, offsets, lengths, strict=True):
            direction = (np.multiply(offset, spacing) / length).astype(np.float32)
            slope = np.sum([direction[axis] * gradient[axis] for axis in axes if offset[axis]], 0)
            sources, targets = get_edge_slices(offset)
            max_slope = np.maximum(slope[sources], -slope[targets])
            np.maximum(cost[sources], max_slope, out=cost[sources])
    return costs


def standardize_costs(
    costs: np.ndarray, image: NormalizedImage, offsets: tuple[Offset, ...]
) -> np.ndarray:
    """Scale (A, ...) `costs` in place, so that the edges of each length have an RMS of 1."""
    samples = []
    for cost, offset in zip(costs, offsets, strict=True):
        sources, targets = get_edge_slices(offset)
        sample = subsample_array(cost[sources], image.ndim, COST_SAMPLE_SIZE)
        if image.mask is not None:
            is_inside = image.mask[sources] & image.mask[targets]
            sample = sample[subsample_array(is_inside, image.ndim, COST_SAMPLE_SIZE)]
        samples.append(sample)
    scales = compute_cost_scales(samples, offsets, image.spacing)
    for cost, scale in zip(costs, scales, strict=True):
        cost /= scale
    return costs


def compute_cost_scales(
    samples: Sequence[np.ndarray], offsets: tuple[Offset, ...], spacing: Sequence[float]
) -> np.ndarray:
    """Return the (A,) float32 divisors of `standardize_costs`, from one sample for each offset."""
    mean_squares = np.zeros(len(offsets))
    for index, sample in enumerate(samples):
        if sample.size:
            subsample = subsample_array(sample, sample.ndim, _PERCENTILE_SAMPLE_SIZE)
            max_cost = np.percentile(subsample, _CLIP_PERCENTILE) or np.inf
            mean_squares[index] = np.square(np.minimum(sample, max_cost)).mean(dtype=float)
    lengths = compute_offset_lengths(offsets, spacing)
    pooled_squares = [
        mean_squares[np.isclose(lengths, length, rtol=_LENGTH_TOLERANCE)].mean()
        for length in lengths
    ]
    return np.maximum(np.sqrt(pooled_squares), _MIN_COST_SCALE).astype(np.float32)


def _normalize_boundary_map(image: NormalizedImage, boundaries: ArrayLike) -> np.ndarray:
    channels = image.validate_shape(boundaries, "boundary map")[None]
    if channels.dtype.kind not in "biuf" or not np.isfinite(channels).any():
        raise InvalidInputError(
            f"The boundary map (dtype {channels.dtype}) contains no finite real number. "
            "Pass a map that is high on boundaries and low elsewhere."
        )
    ranges = estimate_intensity_ranges(channels, image.mask, rgb=False)
    return normalize_channels(channels, ranges, rgb=False)[0]


def _compute_ridge_costs(boundary_map: np.ndarray, offsets: tuple[Offset, ...]) -> np.ndarray:
    """Sum the squared positive parts of `boundary_map` at the two endpoints of each edge."""
    pixel_costs = np.square(np.maximum(boundary_map, 0))
    costs = np.zeros((len(offsets), *pixel_costs.shape), np.float32)
    for cost, offset in zip(costs, offsets, strict=True):
        sources, targets = get_edge_slices(offset)
        np.add(pixel_costs[sources], pixel_costs[targets], out=cost[sources])
    return costs


@jit_kernel
def _suppress_non_maxima(squares: np.ndarray, stride: int, out: np.ndarray) -> None:
    """Write ``sqrt(s) * s / m``, where m is the maximum of s and its two collinear neighbors.

    Smoothing spreads an intensity step over several edges. This concentrates it on the central one.
    """
    size = np.uint64(len(squares))
    step = np.uint64(stride)
    epsilon = np.float32(1e-30)
    for i in range(size - step):
        out[i] = max(squares[i + step], epsilon)
    for i in range(size - step, size):
        out[i] = epsilon
    for i in range(size - step):
        out[i + step] = max(out[i + step], squares[i])
    for i in range(size):
        out[i] = np.sqrt(squares[i]) * (squares[i] / max(out[i], squares[i]))
