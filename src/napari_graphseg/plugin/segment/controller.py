"""The interface between the "Segment from seeds" widget and its features."""

from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum

from magicgui.widgets import Widget
from qtpy.QtCore import QObject

from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.segment.input_panel import InputPanel


class Section(StrEnum):
    """The titles of the widget's collapsible sections, from top to bottom."""

    TIME_LAPSE = "Time-lapse"
    OPTIONS = "Options"
    AXES = "Axes and channels"
    REGION = "Region and mask"
    OBJECTS = "Objects"
    GUIDANCE = "Guidance"
    OTHER_IMAGES = "Other images and models"
    FILES = "Save and open"


SectionWidgets = Mapping[Section, Sequence[Widget]]
KeyBindings = Mapping[str, Callable[[], None]]


class Controller(QObject):
    """One feature of the widget, with its controls and its keyboard shortcuts."""

    def __init__(self, inputs: InputPanel, status: StatusLine) -> None:
        super().__init__(inputs)
        self._inputs = inputs
        self._viewer = inputs.viewer
        self._status = status

    @property
    def is_busy(self) -> bool:
        """Whether a job of this controller is running or is about to start."""
        return False

    def get_section_widgets(self) -> SectionWidgets:
        """Return the controls to append to each section. This is called once."""
        return {}

    def get_key_bindings(self) -> KeyBindings:
        """Return the action for each napari key name. They are bound while the dock is open."""
        return {}

    def suspend(self) -> None:
        """Finish or stop all jobs, because the dock was closed. It may be reopened later."""
