"""Adds the seeds layer, and selects the label that the user paints with."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from napari.layers import Labels, Points

from napari_graphseg.core.sparse_labels import SparseLabels, get_label_ids
from napari_graphseg.errors import USER_ERRORS, InvalidInputError
from napari_graphseg.plugin.controls.layout import create_button
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.conversion import LABEL_FEATURE
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.segment.controller import Controller, KeyBindings
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.messages import NO_SEEDS_MESSAGE
from napari_graphseg.workspace.commit import find_unused_id
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.work import DEFAULT_BACKGROUND_ID, ERASED

_MAX_LABEL_ID = 2**31 - 1
_FIRST_OBJECT_LABEL = DEFAULT_BACKGROUND_ID + 1


class LabelSelector(Controller):
    """The New seeds layer, Background and Next object buttons."""

    def __init__(self, inputs: InputPanel, status: StatusLine) -> None:
        super().__init__(inputs, status)
        self._previous_object_label: int | None = None
        self._widened_layer_ids: frozenset[str] = frozenset()
        self.new_seeds_button = create_button("New seeds layer", self.add_seeds_layer)
        self.background_button = create_button(
            "Background (G)",
            self.toggle_background_label,
            "Paint the background. Press again to return to the object.",
        )
        self.next_button = create_button(
            "Next object (N)", self.select_next_label, "Paint with an unused label."
        )
        inputs.prior.changed.connect(self._resolve_background_conflict)
        inputs.changed.connect(self._widen_seeds)
        inputs.task.changed.connect(self._update_buttons)
        inputs.task.clicked.connect(self._start_task)

    def get_key_bindings(self) -> KeyBindings:
        return {"N": self.select_next_label, "G": self.toggle_background_label}

    def add_seeds_layer(self) -> None:
        """Add an empty seeds layer over the selected image."""
        with self._status.catch_errors():
            image = self._inputs.selector.require_image()
            source, _ = self._inputs.axes.get_source(image)
            seeds = roles.add_seeds_layer(self._viewer, image, source.shape)
            seeds.selected_label = _get_first_label(self._inputs.get_snapshot())

    def toggle_background_label(self) -> None:
        """Select the background's label or, if that is selected, the previous object's label."""
        self._start_painting(self._get_toggled_label)

    def select_next_label(self) -> None:
        """Select a label that no stroke, committed object or object of the prior has."""
        self._start_painting(_find_unused_label)

    def select_first_label(self) -> None:
        """Select the label of the task's first stroke, which for painted objects is unused."""
        self._start_painting(_get_first_label)

    def select_label(self, label: int) -> None:
        """Activate the seeds' brush with `label`."""
        self._start_painting(lambda _: label)

    def _start_task(self) -> None:
        """Activate the brush for the task that the user chose, on a new layer if there is none."""
        if self._inputs.image.layer is None:
            return
        if self._inputs.seeds.layer is None:
            self.add_seeds_layer()
        else:
            self._start_painting(self._get_task_label)

    def _get_task_label(self, snapshot: InputSnapshot) -> int:
        label = get_selected_label(snapshot.seeds)
        if get_label_ids(snapshot.work.seeds) and label != snapshot.work.background:
            return label
        return _get_first_label(snapshot)

    def _update_buttons(self) -> None:
        task = self._inputs.task.value
        self.next_button.text = (
            "Next object (N)" if task is Task.PAINTED_OBJECTS else "New class (N)"
        )
        self.background_button.visible = task is not Task.CLASSES

    def _get_toggled_label(self, snapshot: InputSnapshot) -> int:
        selected_label = get_selected_label(snapshot.seeds)
        # A background of 0 means that all labels are classes.
        background = snapshot.work.background or DEFAULT_BACKGROUND_ID
        if selected_label != background:
            self._previous_object_label = selected_label
            return background
        label = self._previous_object_label or _get_first_label(snapshot)
        self._previous_object_label = None
        return label

    def _start_painting(self, choose_label: Callable[[InputSnapshot], int]) -> None:
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            seeds = snapshot.seeds
            if seeds is None:
                raise InvalidInputError(NO_SEEDS_MESSAGE)
            self._viewer.layers.selection.active = seeds
            _set_selected_label(seeds, choose_label(snapshot))
            seeds.visible = True
            seeds.mode = "add" if isinstance(seeds, Points) else "paint"

    def _widen_seeds(self) -> None:
        """Widen the dtype of the plugin's seeds layer for the ids of the prior and the commits."""
        with suppress(*USER_ERRORS):  # The preview controller reports invalid inputs.
            snapshot = self._inputs.get_snapshot()
            seeds = snapshot.seeds
            if snapshot.input_layer_ids == self._widened_layer_ids or not isinstance(seeds, Labels):
                return
            self._widened_layer_ids = snapshot.input_layer_ids
            if roles.get_layer_role(seeds) == roles.SEEDS:
                ids = _get_prior_ids(snapshot) | _get_committed_ids(snapshot)
                roles.widen_dtype(seeds, max(ids, default=0))

    def _resolve_background_conflict(self) -> None:
        """Change the background's label if the initial segmentation uses it for an object."""
        layer = self._inputs.prior.layer
        # The layer of a loaded project has the role OPTION, and its background is already valid.
        if layer is None or roles.get_layer_role(layer) == roles.OPTION:
            return
        with self._status.catch_errors():
            snapshot = self._inputs.get_snapshot()
            if not _has_background_conflict(snapshot):
                return
            label = _find_unused_label(snapshot, int(self._inputs.background.max))
            self._inputs.background.value = label
            seeds = snapshot.seeds
            if seeds is not None and get_selected_label(seeds) == snapshot.work.background:
                _set_selected_label(seeds, label)


