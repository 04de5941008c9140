"""A replacement for scikit-image's ``random_walker``, with the same weights and conventions."""

from warnings import warn

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.core.spacing import Spacing, validate_spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.edge_costs import compute_squared_differences
from napari_graphseg.graph.grid_graph import (
    build_grid_graph,
    compute_offset_lengths,
    get_neighbor_offsets,
)
from napari_graphseg.solvers.graph_types import GridGraph
from napari_graphseg.solvers.hierarchy import MultigridHierarchy
from napari_graphseg.solvers.multigrid import TOLERANCE
from napari_graphseg.solvers.random_walker import iter_probabilities, solve_random_walker

_MODES = ("cg_mg", "cg", "cg_j", "bf", None)
_BETA_DIVISOR = 10  # part of scikit-image's weight formula
_MIN_WEIGHT = 1e-10  # added to every weight, as in scikit-image
_MIN_EXPONENT = -50  # keeps exp() above the subnormal range; `_MIN_WEIGHT` dominates there
_MAX_GAIN = 1e30  # keeps the factor of the exponent finite in float32
_MIN_TOLERANCE = 1e-7  # the precision of the float32 weights
_PROBABILITY_TOLERANCE_DIVISOR = 30  # probabilities need a tighter tolerance than their argmax
_SOLVER_BYTES_PER_PIXEL = 130
_BYTES_PER_PROBABILITY = 8


def random_walker(
    data: np.ndarray,
    labels: np.ndarray,
    beta: float = 130,
    mode: str | None = "cg_j",
    tol: float = 1.0e-3,
    copy: bool = True,
    return_full_prob: bool = False,
    spacing: Spacing | None = None,
    *,
    prob_tol: float = 1e-3,
    channel_axis: int | None = None,
) -> np.ndarray:
    """Segment an image like ``skimage.segmentation.random_walker``, with a multigrid solver.

    Parameters
    ----------
    data : (M, N[, P][, C]) ndarray
        The image.
    labels : (M, N[, P]) ndarray
        Positive values are seeds, 0 marks the pixels to label, and negative values are masked.
    beta : float
        Higher values make weaker edges act as boundaries.
    mode : {"cg", "cg_j", "cg_mg", "bf", None}
        Validated but otherwise ignored: all modes use the same solver.
    tol : float
        The solver tolerance. Values above the default have no effect.
    copy, prob_tol
        Ignored: `labels` is never modified, and probabilities are always in 0..1.
    return_full_prob : bool
        Return the probabilities of all labels instead of the most probable label.
    spacing : sequence of float, optional
        The pixel size along each spatial axis.
    channel_axis : int, optional
        The axis of `data` that contains the channels.

    Returns
    -------
    ndarray
        The labels, renumbered 1..K in the order of their ids, or (K, M, N[, P]) probabilities.

    Raises
    ------
    InvalidInputError
        If an argument is invalid, `data` is not finite, or `labels` has no positive value.

    References
    ----------
    L. Grady, "Random walks for image segmentation", IEEE TPAMI 28(11), 2006.

    Examples
    --------
    >>> random_walker(np.array([[0.0, 0.0, 1.0, 1.0]]), np.array([[3, 0, 0, 8]])).tolist()
    [[1, 1, 2, 2]]
    """
    if mode not in _MODES:
        raise InvalidInputError(f"mode={mode!r} is not a valid mode: expected one of {_MODES}.")
    labels = np.asarray(labels)
    channels = _move_channels_first(np.asarray(data), labels.shape, channel_axis)
    steps = validate_spacing(spacing, labels.shape)
    nonzero_indices = np.flatnonzero(labels != 0)
    ids, renumbered = _renumber_labels(labels.ravel()[nonzero_indices])
    seed_indices = nonzero_indices[renumbered > 0]
    seed_labels = renumbered[renumbered > 0]
    output_bytes = _BYTES_PER_PROBABILITY * int(seed_labels.max()) if return_full_prob else 0
    require_memory(labels.size, _SOLVER_BYTES_PER_PIXEL + output_bytes)

    mask = None
    is_unreachable = np.zeros(labels.shape, bool)
    if ids[0] < 0:
        mask = labels >= 0
        is_unreachable = ~ndi.binary_propagation(labels > 0, mask=mask)
    if seed_indices.size + np.count_nonzero(is_unreachable) == labels.size:
        return _build_trivial_result(labels, ids[ids > 0], return_full_prob)

    tolerance = min(tol, TOLERANCE)
    if return_full_prob:
        tolerance /= _PROBABILITY_TOLERANCE_DIVISOR
    tolerance = max(tolerance, _MIN_TOLERANCE)
    hierarchy = MultigridHierarchy(_build_graph(channels, beta, steps, mask))
    if return_full_prob:
        solutions = iter_probabilities(hierarchy, seed_indices, seed_labels, tolerance=tolerance)
        probabilities = np.array([x.clip(0, 1).reshape(labels.shape) for x in solutions], float)
        probabilities *= ~is_unreachable / probabilities.sum(axis=0).clip(_MIN_WEIGHT)
        return probabilities
    argmax = solve_random_walker(hierarchy, seed_indices, seed_labels, tolerance=tolerance)
    result = argmax.labels.astype(labels.dtype)
    result[is_unreachable.ravel()] = 0
    result[nonzero_indices] = renumbered
    return result.reshape(labels.shape)


