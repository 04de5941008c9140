"""The controls that report results, errors and progress."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from magicgui.widgets import Label, ProgressBar
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSizePolicy

from napari_graphseg.errors import USER_ERRORS
from napari_graphseg.methods import METHODS
from napari_graphseg.options import describe
from napari_graphseg.plugin.controls.options_form import get_option_title

_logger = logging.getLogger(__name__)
_CONTROL_HINTS = {
    "axes": "Set the role of each axis under Axes and channels.",
    "channel_axis": "Set the role of each axis under Axes and channels.",
    "channels": "Select the channels with Also use, under Axes and channels.",
    "level": "Choose a Level under Axes and channels.",
    "spacing": "Enter the steps in the Voxel size field.",
    "mask": "See Mask under Region and mask.",
    "method": "Choose another Method.",
}
"""For each `InvalidInputError.parameter`, a sentence that names the control that sets it."""
_ERROR_STYLE_SHEET = "border-left: 3px solid #e5533d; padding: 4px"


class StatusLine(Label):
    """A word-wrapped message. It is plain text, so a layer name is never parsed as markup."""

    def __init__(self) -> None:
        super().__init__()
        self.native.setTextFormat(Qt.TextFormat.PlainText)
        self.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Minimum)
        self.native.setWordWrap(True)
        self.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.is_error = False

    def set_message(self, text: str, *, is_error: bool = False) -> None:
        """Replace the message. An error is marked with a red bar."""
        if is_error != self.is_error:  # Setting a style sheet is slow.
            self.native.setStyleSheet(_ERROR_STYLE_SHEET if is_error else "")
        self.is_error = is_error
        self.value = text

    def report_error(self, error: BaseException) -> None:
        """Display `error`. Unless the input caused it, also log it with its traceback."""
        if isinstance(error, MemoryError):
            text = "There is not enough memory for this image. Crop or downsample it."
        elif isinstance(error, USER_ERRORS):
            hint = _describe_control(getattr(error, "parameter", None))
            text = f"{error} {hint}".strip()
        else:
            _logger.error("The job failed", exc_info=error)
            text = f"The job failed ({type(error).__name__}: {error}). Your layers are intact."
        self.set_message(text, is_error=True)

    @contextmanager
    def catch_errors(self) -> Iterator[None]:
        """Pass any exception that is raised in the block to `report_error`, and continue."""
        try:
            yield
        except Exception as error:
            self.report_error(error)


class CountLabel(StatusLine):
    """The number of segmented objects, in a large font."""

    def __init__(self) -> None:
        super().__init__()
        self.native.setStyleSheet("font-size: 13pt; font-weight: bold")


class FractionProgressBar(ProgressBar):
    """A progress bar whose value is set as a fraction."""

    def __init__(self) -> None:
        super().__init__(min=0, max=100)

    def set_fraction(self, fraction: float) -> None:
        """Set the completed `fraction`, from 0 to 1."""
        self.native.setValue(round(fraction * self.native.maximum()))


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun.

    Examples
    --------
    >>> format_count(1, "object"), format_count(3, "object")
    ('1 object', '3 objects')
    """
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _describe_control(parameter: str | None) -> str:
    """Return a sentence that names the control for `parameter`, or "" if it has none."""
    if parameter is None:
        return ""
    if parameter in _CONTROL_HINTS:
        return _CONTROL_HINTS[parameter]
    specs = (spec for method in METHODS.values() for spec in describe(method.options))
    if any(spec.name == parameter and not spec.supplied for spec in specs):
        return f"See the option “{get_option_title(parameter)}”."
    return ""
