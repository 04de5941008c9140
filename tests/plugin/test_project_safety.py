"""Conflicting saves, missing images, proposed names and autosave failures."""

import shutil

import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers import Image
from numpy.testing import assert_array_equal

from napari_graphseg.plugin.contributions.image_reader import read_layers
from napari_graphseg.plugin.controls.axis_controls import store_settings
from napari_graphseg.plugin.segment import autosave_controller, file_dialogs
from napari_graphseg.plugin.segment.project_state import PATH_METADATA
from napari_graphseg.plugin.segment.widget import SegmentWidget
from napari_graphseg.workspace import autosave
from napari_graphseg.workspace.saving import load_work

METHOD = "random-walker"  # faster than the default, which is not under test


@pytest.fixture
def open_viewer(qtbot):
    def open_viewer_with_widget():
        viewer = ViewerModel()
        widget = SegmentWidget(viewer)
        widget.preview.live.value = False
        qtbot.addWidget(widget.native)
        return viewer, widget

    return open_viewer_with_widget


@pytest.fixture
def image_path(tmp_path, disk_layers):
    path = tmp_path / "disk.ome.tif"
    tifffile.imwrite(path, disk_layers[0].data)
    disk_layers[0].metadata[PATH_METADATA] = str(path)
    return path


@pytest.mark.parametrize("answer", [None, False, True])
def test_newer_save_needs_confirmation(
    tmp_path, monkeypatch, widget, disk_layers, wait_until_idle, open_viewer, answer
):
    path = tmp_path / "a.graphseg"
    widget.files.save_project(path)
    wait_until_idle(widget)
    _, other = open_viewer()
    other.open_file(path)
    wait_until_idle(other)
    disk_layers[1].paint((40, 60), 100)
    widget.files.save_project(path)
    wait_until_idle(widget)
    monkeypatch.setattr(file_dialogs, "ask_save_path", lambda *_: path)
    monkeypatch.setattr(file_dialogs, "confirm_overwrite", lambda _: answer)
    other.files.save_project(path if answer is None else None)
    wait_until_idle(other)
    assert (100 in load_work(path).work.seeds) == (not answer)
    assert ("has changed since" in other.status.value) == (not answer)


def test_image_overwritten_after_autosave_is_embedded(
    tmp_path, widget, disk_layers, image_path, wait_until_idle
):
    wait_until_idle(widget)
    widget.files.autosave.flush_writes()
    tifffile.imwrite(image_path, disk_layers[0].data / 2)
    widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    assert_array_equal(
        load_work(tmp_path / "a.graphseg").work.source.arrays[0], disk_layers[0].data
    )


def test_missing_image_opens_annotations(
    tmp_path, widget, disk_layers, image_path, wait_until_idle, open_viewer
):
    widget.commits.commit_objects()
    wait_until_idle(widget)
    widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    image_path.unlink()
    viewer, other = open_viewer()
    other.open_file(tmp_path / "a.graphseg")
    wait_until_idle(other)
    assert "no longer at" in other.files.missing_image_warning.value
    objects, strokes = viewer.layers
    assert_array_equal(objects.data, widget.inputs.committed.layer.data)
    assert_array_equal(strokes.data, disk_layers[1].data)


def test_proposed_names_follow_the_image(
    tmp_path, monkeypatch, viewer_model, widget, image_path, wait_until_idle
):
    proposals = []
    monkeypatch.setattr(file_dialogs, "ask_save_path", lambda _, path, __: proposals.append(path))
    widget.files.export_labels()
    widget.files.save_project(tmp_path / "day 1.graphseg")
    wait_until_idle(widget)
    widget.files.export_measurements()
    widget.inputs.image.select_layer(viewer_model.add_image(np.ones((48, 64)), name="dose 0.5"))
    widget.files.save_project()
    expected = ["disk-labels.ome.tif", "day 1-measurements.csv", "dose 0.5.graphseg"]
    assert [path.name for path in proposals] == expected


