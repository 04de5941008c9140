"""Committing many objects, and undoing commits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

METHOD = "random-walker"  # faster than the default, which is not under test


@pytest.fixture
def cells(viewer_model, live_widget, three_disks, wait_until_idle):
    """The disks with only their background painted. Return the seeds layer."""
    viewer_model.add_image(three_disks.image, name="cells")
    live_widget.label_selector.add_seeds_layer()
    seeds = viewer_model.layers["cells seeds"]
    seeds.data[three_disks.seeds == 1], seeds.brush_size = 1, 4
    return seeds


@pytest.fixture
def commit_disk(live_widget, cells, wait_until_idle):
    """Paint a dot on a disk and commit it, without waiting for the preview."""

    def paint_and_commit(column, label=2):
        cells.paint((24, column), label)
        live_widget.commits.commit_objects()
        wait_until_idle(live_widget)

    return paint_and_commit


def test_commit_assigns_unused_ids_and_removes_strokes(
    viewer_model, live_widget, cells, commit_disk, three_disks
):
    for column in (16, 48, 80):
        commit_disk(column)
    assert_array_equal(
        viewer_model.layers["cells committed"].data,
        np.where(three_disks.truth > 1, three_disks.truth, 0),
    )
    assert_array_equal(cells.data, three_disks.seeds == 1)
    assert not viewer_model.layers["cells labels"].data.any()
    assert cells.selected_label == 5
    assert viewer_model.layers.selection.active == cells
    assert "3 in all" in live_widget.status.value


def test_commit_preserves_manual_edits(viewer_model, live_widget, cells, commit_disk, three_disks):
    commit_disk(16)
    committed = viewer_model.layers["cells committed"]
    committed.brush_size = 3
    committed.paint((24, 54), 9)
    committed.paint((24, 16), 8)
    edited = committed.data.copy()
    commit_disk(48)
    assert_array_equal(committed.data[edited > 0], edited[edited > 0])
    assert (committed.data[(three_disks.truth == 3) & (edited == 0)] == 10).all()
    live_widget.history.undo()
    assert_array_equal(committed.data, edited)


@pytest.mark.parametrize("trigger", ["button", "undo on the seeds"])
def test_undo_restores_strokes_and_preview(
    viewer_model, live_widget, cells, commit_disk, three_disks, wait_until_idle, trigger
):
    commit_disk(16)
    commit_disk(48, label=7)
    if trigger == "button":
        live_widget.history.undo_button.native.click()
    else:
        cells.undo()
    wait_until_idle(live_widget)
    assert cells.data[24, 48] == 7
    assert_array_equal(viewer_model.layers["cells committed"].data, (three_disks.truth == 2) * 2)
    assert (viewer_model.layers["cells labels"].data[three_disks.truth == 3] == 7).all()
    assert not viewer_model.layers["cells labels"].data[three_disks.truth == 2].any()


def test_painting_the_same_stroke_again_undoes_nothing(
    viewer_model, live_widget, cells, commit_disk, wait_until_idle
):
    commit_disk(16)
    cells.paint((24, 16), 2)
    wait_until_idle(live_widget)
    assert viewer_model.layers["cells committed"].data[24, 16] == 2


def test_stroke_during_a_pending_commit_is_not_committed(
    qtbot, viewer_model, live_widget, cells, solver_gate, three_disks, wait_until_idle
):
    cells.paint((24, 16), 2)
    live_widget.commits.commit_objects()
    cells.paint((24, 80), 3)
    qtbot.waitUntil(lambda: not live_widget.inputs.watcher.is_pending)
    solver_gate.set()
    wait_until_idle(live_widget)
    assert_array_equal(viewer_model.layers["cells committed"].data, (three_disks.truth == 2) * 2)
    assert viewer_model.layers["cells labels"].data[24, 85] == 3


def test_second_widget_reuses_the_layers(
    viewer_model, live_widget, commit_disk, cells, open_widget, wait_until_idle
):
    commit_disk(16)
    live_widget.set_open(False)
    second = open_widget(live=True)
    cells.paint((24, 48), 2)
    second.commits.commit_objects()
    wait_until_idle(second)
    assert len(viewer_model.layers) == 4
    assert set(np.unique(viewer_model.layers["cells committed"].data)) == {0, 2, 3}


def test_point_seeds_are_committed_and_restored(
    viewer_model, live_widget, three_disks, wait_until_idle
):
    viewer_model.add_image(three_disks.image, name="cells", scale=(2, 2))
    points = viewer_model.add_points(ndim=2)
    live_widget.inputs.seeds.select_layer(points)
    live_widget.label_selector.toggle_background_label()
    points.add([(4, 4), (90, 100), (4, 180)])
    live_widget.label_selector.select_next_label()
    points.add((48, 32))
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    assert_array_equal(viewer_model.layers["cells committed"].data, (three_disks.truth == 2) * 2)
    assert points.features["label"].tolist() == [1, 1, 1]
    live_widget.history.undo()
    wait_until_idle(live_widget)
    assert points.features["label"].tolist() == [1, 1, 1, 2]
    assert viewer_model.layers["cells labels"].data[24, 20] == 2
    points.features = {"label": [1, 1, 1.5, 2]}
    wait_until_idle(live_widget)
    assert "whole number" in live_widget.status.value


def test_committed_objects_have_full_confidence(
    viewer_model, live_widget, disk_layers, disk, wait_until_idle
):
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    live_widget.preview.show_confidence.value = True
    disk_layers[1].paint((44, 60), 3)
    wait_until_idle(live_widget)
    confidence = viewer_model.layers["disk confidence"].data
    assert confidence[disk.truth == 2].min() == 1 > confidence.min()
