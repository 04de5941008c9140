"""Voxel geometry and grid alignment, against nibabel's reorientation and slicing."""

from dataclasses import replace
from itertools import permutations, product

import dask.array as da
import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import VoxelGeometry, find_alignment

SHAPE = (4, 5, 6)
DATA = np.arange(1, 121, dtype=np.int16).reshape(SHAPE)
OBLIQUE_AFFINE = nib.affines.from_matvec(
    Rotation.from_rotvec([0.1, 0.4, 0.2]).as_matrix() * [-0.5, 0.8, 3], [5, -6, 7]
)
TARGET = VoxelGeometry.from_ras_affine(SHAPE, OBLIQUE_AFFINE, "millimeter")


def get_geometry(volume):
    return VoxelGeometry.from_ras_affine(volume.shape[::-1], volume.affine, "millimeter")


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_flipped_permuted_and_cropped_grids_align(order):
    expected = np.zeros_like(DATA)
    expected[1:3, :4, 2:] = DATA[1:3, :4, 2:]
    cropped = nib.Nifti1Image(DATA.T, OBLIQUE_AFFINE).slicer[2:, :4, 1:3]
    for signs in product((1, -1), repeat=3):
        volume = cropped.as_reoriented(np.c_[order, signs])
        alignment = find_alignment(get_geometry(volume), TARGET)
        array = np.asarray(volume.dataobj).T
        np.testing.assert_array_equal(alignment.apply(array), expected)
        np.testing.assert_array_equal(alignment.apply(da.stack([array] * 2))[1], expected)


def test_a_larger_source_is_cropped_to_a_single_slice():
    volume = nib.Nifti1Image(DATA.T, OBLIQUE_AFFINE)
    target = VoxelGeometry.from_ras_affine((3, 6), volume.slicer[:, 1:4, 2:3].affine)
    np.testing.assert_array_equal(find_alignment(TARGET, target).apply(DATA), DATA[2, 1:4])


def test_units_are_converted_before_alignment():
    assert find_alignment(TARGET.to_unit("micrometer"), TARGET).is_identity


@pytest.mark.parametrize(
    ("index_transform", "cause"),
    [
        (np.diag([1, 2, 2, 1]), "voxel size is 3 x 1.6 x 1 millimeter"),
        (nib.affines.from_matvec(np.eye(3), [0, 0.5, 0]), "not a voxel center"),
        (nib.affines.from_matvec(np.eye(3), [0, 50, 0]), "outside the image"),
        (nib.affines.from_matvec(Rotation.from_rotvec([0.3, 0, 0]).as_matrix()), "rotated"),
    ],
)
def test_other_grids_are_refused_with_the_cause(index_transform, cause):
    with pytest.raises(InvalidInputError, match=cause):
        find_alignment(replace(TARGET, matrix=TARGET.matrix @ index_transform), TARGET)


@pytest.mark.parametrize(
    "source", [VoxelGeometry(SHAPE), VoxelGeometry.from_spacing(SHAPE, (3, 0.8, 0.5))]
)
def test_a_grid_without_a_position_corresponds_by_index(source):
    assert find_alignment(source, TARGET).is_identity
    with pytest.raises(InvalidInputError, match="do not state the position"):
        find_alignment(replace(source, shape=(4, 5, 3)), TARGET)


def test_an_identity_affine_is_a_placeholder_unless_it_overlaps_the_image():
    source = VoxelGeometry.from_ras_affine(SHAPE, np.eye(4))
    distant, overlapping = (
        VoxelGeometry.from_ras_affine(SHAPE, nib.affines.from_matvec(np.eye(3), [shift, 0, 0]))
        for shift in (30, 2)
    )
    assert find_alignment(source, TARGET).is_identity
    assert find_alignment(source, distant).is_identity
    with pytest.raises(InvalidInputError, match="identity affine"):
        find_alignment(source, overlapping)


def test_reoriented_labels_of_a_tiff_align_with_it():
    target = VoxelGeometry.from_spacing(SHAPE, (2, 0.5, 0.5))
    volume = nib.as_closest_canonical(nib.Nifti1Image(DATA.T, target.to_ras_affine()))
    alignment = find_alignment(get_geometry(volume), target)
    assert alignment.flips == (False, True, True)
    np.testing.assert_array_equal(alignment.apply(np.asarray(volume.dataobj).T), DATA)


def test_world_coordinates_are_lps_in_array_order():
    indices = np.array([[1, 2, 3], [0, 4, 5]])
    expected = (nib.affines.apply_affine(OBLIQUE_AFFINE, indices[:, ::-1]) * [-1, -1, 1])[:, ::-1]
    np.testing.assert_allclose(TARGET.index_to_world(indices), expected)
    np.testing.assert_allclose(TARGET.world_to_index(expected), indices, atol=1e-12)
    np.testing.assert_allclose(TARGET.to_ras_affine(), OBLIQUE_AFFINE)
