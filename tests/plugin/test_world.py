"""NIfTI scans in any orientation: display, painting, alignment of annotations, and export."""

from itertools import permutations

import nibabel as nib
import numpy as np
import pytest
from napari.components import ViewerModel
from napari.layers import Labels
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from napari_graphseg.io import ImageFile, write_labels
from napari_graphseg.plugin.contributions.image_reader import read_layers
from napari_graphseg.plugin.layers.file_metadata import arrange_labels, describe_layer
from napari_graphseg.plugin.layers.layer_grid import get_transform_kwargs, set_transforms

METHOD = "random-walker"  # faster than the default, which is not under test
pytestmark = pytest.mark.filterwarnings("error:Non-orthogonal slicing")

SHAPE = (24, 20, 10)


def create_affine(angles=(0, 0, 0), order=(0, 1, 2), signs=(-1, 1, 1), tilt=0.0):
    directions = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()[:, order] * signs
    directions[:, 2] += tilt * directions[:, 1]
    affine = np.eye(4)
    affine[:3, :3] = directions * (0.8, 1.0, 2.0)
    affine[:3, 3] = 30, -20, 10
    return affine


AFFINES = {
    "axial": create_affine(),
    "zero-origin": np.diag([-0.8, -1.0, 2.0, 1.0]),
    "oblique": create_affine(angles=(20, -10, 30)),
    "oblique-sagittal": create_affine(angles=(5, 12, -8), order=(1, 2, 0), signs=(-1, 1, -1)),
    "gantry-tilt": create_affine(tilt=0.3),
}


def create_scan(affine):
    """Return a scan, its strokes and the true mask of its off-center lesion."""
    x, y, z = np.indices(SHAPE)
    lesion = (x - 7) ** 2 + (y - 12) ** 2 + (2 * (z - 4)) ** 2 < 25
    strokes = np.zeros(SHAPE, np.uint8)
    strokes[6:9, 11:13, 4] = 2
    strokes[2:22, 3, 4] = 1
    scan = nib.Nifti1Image((100 + 80 * lesion).astype(np.int16), affine)
    return scan, nib.Nifti1Image(strokes, affine), lesion


def open_volume(viewer, volume, path, is_labels=False):
    if is_labels:
        volume.header.set_intent("label")
    nib.save(volume, path)
    ((data, keywords, kind),) = read_layers(str(path))
    return getattr(viewer, f"add_{kind}")(data, **keywords)


def reorient(volume, order=(2, 0, 1), flips=(-1, 1, -1)):
    return volume.as_reoriented(np.column_stack([order, flips]))


@pytest.mark.parametrize("name", AFFINES)
def test_slider_shows_stored_slices_and_brush_paints_them(name, tmp_path, monkeypatch):
    viewer = ViewerModel()
    monkeypatch.setattr("napari.current_viewer", lambda: viewer)
    values = np.arange(np.prod(SHAPE), dtype=np.int16).reshape(SHAPE)
    image = open_volume(viewer, nib.Nifti1Image(values, AFFINES[name]), tmp_path / "a.nii")
    seeds = viewer.add_labels(np.zeros(image.data.shape, np.uint8), **get_transform_kwargs(image))
    seeds.brush_size = 1
    assert viewer.dims.nsteps == SHAPE[::-1]
    displayed_indices = []
    for step in range(SHAPE[2]):
        viewer.dims.set_current_step(0, step)
        z = int(image._slice.image.raw[0, 0])
        assert_array_equal(image._slice.image.raw, values.T[z])
        position = (viewer.dims.point[0], *image.data_to_world((z, 5, 7))[1:])
        seeds.paint(seeds.world_to_data(position), z + 1)
        assert seeds.data[z, 5, 7] == z + 1
        displayed_indices.append(z)
    assert sorted(displayed_indices) == list(range(SHAPE[2]))


