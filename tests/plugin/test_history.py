"""Commits, manual edits and the undo history."""

import numpy as np
import pytest
from napari.settings import get_settings
from numpy.testing import assert_array_equal
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

import napari_graphseg as gs
from napari_graphseg.plugin.segment.widget import SegmentWidget
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.saving import load_work

METHOD = "random-walker"  # faster than the default, which is not under test


@pytest.fixture
def widget(open_widget):
    return open_widget(live=True)


@pytest.fixture
def seeds(viewer_model, widget, three_disks, wait_until_idle):
    """A seeds layer with strokes on three three_disks, whose preview is up to date."""
    viewer_model.add_image(three_disks.image, name="disks")
    layer = viewer_model.add_labels(three_disks.seeds.copy(), name="seeds")
    wait_until_idle(widget)
    return layer


@pytest.fixture
def commit(widget, wait_until_idle):
    """Return a function that commits, waits, and returns the committed layer."""

    def commit_preview():
        widget.commits.commit_objects()
        wait_until_idle(widget)
        assert not widget.status.is_error, widget.status.value
        return widget.inputs.committed.layer

    return commit_preview


def get_objects(labels):
    return np.where(labels > 1, labels, 0)


def test_commit_undo_redo_restores_the_objects(seeds, commit, three_disks):
    committed = commit()
    seeds.undo()
    assert_array_equal(seeds.data, three_disks.seeds)
    assert not committed.data.any()
    seeds.redo()
    assert_array_equal(seeds.data, three_disks.seeds == 1)
    assert_array_equal(committed.data, get_objects(three_disks.truth))


def test_undo_restores_a_deleted_seeds_layer_before_the_commit(
    viewer_model, widget, seeds, commit, three_disks, wait_until_idle
):
    committed = commit()
    viewer_model.layers.remove(seeds)
    widget.label_selector.add_seeds_layer()
    wait_until_idle(widget)
    widget.history.undo()
    assert_array_equal(committed.data, get_objects(three_disks.truth))
    committed.undo()
    wait_until_idle(widget)
    assert viewer_model.layers["disks seeds"] is seeds
    assert_array_equal(widget.inputs.seeds.layer.data, three_disks.seeds)
    assert_array_equal(viewer_model.layers["disks labels"].data, three_disks.truth)


def test_undo_is_refused_if_the_strokes_cannot_be_restored(widget, seeds, commit, three_disks):
    committed = commit()
    seeds.data = np.zeros((24, 48), np.uint16)
    widget.history.undo()
    assert "another shape" in widget.status.value
    assert_array_equal(committed.data, get_objects(three_disks.truth))


def test_undo_cancels_a_commit_that_waits_for_its_solve(
    viewer_model, widget, seeds, wait_until_idle, request
):
    solver_gate = request.getfixturevalue("solver_gate")
    seeds.paint((44, 60), 9)
    widget.commits.commit_objects()
    seeds.undo()
    solver_gate.set()
    wait_until_idle(widget)
    assert "disks committed" not in viewer_model.layers
    assert 9 not in viewer_model.layers["disks labels"].data


def test_strokes_from_before_the_widget_opened_can_be_undone(
    viewer_model, open_widget, three_disks, wait_until_idle
):
    viewer_model.add_image(three_disks.image)
    seeds = viewer_model.add_labels(three_disks.seeds.copy())
    with seeds.block_history():
        seeds.paint((40, 10), 5)
        seeds.paint((40, 14), 6)
    seeds.paint_polygon([(0, 0), (0, 8), (8, 8), (8, 0)], 7)
    painted = seeds.data.copy()
    wait_until_idle(open_widget())
    seeds.undo()
    seeds.undo()
    assert_array_equal(seeds.data, three_disks.seeds)
    seeds.redo()
    seeds.redo()
    assert_array_equal(seeds.data, painted)


def test_each_image_has_its_own_history(viewer_model, widget, seeds, three_disks, wait_until_idle):
    seeds.paint((44, 60), 9)
    widget.inputs.image.select_layer(viewer_model.add_image(np.zeros((20, 20)), name="other"))
    widget.label_selector.add_seeds_layer()
    other_seeds = viewer_model.layers["other seeds"]
    other_seeds.paint((5, 5), 1)
    wait_until_idle(widget)
    seeds.undo()
    assert_array_equal(seeds.data, three_disks.seeds)
    assert other_seeds.data[5, 5] == 1


def test_closing_the_image_releases_the_deleted_layers(
    viewer_model, widget, three_disks, commit, wait_until_idle
):
    viewer_model.add_image(three_disks.image)
    viewer_model.add_labels(three_disks.seeds.copy())
    commit()
    history = widget.history.get_history()
    viewer_model.layers.clear()
    wait_until_idle(widget)
    assert not history.can_undo


