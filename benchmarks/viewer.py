"""Helpers for the commands that drive a napari window. They need a display, or ``xvfb-run``."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from napari import Viewer
from qtpy.QtWidgets import QApplication, QDockWidget

_IDLE_TIMEOUT_SECONDS = 240  # allows for the compilation of kernels
_POLL_INTERVAL_SECONDS = 0.002


@contextmanager
def redirect_autosaves() -> Iterator[None]:
    """Write autosaves to a temporary directory instead of the user's."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
        mock.patch.dict(os.environ, GRAPHSEG_AUTOSAVE=directory),
    ):
        yield


def open_widget(viewer: Viewer, title: str = "Segment from seeds") -> tuple[QDockWidget, Any]:
    """Open a widget as the Plugins menu does, and return the dock and the widget."""
    return viewer.window.add_plugin_dock_widget("napari-graphseg", title)


def wait_until_idle(widget: Any) -> None:
    """Process events until `widget` has no running or pending job."""
    deadline = time.monotonic() + _IDLE_TIMEOUT_SECONDS
    while widget.is_busy:
        if time.monotonic() > deadline:
            raise TimeoutError(
                f"The widget is still busy after {_IDLE_TIMEOUT_SECONDS} s, "
                f"with the status {widget.status.value!r}."
            )
        QApplication.processEvents()
        time.sleep(_POLL_INTERVAL_SECONDS)
