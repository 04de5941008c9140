"""Random sequences of user actions, against a stack of array copies."""

from dataclasses import dataclass

import numpy as np
import pytest
from napari.layers import Labels
from numpy.testing import assert_array_equal

from napari_graphseg.plugin.layers.label_names import get_label_names
from napari_graphseg.plugin.segment.editing.edit_controller import Tool
from napari_graphseg.workspace.work import ERASED

METHOD = "forest-prim"  # The history is independent of the method, and this one is fast.
INITIAL_ACTIONS = ["paint_object"] * 3 + ["commit_objects"]  # Edits need committed objects.
ACTION_COUNT = 41
CENTER_ROW = 24
CENTER_COLUMNS = (16, 48, 80)
ACTION_WEIGHTS = {
    "paint_object": 5,
    "commit_objects": 4,
    "undo_step": 6,
    "redo_step": 4,
    "erase_committed_object": 1,
    "edit_preview": 2,
    "delete_object": 1.5,
    "merge_objects": 3,
    "split_object": 3,
    "reopen_object": 3,
    "correct_reopened_object": 2,
    "name_object": 2,
    "delete_seeds": 1,
    "delete_committed_layer": 1,
    "reopen_work": 0.5,
    "reopen_widget": 0.5,
}


@dataclass(frozen=True)
class State:
    """The expected arrays, and the columns of the disks that were painted and not deleted."""

    seeds: np.ndarray
    committed: np.ndarray
    corrections: np.ndarray
    names: tuple
    columns: frozenset


