import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from napari.layers import Image, Labels
from numpy.testing import assert_allclose, assert_array_equal

from napari_graphseg.plugin.layers.layer_grid import LayerGrid, resample_seeds


@given(st.floats(0.2, 5), st.floats(-180, 180), st.floats(-3, 3))
def test_resampled_seed_is_at_its_rendered_position(scale, angle, shift):
    image = Image(np.zeros((60, 60)), translate=(-30, -30))
    seeds = Labels(
        np.zeros((4, 5), np.uint8), scale=[scale] * 2, rotate=angle, translate=[shift] * 2
    )
    seeds.data[2, 3] = 7
    resampled = resample_seeds(seeds.data, LayerGrid.from_layer(seeds), LayerGrid.from_layer(image))
    center = image.world_to_data(seeds.data_to_world((2, 3)))
    distances = np.linalg.norm(np.argwhere(resampled == 7) - center, axis=1)
    assert distances.min() < 0.71
    assert distances.max() < 0.71 * max(scale, 1)


def test_coarse_seeds_in_other_units_cover_every_pixel_under_them():
    image = Image(np.zeros((8, 8)), scale=(500, 500), units="nm")
    seeds = Labels(np.eye(4, dtype=np.uint8), translate=(0.25, 0.25), units="um")
    resampled = resample_seeds(seeds.data, LayerGrid.from_layer(seeds), LayerGrid.from_layer(image))
    assert_array_equal(resampled, np.kron(np.eye(4), np.ones((2, 2))))


def test_spacing_ignores_flips_and_rotation_but_not_an_affine_stretch():
    image = Image(np.zeros((8, 8)), scale=(-3, 1), rotate=30, affine=np.diag([2, 2, 1]))
    assert_allclose(LayerGrid.from_layer(image).spacing, (6, 2))


def test_grids_one_nanometer_pixel_apart_do_not_match():
    image = Image(np.zeros((8, 8)), scale=[1e-9] * 2)
    shifted = Image(np.zeros((8, 8)), scale=[1e-9] * 2, translate=(1e-9, 0))
    assert not LayerGrid.from_layer(image).matches(LayerGrid.from_layer(shifted))