def test_point_seeds_share_the_history(viewer_model, widget, three_disks, commit, wait_until_idle):
    viewer_model.add_image(three_disks.image, name="disks")
    points = viewer_model.add_points(ndim=2)
    widget.inputs.seeds.select_layer(points)
    wait_until_idle(widget)
    widget.label_selector.toggle_background_label()
    points.add([(2, 2), (45, 50), (2, 90)])
    wait_until_idle(widget)
    widget.label_selector.select_next_label()
    points.add((24, 16))
    committed = commit()
    expected = committed.data.copy()
    assert expected[24, 16] == 2
    for expected_labels in ([1, 1, 1, 2], [1, 1, 1], []):
        widget.history.undo()
        assert points.features["label"].tolist() == expected_labels
    for expected_labels in ([1, 1, 1], [1, 1, 1, 2], [1, 1, 1]):
        widget.history.redo()
        assert points.features["label"].tolist() == expected_labels
    assert_array_equal(committed.data, expected)
    points.add((24, 48))
    assert points.features["label"].tolist() == [1, 1, 1, 3]


@pytest.mark.parametrize("is_live", [True, False])
def test_manual_edits_of_the_preview_are_committed(
    viewer_model, widget, seeds, commit, wait_until_idle, is_live
):
    widget.preview.live.value = is_live
    preview = viewer_model.layers["disks labels"]
    preview.brush_size = 6
    preview.paint((34, 16), 2)
    preview.paint((24, 56), 0)
    preview.fill((24, 80), 0)
    preview.paint((42, 64), 8)
    expected = get_objects(preview.data)
    committed = commit()
    assert_array_equal(committed.data, expected)
    assert seeds.data.max() == 1
    assert not preview.data.any()
    preview.undo()
    widget.preview.start_segmentation()
    wait_until_idle(widget)
    assert_array_equal(get_objects(preview.data), expected)


def test_manual_edit_persists_until_undone_or_painted_over(
    viewer_model, widget, seeds, three_disks, wait_until_idle
):
    preview = viewer_model.layers["disks labels"]
    preview.paint((40, 30), 3)
    edited = preview.data.copy()
    seeds.brush_size = 1
    seeds.paint((46, 90), 1)
    wait_until_idle(widget)
    assert_array_equal(preview.data, edited)
    seeds.paint((40, 30), 1)
    wait_until_idle(widget)
    assert preview.data[40, 30] == 1
    for _ in range(3):
        seeds.undo()
    wait_until_idle(widget)
    assert_array_equal(preview.data, three_disks.truth)


def test_manual_edits_are_saved(viewer_model, widget, seeds, wait_until_idle, tmp_path):
    preview = viewer_model.layers["disks labels"]
    preview.paint((34, 16), 2)
    preview.paint((24, 56), 0)
    expected = get_objects(preview.data)
    widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    assert_array_equal(
        get_objects(replay(load_work(tmp_path / "a.graphseg").work).preview), expected
    )


def test_erased_pixels_stay_unlabeled_without_a_background(
    viewer_model, widget, seeds, commit, wait_until_idle
):
    widget.inputs.background.value = 0
    wait_until_idle(widget)
    preview = viewer_model.layers["disks labels"]
    preview.paint((40, 30), 0)
    expected = preview.data.copy()
    assert_array_equal(commit().data, expected)


def test_object_drawn_on_an_empty_preview_is_committed(viewer_model, seeds, commit):
    commit()
    preview = viewer_model.layers["disks labels"]
    preview.paint((42, 64), 8)
    expected = preview.data == 8
    assert_array_equal(commit().data == 8, expected)


def test_commit_uses_the_result_of_its_own_widget(
    viewer_model, widget, open_widget, three_disks, commit, wait_until_idle
):
    image = three_disks.image + np.random.default_rng(0).normal(0, 90, three_disks.image.shape)
    viewer_model.add_image(image, name="noisy")
    viewer_model.add_labels(three_disks.seeds.copy())
    wait_until_idle(widget)
    expected = gs.segment(image, three_disks.seeds, METHOD).labels
    wait_until_idle(open_widget(live=True, method="forest-prim"))
    assert (viewer_model.layers["noisy labels"].data != expected).any()
    assert_array_equal(commit().data, get_objects(expected))


def test_ids_above_65535_can_be_committed_and_painted(
    viewer_model, widget, three_disks, commit, wait_until_idle
):
    widget.inputs.method.value = "adaptive"
    prior = np.array([0, 0, 70_001, 9, 400_000], np.uint32)[three_disks.truth]
    viewer_model.add_image(three_disks.image, name="disks")
    widget.label_selector.add_seeds_layer()
    widget.inputs.prior.select_layer(viewer_model.add_labels(prior))
    wait_until_idle(widget)
    seeds = viewer_model.layers["disks seeds"]
    seeds.paint((24, 16), 70_001)
    assert_array_equal(commit().data, prior)