class HistoryMachine:
    """Performs each action in the viewer, and in a model that copies the state at each step."""

    def __init__(self, viewer, open_widget, wait_until_idle, three_disks, path, rng):
        self.viewer = viewer
        self.open_widget = open_widget
        self.wait_until_idle = wait_until_idle
        self.image, self.truth, strokes = (three_disks.image, three_disks.truth, three_disks.seeds)
        self.background_strokes = strokes == 1
        self.path = path
        self.rng = rng
        self.widget = open_widget(live=True, method=METHOD)
        viewer.add_image(self.image, name="disks")
        self.widget.label_selector.add_seeds_layer()
        self.seeds.data[self.background_strokes] = 1
        self.undo_states = []
        self.redo_states = []
        self.state = self.read_state(frozenset())

    @property
    def seeds(self):
        return self.widget.inputs.seeds.layer

    @property
    def preview(self):
        return self.widget.preview.layers.find_preview(self.widget.inputs.get_snapshot())

    def read_state(self, columns):
        self.widget.inputs.watcher.schedule_update()
        self.wait_until_idle(self.widget)
        snapshot = self.widget.inputs.get_snapshot()
        arrays = [
            np.zeros(self.image.shape, int) if layer is None else layer.data.copy()
            for layer in (snapshot.seeds, snapshot.committed, snapshot.corrections)
        ]
        names = (get_label_names(snapshot.seeds), get_label_names(snapshot.committed))
        return State(*arrays, names, columns)

    def record_step(self, columns):
        self.undo_states.append(self.state)
        self.redo_states.clear()
        self.state = self.read_state(frozenset(columns))

    def find_columns(self, labels):
        return {column for column in CENTER_COLUMNS if labels[CENTER_ROW, column]}

    def find_reopened_columns(self):
        corrections = self.state.corrections
        return self.find_columns(corrections * (corrections != ERASED))

    def choose_item(self, items):
        return items[self.rng.integers(len(items))]

    def paint_object(self):
        unused_columns = sorted(set(CENTER_COLUMNS) - self.state.columns)
        if not unused_columns:
            return
        if self.seeds is None:
            self.widget.label_selector.add_seeds_layer()
        if not self.seeds.data.any():
            self.seeds.data_setitem(np.nonzero(self.background_strokes), 1)
            self.record_step(self.state.columns)
        column = self.choose_item(unused_columns)
        self.widget.label_selector.select_next_label()
        self.seeds.brush_size = 5
        self.seeds.paint((CENTER_ROW, column), self.seeds.selected_label)
        self.record_step(self.state.columns | {column})

    def commit_objects(self):
        if self.preview is None or self.preview.data.max() <= 1 or self.seeds is None:
            return
        displayed = self.preview.data.copy()
        previous = self.state.committed
        expected = np.where(displayed > 1, displayed, self.state.committed)
        seed_names, committed_names = self.state.names
        self.widget.commits.commit_objects()
        self.record_step(self.state.columns)
        assert set(self.state.names[1].values()) >= {
            name for label, name in (committed_names | seed_names).items() if label in expected
        }
        assert_array_equal(self.state.committed > 0, expected > 0)
        is_renumbered = np.isin(displayed, previous)  # A separate object has that id.
        is_renumbered &= displayed > 1
        assert_array_equal(self.state.committed[~is_renumbered], expected[~is_renumbered])
        assert self.state.seeds.max() <= 1

    def replay_step(self, method_name, source_states, target_states):
        layers = [layer for layer in self.viewer.layers if isinstance(layer, Labels)]
        getattr(self.choose_item([self.widget.history, *layers]), method_name)()
        if source_states:
            target_states.append(self.state)
            self.state = source_states.pop()

    def undo_step(self):
        self.replay_step("undo", self.undo_states, self.redo_states)

    def redo_step(self):
        self.replay_step("redo", self.redo_states, self.undo_states)

    def erase_committed_object(self):
        if columns := sorted(self.find_columns(self.state.committed)):
            column = self.choose_item(columns)
            self.widget.inputs.committed.layer.fill((CENTER_ROW, column), 0)
            self.record_step(self.state.columns - {column})

    def use_tool(self, tool, rows, columns):
        self.widget.edits.select_tool(tool)
        self.widget.edits.stroke_layer.data_setitem(tuple(np.broadcast_arrays(rows, columns)), 1)
        self.widget.edits.select_tool(None)

    def choose_committed_columns(self, count):
        """Return the columns of `count` different committed objects, or none."""
        centers = self.state.committed[CENTER_ROW]
        columns = {centers[column]: column for column in self.find_columns(self.state.committed)}
        if len(columns) < count or self.seeds is None:
            return []
        return self.rng.choice(sorted(columns.values()), count, replace=False).tolist()

    def select_objects(self, columns):
        return np.isin(self.state.committed, self.state.committed[CENTER_ROW, columns])

    def delete_object(self):
        if columns := self.choose_committed_columns(1):
            is_deleted = self.select_objects(columns)
            expected = self.state.committed * ~is_deleted
            self.use_tool(Tool.DELETE, CENTER_ROW, columns)
            self.record_step(self.state.columns - self.find_columns(is_deleted))
            assert_array_equal(self.state.committed, expected)

    def merge_objects(self):
        if columns := self.choose_committed_columns(2):
            is_merged = self.select_objects(columns)
            previous = self.state.committed
            self.use_tool(Tool.MERGE, CENTER_ROW, columns)
            self.record_step(self.state.columns)
            merged_id = self.state.committed[CENTER_ROW, columns[0]]
            assert merged_id in previous[is_merged]
            assert_array_equal(self.state.committed, np.where(is_merged, merged_id, previous))

    def split_object(self):
        """Cut the right side off a disk that is still whole."""
        for column in self.choose_committed_columns(1):
            previous = self.state.committed
            if len(set(previous[CENTER_ROW, column : column + 8])) == 1:
                rows = np.flatnonzero(previous[:, column + 4])
                self.use_tool(Tool.SPLIT, rows, column + 4)
                self.record_step(self.state.columns)
                committed = self.state.committed
                assert_array_equal(committed > 0, previous > 0)
                assert committed[CENTER_ROW, column] != committed[CENTER_ROW, column + 7]

    def reopen_object(self):
        if columns := self.choose_committed_columns(1):
            is_reopened = self.select_objects(columns)
            expected = self.state.committed * ~is_reopened
            self.use_tool(Tool.REOPEN, CENTER_ROW, columns)
            self.record_step(self.state.columns)
            assert_array_equal(self.state.committed, expected)
            assert (self.preview.data[is_reopened] == self.seeds.selected_label).all()

    def correct_reopened_object(self):
        """Paint the background on the left edge of a reopened disk, and undo that."""
        if self.seeds is not None and (columns := sorted(self.find_reopened_columns())):
            point = (CENTER_ROW, self.choose_item(columns) - 9)
            self.seeds.brush_size = 1
            self.seeds.paint(point, 1)
            self.record_step(self.state.columns)
            assert self.preview.data[point] <= 1
            self.undo_step()

    def name_object(self):
        for layer in (self.seeds, self.widget.inputs.committed.layer):
            if layer is not None and (columns := sorted(self.find_columns(layer.data))):
                label = int(layer.data[CENTER_ROW, self.choose_item(columns)])
                self.widget.names.set_name(layer, label, f"name {self.rng.integers(1 << 30)}")
                self.record_step(self.state.columns)

    def edit_preview(self):
        """Erase one pixel of an object."""
        if self.preview is None:
            return
        is_editable = (self.preview.data > 1) & (self.state.seeds == 0)
        is_editable[CENTER_ROW] = False
        candidates = np.argwhere(is_editable)
        if len(candidates):
            point = tuple(self.choose_item(candidates))
            self.preview.brush_size = 1
            self.preview.paint(point, 0)
            self.record_step(self.state.columns)
            assert self.preview.data[point] <= 1

    def delete_seeds(self):
        if self.seeds is not None:
            self.viewer.layers.remove(self.seeds)
            self.record_step(self.find_columns(self.state.committed) | self.find_reopened_columns())

    def delete_committed_layer(self):
        if (layer := self.widget.inputs.committed.layer) is not None:
            self.viewer.layers.remove(layer)
            self.record_step(self.find_columns(self.state.seeds) | self.find_reopened_columns())

    def reopen_work(self):
        if self.seeds is None:
            return
        self.widget.files.save_project(self.path, overwrite=True)
        self.wait_until_idle(self.widget)
        assert not self.widget.status.is_error, self.widget.status.value
        self.viewer.layers.clear()
        self.wait_until_idle(self.widget)
        self.widget.open_file(self.path)
        self.undo_states.clear()
        self.redo_states.clear()

    def reopen_widget(self):
        self.widget.set_open(False)
        self.widget = self.open_widget(live=True, method=METHOD)

    def check_invariants(self):
        actual = self.read_state(self.state.columns)
        assert not self.widget.status.is_error, self.widget.status.value
        assert_array_equal(actual.seeds, self.state.seeds)
        assert_array_equal(actual.committed, self.state.committed)
        assert_array_equal(actual.corrections, self.state.corrections)
        assert actual.names == self.state.names
        open_columns = self.find_columns(actual.seeds) | self.find_reopened_columns()
        assert open_columns ^ self.find_columns(actual.committed) == actual.columns
        for column in self.find_reopened_columns():
            assert self.preview.data[CENTER_ROW, column] == actual.corrections[CENTER_ROW, column]
        for column in self.find_columns(actual.seeds):
            assert self.preview.data[CENTER_ROW, column] == actual.seeds[CENTER_ROW, column]


@pytest.mark.parametrize("random_seed", range(2))
def test_each_object_is_committed_seeded_or_reopened(
    viewer_model, open_widget, wait_until_idle, three_disks, tmp_path, random_seed
):
    rng = np.random.default_rng(random_seed)
    machine = HistoryMachine(
        viewer_model, open_widget, wait_until_idle, three_disks, tmp_path / "a.graphseg", rng
    )
    probabilities = np.array(list(ACTION_WEIGHTS.values())) / sum(ACTION_WEIGHTS.values())
    random_actions = rng.choice(list(ACTION_WEIGHTS), ACTION_COUNT, p=probabilities)
    for action in [*INITIAL_ACTIONS, *random_actions]:
        print(action)  # pytest shows the sequence if it fails.
        getattr(machine, action)()
        machine.check_invariants()
