"""The actions that return at once, so that the next one may interrupt their jobs."""

import shutil
from collections.abc import Callable

import numpy as np
from napari.layers import Layer

from benchmarks.stress.state import SHAPE, ImageKind, StressState, process_deferred_deletions
from benchmarks.viewer import open_widget
from napari_graphseg.methods import DEFAULT_METHOD
from napari_graphseg.plugin.controls.table_button import show_object_table
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.layer_grid import get_transform_kwargs
from napari_graphseg.plugin.segment.editing.edit_controller import Tool
from napari_graphseg.workspace.task import Task

Action = Callable[[StressState], None]

ACTION_WEIGHTS: dict[Action, float] = {}
"""The relative frequency of each action."""

_MAX_LAYER_COUNT = 10
_DEFAULT_METHOD_PROBABILITY = 0.7
_STACK_PROBABILITY = 0.3  # A volume takes the network far longer than a frame.
_MAX_TRACK_ID = 8
_OBJECT_THRESHOLD = 0.5


def register_action(weight: float) -> Callable[[Action], Action]:
    def add_action(action: Action) -> Action:
        ACTION_WEIGHTS[action] = weight
        return action

    return add_action


@register_action(30)
def paint_seeds(state: StressState) -> None:
    state.seeds.brush_size = 3
    state.seeds.paint(state.choose_pixel(), state.choose_item([1, 2, 2, 3, 4]))


@register_action(5)
def erase_seeds(state: StressState) -> None:
    state.seeds.brush_size = 16
    state.seeds.paint(state.choose_pixel(), 0)


@register_action(2)
def fill_seeds(state: StressState) -> None:
    seed_points = np.argwhere(state.seeds.data)
    if len(seed_points):
        state.seeds.fill(tuple(state.rng.choice(seed_points)), int(state.rng.integers(5)))


@register_action(2)
def paint_preview(state: StressState) -> None:
    preview = state.widget.preview.layers.find_preview(state.widget.inputs.get_snapshot())
    if preview is not None:
        preview.brush_size = 3
        preview.paint(state.choose_pixel(), int(state.rng.integers(4)))


@register_action(10)
def undo_or_redo(state: StressState) -> None:
    history = state.widget.history
    state.choose_item([state.seeds.undo, state.seeds.redo, history.undo, history.undo])()


@register_action(6)
def change_slice(state: StressState) -> None:
    state.viewer.dims.set_current_step(0, state.rng.integers(SHAPE[0]))


@register_action(3)
def change_method(state: StressState) -> None:
    is_default = state.rng.random() < _DEFAULT_METHOD_PROBABILITY
    method = DEFAULT_METHOD if is_default else state.choose_item(state.methods)
    state.widget.inputs.method.value = method


@register_action(4)
def change_task(state: StressState) -> None:
    state.widget.inputs.task.buttons[state.choose_item(list(Task))].native.click()


@register_action(3)
def select_label(state: StressState) -> None:
    selector = state.widget.label_selector
    state.choose_item([selector.select_next_label, selector.toggle_background_label])()


@register_action(6)
def commit_objects(state: StressState) -> None:
    state.widget.commits.commit_button.native.click()


@register_action(3)
def cancel_job(state: StressState) -> None:
    widget = state.widget
    controllers = [widget.preview, widget.propagation.runner, widget.tracking, widget.directory]
    state.choose_item([widget.preview, *controllers]).jobs.cancel_job()


@register_action(7)
def toggle_check_box(state: StressState) -> None:
    widget = state.widget
    check_boxes = [
        widget.inputs.slice_only,
        widget.inputs.task.filter_form.controls["exclude_border"],
        widget.preview.show_confidence,
        widget.preview.show_maps,
        widget.found_seeds.check_box,
        widget.click_mode.check_box,
        widget.propagation.all_frames,
    ]
    state.choose_item(check_boxes).value ^= True


@register_action(0.5)
def toggle_orthogonal_views(state: StressState) -> None:
    state.widget.review.toggle_views()


@register_action(2)
def show_uncertain_region(state: StressState) -> None:
    state.widget.uncertainty.show_uncertain_region()


@register_action(1)
def toggle_prior(state: StressState) -> None:
    inputs = state.widget.inputs
    if inputs.prior.layer is not None:
        inputs.prior.select_layer(None)
        return
    image = inputs.image.layer
    prior = 7 * np.uint8(np.asarray(image.data) > _OBJECT_THRESHOLD)
    inputs.prior.select_layer(state.viewer.add_labels(prior, **get_transform_kwargs(image, SHAPE)))


@register_action(1)
def start_segmentation(state: StressState) -> None:
    state.widget.preview.start_segmentation()


