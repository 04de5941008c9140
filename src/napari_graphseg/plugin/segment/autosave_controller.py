"""Autosaves the project in the viewer a few seconds after each change."""

import logging
import zlib
from collections.abc import Hashable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from napari.layers import Labels
from qtpy.QtCore import QObject, QTimer

from napari_graphseg.errors import USER_ERRORS
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.jobs.runner import call_before_quit
from napari_graphseg.plugin.layers.layer_grid import get_layer_data
from napari_graphseg.plugin.layers.roles import get_layer_id
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.project_state import create_save_request
from napari_graphseg.workspace.autosave import BackgroundSaver, SaveRequest

AUTOSAVE_MILLISECONDS = 3000
_POLL_MILLISECONDS = 100
_logger = logging.getLogger(__name__)


class AutosaveController(QObject):
    """Tracks which state of the project is in a file, and autosaves any other.

    Attributes
    ----------
    warning : StatusLine
        Visible for as long as changes are not being autosaved.
    """

    def __init__(self, inputs: InputPanel) -> None:
        super().__init__(inputs)
        self._inputs = inputs
        self.saver = BackgroundSaver()
        self.warning = StatusLine()
        self.warning.visible = False
        self._request: SaveRequest | None = None
        self._request_error: BaseException | None = None
        self._write_error: BaseException | None = None
        self._identity: tuple[str, ...] = ()
        self._view_key: Hashable = None
        self._superseded_paths: list[Path] = []
        self._pending_writes: list[Future] = []
        self._delay_timer = QTimer(self)
        self._delay_timer.setSingleShot(True)
        self._delay_timer.setInterval(AUTOSAVE_MILLISECONDS)
        self._delay_timer.timeout.connect(self._on_delay_elapsed)
        self._poll_timer = QTimer(self)
        self._poll_timer.setInterval(_POLL_MILLISECONDS)
        self._poll_timer.timeout.connect(self._collect_writes)
        inputs.changed.connect(self._update_request)
        call_before_quit(self.flush_writes)

    def save_project(self, snapshot: InputSnapshot, path: Path, *, overwrite: bool) -> Future:
        """Start saving the project to `path`. Its autosave is deleted afterward."""
        self._update_request()
        return self.saver.save(_create_request(snapshot), path, overwrite=overwrite)

    def record_opened(self, path: Path, *, is_autosave: bool) -> None:
        """Record that the project was just loaded from `path`. An autosave is superseded."""
        self._update_request()
        if self._request is None or self._request_error is not None:
            return
        if is_autosave:
            self._superseded_paths.append(path)
        else:
            self.saver.mark_saved(self._request)

    def flush_writes(self) -> None:
        """Autosave now, and wait for the file."""
        self._start_write()
        for future in self._pending_writes:
            future.exception()
        self._collect_writes()

    def _update_request(self) -> None:
        """Read the project. While the controls are invalid, the last valid request is retained."""
        if not self._delay_timer.isActive():
            self._delay_timer.start()
        try:
            snapshot = self._inputs.get_snapshot()
            view_key = _get_view_key(snapshot)
            # Reading the view takes milliseconds, which a stroke must not wait for.
            view = self._request.view if self._request and view_key == self._view_key else None
            self._replace_request(_create_request(snapshot, view), snapshot)
            self._view_key = view_key
        except Exception as error:
            _log_internal_error(error)
            self._request_error = error
        else:
            self._request_error = None

    def _replace_request(self, request: SaveRequest, snapshot: InputSnapshot) -> None:
        previous = self._request
        identity = _get_identity(snapshot)
        if previous is not None and request.key != previous.key:
            self._start_write()
            has_gained_layer = identity[: len(self._identity)] == self._identity
            if has_gained_layer:
                self._superseded_paths.append(self.saver.get_autosave_path(previous.key))
        is_new = previous is None or request.key != previous.key
        if is_new and snapshot.committed is None and _are_seeds_from_file(snapshot):
            self.saver.mark_saved(request)
        self._request = request
        self._identity = identity

    def _on_delay_elapsed(self) -> None:
        if self._pending_writes:
            self._delay_timer.start()
        else:
            self._start_write()
        self._update_warning()

    def _start_write(self) -> None:
        if self._request is not None:
            self._pending_writes.append(self.saver.autosave(self._request, self._superseded_paths))
            self._superseded_paths = []
            self._poll_timer.start()

    def _collect_writes(self) -> None:
        while self._pending_writes and self._pending_writes[0].done():
            self._write_error = self._pending_writes.pop(0).exception()
            if self._write_error is not None:
                _log_internal_error(self._write_error)
                self._delay_timer.start()
        if not self._pending_writes:
            self._poll_timer.stop()
        self._update_warning()

    def _has_untracked_seeds(self) -> bool:
        """Return whether new strokes would be missing from the last valid request."""
        seeds = self._inputs.seeds.layer
        if seeds is None:
            return False
        data = get_layer_data(seeds) if isinstance(seeds, Labels) else seeds.data
        return self._request is None or self._request.work.seeds is not data

    def _update_warning(self) -> None:
        error = self._request_error
        if isinstance(error, USER_ERRORS) and not self._has_untracked_seeds():
            error = None
        error = self._write_error or error
        if error is not None:
            cause = str(error) if isinstance(error, USER_ERRORS) else repr(error)
            self.warning.set_message(f"Autosave is not working: {cause}", is_error=True)
        self.warning.visible = error is not None


def _create_request(snapshot: InputSnapshot, view: Mapping[str, Any] | None = None) -> SaveRequest:
    key = f"{zlib.crc32(repr(_get_identity(snapshot)).encode()):08x}"
    return create_save_request(snapshot, key, view)


def _get_view_key(snapshot: InputSnapshot) -> Hashable:
    """Return a value that changes with the geometry and the display settings of the image."""
    grid = snapshot.grid
    styles = [
        (get_layer_id(image), image.colormap.name, *image.contrast_limits)
        for image in snapshot.images
    ]
    return grid.shape, grid.to_world.tobytes(), grid.units, snapshot.work.source.roles, *styles


def _log_internal_error(error: BaseException) -> None:
    if not isinstance(error, USER_ERRORS):
        _logger.error("The autosave failed", exc_info=error)


def _get_identity(snapshot: InputSnapshot) -> tuple[str, ...]:
    """Return the values whose change starts another autosave file and leaves the previous one."""
    seeds_id = "" if snapshot.seeds is None else get_layer_id(snapshot.seeds)
    committed_ids = [] if snapshot.committed is None else [get_layer_id(snapshot.committed)]
    return get_layer_id(snapshot.image), str(snapshot.grid.shape), seeds_id, *committed_ids


def _are_seeds_from_file(snapshot: InputSnapshot) -> bool:
    return snapshot.seeds is not None and bool(
        snapshot.seeds.source.path or snapshot.seeds.source.sample
    )
