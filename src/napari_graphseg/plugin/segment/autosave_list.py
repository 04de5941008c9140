"""The list of the autosaves that terminated processes left, with Restore and Discard."""

import time
from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import Select
from qtpy.QtCore import Qt

from napari_graphseg.plugin.controls.layout import create_button, create_container, create_row
from napari_graphseg.plugin.controls.status import StatusLine, format_count
from napari_graphseg.workspace.autosave import find_orphaned_autosaves
from napari_graphseg.workspace.saving import read_image_names

_MAX_VISIBLE_ROW_COUNT = 4
_ROW_PADDING = 8


class AutosaveList:
    """Lists the autosaves, newest first. `panel` is hidden if there are none."""

    def __init__(self, restore_autosave: Callable[[Path], None]) -> None:
        self._restore_autosave = restore_autosave
        self._titles = {path: _describe_autosave(path) for path in find_orphaned_autosaves()}
        self.heading = StatusLine()
        self.entries = Select(choices=self._list_choices, tooltip="Ctrl-A selects all.")
        self.entries.native.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.restore_button = create_button("Restore", self._restore_selected)
        self.discard_button = create_button(
            "Discard", self._discard_selected, "Delete the selected autosaves."
        )
        later_button = create_button(
            "Later", self._hide_panel, "Hide this list. Nothing is deleted."
        )
        buttons = create_row(self.restore_button, self.discard_button, later_button)
        self.panel = create_container([self.heading, self.entries, buttons])
        self._update_entries()

    def remove_entry(self, path: Path) -> None:
        """Stop listing `path`, which was restored or deleted."""
        self._titles.pop(path, None)
        self._update_entries()

    def _list_choices(self, _: object) -> list[tuple[str, Path]]:
        # The numbers make the titles distinct, which the list requires.
        entries = enumerate(self._titles.items(), start=1)
        return [(f"{number}. {title}", path) for number, (path, title) in entries]

    def _update_entries(self) -> None:
        self.entries.choices = []
        self.entries.choices = self._list_choices
        self.entries.value = list(self._titles)[:1]
        self.heading.set_message(f"{format_count(len(self._titles), 'unsaved project')}:")
        row_height = self.entries.native.fontMetrics().lineSpacing() + _ROW_PADDING
        row_count = min(len(self._titles), _MAX_VISIBLE_ROW_COUNT)
        self.entries.native.setFixedHeight(row_count * row_height + _ROW_PADDING)
        self.panel.visible = bool(self._titles)

    def _restore_selected(self) -> None:
        for path in self.entries.value:
            self._restore_autosave(path)

    def _discard_selected(self) -> None:
        for path in self.entries.value:
            path.unlink(missing_ok=True)
            self.remove_entry(path)

    def _hide_panel(self) -> None:
        self.panel.visible = False


def _describe_autosave(path: Path) -> str:
    saved_at = time.strftime("%d %b, %H:%M", time.localtime(path.stat().st_mtime))
    return f"{saved_at}: {', '.join(read_image_names(path)) or 'an unknown image'}"
