"""The base class of the plugin's dock widgets."""

from magicgui.widgets import Container
from napari import Viewer
from qtpy.QtWidgets import QDockWidget

from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.layers.writer_priority import prioritize_labels_writer
from napari_graphseg.plugin.opengl_workaround import guard_canvases

_TITLE_MARGIN = 100
"""The width of the buttons in a dock's title bar, and of the larger font that napari applies."""


class DockWidget(Container):
    """A container with a status line, which is notified when its dock is closed or reopened."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(labels=False)
        guard_canvases()
        prioritize_labels_writer()
        self._viewer = viewer
        self._is_open = True
        self.status = StatusLine()
        self.native_parent_changed.connect(self._on_parent_changed)

    def set_open(self, is_open: bool) -> None:
        """Resume or suspend the widget, as reopening or closing its dock does."""
        if is_open == self._is_open:
            return
        self._is_open = is_open
        if is_open:
            self._on_opened()
        else:
            self._on_closed()

    def _on_opened(self) -> None:
        """Reconnect to the viewer. The constructor does not call this."""

    def _on_closed(self) -> None:
        """Stop all jobs and disconnect from the viewer."""

    def _on_parent_changed(self) -> None:
        # napari closes a dock by removing the widget from it.
        parent = self.native.parent()
        self.set_open(parent is not None)
        if isinstance(parent, QDockWidget):
            title_width = parent.fontMetrics().horizontalAdvance(parent.windowTitle())
            self.native.layout().addStrut(title_width + _TITLE_MARGIN)
