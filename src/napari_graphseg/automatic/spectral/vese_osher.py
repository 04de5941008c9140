"""Cartoon-texture decomposition by the Vese-Osher model.

The cartoon C and the texture ``T = div g`` of an image I, scaled to 0..255, minimize
``sum |grad C| + fidelity (I - C - div g)² + texture_cost |g|``. The solver is a primal-dual
iteration with two dual variables: p for the cartoon's gradient, and q for the residual.

References
----------
.. [1] L. A. Vese and S. J. Osher, "Modeling textures with total variation minimization and
   oscillating patterns in image processing", Journal of Scientific Computing 19, 2003.
.. [2] A. Chambolle and T. Pock, "A first-order primal-dual algorithm for convex problems with
   applications to imaging", Journal of Mathematical Imaging and Vision 40(1), 2011.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map
from napari_graphseg.core.progress import ProgressCallback, ignore_progress

INTENSITY_SCALE = 255  # the published parameter values assume 8-bit intensities
_PRIMAL_STEP = 3.0
_TILE_SIZE = 1 << 16  # pixels whose variables stay in the CPU cache during a pass
_MAX_HALF_STEPS_PER_PASS = 40
_CHUNK_SIZE = 1024  # pixels whose variables stay in the L1 cache during a half step
_PAGE_LENGTH = 1024  # float32 values; addresses this far apart compete for one L1 cache set
_CACHE_LINE_LENGTH = 16
_ROW_STAGGER = 5 * _CACHE_LINE_LENGTH

# Indices into the kernels' array `scalars`.
_SCALAR_COUNT = 5
_IMAGE, _CARTOON, _EXTRAPOLATED_CARTOON, _TEXTURE, _RESIDUAL_DUAL = range(_SCALAR_COUNT)
# Indices into the kernels' array `vectors`: p and g.
_GRADIENT_DUAL, _TEXTURE_FIELD = range(2)


def decompose_image(
    values: np.ndarray,
    spacing: Sequence[float],
    fidelity: float,
    texture_cost: float,
    iteration_count: int,
    progress: ProgressCallback = ignore_progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Decompose each channel into a piecewise smooth and an oscillating component.

    Parameters
    ----------
    values : (C, ...) ndarray of float32
        Channels in about [0, 1].
    spacing : sequence of float
    fidelity, texture_cost : float
        The weights of the energy.
    iteration_count : int
    progress : callable

    Returns
    -------
    cartoon, texture : (C, ...) ndarray of float32
        On the scale of `values`. The residual ``values - cartoon - texture`` is small but nonzero.
    """
    shape = values.shape[1:]
    size = prod(shape)
    strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
    inverse_spacing = tuple(np.float32(1 / step) for step in spacing)
    dual_step = 1 / (_PRIMAL_STEP * (4 * float(np.square(inverse_spacing).sum()) + 4))
    dual_damping = 1 / (1 + dual_step / (2 * fidelity))
    parameters = np.array([dual_step, dual_damping, _PRIMAL_STEP * texture_cost], np.float32)
    # Zero padding at both ends of the flat arrays replaces all bounds checks in the kernels.
    padding = strides[0]
    interior = slice(padding, padding + size)
    variables = _allocate_staggered_rows(_SCALAR_COUNT + 2 * len(shape), size + 2 * padding)
    scalars = variables[:_SCALAR_COUNT]
    vectors = variables[_SCALAR_COUNT:].reshape(2, len(shape), -1)
    successor_flags = np.pad(_compute_successor_flags(shape).ravel(), padding)
    arrays = (scalars, vectors, successor_flags, strides, inverse_spacing, parameters)
    # A last dual update recomputes T from the final g.
    half_step_count = 2 * iteration_count + 1
    pass_length = 2 * min(max(_TILE_SIZE // (4 * padding), 1), _MAX_HALF_STEPS_PER_PASS // 2)
    phases = _plan_phases(interior, padding, pass_length)

    def run_pass(step_count: int) -> None:
        for tiles in phases:
            parallel_map(lambda tile: _update_tile(*arrays, tile[:step_count]), tiles)

    cartoon, texture = np.empty((2, *values.shape), np.float32)
    for channel_index, channel in enumerate(values):
        variables.fill(0)
        scaled_channel = channel.ravel() * np.float32(INTENSITY_SCALE)
        scalars[[_IMAGE, _CARTOON, _EXTRAPOLATED_CARTOON], interior] = scaled_channel
        for completed_count in range(0, half_step_count, pass_length):
            progress((channel_index + completed_count / half_step_count) / len(values))
            run_pass(half_step_count - completed_count)
        cartoon[channel_index] = scalars[_CARTOON, interior].reshape(shape) / INTENSITY_SCALE
        texture[channel_index] = scalars[_TEXTURE, interior].reshape(shape) / INTENSITY_SCALE
    return cartoon, texture


def _allocate_staggered_rows(row_count: int, min_length: int) -> np.ndarray:
    """Return float32 rows that are aligned to cache lines, and start in different cache sets."""
    length = min_length + (_ROW_STAGGER - min_length) % _PAGE_LENGTH
    storage = np.empty(row_count * length + _CACHE_LINE_LENGTH, np.float32)
    start = -(storage.ctypes.data // storage.itemsize) % _CACHE_LINE_LENGTH
    return storage[start : start + row_count * length].reshape(row_count, length)


def _compute_successor_flags(shape: tuple[int, ...]) -> np.ndarray:
    """Return uint8 flags, in which bit `axis` is set if a pixel has a successor along `axis`."""
    flags = np.zeros(shape, np.uint8)
    for axis in range(len(shape)):
        np.moveaxis(flags, axis, 0)[:-1] |= 1 << axis
    return flags


def _plan_phases(interior: slice, reach: int, pass_length: int) -> list[list[np.ndarray]]:
    """Split `pass_length` half steps into two phases of independent tiles (trapezoidal tiling).

    A tile is the (`pass_length`, 2) flat range of each half step. A half step reads up to `reach`
    indices away, so the tiles of the first phase shrink by that much, and the second fills the
    gaps. The result equals that of whole sweeps, with far less memory traffic.
    """
    size = interior.stop - interior.start
    tile_count = max(size // max(_TILE_SIZE, 2 * pass_length * reach), 1)
    bounds = interior.start + size * np.arange(tile_count + 1) // tile_count
    insets = reach * np.outer(np.arange(pass_length), [1, -1])
    shrinking_tiles = [
        np.add([start, stop], insets * [start > interior.start, stop < interior.stop])
        for start, stop in pairwise(bounds)
    ]
    return [shrinking_tiles, [bound - insets for bound in bounds[1:-1]]]


# The kernels use unsigned indices, and tuples whose loops unroll, so that LLVM vectorizes them.
@jit_kernel
def _update_tile(
    scalars: np.ndarray,
    vectors: np.ndarray,
    successor_flags: np.ndarray,
    strides: tuple[int, ...],
    inverse_spacing: tuple[np.float32, ...],
    parameters: np.ndarray,
    ranges: np.ndarray,
) -> None:
    """Update the dual variables on the even rows of (S, 2) `ranges`, and the primal on the odd."""
    image = scalars[_IMAGE]
    cartoon = scalars[_CARTOON]
    extrapolated = scalars[_EXTRAPOLATED_CARTOON]
    texture = scalars[_TEXTURE]
    q = scalars[_RESIDUAL_DUAL]
    p = vectors[_GRADIENT_DUAL]
    g = vectors[_TEXTURE_FIELD]
    dual_step = parameters[0]
    damping = parameters[1]
    shrinkage = parameters[2]
    primal_step = np.float32(_PRIMAL_STEP)
    buffer = np.empty(_CHUNK_SIZE, np.float32)
    for half_step in range(len(ranges)):
        is_dual = half_step % 2 == 0
        field = p if is_dual else g
        stop = ranges[half_step, 1]
        for start in range(ranges[half_step, 0], stop, _CHUNK_SIZE):
            base = np.uint64(start)
            chunk = buffer[: stop - start]
            count = np.uint64(len(chunk))
            _compute_divergence(g if is_dual else p, strides, inverse_spacing, base, chunk)
            if is_dual:
                for i in range(count):
                    pixel = base + i
                    residual = extrapolated[pixel] - image[pixel] - texture[pixel]
                    q[pixel] = damping * (q[pixel] + dual_step * (residual + chunk[i] + chunk[i]))
                    texture[pixel] = chunk[i]
            else:
                for i in range(count):
                    pixel = base + i
                    change = primal_step * (chunk[i] - q[pixel])
                    cartoon[pixel] += change
                    extrapolated[pixel] = cartoon[pixel] + change
            potential = extrapolated if is_dual else q
            step = dual_step if is_dual else primal_step
            radius = np.float32(1) if is_dual else shrinkage
            stencil = (successor_flags, strides, inverse_spacing)
            _update_field(field, potential, stencil, step, radius, is_dual, base, count)


@jit_kernel
def _compute_divergence(
    field: np.ndarray,
    strides: tuple[int, ...],
    inverse_spacing: tuple[np.float32, ...],
    base: np.uint64,
    out: np.ndarray,
) -> None:
    """Write the backward-difference divergence of (D, N) `field`, from index `base`, to `out`."""
    for i in range(np.uint64(len(out))):
        total = np.float32(0)
        for axis in range(len(strides)):
            previous = base - np.uint64(strides[axis])
            total += inverse_spacing[axis] * (field[axis, base + i] - field[axis, previous + i])
        out[i] = total


@jit_kernel
def _update_field(
    field: np.ndarray,
    potential: np.ndarray,
    stencil: tuple[np.ndarray, tuple[int, ...], tuple[np.float32, ...]],
    step: np.float32,
    radius: np.float32,
    is_projected: bool,
    base: np.uint64,
    count: np.uint64,
) -> None:
    """Add `step` times the gradient of `potential` to `count` vectors of `field`, from `base`.

    Each is then projected onto the ball of `radius`, or else soft-thresholded by `radius`.
    """
    successor_flags, strides, inverse_spacing = stencil
    zero = np.float32(0)

    def compute_component(axis: int, pixel: np.uint64) -> np.float32:
        has_successor = np.uint8(successor_flags[pixel] & (1 << axis))
        difference = potential[pixel + np.uint64(strides[axis])] - potential[pixel]
        scale = step * inverse_spacing[axis] if has_successor else zero
        return np.float32(field[axis, pixel] + scale * difference)

    for i in range(count):
        pixel = base + i
        first = compute_component(0, pixel)
        second = compute_component(1, pixel)
        third = compute_component(len(strides) - 1, pixel) if len(strides) == 3 else zero
        norm = np.sqrt(first * first + second * second + third * third)
        projection = radius / (norm if norm > radius else radius)
        factor = projection if is_projected else np.float32(1) - projection
        field[0, pixel] = factor * first
        field[1, pixel] = factor * second
        if len(strides) == 3:
            field[2, pixel] = factor * third
