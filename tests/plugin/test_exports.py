"""Label files and tables are complete, have the image's geometry, and replace no input."""

import csv

import nibabel as nib
import npe2
import nrrd
import numpy as np
import pytest
import tifffile
from napari.layers import Labels
from numpy.testing import assert_allclose, assert_array_equal

from napari_graphseg.cli import main
from napari_graphseg.io import read_image
from napari_graphseg.plugin.contributions.labels_writer import write_labels_layer
from napari_graphseg.plugin.layers.layer_grid import get_transform_kwargs

METHOD = "random-walker"  # faster than the default, which is not under test
SUFFIXES = [".ome.tif", ".tif", ".ome.zarr", ".nii.gz", ".nrrd"]
OBLIQUE_AFFINE = np.array([[0, 0.6, 2.4, 10], [-0.5, 0, 0, -20], [0, -0.8, 1.8, 30], [0, 0, 0, 1]])


@pytest.fixture(autouse=True)
def _discover_plugins(_manifest):
    npe2.PluginManager.instance().discover()


def read_rows(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def open_with_seeds(viewer_model, path, seeds):
    (image,) = viewer_model.open(path, plugin="napari-graphseg")
    viewer_model.add_labels(seeds, **get_transform_kwargs(image))


@pytest.fixture
def movie(viewer_model, three_disks):
    """Add three frames with seeds, and return their objects on a background of 0."""
    image, truth, seeds = (
        np.stack([array] * 3) for array in (three_disks.image, three_disks.truth, three_disks.seeds)
    )
    viewer_model.add_image(image, name="movie", axis_labels=("t", "y", "x"))
    viewer_model.add_labels(seeds)
    return truth * (truth > 1)


@pytest.mark.parametrize("commit_first", [False, True])
def test_exports_cover_unviewed_frames(tmp_path, live_widget, movie, wait_until_idle, commit_first):
    wait_until_idle(live_widget)
    if commit_first:
        live_widget.commits.commit_objects()
        wait_until_idle(live_widget)
    live_widget.files.export_measurements(tmp_path / "a.csv")
    live_widget.files.export_labels(tmp_path / "a.tif")
    live_widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(live_widget)
    labels = tifffile.imread(tmp_path / "a.tif")
    assert_array_equal(labels > 0, movie > 0)
    rows = [(int(row["frame"]), int(row["label"])) for row in read_rows(tmp_path / "a.csv")]
    assert len(rows) == 9
    assert rows == [(frame, label) for frame in range(3) for label in np.unique(labels[frame])[1:]]
    assert main(["run", str(tmp_path / "a.graphseg"), "-o", str(tmp_path / "run.tif")]) == 0
    assert_array_equal(tifffile.imread(tmp_path / "run.tif"), labels)


def test_writer_completes_the_preview(tmp_path, viewer_model, live_widget, movie, wait_until_idle):
    wait_until_idle(live_widget)
    data, attributes, _ = viewer_model.layers["movie labels"].as_layer_data_tuple()
    write_labels_layer(str(tmp_path / "a.ome.tif"), data, attributes)
    assert_array_equal(tifffile.imread(tmp_path / "a.ome.tif"), movie)


def test_classes_keep_every_id(tmp_path, viewer_model, live_widget, three_disks, wait_until_idle):
    viewer_model.add_image(three_disks.image)
    viewer_model.add_labels(three_disks.seeds)
    live_widget.inputs.background.value = 0
    live_widget.files.export_measurements(tmp_path / "a.csv")
    live_widget.files.export_labels(tmp_path / "a.tif")
    wait_until_idle(live_widget)
    assert [row["label"] for row in read_rows(tmp_path / "a.csv")] == ["1", "2", "3", "4"]
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), three_disks.truth)


def test_every_format_has_the_voxel_size(
    tmp_path, viewer_model, live_widget, disk, wait_until_idle
):
    image, seeds, truth = (np.stack([array] * 3) for array in (disk.image, disk.seeds, disk.truth))
    metadata = {"axes": "ZYX", "spacing": 0.75, "unit": "um"}
    tifffile.imwrite(tmp_path / "in.tif", image, imagej=True, resolution=(4, 4), metadata=metadata)
    open_with_seeds(viewer_model, tmp_path / "in.tif", seeds)
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    viewer_model.layers.selection.active = live_widget.inputs.committed.layer
    for suffix in SUFFIXES:
        live_widget.files.export_labels(tmp_path / f"button{suffix}")
        wait_until_idle(live_widget)
        viewer_model.layers.save(
            str(tmp_path / f"menu{suffix}"), selected=True, plugin="napari-graphseg"
        )
        for name in ("button", "menu"):
            labels = read_image(tmp_path / f"{name}{suffix}").in_one_unit("micrometer")
            assert labels.spacing == pytest.approx({"Z": 0.75, "Y": 0.25, "X": 0.25})
            assert_array_equal(labels.data, 2 * (truth == 2))
            assert labels.is_labels
    assert isinstance(viewer_model.open(tmp_path / "menu.tif", plugin="napari-graphseg")[0], Labels)


@pytest.mark.parametrize("delete_image", [False, True])
def test_oblique_affine_survives_the_project(
    tmp_path, viewer_model, live_widget, disk, wait_until_idle, delete_image
):
    image, seeds, _ = (np.stack([array] * 3) for array in (disk.image, disk.seeds, disk.truth))
    nib.save(nib.Nifti1Image(image.T, OBLIQUE_AFFINE), tmp_path / "in.nii.gz")
    open_with_seeds(viewer_model, tmp_path / "in.nii.gz", seeds)
    if delete_image:
        (tmp_path / "in.nii.gz").unlink()
    live_widget.files.export_labels(tmp_path / "direct.nrrd")
    live_widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(live_widget)
    viewer_model.layers.clear()
    live_widget.open_file(tmp_path / "a.graphseg")
    wait_until_idle(live_widget)
    live_widget.files.export_labels(tmp_path / "reopened.nii")
    wait_until_idle(live_widget)
    assert main(["run", str(tmp_path / "a.graphseg"), "-o", str(tmp_path / "run.nii")]) == 0
    for name in ("reopened.nii", "run.nii"):
        assert_allclose(nib.load(tmp_path / name).affine, OBLIQUE_AFFINE, atol=1e-5)
    header = nrrd.read_header(str(tmp_path / "direct.nrrd"))
    to_ras = [-1, -1, 1] if header["space"].startswith("left") else 1
    assert_allclose(header["space origin"] * to_ras, OBLIQUE_AFFINE[:3, 3], atol=1e-5)
    assert_allclose(header["space directions"] * to_ras, OBLIQUE_AFFINE[:3, :3].T, atol=1e-5)


@pytest.mark.parametrize("action", ["save_project", "export_measurements", "export_labels"])
@pytest.mark.parametrize("name", ["image.tif", "seeds.tif"])
def test_no_save_replaces_an_input(
    tmp_path, viewer_model, widget, disk, wait_until_idle, action, name
):
    tifffile.imwrite(tmp_path / "image.tif", disk.image)
    tifffile.imwrite(tmp_path / "seeds.tif", disk.seeds)
    viewer_model.open(tmp_path / "image.tif", plugin="napari-graphseg")
    viewer_model.open(tmp_path / "seeds.tif", plugin="napari", layer_type="labels")
    expected = (tmp_path / name).read_bytes()
    wait_until_idle(widget)
    getattr(widget.files, action)(tmp_path / name, overwrite=True)
    wait_until_idle(widget)
    assert "would change the input" in widget.status.value
    assert (tmp_path / name).read_bytes() == expected
