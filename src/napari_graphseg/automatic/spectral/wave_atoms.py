"""Local texture strength of a 2D image, from its wave atom coefficients.

The atoms have the parabolic scaling of [1]_: the wavelength is about the squared diameter, so the
width of a frequency tile grows as the square root of its frequency. Unlike the atoms of [1]_, they
form an undecimated tight frame, which is shift-invariant.

References
----------
.. [1] L. Demanet and L. Ying, "Wave atoms and sparsity of oscillatory patterns", Applied and
   Computational Harmonic Analysis 23(3), 2007.
"""

from itertools import product
from math import prod

import numpy as np
from scipy import fft, sparse
from scipy import ndimage as ndi

from napari_graphseg.core.memory import require_memory

_MAX_STRENGTH = 0.99  # below 1, so that edge weights scaled by (1 - strength) remain positive
_MIN_TEXTURE_RING = 2  # tiles closer to frequency 0 contain shading, not texture
_PADDING_PER_RING = 4  # in pixels; prevents the periodic FFT from mixing opposite image borders
_BYTES_PER_PIXEL = 320  # of the padded image
_BYTES_PER_CHANNEL = 24


def build_frequency_tiles(shape: tuple[int, ...]) -> tuple[np.ndarray, sparse.csr_array]:
    """Cover the 2D spectrum with smooth windows whose squares sum to 1.

    Returns
    -------
    rings : (T,) ndarray of int
        The Chebyshev distance of each tile from the tile at frequency 0.
    windows : (T, M * N) csr_array
        The window of each tile over the flattened FFT.
    """
    ring_count = _get_ring_count(shape)
    tiles_per_axis = 2 * ring_count + 1
    frequencies = np.stack(np.meshgrid(*map(fft.fftfreq, shape), indexing="ij")).reshape(2, -1)
    # The square-root warp maps the tiles to the integer grid.
    warp = np.sqrt(2 / np.abs(frequencies).max(axis=0).clip(1e-30))
    positions = (ring_count * frequencies * warp).clip(-ring_count, ring_count)
    lower_tiles = np.minimum(np.floor(positions), ring_count - 1).astype(np.int32)
    fractions = positions - lower_tiles
    angles = np.pi / 2 * fractions**2 * (3 - 2 * fractions)
    tapers = (np.cos(angles), np.sin(angles))  # of the lower and the upper tile
    rows, columns = lower_tiles + ring_count
    corners = list(product((0, 1), repeat=2))  # each frequency belongs to four tiles
    tile_indices = np.stack(
        [(rows + dy) * tiles_per_axis + columns + dx for dy, dx in corners], axis=1
    )
    weights = np.stack([tapers[dy][0] * tapers[dx][1] for dy, dx in corners], axis=1)
    indptr = np.arange(0, tile_indices.size + 1, len(corners))
    windows = sparse.csc_array(
        (weights.ravel(), tile_indices.ravel(), indptr), shape=(tiles_per_axis**2, prod(shape))
    )
    rings = np.abs(np.indices((tiles_per_axis, tiles_per_axis)) - ring_count).max(axis=0).ravel()
    return rings, windows.tocsr()


def compute_atom_energy(channels: np.ndarray, grid_shape: tuple[int, ...]) -> np.ndarray:
    """Sum the squared coefficients of periodic (C, M, N) channels at the points of a coarse grid.

    Aliasing each tile's frequencies onto `grid_shape` gives those samples exactly from a small FFT.
    """
    shape = channels.shape[1:]
    rings, windows = build_frequency_tiles(shape)
    spectra = fft.fft2(channels).reshape(len(channels), -1)
    aliased_rows, aliased_columns = (
        np.round(fft.fftfreq(length) * length).astype(int) % grid_length
        for length, grid_length in zip(shape, grid_shape, strict=True)
    )
    aliased_indices = np.add.outer(aliased_rows * grid_shape[1], aliased_columns).ravel()
    energy = np.zeros(grid_shape)
    for tile in np.flatnonzero(rings >= _MIN_TEXTURE_RING):
        entries = slice(windows.indptr[tile], windows.indptr[tile + 1])
        support = windows.indices[entries]
        window = windows.data[entries].astype(channels.dtype)
        for spectrum in spectra:
            aliased = np.zeros(prod(grid_shape), spectra.dtype)
            np.add.at(aliased, aliased_indices[support], spectrum[support] * window)
            energy += np.abs(fft.ifft2(aliased.reshape(grid_shape), norm="forward")) ** 2
    return energy / prod(shape) ** 2


def compute_texture_strength(texture: np.ndarray) -> np.ndarray:
    """Return the local oscillation amplitude of (C, M, N) `texture`, scaled to [0, 0.99]."""
    shape = texture.shape[1:]
    min_padding = _PADDING_PER_RING * _get_ring_count(shape)
    padded_shape = tuple(
        fft.next_fast_len(length + 2 * min(min_padding, length)) for length in shape
    )
    require_memory(prod(padded_shape), _BYTES_PER_PIXEL + _BYTES_PER_CHANNEL * len(texture))
    total_padding = np.subtract(padded_shape, shape)
    leading_padding = total_padding // 2
    pad_widths = np.column_stack([leading_padding, total_padding - leading_padding])
    padded = np.pad(texture, [(0, 0), *pad_widths], "symmetric")
    # The width of an atom in pixels is about the ring count, so this stride samples every atom.
    stride = max(_get_ring_count(padded_shape) / 2, 1)
    grid_shape = tuple(fft.next_fast_len(int(np.ceil(length / stride))) for length in padded_shape)
    samples = np.sqrt(compute_atom_energy(padded, grid_shape), dtype=np.float32)
    scale = np.divide(grid_shape, padded_shape)
    amplitude = ndi.affine_transform(
        samples, scale, scale * leading_padding, shape, order=1, mode="grid-wrap"
    )
    strength: np.ndarray = amplitude * np.float32(_MAX_STRENGTH / max(amplitude.max(), 1e-6))
    return strength


def _get_ring_count(shape: tuple[int, ...]) -> int:
    return max(round(float(np.sqrt(max(shape))) / 2), _MIN_TEXTURE_RING)
