import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_images import make_division_film

from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.saving import load_work
from napari_graphseg.workspace.task import Task


@pytest.fixture
def film(viewer_model):
    film = make_division_film()
    viewer_model.add_image(film.image, name="film", axis_labels="tyx")
    viewer_model.add_labels(film.seeds, name="strokes")
    viewer_model.dims.set_current_step(0, 0)
    return film


@pytest.fixture
def tracked_widget(film, open_widget, wait_until_idle):
    widget = open_widget(live=True, method="random-walker")
    widget.tracking.track_button.native.click()
    wait_until_idle(widget)
    assert not widget.status.is_error, widget.status.value
    return widget


def list_ids(labels):
    return [sorted(set(np.unique(frame).tolist()) - {0, 1}) for frame in labels]


def get_parents(widget):
    return widget.inputs.get_snapshot().work.lineage.parents


def test_track_follows_division_and_exit(viewer_model, tracked_widget, film, wait_until_idle):
    labels = viewer_model.layers["film labels"].data
    assert (np.where(labels == 1, 0, labels) == film.truth).mean() > 0.998
    assert list_ids(labels) == list_ids(film.truth)
    tracks = viewer_model.layers["film tracks"]
    assert tracks.graph == {5: [4], 6: [4]}
    expected_colors = viewer_model.layers["strokes"].colormap.map(tracks.data[:, 0].astype(int))
    assert_allclose(tracks.track_colors, expected_colors)
    review = tracked_widget.track_review
    assert list(map(str, review.events)) == [
        "Frame 2: track 3 disappears",
        "Frame 2: track 4 divides",
    ]
    review.event_list.native.setCurrentRow(1)
    assert (viewer_model.dims.current_step[0], review.track.value) == (2, 4)

    tracked_widget.history.undo()
    wait_until_idle(tracked_widget)
    assert not labels[1:].any()
    assert "film tracks" not in viewer_model.layers


def test_correction_propagates_again_as_one_step(viewer_model, tracked_widget, wait_until_idle):
    viewer_model.dims.set_current_step(0, 1)
    wait_until_idle(tracked_widget)
    strokes = viewer_model.layers["strokes"]
    strokes.brush_size = 9
    strokes.paint((1, 32, 84), 1)  # The cell that divides is marked as background.
    wait_until_idle(tracked_widget)
    labels = viewer_model.layers["film labels"].data
    assert list_ids(labels) == [[2, 3, 4], [2, 3], [2, 3], [2], [2], [2]]
    assert (get_parents(tracked_widget), viewer_model.dims.current_step[0]) == ({}, 1)

    tracked_widget.history.undo()
    wait_until_idle(tracked_widget)
    assert not strokes.data[1].any()
    assert list_ids(labels)[5] == [2, 5, 6]
    assert get_parents(tracked_widget) == {5: 4, 6: 4}


def test_edits_are_saved_exported_and_undone(
    viewer_model, tracked_widget, wait_until_idle, tmp_path
):
    review = tracked_widget.track_review
    viewer_model.dims.set_current_step(0, 4)
    review.track.value = 2
    review.cut_button.native.click()
    review.predecessor.value = 3
    review.link_button.native.click()
    tracked_widget.files.save_project(tmp_path / "film.graphseg")
    tracked_widget.files.export_measurements(tmp_path / "table.csv")
    tracked_widget.tracking.export_tracks(tmp_path / "ctc")
    wait_until_idle(tracked_widget)
    expected_ids = [[2, 3, 4]] * 3 + [[2, 5, 6]] + [[3, 5, 6]] * 2
    assert list_ids(viewer_model.layers["film labels"].data) == expected_ids
    work = load_work(tmp_path / "film.graphseg").work
    assert work.lineage == tracked_widget.inputs.get_snapshot().work.lineage
    assert list_ids(replay(work).labels) == expected_ids
    table = pd.read_csv(tmp_path / "table.csv")
    assert dict(zip(table["track"], table["parent"], strict=True)) == {2: 0, 3: 0, 4: 0, 5: 4, 6: 4}
    assert (tmp_path / "ctc/res_track.txt").read_text().splitlines()[-1] == "7 4 5 3"

    tracked_widget.history.undo()
    tracked_widget.history.undo()
    wait_until_idle(tracked_widget)
    assert list_ids(viewer_model.layers["film labels"].data)[5] == [2, 5, 6]
    tracked_widget.open_file(tmp_path / "film.graphseg")
    wait_until_idle(tracked_widget)
    assert viewer_model.layers["film tracks"].graph == {5: [4], 6: [4]}


def test_labels_from_another_tool_are_linked(viewer_model, film, widget, wait_until_idle):
    unlinked = (film.truth + 10 * np.arange(6)[:, None, None]) * (film.truth > 0)
    layer = viewer_model.add_labels(unlinked.copy())
    widget.inputs.seeds.select_layer(viewer_model.layers["strokes"])
    widget.inputs.committed.select_layer(layer)
    widget.tracking.link_button.native.click()
    wait_until_idle(widget)
    assert_array_equal(layer.data, np.maximum(film.truth, 1) - 1)
    assert get_parents(widget) == {4: 3, 5: 3}
    widget.history.undo()
    assert_array_equal(layer.data, unlinked)


def test_all_objects_are_tracked_from_one_stroke(viewer_model, film, widget, wait_until_idle):
    film.seeds[film.seeds > 2] = 0
    widget.inputs.task.value = Task.ALL_OBJECTS
    widget.tracking.track_button.native.click()
    wait_until_idle(widget)
    assert widget.status.value == "Committed 5 tracks with 1 division."
    committed = viewer_model.layers["film committed"].data
    assert ((committed > 0) == (film.truth > 0)).mean() > 0.98
    assert_array_equal(replay(widget.inputs.get_snapshot().work).labels, committed)