@pytest.mark.parametrize("segmented_count", [1, 2])
def test_autosave_restores_all_channels(
    tmp_path,
    viewer_model,
    widget,
    disk,
    autosave_directory,
    wait_until_idle,
    open_viewer,
    segmented_count,
):
    channels = np.stack([disk.image, disk.image / 2])
    tifffile.imwrite(tmp_path / "two.tif", channels, imagej=True, metadata={"axes": "CYX"})
    entries = read_layers(str(tmp_path / "two.tif"))
    images = [viewer_model.add_image(data, **keywords) for data, keywords, _ in entries]
    widget.inputs.image.select_layer(images[0])
    if segmented_count == 1:
        store_settings(images[0], channels=[], measured=[str(images[1].unique_id)])
    viewer_model.add_labels(disk.seeds)
    wait_until_idle(widget)
    widget.files.autosave.flush_writes()
    widget.set_open(False)
    next(autosave_directory.iterdir()).rename(autosave_directory / "1-1")
    viewer, other = open_viewer()
    other.files.autosave_list.restore_button.native.click()
    wait_until_idle(other)
    source = other.inputs.get_snapshot().work.source
    assert_array_equal(source.arrays, channels)
    assert len(source.segmented_arrays) == segmented_count
    colormaps = [layer.colormap.name for layer in viewer.layers if isinstance(layer, Image)]
    assert colormaps == [image.colormap.name for image in images]


@pytest.mark.parametrize(
    ("module", "name"), [(autosave_controller, "create_save_request"), (autosave, "save_work")]
)
def test_autosave_bug_is_reported(
    monkeypatch, caplog, widget, disk_layers, wait_until_idle, module, name
):
    def raise_error(*_, **__):
        raise ValueError("injected bug")

    warning = widget.files.autosave.warning
    with monkeypatch.context() as patch:
        patch.setattr(module, name, raise_error)
        disk_layers[1].paint((40, 60), 3)
        wait_until_idle(widget)
        widget.files.autosave.flush_writes()
    assert "injected bug" in warning.value
    assert not warning.native.isHidden()
    assert "Traceback" in caplog.text
    disk_layers[1].paint((40, 50), 3)
    wait_until_idle(widget)
    widget.files.autosave.flush_writes()
    assert warning.native.isHidden()


@pytest.mark.parametrize("name", ["referenced.graphseg", "embedded.graphseg"])
def test_version_1_project_opens_in_the_widget(
    tmp_path, pytestconfig, widget, wait_until_idle, name
):
    fixtures = pytestconfig.rootpath / "tests" / "workspace" / "data" / "version_1"
    path = shutil.copytree(fixtures, tmp_path / "projects") / name
    widget.open_file(path)
    wait_until_idle(widget)
    actual = widget.inputs.get_snapshot().work
    expected = load_work(path).work
    for attribute in (
        "seeds",
        "committed",
        "propagated_seeds",
        "mask",
        "prior",
        "slice_axis",
        "background",
    ):
        assert_array_equal(getattr(actual, attribute), getattr(expected, attribute))
    assert_array_equal(actual.source.segmented_arrays, expected.source.arrays)
    assert actual.source.spacing == expected.source.spacing
    assert (actual.method, actual.region) == (expected.method, expected.region)
    assert expected.options.items() <= actual.options.items()


def test_dialog_replaces_a_double_suffix(tmp_path, monkeypatch, qapp):
    def choose_nrrd(dialog):
        dialog.selectNameFilter("NRRD (*.nrrd)")
        dialog.filterSelected.emit("NRRD (*.nrrd)")
        return 1

    monkeypatch.setattr(file_dialogs.QFileDialog, "exec", choose_nrrd)
    path = file_dialogs.ask_save_path("", tmp_path / "a.1.nii.gz", file_dialogs.LABEL_FORMATS)
    assert path == tmp_path / "a.1.nrrd"
