"""Labels overlay their source in SimpleITK, and keep its geometry in every format."""

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from scipy.spatial.transform import Rotation

from napari_graphseg.geometry import find_alignment
from napari_graphseg.io import read_image, write_labels

DATA = np.random.default_rng(0).integers(0, 9, (6, 7, 8), dtype=np.uint8)
DIRECTIONS = Rotation.from_rotvec([0.1, 0.4, 0.2]).as_matrix() * [-0.5, 0.8, 3]
AFFINE = nib.affines.from_matvec(DIRECTIONS, [5, -6, 7])
SHIFTED_AFFINE = nib.affines.from_matvec(DIRECTIONS, [15, 4, 7])
UPRIGHT_AFFINE = nib.affines.from_matvec(np.diag([0.5, 0.8, 3]), [5, -6, 7])


def create_nifti_writer(data=DATA, codes=(1, 1), qform=AFFINE, sform=AFFINE, unit=None):
    def write_nifti(path):
        volume = nib.Nifti1Image(data.T, None)
        volume.header.set_sform(sform, codes[1])
        volume.header.set_qform(qform, codes[0])
        volume.header.set_xyzt_units(unit)
        nib.save(volume, path)

    return write_nifti


def create_nrrd_writer(header):
    return lambda path: nrrd.write(str(path), DATA.T, dict(header))


def create_itk_writer(data):
    def write_with_itk(path):
        image = sitk.GetImageFromArray(data, isVector=False)
        image.SetSpacing((0.5, 0.8, 3, 2)[: data.ndim])
        image.SetOrigin((5, -6, 7, 0)[: data.ndim])
        sitk.WriteImage(image, path)

    return write_with_itk


SPACE_FIELDS = {"space directions": DIRECTIONS.T, "space origin": [5.0, -6, 7]}
SOURCES = {
    "oblique.nii": create_nifti_writer(),
    "no-transform.nii": create_nifti_writer(codes=(0, 0)),
    "qform.nii": create_nifti_writer(codes=(1, 0), sform=SHIFTED_AFFINE),
    "sform.nii": create_nifti_writer(codes=(0, 2), sform=SHIFTED_AFFINE),
    "scanner-sform.nii": create_nifti_writer(codes=(1, 1), sform=SHIFTED_AFFINE),
    "aligned-sform.nii": create_nifti_writer(codes=(1, 2), sform=SHIFTED_AFFINE),
    "micron.nii": create_nifti_writer(unit="micron"),
    "2d.nii": create_nifti_writer(DATA[0], qform=UPRIGHT_AFFINE, sform=UPRIGHT_AFFINE),
    "slice.nii": create_nifti_writer(DATA[:1]),
    "4d.nii": create_nifti_writer(np.stack([DATA] * 2)),
    "slice-series.nii": create_nifti_writer(DATA[:, None]),
    "analyze.img": lambda path: nib.save(nib.AnalyzeImage(DATA.T, UPRIGHT_AFFINE), path),
    "lps.nrrd": create_nrrd_writer({"space": "left-posterior-superior", **SPACE_FIELDS}),
    "ras.nrrd": create_nrrd_writer({"space": "RAS", **SPACE_FIELDS}),
    "scanner.nrrd": create_nrrd_writer({"space": "scanner-xyz", **SPACE_FIELDS}),
    "unnamed-space.nrrd": create_nrrd_writer({"space dimension": 3, **SPACE_FIELDS}),
    "spacings.nrrd": create_nrrd_writer({"spacings": [0.5, 2, 3], "axis mins": [5, 6, 7]}),
    "negative.nrrd": create_nrrd_writer({"spacings": [-0.5, 2, 3], "axis mins": [5, 6, 7]}),
    "itk-2d.nrrd": create_itk_writer(DATA[0]),
    "itk-slice.nrrd": create_itk_writer(DATA[:1]),
    "itk-4d.nrrd": create_itk_writer(np.stack([DATA] * 2)),
    "plain.tif": lambda path: tifffile.imwrite(path, DATA),
}


def write_source_as_labels(directory, source_name, suffix):
    SOURCES[source_name](directory / source_name)
    image = read_image(directory / source_name)
    write_labels(directory / f"labels{suffix}", image.data, image)
    return image, directory / f"labels{suffix}"


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize("source_name", SOURCES)
def test_labels_overlay_their_source_in_simpleitk(tmp_path, source_name, suffix):
    _, labels_path = write_source_as_labels(tmp_path, source_name, suffix)
    expected = sitk.ReadImage(tmp_path / source_name)
    actual = sitk.ReadImage(labels_path)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(actual), sitk.GetArrayFromImage(expected))
    np.testing.assert_allclose(actual.GetSpacing(), expected.GetSpacing(), rtol=1e-5)
    np.testing.assert_allclose(actual.GetOrigin(), expected.GetOrigin(), atol=1e-5)
    np.testing.assert_allclose(actual.GetDirection(), expected.GetDirection(), atol=1e-5)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr", ".nii", ".nrrd"])
@pytest.mark.parametrize(
    "source_name", ["oblique.nii", "2d.nii", "slice.nii", "4d.nii", "ras.nrrd", "spacings.nrrd"]
)
def test_labels_reopen_as_labels_with_the_source_geometry(tmp_path, source_name, suffix):
    image, labels_path = write_source_as_labels(tmp_path, source_name, suffix)
    labels = read_image(labels_path)
    assert labels.is_labels
    assert not image.is_labels
    assert labels.axes == image.axes
    assert labels.geometry.unit is None
    corners = [np.zeros(image.geometry.ndim), image.geometry.shape]
    np.testing.assert_allclose(
        labels.geometry.index_to_world(corners), image.geometry.index_to_world(corners), atol=1e-4
    )


def test_a_file_with_either_nifti_transform_is_on_the_same_grid(tmp_path):
    SOURCES["aligned-sform.nii"](tmp_path / "image.nii")
    target = read_image(tmp_path / "image.nii").geometry
    for affine in (AFFINE, SHIFTED_AFFINE):
        nib.save(nib.Nifti1Image(DATA.T, affine), tmp_path / "seeds.nii")
        assert find_alignment(read_image(tmp_path / "seeds.nii").geometry, target).is_identity


@pytest.mark.parametrize("name", ["seeds.nii", "seeds.nii.gz"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_integers_that_nibabel_quantized_are_restored(tmp_path, name, dtype):
    nib.save(nib.Nifti1Image(DATA.T.astype(float), AFFINE, dtype=dtype), tmp_path / name)
    assert nib.load(tmp_path / name).dataobj.slope != 1
    np.testing.assert_array_equal(read_image(tmp_path / name, lazy=True).data, DATA)
