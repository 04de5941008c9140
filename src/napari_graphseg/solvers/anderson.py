"""Anderson acceleration of a linear fixed-point iteration.

Conjugate gradients minimize an energy norm, which underweights regions that are attached by weak
edges. Anderson acceleration weights all nodes equally, as a segmentation does, and does not
require a symmetric preconditioner.

References
----------
H. F. Walker and P. Ni, "Anderson acceleration for fixed-point iterations",
SIAM Journal on Numerical Analysis 49(4), 2011.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from napari_graphseg.core.jit import jit_kernel, jit_reduction_kernel
from napari_graphseg.core.parallel import parallel_map_ranges
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import ConvergenceError

FixedPointMap = Callable[[np.ndarray, np.ndarray, np.ndarray], object]
"""``apply_map(x, out, scratch)`` writes the next iterate to `out`, and may overwrite `scratch`."""

_CHUNK_SIZE = 2048  # nodes that stay in the CPU cache across the loops of a kernel
_MAX_ERROR_FACTOR = 10  # the largest residual may be this multiple of the tolerance
_MIN_STANDARD_DEVIATION = 1e-3  # keeps the relative error of a constant solution finite
_REGULARIZATION = 1e-6  # added to the diagonal of the normalized Gram matrix
_MIN_FLOAT32_TOLERANCE = 1e-5  # smaller tolerances need float64
# The history length, and the iterations allowed for halving the error, in each precision.
_FLOAT32_HISTORY_LENGTH = 3
_FLOAT32_STALL_LIMIT = 6
_FLOAT64_HISTORY_LENGTH = 8
_FLOAT64_STALL_LIMIT = 50


def solve_fixed_point(
    apply_map: FixedPointMap, x: np.ndarray, tolerance: float, progress: ProgressCallback
) -> np.ndarray:
    """Iterate to the fixed point of a linear map, in place.

    If the float32 iteration stalls, it continues in float64 with a longer history.

    Parameters
    ----------
    apply_map : callable
        The map. It must accept float32 and float64 vectors.
    x : (N,) ndarray of float32
        The initial guess. It is overwritten and returned.
    tolerance : float
        The maximum RMS change in one iteration, relative to the standard deviation of `x`.
    progress : callable
        Receives the completed fraction.

    Raises
    ------
    ConvergenceError
        If the iteration stalls above `tolerance`.
    """
    float32_tolerance = max(tolerance, _MIN_FLOAT32_TOLERANCE)
    error = run_iterations(
        apply_map, x, float32_tolerance, _FLOAT32_HISTORY_LENGTH, _FLOAT32_STALL_LIMIT, progress
    )
    if error <= tolerance:
        return x
    x_float64 = np.nan_to_num(x.astype(np.float64), posinf=0, neginf=0)
    error = run_iterations(
        apply_map, x_float64, tolerance, _FLOAT64_HISTORY_LENGTH, _FLOAT64_STALL_LIMIT, progress
    )
    x[:] = x_float64
    if error <= tolerance:
        return x
    raise ConvergenceError(
        f"The solver stalled at error={error:.1g}, above tolerance={tolerance:.1g}. "
        "The edge weights vary too much: lower beta, or smooth the image."
    )


def run_iterations(
    apply_map: FixedPointMap,
    x: np.ndarray,
    tolerance: float,
    history_length: int,
    stall_limit: int,
    progress: ProgressCallback,
    measured_count: int | None = None,
) -> float:
    """Update `x` in its own dtype until the error meets `tolerance` or stalls. Return the error.

    Each step combines `history_length` iterates. The iteration stalls if `stall_limit` steps do
    not halve the error. With `measured_count`, the error covers only that many leading entries of
    `x`, and the map's `scratch` has that length.
    """
    measured_count = measured_count or len(x)
    # Ring buffers of the map's outputs, and of their differences from its inputs.
    iterates = np.empty((history_length, len(x)), x.dtype)
    residuals = np.empty((history_length, measured_count), x.dtype)
    gram = np.zeros((history_length, history_length))

    def measure_range(newest: int, stored_count: int, start: int, stop: int) -> np.ndarray:
        sums = np.zeros(history_length + 3)
        _measure_residual(x, iterates[newest], residuals, newest, stored_count, sums, start, stop)
        return sums

    iteration = 0
    best_error = np.inf
    best_iteration = 0
    while True:
        newest = iteration % history_length
        stored_count = min(iteration + 1, history_length)
        apply_map(x, iterates[newest], residuals[newest])
        measure_newest = partial(measure_range, newest, stored_count)
        sums = np.array(parallel_map_ranges(measure_newest, measured_count))
        if not np.isfinite(sums).all():
            return np.inf
        gram[newest] = gram[:, newest] = sums[:, :history_length].sum(axis=0)
        mean, mean_square = sums[:, history_length:-1].sum(axis=0) / measured_count
        variance = max(mean_square - mean**2, _MIN_STANDARD_DEVIATION**2)
        rms_error = np.sqrt(gram[newest, newest] / measured_count / variance)
        error = max(rms_error, sums[:, -1].max() / _MAX_ERROR_FACTOR)
        coefficients = _solve_coefficients(gram[:stored_count, :stored_count]).astype(x.dtype)
        parallel_map_ranges(partial(_combine_iterates, iterates, coefficients, newest, x), len(x))
        if error < best_error / 2:
            best_error = error
            best_iteration = iteration
        if error <= tolerance or iteration - best_iteration >= stall_limit:
            return float(error)
        progress(float(np.clip(np.log(best_error) / np.log(tolerance), 0, 1)))
        iteration += 1


def _solve_coefficients(gram: np.ndarray) -> np.ndarray:
    """Return the coefficients, with sum 1, of the minimum-norm combination of the residuals."""
    norms = np.sqrt(gram.diagonal()) + 1e-100
    cosines = gram / np.outer(norms, norms) + _REGULARIZATION * np.eye(len(norms))
    inverse_norms = norms.min() / norms
    coefficients = np.linalg.solve(cosines, inverse_norms) * inverse_norms
    return coefficients / coefficients.sum()


@jit_reduction_kernel
def _measure_residual(
    x: np.ndarray,
    iterate: np.ndarray,
    residuals: np.ndarray,
    newest: int,
    stored_count: int,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Store ``iterate - x`` in ``residuals[newest]``, and accumulate its statistics.

    `sums` receives the dot products with the stored residuals. Its last three entries receive the
    sum of `iterate`, the sum of its squares, and the largest absolute residual.
    """
    residual = residuals[newest]
    zero = x.dtype.type(0)
    for chunk_start in range(start, stop, _CHUNK_SIZE):
        nodes = range(np.uint64(chunk_start), np.uint64(min(chunk_start + _CHUNK_SIZE, stop)))
        total = 0.0
        square_total = 0.0
        max_bits = np.int32(0)
        for i in nodes:
            residual[i] = iterate[i] - x[i]
            total += iterate[i]
            square_total += np.float64(iterate[i]) ** 2
            # Positive floats sort like their bit patterns, and an integer maximum vectorizes.
            max_bits = max(max_bits, np.float32(abs(residual[i])).view(np.int32))
        sums[-3] += total
        sums[-2] += square_total
        sums[-1] = max(sums[-1], np.int32(max_bits).view(np.float32))
        for k in range(stored_count):
            other = residuals[k]
            product = zero
            for i in nodes:
                product += residual[i] * other[i]
            sums[k] += product


@jit_kernel
def _combine_iterates(
    iterates: np.ndarray,
    coefficients: np.ndarray,
    newest: int,
    x: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Combine the iterates as differences from the newest, so that fixed values remain exact."""
    newest_iterate = iterates[newest]
    for chunk_start in range(start, stop, _CHUNK_SIZE):
        nodes = range(np.uint64(chunk_start), np.uint64(min(chunk_start + _CHUNK_SIZE, stop)))
        for i in nodes:
            x[i] = newest_iterate[i]
        for k in range(len(coefficients)):
            if k != newest:
                other = iterates[k]
                coefficient = coefficients[k]
                for i in nodes:
                    x[i] += coefficient * (other[i] - newest_iterate[i])
