"""Saving, reopening, replaying and recovering."""

import csv

import npe2
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from numpy.testing import assert_allclose, assert_array_equal

from napari_graphseg.plugin.segment import autosave_controller
from napari_graphseg.plugin.segment.widget import SegmentWidget
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.saving import load_work

METHOD = "random-walker"  # faster than the default, which is not under test


@pytest.fixture
def open_second_viewer(qtbot):
    """Return a function that opens the widget in another viewer."""

    def open_viewer():
        widget = SegmentWidget(viewer_model := ViewerModel())
        qtbot.addWidget(widget.native)
        return viewer_model, widget

    return open_viewer


def test_work_reopens_and_replays_to_the_viewers_labels(
    tmp_path, viewer_model, live_widget, three_disks, wait_until_idle, open_second_viewer
):
    live_widget.inputs.method.value = "random-walker"
    noise = np.random.default_rng(0).normal(0, 40, (2, *three_disks.image.shape))
    transforms = {"scale": (0.5, 0.25), "translate": (7, 9), "rotate": 30, "units": "um"}
    viewer_model.add_image(three_disks.image + noise, channel_axis=0, name=["a", "b"])
    for layer in viewer_model.layers:
        for name, value in transforms.items():
            setattr(layer, name, value)
    seeds = viewer_model.add_labels(three_disks.seeds * (three_disks.seeds < 3), **transforms)
    live_widget.inputs.roi.select_layer(
        viewer_model.add_shapes(
            [[(0, 0), (44, 3), (40, 95), (0, 95)]], shape_type="polygon", **transforms
        )
    )
    live_widget.inputs.mask.select_layer(
        viewer_model.add_labels(np.tri(48, 96, 85, dtype=np.uint8), **transforms)
    )
    live_widget.inputs.forms["random-walker"].controls["beta"].value = "3"
    wait_until_idle(live_widget)
    next(iter(live_widget.inputs.axes.channels.values())).value = True
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    seeds.paint((24, 48), 3)
    wait_until_idle(live_widget)
    live_widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(live_widget)
    name = live_widget.inputs.image.layer.name
    preview = viewer_model.layers[f"{name} labels"]
    assert set(np.unique(preview.data)) == {0, 1, 3}
    assert_array_equal(replay(load_work(tmp_path / "a.graphseg").work).preview, preview.data)

    other, widget = open_second_viewer()
    widget.open_file(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    for title in (f"{name} labels", f"{name} committed", "a", "b"):
        assert_array_equal(other.layers[title].data, viewer_model.layers[title].data)
        assert_allclose(other.layers[title].data_to_world((5, 9)), preview.data_to_world((5, 9)))


def test_project_references_the_file_and_reuses_the_open_image(
    tmp_path, viewer_model, live_widget, disk, wait_until_idle
):
    tifffile.imwrite(tmp_path / "disk.tif", disk.image)
    npe2.PluginManager.instance().discover()
    viewer_model.open(tmp_path / "disk.tif", plugin="napari")
    viewer_model.add_labels(disk.seeds)
    live_widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(live_widget)
    assert load_work(tmp_path / "a.graphseg").files[1].samefile(tmp_path / "disk.tif")
    live_widget.open_file(tmp_path / "a.graphseg")
    wait_until_idle(live_widget)
    assert [type(layer).__name__ for layer in viewer_model.layers].count("Image") == 1
    assert live_widget.inputs.seeds.layer.name == "disk seeds"


@pytest.mark.parametrize("is_committed", [True, False])
def test_table_lists_the_objects(
    tmp_path, viewer_model, live_widget, three_disks, wait_until_idle, is_committed
):
    viewer_model.add_image(three_disks.image, scale=(2, 500), units=("um", "nm"))
    viewer_model.add_labels(three_disks.seeds, scale=(2, 500), units=("um", "nm"))
    if is_committed:
        live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    live_widget.files.export_measurements(tmp_path / "a.csv")
    wait_until_idle(live_widget)
    with open(tmp_path / "a.csv", encoding="utf-8-sig") as file:
        rows = [(row["label"], float(row["area (nm²)"])) for row in csv.DictReader(file)]
    assert rows == [(label, 305e6) for label in "234"]


def test_file_that_cannot_be_written_is_reported(
    tmp_path, live_widget, disk_layers, wait_until_idle
):
    (tmp_path / "file").touch()
    wait_until_idle(live_widget)
    live_widget.files.save_project(tmp_path / "file" / "a.graphseg")
    wait_until_idle(live_widget)
    assert live_widget.status.is_error
    assert "Cannot write" in live_widget.status.value


def test_orphaned_autosave_can_be_restored(
    qtbot,
    monkeypatch,
    viewer_model,
    open_widget,
    disk_layers,
    autosave_directory,
    wait_until_idle,
    open_second_viewer,
):
    monkeypatch.setattr(autosave_controller, "AUTOSAVE_MILLISECONDS", 20)
    widget = open_widget(live=True, method="random-walker")
    widget.commits.commit_objects()
    wait_until_idle(widget)
    widget.inputs.forms["random-walker"].controls["beta"].value = "oops"
    disk_layers[1].paint((44, 60), 3)
    wait_until_idle(widget)
    widget.files.autosave.flush_writes()
    (file,) = autosave_directory.glob("*/*.graphseg")
    assert open_second_viewer()[1].files.autosave_list.panel.native.isHidden()

    widget.set_open(False)
    file.parent.rename(autosave_directory / "1-1")
    other, widget = open_second_viewer()
    assert widget.files.autosave_list.entries.current_choice[0].endswith(": disk")
    widget.files.autosave_list.restore_button.native.click()
    wait_until_idle(widget)
    assert_array_equal(other.layers["disk seeds"].data, disk_layers[1].data)
    assert_array_equal(
        other.layers["disk committed"].data, viewer_model.layers["disk committed"].data
    )
    qtbot.waitUntil(lambda: not list(autosave_directory.glob("1-1/*")))
    assert len(list(autosave_directory.glob("*/*.graphseg"))) == 1


def test_autosave_survives_deletion_of_the_committed_layer(
    viewer_model, live_widget, disk_layers, autosave_directory, wait_until_idle
):
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    viewer_model.layers.remove("disk committed")
    wait_until_idle(live_widget)
    live_widget.files.autosave.flush_writes()
    works = [load_work(path).work for path in autosave_directory.glob("*/*.graphseg")]
    assert any(work.committed is not None and work.committed[24, 32] == 2 for work in works)


def test_saving_deletes_the_autosave(
    tmp_path, live_widget, disk_layers, autosave_directory, wait_until_idle
):
    wait_until_idle(live_widget)
    live_widget.files.autosave.flush_writes()
    assert list(autosave_directory.glob("*/*.graphseg"))
    live_widget.files.save_project(tmp_path / "a.graphseg")
    live_widget.files.autosave.flush_writes()
    assert not list(autosave_directory.glob("*/*.graphseg"))


def test_old_autosaves_are_listed_and_discarded_together(autosave_directory, open_widget):
    (directory := autosave_directory / "1-1").mkdir(parents=True)
    for name in "abc":
        (directory / f"{name}.graphseg").touch()
    autosave_list = open_widget().files.autosave_list
    assert autosave_list.heading.value == "3 unsaved projects:"
    remaining, *selected = autosave_list.entries.choices
    autosave_list.entries.value = selected
    autosave_list.discard_button.native.click()
    assert list(directory.iterdir()) == [remaining] == autosave_list.entries.value
