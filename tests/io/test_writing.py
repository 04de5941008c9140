import dask.array as da
import nibabel as nib
import nrrd
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from scipy.spatial.transform import Rotation

from napari_graphseg.io import ImageFile, array_layout, read_image, write_image, write_labels
from napari_graphseg.io.formats import tiff_writing

VOLUME_SUFFIXES = [".tif", ".ome.tif", ".ome.zarr", ".nii", ".nii.gz", ".nrrd"]
SIZES = {"T": 2, "C": 2, "Z": 3, "Y": 8, "X": 4, "S": 3}
STEPS = {"T": 5.0, "Z": 2.0, "Y": 0.5, "X": 0.25}


def make_image(axes, unit="micrometer"):
    shape = [SIZES[axis] for axis in axes]
    steps = {axis: STEPS[axis] for axis in axes if axis in STEPS}
    units = {axis: "second" if axis == "T" else unit for axis in steps}
    return ImageFile(np.arange(np.prod(shape), dtype=np.uint16).reshape(shape), axes, steps, units)


def read_with_reference_library(path):
    if ".nii" in path.name:
        return np.asarray(nib.load(path).dataobj).T.squeeze()
    if path.suffix == ".nrrd":
        return nrrd.read(str(path), index_order="C")[0]
    if path.suffix == ".zarr":
        return zarr.open_group(path, mode="r")["0"][:]
    return tifffile.imread(path) if path.suffix == ".tif" else np.array(Image.open(path))


@pytest.mark.parametrize("suffix", VOLUME_SUFFIXES)
@pytest.mark.parametrize("axes", ["YXS", "ZCYX", "TYX", "ZTYX"])
@pytest.mark.parametrize("unit", ["micrometer", None])
def test_labels_inherit_axes_spacing_and_unit(tmp_path, suffix, axes, unit):
    like = make_image(axes, unit)
    path = tmp_path / f"a{suffix}"
    labels = make_image(like.label_axes).data + 60000
    write_labels(path, labels, like)
    np.testing.assert_array_equal(read_with_reference_library(path), labels, strict=True)
    reopened = read_image(path)
    assert (reopened.axes, reopened.spacing, reopened.units) == (
        like.label_axes,
        like.spacing,
        like.units,
    )


@pytest.mark.parametrize("suffix", VOLUME_SUFFIXES)
@pytest.mark.parametrize("axes", ["YXS", "ZYXS", "ZCYX"])
def test_images_keep_their_channels(tmp_path, suffix, axes):
    write_image(tmp_path / f"a{suffix}", make_image(axes))
    reopened = read_image(tmp_path / f"a{suffix}")
    actual = array_layout.reorder_axes(
        reopened.data, reopened.axes.replace("S", "C"), axes.replace("S", "C")
    )
    np.testing.assert_array_equal(actual, make_image(axes).data)


@pytest.mark.parametrize("suffix", VOLUME_SUFFIXES)
def test_origin_is_preserved(tmp_path, suffix):
    like = make_image("ZYX")
    like.origin.update(Z=-4.0, Y=10.0, X=20.0)
    write_labels(tmp_path / f"a{suffix}", like.data, like)
    geometry = read_image(tmp_path / f"a{suffix}").geometry
    np.testing.assert_allclose(geometry.matrix, like.geometry.matrix)


@pytest.mark.parametrize("shape", [(4, 8, 3), (4, 8, 1)])
def test_oblique_affine_is_preserved_in_nifti_and_nrrd(tmp_path, shape):
    affine = np.eye(4)
    affine[:3] = np.c_[Rotation.from_rotvec([0.1, 0.4, 0.2]).as_matrix() * [-1, 2, 3], [5, 6, 7]]
    volume = nib.Nifti1Image(np.ones(shape, np.float32), None)
    volume.header.set_sform(affine, "scanner")
    volume.header.set_qform(affine + np.eye(4, k=3), "aligned")
    nib.save(volume, tmp_path / "a.nii")
    like = read_image(tmp_path / "a.nii")
    labels = np.ones(like.label_shape, np.uint8)

    write_labels(tmp_path / "b.nii.gz", labels, like)
    source_header, label_header = (
        nib.load(tmp_path / name).header for name in ("a.nii", "b.nii.gz")
    )
    assert label_header.get_data_shape() == shape
    np.testing.assert_equal(label_header.get_sform(coded=True), source_header.get_sform(coded=True))
    np.testing.assert_equal(label_header.get_qform(coded=True), source_header.get_qform(coded=True))

    write_labels(tmp_path / "c.nrrd", labels, like)
    header = nrrd.read_header(str(tmp_path / "c.nrrd"))
    assert header["space"] == "left-posterior-superior"
    np.testing.assert_allclose(header["space origin"], [-5, -6, 7])
    np.testing.assert_allclose(header["space directions"][1], affine[:3, 1] * [-1, -1, 1], 1e-6)
    write_labels(tmp_path / "d.nii", labels, read_image(tmp_path / "c.nrrd"))
    compared_columns = [0, 1, 2, 3] if shape[2] > 1 else [0, 1, 3]
    np.testing.assert_allclose(
        nib.load(tmp_path / "d.nii").affine[:, compared_columns], affine[:, compared_columns], 1e-6
    )