def test_propagation_retains_ids_above_65535_and_can_be_undone(
    viewer_model, widget, three_disks, wait_until_idle
):
    strokes = np.zeros((2, *three_disks.seeds.shape), np.uint32)
    strokes[0] = np.where(three_disks.seeds == 3, 70_001, three_disks.seeds.astype(np.uint32))
    viewer_model.add_image(np.stack([three_disks.image] * 2), name="film", axis_labels="tyx")
    viewer_model.add_labels(strokes)
    viewer_model.dims.set_current_step(0, 0)
    widget.propagation.propagate_forward()
    wait_until_idle(widget)
    assert viewer_model.layers["film labels"].data[1, 24, 48] == 70_001
    widget.history.undo()
    assert not viewer_model.layers["film propagated"].data.any()


def test_painting_a_committed_id_after_reopening_extends_the_object(
    viewer_model, widget, seeds, commit, three_disks, wait_until_idle, tmp_path
):
    commit().data[24:, :32] = 0
    widget.files.save_project(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    viewer_model.layers.clear()
    widget.open_file(tmp_path / "a.graphseg")
    wait_until_idle(widget)
    widget.inputs.seeds.layer.paint((28, 16), 2)
    assert_array_equal(commit().data, get_objects(three_disks.truth))


def test_separate_object_with_a_committed_id_is_renumbered_with_a_message(widget, seeds, commit):
    commit().fill((24, 80), 0)
    seeds.paint((24, 80), 2)
    assert commit().data[24, 80] == 4
    assert "2 → 4" in widget.status.value


def test_3d_view_hint(viewer_model, widget, wait_until_idle):
    viewer_model.add_image(np.zeros((8, 16, 16)))
    widget.label_selector.add_seeds_layer()
    wait_until_idle(widget)
    for ndisplay in (3, 2):
        viewer_model.dims.ndisplay = ndisplay
        wait_until_idle(widget)
        assert ("2D view" in widget.status.value) == (ndisplay == 3)


def test_commit_with_async_slicing_and_hidden_seeds(
    monkeypatch, request, three_disks, wait_until_idle
):
    monkeypatch.setattr(get_settings().experimental, "async_", True)
    viewer = request.getfixturevalue("viewer")
    widget = SegmentWidget(viewer)
    viewer.window.add_dock_widget(widget)
    viewer.add_image(three_disks.image, name="disks")
    seeds = viewer.add_labels(three_disks.seeds.copy(), visible=False)
    widget.commits.commit_objects()
    wait_until_idle(widget)
    assert_array_equal(viewer.layers["disks committed"].data, get_objects(three_disks.truth))
    widget.history.undo()
    assert_array_equal(seeds.data, three_disks.seeds)
    wait_until_idle(widget)


def test_mouse_and_keyboard_in_a_real_viewer(viewer, three_disks, wait_until_idle):
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    viewer.add_image(three_disks.image, name="disks")
    seeds = viewer.add_labels(three_disks.seeds.copy())
    wait_until_idle(widget)
    preview = viewer.layers["disks labels"]
    viewer.layers.selection.active = preview
    preview.mode = "paint"
    preview.selected_label = 8
    canvas = viewer.window._qt_viewer.canvas.native
    center = canvas.rect().center()
    QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=center)
    widget.preview.start_segmentation()  # It must not replace the layer during the drag.
    wait_until_idle(widget)
    QTest.mouseMove(canvas, center + QPoint(20, 0))
    QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=center + QPoint(20, 0))
    wait_until_idle(widget)
    assert viewer.layers.selection.active is preview
    assert preview.mode == "paint"
    expected = get_objects(preview.data)
    assert expected[24, 48] == 8

    def press_key(key, modifiers=Qt.KeyboardModifier.NoModifier):
        QTest.keyClick(canvas, key, modifiers)
        wait_until_idle(widget)

    control = Qt.KeyboardModifier.ControlModifier
    press_key(Qt.Key.Key_K)
    committed = viewer.layers["disks committed"]
    assert_array_equal(committed.data, expected)
    viewer.layers.remove(committed)
    viewer.layers.selection.active = seeds
    for _ in range(3):
        press_key(Qt.Key.Key_Z, control)
    assert_array_equal(preview.data, three_disks.truth)
    for _ in range(2):
        press_key(Qt.Key.Key_Z, control | Qt.KeyboardModifier.ShiftModifier)
    assert_array_equal(viewer.layers["disks committed"].data, expected)
