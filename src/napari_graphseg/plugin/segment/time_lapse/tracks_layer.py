"""Displays the tracks of a project as a napari Tracks layer."""

import numpy as np
from napari import Viewer
from napari.layers import Labels, Tracks
from napari.utils.colormaps import label_colormap

from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.segment.input_panel import InputSnapshot
from napari_graphseg.workspace.propagation import get_time_axis
from napari_graphseg.workspace.tracks import TrackSummary, map_to_pixels

_TRACKS_ROLE = "tracks"
_COLOR_FEATURE = "track_id"
_MAX_NDIM = 4
_MAX_TRACKS_WITH_IDS = 200  # more ids would hide the image


def show_tracks(viewer: Viewer, snapshot: InputSnapshot, summary: TrackSummary | None) -> None:
    """Replace the image's Tracks layer, or remove it if there is no track.

    A Tracks layer has time as the first of at most 4 axes, so other grids get no layer.
    """
    previous_layers = roles.find_child_layers(viewer, _TRACKS_ROLE, snapshot.image)
    active_layer = viewer.layers.selection.active
    for previous in previous_layers:
        viewer.layers.remove(previous)
    if active_layer is not None and active_layer in viewer.layers:
        viewer.layers.selection.active = active_layer
    source = snapshot.work.source
    if summary is None or not len(summary.points):
        return
    if get_time_axis(source) != 0 or len(source.shape) > _MAX_NDIM:
        return
    points = summary.points
    pixels = map_to_pixels(source, points.frames, points.positions)
    layers = (snapshot.committed, snapshot.seeds)
    colormaps = (layer.colormap for layer in layers if isinstance(layer, Labels))
    layer = Tracks(
        # With floating-point data, napari would display the id 2 as "2.0".
        np.column_stack([points.tracks, pixels.round().astype(np.int64)]),
        graph={child: [parent] for child, parent in summary.parents.items()},
        name=f"{snapshot.image.name} tracks",
        metadata={roles.ROLE_KEY: _TRACKS_ROLE},
        colormaps_dict={_COLOR_FEATURE: next(colormaps, None) or label_colormap(49, seed=0.5)},
        color_by=_COLOR_FEATURE,
        blending="translucent",
        **snapshot.transforms,
    )
    layer.display_id = len(points.spans) <= _MAX_TRACKS_WITH_IDS
    for previous in previous_layers:
        for attribute in ("visible", "opacity", "tail_length", "tail_width", "display_id"):
            setattr(layer, attribute, getattr(previous, attribute))
    roles.set_parent_layers(layer, snapshot.image)
    roles.insert_layer(viewer, layer, snapshot.image, None)