def test_with_spacing_scales_affine_and_keeps_directions(tmp_path):
    nib.save(
        nib.Nifti1Image(np.ones((4, 8, 3), np.uint8), np.diag([-1.0, 1, 1, 1])), tmp_path / "a.nii"
    )
    like = read_image(tmp_path / "a.nii").with_spacing([5, 3, 2], "mm")
    write_labels(tmp_path / "b.nii", like.data, like)
    np.testing.assert_allclose(nib.load(tmp_path / "b.nii").affine, np.diag([-2, 3, 5, 1]))


@pytest.mark.parametrize("suffix", [*VOLUME_SUFFIXES, ".png"])
@pytest.mark.parametrize("dtype", [np.int64, np.float32, ">u2", np.int16])
def test_ids_are_preserved_for_any_dtype(tmp_path, suffix, dtype):
    labels = np.array([[0, 3], [7, 30000]], dtype)
    write_labels(tmp_path / f"a{suffix}", labels)
    actual = read_with_reference_library(tmp_path / f"a{suffix}")
    assert actual.dtype.kind in "iu"
    np.testing.assert_array_equal(actual, labels)


@pytest.mark.parametrize(
    ("name", "labels", "cause"),
    [
        ("a.png", [[1, 65536]], "65536 exceeds.*65535"),
        ("a.tif", [[1, 2**32]], "4294967296 exceeds"),
        ("a.png", [[[1]], [[2]]], "one plane"),
        ("a.jpg", [[1, 2]], "suffix must be"),
        ("a.nii", [[1, 2.5]], "expected integers"),
    ],
)
def test_unsupported_labels_are_refused(tmp_path, name, labels, cause):
    with pytest.raises(ValueError, match=cause):
        write_labels(tmp_path / name, labels)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", VOLUME_SUFFIXES)
@pytest.mark.parametrize(
    ("shape", "chunks"), [((130, 40, 40), (8, 40, 40)), ((2100, 1100), (64, 1100))]
)
def test_chunked_labels_are_never_loaded_whole(tmp_path, monkeypatch, suffix, shape, chunks):
    for module in (array_layout, tiff_writing):
        monkeypatch.setattr(module, "MAX_SLAB_BYTES", 2**16 if len(shape) == 3 else 2**19)
    labels = (np.indices(shape).sum(axis=0) % 251).astype(np.uint8)
    loaded_sizes = []
    load_array = da.Array.__array__

    def record_load(array, **options):
        loaded_sizes.append(array.size)
        return load_array(array, **options)

    monkeypatch.setattr(da.Array, "__array__", record_load)
    write_labels(tmp_path / f"a{suffix}", da.from_array(labels, chunks))
    assert 0 < max(loaded_sizes) < labels.size
    np.testing.assert_array_equal(read_with_reference_library(tmp_path / f"a{suffix}"), labels)
    if suffix == ".ome.zarr" and len(shape) == 2:
        np.testing.assert_array_equal(
            read_image(tmp_path / "a.ome.zarr").coarser_levels[1], labels[::4, ::4]
        )


def test_input_is_never_overwritten_through_any_link(tmp_path):
    for name in ("a.tif", "a.zarr"):
        write_image(tmp_path / name, make_image("YX"))
    (tmp_path / "soft.tif").symlink_to("a.tif")
    (tmp_path / "hard.tif").hardlink_to(tmp_path / "a.tif")
    like = read_image(tmp_path / "a.tif")
    for name in ("a.tif", "soft.tif", "hard.tif", "new/../a.tif", "a.zarr", "a.zarr/0/b.zarr"):
        with pytest.raises(ValueError, match="would change the input"):
            write_labels(tmp_path / name, like.data * 0, like, inputs=[tmp_path / "a.zarr"])
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, like.data)
