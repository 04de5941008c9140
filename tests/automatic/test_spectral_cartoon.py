"""Cartoon, texture and wave atoms."""

import numpy as np
import pytest
from skimage.restoration import denoise_tv_chambolle
from synthetic_images import make_ball

from napari_graphseg.automatic.spectral import vese_osher
from napari_graphseg.automatic.spectral.vese_osher import decompose_image
from napari_graphseg.automatic.spectral.wave_atoms import (
    build_frequency_tiles,
    compute_atom_energy,
    compute_texture_strength,
)


def decompose_channel(image, spacing=None, fidelity=0.05, texture_cost=0.1, steps=300):
    spacing = spacing or (1,) * image.ndim
    cartoon, texture = decompose_image(
        image[None].astype(np.float32), spacing, fidelity, texture_cost, steps
    )
    return cartoon[0], texture[0]


@pytest.mark.parametrize("shape", [(24, 31), (8, 9, 10)])
def test_decomposition_with_high_texture_cost_matches_tv_denoising(shape):
    image = make_ball(shape, noise=0.1).image
    cartoon, texture = decompose_channel(image, texture_cost=1000, steps=3000)
    expected = denoise_tv_chambolle(255 * image, weight=10, eps=1e-14, max_num_iter=8000)
    assert 255 * cartoon == pytest.approx(expected, abs=0.02)
    assert not texture.any()


def test_decomposition_separates_stripes_from_disk():
    disk = make_ball(noise=0).image
    stripes = 0.1 * np.cos((np.indices(disk.shape)[1] + 0.5) * np.pi / 2)
    cartoon, texture = decompose_channel(disk + stripes)
    assert texture.mean() == pytest.approx(0, abs=1e-6)
    assert np.abs(cartoon - disk).mean() < 0.02
    assert np.corrcoef(texture.ravel(), stripes.ravel())[0, 1] > 0.9


def test_decomposition_is_invariant_to_axis_order():
    image = make_ball((6, 9, 12), noise=0.1).image
    cartoon, _ = decompose_channel(image, (3, 1, 2))
    assert pytest.approx(cartoon, abs=1e-4) == decompose_channel(image.T, (2, 1, 3))[0].T


def test_decomposition_treats_distant_slices_independently():
    image = make_ball((3, 20, 20), noise=0.1).image
    assert decompose_channel(image, (1e6, 1, 1))[0][1] == pytest.approx(
        decompose_channel(image[1])[0], abs=1e-4
    )


@pytest.mark.parametrize("shape", [(45, 62), (32, 32), (1, 9)])
def test_wave_atoms_form_tight_frame(shape):
    image = np.random.default_rng(0).normal(size=shape)
    rings, windows = build_frequency_tiles(shape)
    dense_windows = windows.toarray().reshape(-1, *shape)
    atoms = np.fft.ifft2(dense_windows * np.fft.fft2(image))
    assert (dense_windows**2).sum(axis=0) == pytest.approx(1, abs=1e-12)
    assert np.fft.ifft2((dense_windows * np.fft.fft2(atoms)).sum(axis=0)) == pytest.approx(
        image, abs=1e-12
    )
    assert (abs(atoms) ** 2).sum() == pytest.approx((image**2).sum(), rel=1e-12)
    expected = (abs(atoms[rings >= 2]) ** 2).sum(axis=0)
    assert compute_atom_energy(image[None], shape) == pytest.approx(expected, abs=1e-12)


def test_atom_energy_is_exact_on_coarse_grid():
    image = np.random.default_rng(0).normal(size=(2, 45, 62))
    assert compute_atom_energy(image, (15, 31)) == pytest.approx(
        compute_atom_energy(image, (45, 62))[::3, ::2], abs=1e-12
    )


def test_texture_strength_localizes_oscillating_patch():
    texture = np.zeros((1, 90, 120), np.float32)
    texture[0, 20:50, 60:100] = np.cos(2.0 * np.arange(40))
    strength = compute_texture_strength(texture)
    assert strength.max() == pytest.approx(0.99)
    assert strength[26:44, 66:94].min() > 0.8
    strength[10:60, 50:110] = 0
    assert strength.max() < 0.15
    assert not compute_texture_strength(0 * texture).any()


@pytest.mark.parametrize("shape", [(90, 13), (40, 3, 5), (1, 50)])
def test_decomposition_is_independent_of_the_tile_size(monkeypatch, shape):
    image = np.random.default_rng(0).random(shape)
    expected = decompose_channel(image, steps=23)
    monkeypatch.setattr(vese_osher, "_TILE_SIZE", 160)
    np.testing.assert_allclose(decompose_channel(image, steps=23), expected, atol=1e-6)
