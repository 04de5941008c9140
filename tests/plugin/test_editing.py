"""The edit tools, the click mode and the names of labels."""

import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from qtpy.QtCore import Qt

from napari_graphseg.plugin.layers.label_names import get_label_names
from napari_graphseg.plugin.segment.editing.edit_controller import Tool
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.saving import load_work
from napari_graphseg.workspace.task import Task

CENTERS = [(24, 16), (24, 48), (24, 80)]


@pytest.fixture
def previewed_widget(open_widget, viewer_model, three_disks, wait_until_idle):
    """A widget whose preview has the three disks."""
    widget = open_widget(live=True, method="forest-prim")
    viewer_model.add_image(three_disks.image, name="disks")
    viewer_model.add_labels(three_disks.seeds.copy(), name="strokes")
    wait_until_idle(widget)
    return widget


@pytest.fixture
def committed_widget(previewed_widget, wait_until_idle):
    previewed_widget.commits.commit_objects()
    wait_until_idle(previewed_widget)
    return previewed_widget


@pytest.fixture
def objects(three_disks):
    return three_disks.truth * (three_disks.truth > 1)


@pytest.fixture
def use_tool(wait_until_idle):
    def draw_line(widget, tool, start, stop=None):
        if widget.edits.tool is not tool:
            widget.edits.buttons[tool].native.click()
        points = np.linspace(start, stop or start, 100).round().astype(int)
        widget.edits.stroke_layer.data_setitem(tuple(points.T), 1)
        widget.inputs.watcher.schedule_update()
        wait_until_idle(widget)

    return draw_line


def get_committed(widget):
    return widget.inputs.committed.layer.data


def get_preview(widget):
    return widget.preview.layers.find_preview(widget.inputs.get_snapshot())


def type_name(qtbot, widget, name):
    qtbot.keyClicks(widget.names.name_field.native, name)
    qtbot.keyClick(widget.names.name_field.native, Qt.Key.Key_Return)


def test_delete_commits_preview_first(previewed_widget, use_tool, objects):
    widget = previewed_widget
    use_tool(widget, Tool.DELETE, CENTERS[1])
    assert_array_equal(get_committed(widget), objects * (objects != 3))
    assert widget.edits.tool is Tool.DELETE
    assert not widget.edits.stroke_layer.data.any()
    widget.edits.stroke_layer.undo()
    assert_array_equal(get_committed(widget), objects)


def test_merge_by_two_clicks_retains_named_id(committed_widget, use_tool, objects):
    widget = committed_widget
    widget.names.set_name(widget.inputs.committed.layer, 4, "right")
    use_tool(widget, Tool.MERGE, CENTERS[0])
    use_tool(widget, Tool.MERGE, CENTERS[2])
    assert_array_equal(get_committed(widget), np.where(objects == 2, 4, objects))
    assert widget.inputs.get_snapshot().work.committed_names == {4: "right"}


def test_split_gives_smaller_part_new_id(committed_widget, use_tool, objects):
    widget = committed_widget
    use_tool(widget, Tool.SPLIT, (10, 51), (24, 51))
    assert "does not divide" in widget.status.value
    use_tool(widget, Tool.SPLIT, (10, 51), (40, 51))
    committed = get_committed(widget)
    assert_array_equal(committed > 0, objects > 0)
    assert_array_equal(committed[:, :51], objects[:, :51])
    assert_array_equal(committed[:, 52:], np.where(objects == 3, 5, objects)[:, 52:])


def test_reopen_and_commit_change_nothing(committed_widget, use_tool, wait_until_idle):
    widget = committed_widget
    layer = widget.inputs.committed.layer
    layer.data_setitem(np.nonzero(np.pad(np.ones((3, 3)), (12, 0))), 2)  # No solver gives this.
    widget.names.set_name(layer, 2, "left")
    expected = layer.data.copy()
    use_tool(widget, Tool.REOPEN, CENTERS[0])
    assert widget.edits.tool is None
    assert widget.names.name_field.value == "left"
    assert_array_equal(get_preview(widget).data == 2, expected == 2)
    assert 2 not in layer.data
    widget.commits.commit_objects()
    wait_until_idle(widget)
    assert_array_equal(layer.data, expected)
    assert get_label_names(layer) == {2: "left"}


@pytest.mark.parametrize("is_saved", [False, True])
def test_background_stroke_removes_part_of_reopened_object(
    committed_widget, viewer_model, use_tool, objects, wait_until_idle, tmp_path, is_saved
):
    widget = committed_widget
    use_tool(widget, Tool.MERGE, CENTERS[0], CENTERS[1])
    use_tool(widget, Tool.REOPEN, CENTERS[0])
    if is_saved:
        widget.files.save_project(tmp_path / "a.graphseg")
        wait_until_idle(widget)
        viewer_model.layers.clear()
        widget.open_file(tmp_path / "a.graphseg")
        wait_until_idle(widget)
    merged = np.isin(objects, (2, 3))
    widget.inputs.seeds.layer.brush_size = 3
    widget.inputs.seeds.layer.paint(CENTERS[1], 1)
    wait_until_idle(widget)
    assert_array_equal(get_preview(widget).data == 2, objects == 2)
    widget.history.undo()
    wait_until_idle(widget)
    assert_array_equal(get_preview(widget).data == 2, merged)


