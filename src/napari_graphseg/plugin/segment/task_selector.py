"""The row of buttons that selects the task, and the options that follow from it."""

from functools import cache, partial
from typing import Any

from napari import Viewer
from qtpy.QtCore import QObject, Signal

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.methods import DEFAULT_METHOD, METHODS
from napari_graphseg.options import describe
from napari_graphseg.plugin.controls.layout import create_button, create_row
from napari_graphseg.plugin.controls.options_form import OptionsForm
from napari_graphseg.workspace.task import OBJECT_FILTER_OPTIONS, OPTION_BY_TASK, Task
from napari_graphseg.workspace.work import Work

TASK_OPTIONS = (*OPTION_BY_TASK.values(), *OBJECT_FILTER_OPTIONS)
"""The options that `TaskSelector` supplies, and that the forms of the methods therefore omit."""
_TOOLTIPS = {
    Task.PAINTED_OBJECTS: "Segment only the objects that you paint, each with its own label.",
    Task.ALL_OBJECTS: "Paint a few examples. Every similar object gets its own id.",
    Task.CLASSES: "Paint each kind of region with its own label. Every pixel gets a class.",
}
_STYLE_SHEET = "QPushButton:checked { background-color: #1f6fb2; color: white }"


class TaskSelector(QObject):
    """One button for each `Task`, of which exactly one is checked.

    Attributes
    ----------
    changed : Signal
        Emitted when `value` changes.
    clicked : Signal
        Emitted afterward, if the user pressed a button.
    filter_form : OptionsForm
        The size limits and the other options of `Task.ALL_OBJECTS`.
    """

    changed = Signal()
    clicked = Signal()

    def __init__(self, viewer: Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self._task = Task.PAINTED_OBJECTS
        self.buttons = {
            task: create_button(task.value, partial(self._on_clicked, task), _TOOLTIPS[task])
            for task in Task
        }
        for button in self.buttons.values():
            button.native.setCheckable(True)
            button.native.setStyleSheet(_STYLE_SHEET)
        self.row = create_row(*self.buttons.values())
        other_names = _list_option_names(DEFAULT_METHOD).difference(OBJECT_FILTER_OPTIONS)
        self.filter_form = OptionsForm(viewer, METHODS[DEFAULT_METHOD].options, other_names)
        self._update_controls()

    @property
    def value(self) -> Task:
        """The selected task."""
        return self._task

    @value.setter
    def value(self, task: Task) -> None:
        has_changed = task is not self._task
        self._task = task
        self._update_controls()
        if has_changed:
            self.changed.emit()

    def get_options(self, method: str) -> dict[str, Any]:
        """Return the options that make `method` do the selected task."""
        options = self.filter_form.get_values() if self._task is Task.ALL_OBJECTS else {}
        for task, name in OPTION_BY_TASK.items():
            if has_task_option(method, task):
                options[name] = task is self._task
        return options

    def select_task_of(self, work: Work) -> None:
        """Select the task and the options for which `get_options` agrees with `work`."""
        task = work.task
        if has_task_option(work.method, task) and not work.options.get(OPTION_BY_TASK[task]):
            task = Task.PAINTED_OBJECTS  # painted regions without a background
        self.value = task
        self.filter_form.set_values(work.options)

    def _on_clicked(self, task: Task) -> None:
        self.value = task
        self.clicked.emit()

    def _update_controls(self) -> None:
        for task, button in self.buttons.items():
            button.native.setChecked(task is self._task)
        self.filter_form.set_visible(self._task is Task.ALL_OBJECTS)


def validate_task_options(work: Work) -> None:
    """Raise `InvalidInputError`, naming the controls, if the task of `work` rejects its prior."""
    uses_examples = work.task is Task.ALL_OBJECTS or work.model is not None
    if uses_examples and (work.options.get("sam") or work.prior is not None):
        raise InvalidInputError(
            "All objects and models cannot use an Initial segmentation or Segment Anything. "
            "Deselect it under Options, or press Painted objects."
        )


def has_task_option(method: str, task: Task) -> bool:
    """Return whether `method` has an option that selects `task`."""
    return OPTION_BY_TASK.get(task) in _list_option_names(method)


@cache
def _list_option_names(method: str) -> frozenset[str]:
    return frozenset(spec.name for spec in describe(METHODS[method].options))
