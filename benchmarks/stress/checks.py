"""The actions that wait for the widget, and compare what it displays or saves with an oracle."""

from typing import Any

import numpy as np

import napari_graphseg as gs
from benchmarks.stress.actions import register_action
from benchmarks.stress.state import SHAPE, StressState
from benchmarks.viewer import wait_until_idle
from napari_graphseg.errors import USER_ERRORS
from napari_graphseg.plugin.segment.task_selector import validate_task_options
from napari_graphseg.workspace.session_cache import SessionCache
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import SegmentationRequest

_MAX_MISMATCH_FRACTION = 0.005


@register_action(4)
def verify_preview(state: StressState) -> None:
    """Paint two labels, and compare the preview with a solve that uses no cached state."""
    state.wait_until_idle()
    plane = state.viewer.dims.current_step[0]
    # A stroke on a committed object changes no input, so it would not restart a canceled job.
    uncommitted_points = np.argwhere(state.get_committed_labels()[plane] == 0)
    if not len(uncommitted_points):
        return
    state.seeds.brush_size = 3
    for label in (1, int(state.rng.integers(5, 200))):
        state.seeds.paint((plane, *state.rng.choice(uncommitted_points)), label)
    state.wait_until_idle()

    widget = state.widget
    snapshot = widget.inputs.get_snapshot()
    request = snapshot.work.create_request(snapshot.box)
    if not request.is_solvable:
        return
    try:
        validate_task_options(request.work)
        expected = _compute_expected_labels(state, request)
    except USER_ERRORS:
        assert widget.status.is_error, widget.status.value
        return
    preview = widget.preview.layers.find_preview(snapshot)
    assert preview is not None, widget.status.value
    actual = preview.data[request.box.slices].reshape(request.shape)
    if request.work.task is Task.ALL_OBJECTS:  # New ids depend on the earlier solves.
        assert len(np.unique(actual)) == len(np.unique(expected)), "The object counts differ."
        actual = actual > 0
        expected = expected > 0
    mismatch = (actual != expected).mean()
    assert mismatch <= _MAX_MISMATCH_FRACTION, (
        f"{mismatch:.1%} of the preview differs from a new solve with {request.work.method}."
    )
    state.comparison_count += 1


@register_action(2)
def verify_exported_labels(state: StressState) -> None:
    """Check that a label file has every committed object."""
    state.wait_until_idle()
    path = state.directory / "labels.ome.tif"
    path.unlink(missing_ok=True)
    state.widget.files.export_labels(path)
    state.wait_until_idle()
    if not path.exists():
        assert state.widget.status.is_error, state.widget.status.value
        return
    committed = state.get_committed_labels()
    exported = np.asarray(gs.read_image(path).data).reshape(SHAPE)
    assert np.array_equal(exported[committed > 0], committed[committed > 0]), "Objects were lost."


@register_action(1)
def verify_saved_project(state: StressState) -> None:
    """Check that a project reopens with its task, its seeds and its committed objects."""
    state.wait_until_idle()
    expected = _read_annotations(state)
    path = state.directory / "project.graphseg"
    state.widget.files.save_project(path, overwrite=True)
    state.wait_until_idle()
    state.viewer.layers.clear()
    state.widget.open_file(path)
    state.wait_until_idle()
    np.testing.assert_equal(_read_annotations(state), expected)


@register_action(1)
def verify_directory_round_trip(state: StressState) -> None:
    """Check that the annotations of an image survive a visit to the next one."""
    state.wait_until_idle()
    path = state.image_path
    expected = _read_annotations(state)
    state.widget.directory.open_next_image()
    state.wait_until_idle()
    if state.image_path != path:
        state.widget.directory.open_previous_image()
        state.wait_until_idle()
    if state.image_path == path and (expected["seeds"].any() or expected["committed"].any()):
        np.testing.assert_equal(_read_annotations(state), expected)


@register_action(2)
def verify_table(state: StressState) -> None:
    """Check that the table has a row for each committed object."""
    state.wait_until_idle()
    if state.table is None:
        return
    wait_until_idle(state.table)
    measurement = state.table.measurement
    if state.widget.inputs.committed.layer in measurement.layers:
        committed_ids = set(np.unique(state.get_committed_labels()).tolist()) - {0}
        assert committed_ids <= set(measurement.result.table.rows["label"]), "Rows are missing."


def _read_annotations(state: StressState) -> dict[str, Any]:
    work = state.widget.inputs.get_snapshot().work
    return {
        "seeds": state.seeds.data.copy(),
        "committed": state.get_committed_labels().copy(),
        "task": work.task,
        "names": dict(work.committed_names),
        "parents": dict(work.lineage.parents),
    }


def _compute_expected_labels(state: StressState, request: SegmentationRequest) -> np.ndarray:
    """Return the result of `gs.segment` if it needs only the seeds, or else of a new cache."""
    work = request.work
    other_inputs = (work.model, work.prior, work.propagated_seeds, work.corrections)
    is_plain = all(value is None for value in other_inputs) and work.background in request.label_ids
    if work.task is not Task.PAINTED_OBJECTS or not is_plain:
        return np.asarray(SessionCache().solve(request).labels)
    arrays = (state.widget.inputs.image.layer.data, state.seeds.data, state.get_committed_labels())
    image, seeds, committed = (
        np.asarray(array)[request.box.slices].reshape(request.shape) for array in arrays
    )
    return gs.segment(
        image, seeds, work.method, mask=committed == 0, spacing=request.spacing
    ).labels
