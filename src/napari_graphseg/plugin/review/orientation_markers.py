"""Labels the edges of a canvas with the anatomical directions of the displayed image."""

import numpy as np
from napari.components import ViewerModel
from napari.components.overlays import TextOverlay
from napari.layers import Image

from napari_graphseg.plugin.layers.file_metadata import get_file_metadata
from napari_graphseg.plugin.layers.layer_grid import LayerGrid

_DIRECTION_LETTERS = ("IS", "AP", "RL")
"""The negative and the positive direction of the world axes z, y and x of an LPS frame."""
_EDGE_POSITIONS = (("top_center", "bottom_center"), ("middle_left", "middle_right"))
_MIN_OBLIQUE_COMPONENT = 0.3
"""A direction gets a further letter for each world axis along which it has this component."""
_OVERLAY_PREFIX = "graphseg_orientation_"
_FONT_SIZE = 12
_COLOR = "orange"

AxisLetters = dict[int, tuple[str, str]]
"""The anatomical letters at the low and the high end of each axis, by its negative index."""


def describe_direction(direction: np.ndarray) -> str:
    """Return the anatomical letters of a (z, y, x) vector in an LPS frame, the dominant first.

    Examples
    --------
    >>> describe_direction(np.array([0, 0, -2])), describe_direction(np.array([0.5, 0.9, 0]))
    ('R', 'PS')
    """
    components = direction / np.linalg.norm(direction)
    return "".join(
        _DIRECTION_LETTERS[axis][int(components[axis] > 0)]
        for axis in np.argsort(-np.abs(components))
        if abs(components[axis]) >= _MIN_OBLIQUE_COMPONENT
    )


def get_axis_letters(image: Image | None) -> AxisLetters:
    """Return the letters of each spatial axis, or none unless the image's file is anatomical."""
    metadata = None if image is None else get_file_metadata(image)
    if image is None or metadata is None:
        return {}
    geometry = metadata.template.geometry
    count = geometry.ndim
    if not geometry.is_anatomical or image.ndim < count:
        return {}
    # The spatial axes are the last ones of both the layer and the file.
    index_to_display = LayerGrid.from_layer(image).select_last_axes(count).to_world[:-1, :-1]
    directions = (geometry.matrix[:3, 3 - count : 3] @ np.linalg.inv(index_to_display)).T
    return {
        axis: (describe_direction(-direction), describe_direction(direction))
        for axis, direction in enumerate(directions, start=-count)
    }


def orient_plane(
    plane_axes: tuple[int, int], letters: AxisLetters
) -> tuple[tuple[int, int], tuple[str, str]]:
    """Return the vertical and horizontal axis, and the camera orientation, that radiology uses.

    Superior, or else anterior, is at the top. Right, or else anterior, is at the left.

    Examples
    --------
    >>> orient_plane((-3, -1), {-3: ("R", "L"), -1: ("I", "S")})
    ((-1, -3), ('up', 'right'))
    """
    if not letters.keys() >= set(plane_axes):
        return plane_axes, ("down", "right")
    row_axis, column_axis = sorted(plane_axes, key=lambda axis: "SIAPRL".index(letters[axis][0][0]))
    vertical = "down" if letters[row_axis][0][0] in "SA" else "up"
    horizontal = "right" if letters[column_axis][0][0] in "RA" else "left"
    return (row_axis, column_axis), (vertical, horizontal)


def get_camera_signs(viewer: ViewerModel) -> list[int]:
    """Return 1 for each displayed axis that increases downward or rightward, and otherwise -1."""
    directions = viewer.scene.camera.orientation2d
    return [-1 if str(direction) in ("up", "left") else 1 for direction in directions]


def get_orientation_markers(viewer: ViewerModel, letters: AxisLetters) -> dict[str, str]:
    """Return the letters at each edge of the canvas of a 2D view."""
    markers: dict[str, str] = {}
    if viewer.dims.ndisplay == 2:
        signs = get_camera_signs(viewer)
        for axis, sign, edges in zip(viewer.dims.displayed, signs, _EDGE_POSITIONS, strict=False):
            markers.update(
                zip(edges, letters.get(axis - viewer.dims.ndim, ())[::sign], strict=False)
            )
    return markers


def show_orientation_markers(viewer: ViewerModel, letters: AxisLetters) -> None:
    """Display `letters` at the edges of the canvas of `viewer`, and hide any other markers."""
    markers = get_orientation_markers(viewer, letters)
    overlays = viewer.canvas.overlays
    for position in (position for pair in _EDGE_POSITIONS for position in pair):
        key = _OVERLAY_PREFIX + position
        if key not in overlays and position in markers:
            overlays[key] = TextOverlay(position=position, font_size=_FONT_SIZE, color=_COLOR)
        if key in overlays:
            overlays[key].text = markers.get(position, "")
            overlays[key].visible = position in markers
