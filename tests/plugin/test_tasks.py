"""The three tasks, from the first screen to the export, the project and `graphseg run`."""

import numpy as np
import pandas as pd
import pytest
from napari.components import ViewerModel
from numpy.testing import assert_array_equal
from synthetic_images import make_disk_grid

import napari_graphseg as gs
from napari_graphseg import cli
from napari_graphseg.plugin.segment.widget import SegmentWidget
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.task import Task


@pytest.fixture
def start_task(viewer_model, live_widget, wait_until_idle):
    """Return a function that adds an image, presses a task's button and returns the seeds."""

    def press_task_button(image, task, **layer_kwargs):
        viewer_model.add_image(image, name="cells", **layer_kwargs)
        wait_until_idle(live_widget)
        live_widget.inputs.task.buttons[task].native.click()
        return viewer_model.layers["cells seeds"]

    return press_task_button


@pytest.fixture
def found_disks(live_widget, start_task, wait_until_idle):
    """Twelve disks that were found from strokes on two. Returns their centers and the seeds."""
    image, centers = make_disk_grid()
    seeds = start_task(image, Task.ALL_OBJECTS)
    for center in centers[:2]:
        seeds.paint(center, seeds.selected_label)
    wait_until_idle(live_widget)
    return centers, seeds


@pytest.mark.parametrize("method", ["adaptive", "random-walker"])
def test_three_classes_give_three_rows_and_keep_their_ids(
    tmp_path, live_widget, start_task, wait_until_idle, method
):
    truth = np.repeat([1, 2, 3], [16, 32, 48])[None].repeat(48, axis=0)
    live_widget.inputs.method.value = method
    seeds = start_task(truth * np.float32(60), Task.CLASSES)
    for column in (8, 32, 72):
        seeds.paint((24, column), seeds.selected_label)
        live_widget.label_selector.next_button.native.click()
    wait_until_idle(live_widget)
    assert live_widget.count_controller.label.value == "3 classes"
    assert "Segmented 3 classes" in live_widget.status.value

    live_widget.files.export_measurements(tmp_path / "viewer.csv")
    live_widget.files.export_labels(tmp_path / "viewer.tif")
    live_widget.files.save_project(project := tmp_path / "a.graphseg")
    wait_until_idle(live_widget)
    outputs = ["-o", str(tmp_path / "run.tif"), "--table", str(tmp_path / "run.csv")]
    assert cli.main(["run", str(project), *outputs]) == 0
    for name in ("viewer", "run"):
        assert pd.read_csv(tmp_path / f"{name}.csv")["label"].tolist() == [1, 2, 3]
        assert (gs.read_image(tmp_path / f"{name}.tif").data == truth).mean() > 0.97


def test_reopened_project_selects_an_unused_label(
    tmp_path, viewer_model, live_widget, start_task, wait_until_idle
):
    image, centers = make_disk_grid()
    seeds = start_task(image, Task.PAINTED_OBJECTS)
    seeds.paint(centers[0], 2)
    live_widget.files.save_project(path := tmp_path / "a.graphseg")
    wait_until_idle(live_widget)
    viewer_model.layers.clear()
    live_widget.open_file(path)
    wait_until_idle(live_widget)
    assert viewer_model.layers["cells seeds"].selected_label == 3


def test_count_is_that_of_the_result(viewer_model, live_widget, three_disks, wait_until_idle):
    viewer_model.add_image(three_disks.image)
    prior = np.array([0, 0, 5, 6, 7])[three_disks.truth]
    live_widget.inputs.prior.select_layer(viewer_model.add_labels(prior))
    wait_until_idle(live_widget)
    assert "Segmented 3 objects" in live_widget.status.value
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    assert live_widget.count_controller.label.value == "3 objects, 3 committed"


def test_correction_retains_other_ids_through_a_project(
    qtbot, tmp_path, viewer_model, live_widget, found_disks, wait_until_idle
):
    centers, seeds = found_disks
    preview = viewer_model.layers["cells labels"]
    ids = preview.data[tuple(centers.T)]
    assert sorted(ids) == list(range(1, 13))
    assert "Segmented 12 objects" in live_widget.status.value

    live_widget.label_selector.toggle_background_label()
    seeds.paint(centers[4], seeds.selected_label)
    wait_until_idle(live_widget)
    ids[4] = 0
    assert_array_equal(preview.data[tuple(centers.T)], ids)
    assert live_widget.count_controller.label.value == "11 objects"

    live_widget.files.save_project(path := tmp_path / "a.graphseg")
    wait_until_idle(live_widget)
    assert cli.main(["run", str(path), "-o", str(tmp_path / "run.tif")]) == 0
    assert_array_equal(gs.read_image(tmp_path / "run.tif").data, preview.data)
    second_widget = SegmentWidget(other := ViewerModel())
    qtbot.addWidget(second_widget.native)
    second_widget.open_file(path)
    wait_until_idle(second_widget)
    assert second_widget.inputs.task.value is Task.ALL_OBJECTS
    assert_array_equal(other.layers["cells labels"].data, preview.data)


