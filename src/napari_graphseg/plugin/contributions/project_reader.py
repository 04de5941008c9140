"""The npe2 reader for project files, for drag and drop and for File > Open."""

from collections.abc import Callable, Sequence

import napari

from napari_graphseg.errors import InvalidInputError


def get_reader(path: str | Sequence[str]) -> Callable[[str], list[tuple[None]]] | None:
    """Return the reader for a single `path`, or None for a list of paths."""
    return None if isinstance(path, list) else _open_project


def _open_project(path: str) -> list[tuple[None]]:
    viewer = napari.current_viewer()
    if viewer is None:
        raise InvalidInputError("Opening a project requires a viewer. In a script, use load_work.")
    _, widget = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment from seeds")
    widget.open_file(path)
    return [(None,)]  # npe2's value for no layers: the widget adds them