@pytest.mark.parametrize("has_metadata", [True, False])
@pytest.mark.parametrize("name", AFFINES)
def test_written_labels_have_source_affine(name, has_metadata, tmp_path):
    scan, strokes, _ = create_scan(AFFINES[name])
    layer = open_volume(ViewerModel(), scan, tmp_path / "a.nii")
    if not has_metadata:
        layer = Labels(np.zeros(layer.data.shape, np.uint8), **get_transform_kwargs(layer))
    labels = arrange_labels(np.asarray(strokes.dataobj).T, layer)
    write_labels(tmp_path / "b.nii", labels, describe_layer(layer))
    written = nib.load(tmp_path / "b.nii")
    assert_allclose(written.affine, AFFINES[name], atol=1e-4)
    assert_array_equal(written.dataobj, strokes.dataobj)


@pytest.mark.parametrize("name", AFFINES)
def test_flipped_cropped_labels_overlay_scan_without_widget(name, tmp_path):
    viewer = ViewerModel()
    scan, strokes, _ = create_scan(AFFINES[name])
    image = open_volume(viewer, scan, tmp_path / "a.nii")
    flipped = reorient(strokes.slicer[1:23, 2:15, 3:6], order=(0, 1, 2))
    seeds = open_volume(viewer, flipped, tmp_path / "b.nii", is_labels=True)
    actual = [image.world_to_data(seeds.data_to_world(i)) for i in np.argwhere(seeds.data == 2)]
    expected = np.argwhere(np.asarray(strokes.dataobj).T == 2)
    assert_allclose(np.unique(np.round(actual, 2), axis=0), expected, atol=0.01)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_reader_transposes_labels_to_open_scan(order, tmp_path, monkeypatch):
    viewer = ViewerModel()
    monkeypatch.setattr("napari.current_viewer", lambda: viewer)
    scan, strokes, _ = create_scan(AFFINES["oblique-sagittal"])
    image = open_volume(viewer, scan, tmp_path / "a.nii")
    seeds = open_volume(viewer, reorient(strokes, order), tmp_path / "b.nii", is_labels=True)
    for index in np.argwhere(seeds.data):
        z, y, x = np.round(image.world_to_data(seeds.data_to_world(index))).astype(int)
        assert strokes.dataobj[x, y, z] == seeds.data[tuple(index)]


@pytest.mark.parametrize("is_widget_first", [True, False])
@pytest.mark.parametrize("name", ["zero-origin", "oblique-sagittal"])
def test_permuted_cropped_seeds_segment_lesion(
    name, is_widget_first, viewer_model, open_widget, wait_until_idle, tmp_path
):
    scan, strokes, lesion = create_scan(AFFINES[name])
    widget = open_widget(live=True) if is_widget_first else None
    cropped = reorient(strokes.slicer[1:23, 2:15, 3:6])
    open_volume(viewer_model, cropped, tmp_path / "strokes.nii", is_labels=True)
    open_volume(viewer_model, scan, tmp_path / "scan.nii")
    wait_until_idle(widget or open_widget(live=True))
    assert_array_equal(viewer_model.layers["scan labels"].data == 2, lesion.T)


def test_mask_and_prior_larger_than_scan_are_cropped_without_loss(viewer_model, widget, tmp_path):
    scan, _, lesion = create_scan(AFFINES["oblique"])
    crop = np.s_[5:20, 2:18, 1:9]
    image = open_volume(viewer_model, scan.slicer[crop], tmp_path / "scan.nii")
    widget.label_selector.add_seeds_layer()
    mask_volume = reorient(nib.Nifti1Image(lesion.astype(np.uint8), scan.affine))
    prior_volume = reorient(nib.Nifti1Image(lesion.astype(np.float32), scan.affine))
    mask = open_volume(viewer_model, mask_volume, tmp_path / "mask.nii", is_labels=True)
    widget.inputs.mask.select_layer(mask)
    widget.inputs.method.value = "adaptive"
    widget.inputs.prior.select_layer(
        open_volume(viewer_model, prior_volume, tmp_path / "prior.nii")
    )
    snapshot = widget.inputs.get_snapshot()
    assert snapshot.image.name == image.name
    assert_array_equal(snapshot.work.mask.to_dense(), lesion[crop].T)
    assert_array_equal(snapshot.work.arrays["prior"], lesion[crop].T)
    assert mask.data.sum() == lesion.sum()