@register_action(8)
def apply_edit_tool(state: StressState) -> None:
    edits = state.widget.edits
    edits.select_tool(state.choose_item(list(Tool)))
    plane, row, column = state.choose_pixel()
    columns = np.arange(SHAPE[-1]) if edits.tool in (Tool.SPLIT, Tool.MERGE) else [column]
    if edits.stroke_layer is not None:
        edits.stroke_layer.data_setitem(tuple(np.broadcast_arrays(plane, row, columns)), 1)


@register_action(2)
def name_label(state: StressState) -> None:
    field = state.widget.names.name_field.native
    field.selectAll()
    field.insert(state.choose_item(["", "nucleus", "=1+1", "<b>Zellkern ä"]))
    field.editingFinished.emit()


@register_action(3)
def edit_found_seeds(state: StressState) -> None:
    state.widget.found_seeds.check_box.value = True
    state.wait_until_idle()
    image = state.widget.inputs.image.layer
    for points in roles.find_child_layers(state.viewer, roles.FOUND_SEEDS, image):
        if len(points.data) and state.rng.integers(2):
            points.selected_data = {int(state.rng.integers(len(points.data)))}
            points.remove_selected()
        else:
            points.add(state.choose_pixel())
    state.wait_until_idle()  # A timer converts the edit to strokes.


@register_action(4)
def use_table(state: StressState) -> None:
    table = state.table = show_object_table(state.viewer)
    filters = table.filters
    state.choose_item([filters.use_colors, filters.exclude_border]).value ^= True
    filters.set_range(state.choose_item([-np.inf, 50.0]), np.inf)
    if len(table.view.displayed_rows):
        table.view.row_activated.emit(int(state.rng.choice(table.view.displayed_rows)))


@register_action(1)
def close_table(state: StressState) -> None:
    if state.table is not None:
        state.table.native.parent().destroyOnClose()
        state.table = None


@register_action(4)
def use_model(state: StressState) -> None:
    models = state.widget.models
    path = state.directory / "examples.graphseg-model"
    commands = [
        lambda: models.save_model(path, overwrite=True),
        lambda: models.load_model(path),
        models.apply_button.native.click,
        models.remove_button.native.click,
    ]
    state.choose_item(commands)()


@register_action(2)
def step_through_directory(state: StressState) -> None:
    directory = state.widget.directory
    state.choose_item([directory.next_button, directory.previous_button]).native.click()


@register_action(0.3)
def segment_directory(state: StressState) -> None:
    state.wait_until_idle()
    for path in state.image_path.parent.glob("graphseg-results-*"):
        shutil.rmtree(path)
    state.widget.directory.segment_directory(state.image_path.parent)


@register_action(5)
def track_objects(state: StressState) -> None:
    widget = state.widget
    buttons = [
        widget.tracking.track_button,
        widget.tracking.link_button,
        widget.propagation.forward_button,
        widget.propagation.backward_button,
    ]
    state.choose_item(buttons).native.click()


@register_action(3)
def edit_tracks(state: StressState) -> None:
    review = state.widget.track_review
    review.track.value, review.predecessor.value = state.rng.integers(1, _MAX_TRACK_ID, 2)
    if review.events:
        review.go_to_event(int(state.rng.integers(len(review.events))))
    state.choose_item([review.cut_button, review.link_button]).native.click()


@register_action(2)
def export_results(state: StressState) -> None:
    widget = state.widget
    if state.rng.integers(2):
        widget.files.export_measurements(state.directory / "table.csv", overwrite=True)
    else:
        widget.exchange.export_objects(state.directory / "objects.zip", overwrite=True)


@register_action(3)
def rename_layer(state: StressState) -> None:
    _choose_layer(state).name = f"<b>{state.rng.integers(1000)}"


@register_action(3)
def delete_layer(state: StressState) -> None:
    state.viewer.layers.remove(_choose_layer(state))
    # The widget retains the output layers of a deleted image, so they would accumulate.
    if len(state.viewer.layers) > _MAX_LAYER_COUNT:
        state.viewer.layers.clear()


@register_action(1)
def change_image_kind(state: StressState) -> None:
    is_stack = state.rng.random() < _STACK_PROBABILITY
    state.image_kind = ImageKind.STACK if is_stack else ImageKind.TIME_LAPSE
    state.viewer.layers.clear()


@register_action(1.5)
def reopen_widget(state: StressState) -> None:
    seeds = state.seeds
    previous_seeds = seeds.data.copy()
    state.dock.destroyOnClose()
    process_deferred_deletions()
    state.dock, state.widget = open_widget(state.viewer)
    assert np.array_equal(seeds.data, previous_seeds), "Reopening changed the seeds."


def _choose_layer(state: StressState) -> Layer:
    return state.choose_item(list(state.viewer.layers))