def test_found_objects_retain_their_class(
    live_widget, viewer_model, three_disks, use_tool, wait_until_idle
):
    widget = live_widget
    viewer_model.add_image(three_disks.image)
    widget.inputs.task.value = Task.ALL_OBJECTS
    widget.label_selector.add_seeds_layer()
    widget.inputs.seeds.layer.paint(CENTERS[0], 7)
    wait_until_idle(widget)
    use_tool(widget, Tool.DELETE, CENTERS[2])
    use_tool(widget, Tool.SPLIT, (10, 51), (40, 51))
    use_tool(widget, Tool.REOPEN, CENTERS[0])
    assert not get_committed(widget)[CENTERS[0]]
    result = replay(widget.inputs.get_snapshot().work)
    ids = result.labels[24, [16, 46, 55, 80]].tolist()
    assert len(set(ids)) == 4
    assert ids[3] == 0
    assert [result.object_classes[object_id] for object_id in ids[:3]] == [7, 7, 7]


def test_edit_changes_only_displayed_frame(widget, viewer_model, objects, use_tool):
    frames = np.stack([objects] * 2)
    viewer_model.add_image(frames.astype(float), axis_labels=("t", "y", "x"))
    widget.label_selector.add_seeds_layer()
    layer = viewer_model.add_labels(frames.copy())
    widget.inputs.committed.select_layer(layer)
    widget.names.set_name(layer, 2, "left")
    for frame, expected_names in enumerate([{2: "left"}, {}]):
        viewer_model.dims.set_current_step(0, frame)
        use_tool(widget, Tool.DELETE, (frame, *CENTERS[0]))
        frames[frame][objects == 2] = 0
        assert_array_equal(layer.data, frames)
        assert get_label_names(layer) == expected_names


def test_selecting_another_layer_ends_tool(committed_widget, viewer_model, wait_until_idle):
    layers = list(viewer_model.layers)
    committed_widget.edits.toggle_tool(Tool.SPLIT)
    committed_widget.label_selector.select_next_label()
    wait_until_idle(committed_widget)
    assert list(viewer_model.layers) == layers
    assert not committed_widget.edits.buttons[Tool.SPLIT].native.isChecked()


@pytest.mark.parametrize("has_points", [False, True])
def test_each_click_starts_object(widget, viewer_model, three_disks, wait_until_idle, has_points):
    viewer_model.add_image(three_disks.image)
    if has_points:
        widget.inputs.seeds.select_layer(viewer_model.add_points(ndim=2))
    widget.click_mode.check_box.value = True
    seeds = widget.inputs.seeds.layer
    points = [*CENTERS[:2], (2, 2), (2, 90), CENTERS[2]]
    for index, point in enumerate(points):
        if index in (2, 4):
            widget.label_selector.toggle_background_label()
        if has_points:
            seeds.add(point)
        else:
            seeds.paint(point, seeds.selected_label)
        wait_until_idle(widget)
    labels = np.asarray(widget.inputs.get_snapshot().work.seeds)
    assert [labels[point] for point in points] == [2, 3, 1, 1, 4]


def test_names_survive_commit_save_and_open(
    previewed_widget, viewer_model, use_tool, wait_until_idle, qtbot, tmp_path
):
    widget = previewed_widget
    widget.label_selector.select_label(2)
    type_name(qtbot, widget, '=1+1, "a"')
    wait_until_idle(widget)
    assert get_label_names(get_preview(widget)) == {2: '=1+1, "a"'}
    widget.commits.commit_objects()
    use_tool(widget, Tool.RENAME, CENTERS[1])
    type_name(qtbot, widget, "007")
    use_tool(widget, Tool.REOPEN, CENTERS[2])
    widget.names.set_name(widget.inputs.seeds.layer, 4, "Kern ü 核")
    widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    expected = {2: '=1+1, "a"', 3: "007", 4: "Kern ü 核"}
    assert replay(load_work(tmp_path / "a.graphseg").work).names == expected
    widget.files.export_measurements(tmp_path / "a.csv")
    wait_until_idle(widget)
    with open(tmp_path / "a.csv", encoding="utf-8-sig", newline="") as file:
        names = {int(row["label"]): row["name"] for row in csv.DictReader(file)}
    assert names == expected | {2: f"'{expected[2]}"}  # The apostrophe disables the formula.

    viewer_model.layers.clear()
    widget.open_file(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    assert get_label_names(widget.inputs.seeds.layer) == {4: expected.pop(4)}
    assert get_label_names(widget.inputs.committed.layer) == expected


def test_renaming_alone_is_autosaved(
    previewed_widget, use_tool, wait_until_idle, qtbot, autosave_directory
):
    widget = previewed_widget
    widget.files.autosave.flush_writes()
    use_tool(widget, Tool.RENAME, CENTERS[1])
    type_name(qtbot, widget, "middle")
    wait_until_idle(widget)
    widget.files.autosave.flush_writes()
    (path,) = autosave_directory.rglob("*.graphseg")
    assert load_work(path).work.seed_names == {3: "middle"}


def test_typed_name_stays_with_its_label(previewed_widget, qtbot):
    widget = previewed_widget
    widget.label_selector.select_label(2)
    qtbot.keyClicks(widget.names.name_field.native, "left")
    widget.label_selector.select_next_label()
    assert get_label_names(widget.inputs.seeds.layer) == {2: "left"}
    assert widget.names.name_field.value == ""
    widget.history.undo()
    assert get_label_names(widget.inputs.seeds.layer) == {}