def test_seeds_with_other_rotation_are_refused(
    viewer_model, live_widget, wait_until_idle, tmp_path
):
    open_volume(viewer_model, create_scan(AFFINES["oblique"])[0], tmp_path / "scan.nii")
    open_volume(
        viewer_model, create_scan(AFFINES["axial"])[1], tmp_path / "seeds.nii", is_labels=True
    )
    wait_until_idle(live_widget)
    assert "its axes are rotated" in live_widget.status.value


def test_seeds_without_position_are_matched_by_index(
    viewer_model, live_widget, wait_until_idle, tmp_path
):
    scan, strokes, lesion = create_scan(AFFINES["oblique"])
    open_volume(viewer_model, scan, tmp_path / "scan.nii")
    viewer_model.add_labels(np.asarray(strokes.dataobj).T.copy())
    wait_until_idle(live_widget)
    assert_array_equal(viewer_model.layers["scan labels"].data == 2, lesion.T)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr", ".nrrd", ".placeholder.nii"])
def test_label_file_in_other_format_aligns_with_scan(suffix, viewer_model, widget, tmp_path):
    scan, strokes, _ = create_scan(AFFINES["oblique-sagittal"])
    image = open_volume(viewer_model, scan, tmp_path / "scan.nii")
    expected = np.asarray(strokes.dataobj).T
    like = describe_layer(image)
    if "placeholder" in suffix:
        like = ImageFile(expected, "ZYX", affine=np.eye(4))
    write_labels(tmp_path / f"seeds{suffix}", expected, like)
    ((data, keywords, _),) = read_layers(str(tmp_path / f"seeds{suffix}"))
    seeds = viewer_model.add_labels(data, **keywords)
    assert_array_equal(widget.inputs.get_snapshot().work.seeds, expected)
    assert_allclose(describe_layer(seeds).affine, scan.affine, atol=1e-4)


def test_2d_labels_retain_pose_of_oblique_plane(viewer_model, widget, tmp_path):
    scan = create_scan(AFFINES["oblique-sagittal"])[0].slicer[:, :, 4:5]
    open_volume(viewer_model, scan, tmp_path / "scan.nii")
    widget.label_selector.add_seeds_layer()
    seeds = viewer_model.layers["scan seeds"]
    write_labels(tmp_path / "b.nii", seeds.data, describe_layer(seeds))
    assert_allclose(nib.load(tmp_path / "b.nii").affine, scan.affine, atol=1e-4)


@pytest.mark.parametrize("has_position", [True, False])
def test_reopened_project_exports_source_affine(
    has_position, viewer_model, widget, wait_until_idle, tmp_path
):
    scan, strokes, _ = create_scan(AFFINES["oblique"])
    image = open_volume(viewer_model, scan, tmp_path / "scan.nii")
    image.metadata["graphseg_path"] = str(tmp_path / "scan.nii")
    if not has_position:  # version 1 projects store only the voxel size
        set_transforms(image, {"translate": np.zeros(3), "rotate": np.eye(3), "affine": np.eye(4)})
    viewer_model.add_labels(np.asarray(strokes.dataobj).T.copy(), **get_transform_kwargs(image))
    widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    viewer_model.layers.clear()
    widget.open_file(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    widget.files.export_labels(tmp_path / "b.nii")
    wait_until_idle(widget)
    assert_allclose(nib.load(tmp_path / "b.nii").affine, scan.affine, atol=1e-4)
