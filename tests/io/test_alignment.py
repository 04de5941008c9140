"""Seeds, masks and priors that are flipped, permuted or cropped against their image."""

from itertools import permutations, product

import nibabel as nib
import nrrd
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from napari_graphseg.io import read_image, read_mask, read_seeds
from napari_graphseg.io.annotations.priors import read_prior

LABELS = np.random.default_rng(0).integers(0, 4, (9, 8, 5), dtype=np.uint8)
"""In NIfTI's order: X, Y, Z."""
ITK_DEFAULT = np.diag([-0.8, -0.8, 2, 1])
SHIFTED = nib.affines.from_matvec(np.eye(3), [10, 20, 30])


def save_image(directory, affine):
    volume = nib.Nifti1Image(LABELS, affine)
    nib.save(volume, directory / "image.nii")
    return volume, read_image(directory / "image.nii")


@pytest.mark.parametrize("affine", [ITK_DEFAULT, SHIFTED, np.eye(4)])
def test_every_reorientation_is_aligned(tmp_path, affine):
    volume, like = save_image(tmp_path, affine)
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        nib.save(volume.as_reoriented(np.c_[order, signs]), tmp_path / "a.nii")
        np.testing.assert_array_equal(read_seeds(tmp_path / "a.nii", like).data, LABELS.T)


def test_cropped_and_flipped_seeds_masks_and_priors(tmp_path):
    volume, like = save_image(tmp_path, ITK_DEFAULT)
    crop = np.s_[2:7, 1:4, 3:4]
    expected = np.zeros_like(LABELS)
    expected[crop] = LABELS[crop]
    cropped = nib.as_closest_canonical(volume.slicer[crop])
    nib.save(cropped, tmp_path / "a.nii")
    np.testing.assert_array_equal(read_seeds(tmp_path / "a.nii", like).data, expected.T)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.nii", like), expected.T > 0)
    np.testing.assert_array_equal(read_prior(tmp_path / "a.nii", like), expected.T)
    maps = np.stack([cropped.get_fdata() == label for label in (1, 2)], axis=-1)
    nib.save(nib.Nifti1Image(maps.astype(np.float32), cropped.affine), tmp_path / "maps.nii")
    np.testing.assert_array_equal(
        read_prior(tmp_path / "maps.nii", like), [expected.T == 1, expected.T == 2]
    )


def test_seeds_of_the_uncropped_image(tmp_path):
    volume, _ = save_image(tmp_path, SHIFTED)
    nib.save(volume.slicer[2:7, 1:4, 1:], tmp_path / "crop.nii")
    seeds = read_seeds(tmp_path / "image.nii", read_image(tmp_path / "crop.nii"))
    np.testing.assert_array_equal(seeds.data, LABELS[2:7, 1:4, 1:].T)


@pytest.mark.parametrize(
    ("affine", "cause"),
    [
        (SHIFTED * [-1, 1, 1, 1], "non-zero voxels outside"),
        (SHIFTED * [2, 1, 1, 1], "voxel size"),
        (nib.affines.from_matvec(np.eye(3), [10.5, 20, 30]), "not a voxel center"),
        (nib.affines.from_matvec(nib.eulerangles.euler2mat(0.3), [10, 20, 30]), "rotated"),
    ],
)
def test_another_grid_is_refused_with_the_cause(tmp_path, affine, cause):
    _, like = save_image(tmp_path, SHIFTED)
    nib.save(nib.Nifti1Image(LABELS, affine), tmp_path / "a.nii")
    with pytest.raises(ValueError, match=rf"a\.nii.*{cause}"):
        read_seeds(tmp_path / "a.nii", like)


@pytest.mark.parametrize("affine", [SHIFTED, ITK_DEFAULT])
def test_seeds_with_an_identity_affine_match_by_index(tmp_path, affine):
    _, like = save_image(tmp_path, affine)
    nib.save(nib.Nifti1Image(LABELS, np.eye(4)), tmp_path / "a.nii")
    np.testing.assert_array_equal(read_seeds(tmp_path / "a.nii", like).data, LABELS.T)


def test_float_seeds_saved_with_an_integer_header(tmp_path):
    _, like = save_image(tmp_path, SHIFTED)
    nib.save(nib.Nifti1Image(LABELS.astype(float), SHIFTED, dtype=np.int16), tmp_path / "a.nii")
    np.testing.assert_array_equal(read_seeds(tmp_path / "a.nii", like).data, LABELS.T)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.nii", like), LABELS.T > 0)


def test_a_cropped_slicer_segmentation_with_overlapping_layers(tmp_path):
    _, like = save_image(tmp_path, ITK_DEFAULT)
    layers = np.zeros((2, 4, 3, 2), np.uint8)
    layers[0, :2] = 1
    layers[1, 1:] = 1
    header = {
        "space": "left-posterior-superior",
        "space directions": np.array([[np.nan] * 3, [0.8, 0, 0], [0, 0.8, 0], [0, 0, 2]]),
        "space origin": [1.6, 0.8, 6],
        "kinds": ["list", "domain", "domain", "domain"],
    }
    for index in range(2):
        header |= {f"Segment{index}_Layer": str(index), f"Segment{index}_LabelValue": "1"}
    path = tmp_path / "a.seg.nrrd"
    nrrd.write(str(path), layers, header)
    expected = np.zeros((5, 8, 9), np.uint8)
    expected[3:5, 1:4, 2:6] = 1, 0, 2, 2
    np.testing.assert_array_equal(read_seeds(path, like).data, expected)
    expected[3:5, 1:4, 3] = 2
    np.testing.assert_array_equal(read_prior(path, like), expected)
    np.testing.assert_array_equal(read_mask(path, like), expected > 0)


@pytest.mark.parametrize("tag", range(2, 9))
def test_seeds_drawn_on_the_stored_pixels_of_a_photo(tmp_path, tag):
    stored = np.zeros((20, 30), np.uint8)
    stored[3, 5] = 1
    stored[8, 12] = 2
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    Image.fromarray(stored).save(tmp_path / "photo.png", exif=exif)
    with Image.open(tmp_path / "photo.png") as photo:
        upright = np.array(ImageOps.exif_transpose(photo))
    like = read_image(tmp_path / "photo.png")
    tifffile.imwrite(tmp_path / "stored.tif", stored)
    tifffile.imwrite(tmp_path / "upright.tif", upright)
    (tmp_path / "a.csv").write_text("axis-0,axis-1,label\n3,5,1\n8,12,2")

    for name in ("stored.tif", "a.csv"):
        seeds = read_seeds(tmp_path / name, like, drawn_on="stored")
        np.testing.assert_array_equal(seeds.data, upright)
    seeds = read_seeds(tmp_path / "upright.tif", like, drawn_on="upright")
    np.testing.assert_array_equal(seeds.data, upright)
    with pytest.raises(ValueError, match="EXIF.*drawn_on"):
        read_seeds(tmp_path / "a.csv", like)
    for name in ("stored.tif", "upright.tif"):
        if stored.shape == upright.shape:
            with pytest.raises(ValueError, match="EXIF.*drawn_on"):
                read_seeds(tmp_path / name, like)
        else:
            np.testing.assert_array_equal(read_seeds(tmp_path / name, like).data, upright)