def _move_channels_first(
    data: np.ndarray, labels_shape: tuple[int, ...], channel_axis: int | None
) -> np.ndarray:
    channels = data[None] if channel_axis is None else np.moveaxis(data, channel_axis, 0)
    if channels.ndim not in (3, 4):
        expected = "2 or 3" if channel_axis is None else "3 or 4"
        raise InvalidInputError(
            f"data has {data.ndim} dimensions: expected {expected} with "
            f"channel_axis={channel_axis}."
        )
    if channels.shape[1:] != labels_shape:
        raise InvalidInputError(
            f"Incompatible data and labels shapes: {data.shape} and {labels_shape}."
        )
    return channels


def _renumber_labels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct nonzero `values`, and `values` renumbered to ..., -2, -1, 1, 2, ...."""
    ids = np.unique(values)
    if not (ids > 0).any():
        raise InvalidInputError("No seeds provided: labels must contain a positive value.")
    renumbered = np.searchsorted(ids, values) - np.count_nonzero(ids < 0)
    renumbered[values > 0] += 1
    return ids, renumbered


def _build_graph(
    channels: np.ndarray, beta: float, spacing: np.ndarray, mask: np.ndarray | None
) -> GridGraph:
    """Build the graph with the weights ``exp(-beta gradient² / (10 std sqrt(C)))``."""
    values = np.empty(channels.shape, np.float32)
    with np.errstate(invalid="ignore"):
        np.subtract(channels, channels.mean(dtype=float), out=values, casting="unsafe")
    if channels.dtype.kind in "iu":
        # scikit-image scales unsigned integers to 0..1, and signed integers to -1..1.
        limits = np.iinfo(channels.dtype)
        scaled_range = 2 if limits.min else 1
        values *= np.float32(scaled_range / (limits.max - limits.min))
    standard_deviation = float(np.sqrt(np.square(values).mean()))
    if not np.isfinite(standard_deviation):
        raise InvalidInputError(
            "data contains NaN or infinity. Replace those values, or use segment()."
        )
    offsets = get_neighbor_offsets(channels.shape[1:])
    lengths = compute_offset_lengths(offsets, spacing.tolist())
    weights = compute_squared_differences(values, offsets)
    gain = beta / (_BETA_DIVISOR * (standard_deviation or 1) * np.sqrt(len(channels)))

    def convert_offset(index: int) -> None:
        out = weights[index]
        out *= np.float32(-min(gain / lengths[index] ** 2, _MAX_GAIN))
        np.exp(np.maximum(out, _MIN_EXPONENT, out=out), out=out)
        out += np.float32(_MIN_WEIGHT)

    parallel_map(convert_offset, range(len(offsets)))
    return build_grid_graph(weights, offsets, mask)


def _build_trivial_result(
    labels: np.ndarray, ids: np.ndarray, return_full_prob: bool
) -> np.ndarray:
    """Warn that no pixel can be labeled, and return what scikit-image returns in that case."""
    if (labels == 0).any():
        warn("All unlabeled pixels are isolated: no seed can reach them.", stacklevel=3)
        labels = np.where(labels == 0, -1, labels)
    else:
        warn("No pixel of `labels` is 0. Returning provided labels.", stacklevel=3)
    if return_full_prob:
        return np.concatenate([np.atleast_3d(labels == value) for value in ids], axis=-1)
    return labels.copy()