def _get_first_label(snapshot: InputSnapshot) -> int:
    """Return the label for the first stroke: an object's, unless the background is required."""
    work = snapshot.work
    if work.task is Task.ALL_OBJECTS:
        return _FIRST_OBJECT_LABEL
    if work.task is Task.PAINTED_OBJECTS and work.capabilities.supports_unpainted_background:
        return _find_unused_label(snapshot)
    return work.background or 1


def _has_background_conflict(snapshot: InputSnapshot) -> bool:
    work = snapshot.work
    prior_ids = _get_prior_ids(snapshot)
    if work.background not in prior_ids or np.asarray(work.prior[snapshot.box.slices]).all():
        return False
    if len(prior_ids) > 1:
        return True
    # With a binary mask, existing strokes define the labels of its two sides.
    return work.background not in SparseLabels.from_array(work.seeds).labels


def _find_unused_label(snapshot: InputSnapshot, max_id: int = _MAX_LABEL_ID) -> int:
    """Return an unused label. A committed id is reused only if no other fits the seeds' dtype."""
    work = snapshot.work
    if isinstance(snapshot.seeds, Labels):
        max_id = min(max_id, int(np.iinfo(get_layer_data(snapshot.seeds).dtype).max))
    active_ids = {work.background} | _get_prior_ids(snapshot)
    if work.model is not None:
        active_ids.update(work.model.label_ids)
    if work.task is Task.ALL_OBJECTS:  # The ids of objects are unrelated to the labels of classes.
        active_ids.update(get_label_ids(work.seeds), work.object_classes.values())
        return find_unused_id(active_ids, max_id)
    for labels in (work.seeds, work.propagated_seeds, work.corrections):
        if labels is not None:
            active_ids.update(get_label_ids(labels))
    active_ids.discard(ERASED)
    all_ids = active_ids | {label for label in _get_committed_ids(snapshot) if label <= max_id}
    return find_unused_id(all_ids if len(all_ids) < max_id else active_ids, max_id)


def _get_committed_ids(snapshot: InputSnapshot) -> set[int]:
    committed = snapshot.work.committed
    return set() if committed is None else set(get_label_ids(committed))


def _get_prior_ids(snapshot: InputSnapshot) -> set[int]:
    """Return the ids in the initial segmentation. Of a lazy array, only the current box is read."""
    prior = snapshot.work.prior
    if prior is None or prior.dtype.kind == "f" or prior.shape != snapshot.grid.shape:
        return set()
    box = None if isinstance(prior, np.ndarray) else snapshot.box
    return set(map(int, get_label_ids(prior, box)))


def get_selected_label(seeds: Labels | Points) -> int:
    """Return the label of the next stroke or point."""
    if isinstance(seeds, Labels):
        return int(seeds.selected_label)
    defaults = seeds.feature_defaults.get(LABEL_FEATURE, [0])
    return int(np.nan_to_num(float(defaults[0])))


def _set_selected_label(seeds: Labels | Points, label: int) -> None:
    if isinstance(seeds, Labels):
        seeds.selected_label = label
        return
    if LABEL_FEATURE not in seeds.features:
        seeds.features = seeds.features.assign(**{LABEL_FEATURE: np.zeros(0, int)})
    defaults = seeds.feature_defaults.iloc[0].to_dict()
    seeds.selected_data = set()
    seeds.feature_defaults = defaults | {LABEL_FEATURE: label}