def test_commit_retains_ids_and_classes(viewer_model, live_widget, found_disks, wait_until_idle):
    _, seeds = found_disks
    expected = viewer_model.layers["cells labels"].data.copy()
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    assert not seeds.data.any()
    assert live_widget.count_controller.label.value == "12 objects, 12 committed"
    snapshot = live_widget.inputs.get_snapshot()
    assert not snapshot.work.create_request(snapshot.box).is_solvable  # no further search
    result = replay(snapshot.work)
    assert_array_equal(result.export_labels(), expected)
    assert result.object_classes == dict.fromkeys(range(1, 13), 2)


def test_committed_objects_are_examples(live_widget, start_task, wait_until_idle):
    image, centers = make_disk_grid()
    seeds = start_task(image, Task.PAINTED_OBJECTS)
    seeds.paint((1, 1), 1)
    seeds.paint(centers[5], 2)
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    live_widget.inputs.task.buttons[Task.ALL_OBJECTS].native.click()
    wait_until_idle(live_widget)
    assert live_widget.count_controller.label.value == "12 objects, 1 committed"


def test_size_limit_applies(live_widget, found_disks, wait_until_idle):
    live_widget.inputs.task.filter_form.controls["min_size"].value = "5000"
    wait_until_idle(live_widget)
    assert not live_widget.status.is_error, live_widget.status.value
    assert int(live_widget.count_controller.label.value.split()[0]) <= 2  # at most the painted ones


def test_found_seeds_can_be_deleted_and_added(
    viewer_model, live_widget, found_disks, wait_until_idle
):
    centers, _ = found_disks
    preview = viewer_model.layers["cells labels"]
    live_widget.found_seeds.check_box.value = True
    points = viewer_model.layers["cells found seeds"]
    point_ids = preview.data[tuple(points.data.astype(int).T)]
    assert sorted(point_ids) == list(range(1, 13))

    points.selected_data = set(np.flatnonzero(point_ids == preview.data[tuple(centers[7])]))
    points.remove_selected()
    wait_until_idle(live_widget)
    assert (len(points.data), preview.data[tuple(centers[7])]) == (11, 0)
    live_widget.history.undo()
    wait_until_idle(live_widget)
    assert len(points.data) == 12

    points.add(centers[0] + (0, 4))
    wait_until_idle(live_widget)
    assert viewer_model.layers["cells seeds"].data[tuple(centers[0] + (0, 4))] == 2


def test_ids_are_unique_across_frames(viewer_model, live_widget, start_task, wait_until_idle):
    image, centers = make_disk_grid()
    seeds = start_task(np.stack([image, image]), Task.ALL_OBJECTS, axis_labels="tyx")
    viewer_model.dims.set_current_step(0, 0)
    for center in centers[:2]:
        seeds.paint((0, *center), 2)
    wait_until_idle(live_widget)
    live_widget.models.apply_examples()
    wait_until_idle(live_widget)
    labels = replay(live_widget.inputs.get_snapshot().work).export_labels()
    assert sorted(labels[:, *centers.T].ravel()) == list(range(1, 25))


def test_task_and_method_stay_compatible(widget):
    widget.inputs.method.value = "random-walker"
    widget.inputs.task.buttons[Task.ALL_OBJECTS].native.click()
    assert widget.inputs.method.value == "adaptive"
    widget.inputs.method.value = "random-walker"
    assert widget.inputs.task.value is Task.PAINTED_OBJECTS


def test_dock_fits_the_screen_with_any_section_expanded(qtbot, viewer):
    viewer.window.resize(1600, 1000)
    viewer.add_image(np.zeros((3, 4, 32, 32)), name="a long name " * 8, axis_labels="tzyx")
    dock, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    qtbot.wait(50)
    default_width = dock.width()
    for task in Task:
        widget.inputs.task.value = task
        for section in widget.sections.values():
            section.heading.native.click()
            qtbot.wait(1)
            area = widget.section_area
            assert area.widget().minimumSizeHint().width() <= area.viewport().width(), (
                section.heading.text
            )
    assert dock.width() == default_width <= 400
    assert dock.minimumSizeHint().height() <= 750
    assert dock.titleBarWidget().layout().minimumSize().width() <= default_width


def test_all_objects_with_a_prior_names_the_control(
    tmp_path, viewer_model, widget, disk, disk_layers, run_segmentation, wait_until_idle
):
    widget.inputs.prior.select_layer(viewer_model.add_labels(disk.truth))
    widget.inputs.task.value = Task.ALL_OBJECTS
    run_segmentation(widget, "cannot use an Initial segmentation")
    widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    assert (tmp_path / "a.graphseg").exists()


def test_task_button_selects_an_object_label_for_existing_strokes(widget, disk_layers):
    widget.inputs.task.buttons[Task.ALL_OBJECTS].native.click()
    assert disk_layers[1].selected_label == 2
