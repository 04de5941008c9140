"""Points layers of keypoints, whose colors follow their labels."""

from contextlib import suppress

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Points
from napari.utils.colormaps import label_colormap
from napari.utils.events import Event

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.layers.conversion import LABEL_FEATURE, get_point_labels, read_seeds
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_layer_data, get_transform_kwargs
from napari_graphseg.plugin.layers.roles import ROLE_KEY, SEEDS, add_seeds_layer

_POINTS_PER_IMAGE_SIDE = 110
"""The longer side of the image, divided by the diameter of a point."""
_MIN_POINT_SIZE = 1.5


def get_label_colors(labels: np.ndarray) -> np.ndarray:
    """Return the (N, 4) colors of `labels` in the default colormap of a Labels layer."""
    colormap = label_colormap(num_colors=49, seed=0.5)
    return np.asarray(colormap.map(labels.astype(np.int32))).reshape(-1, 4)


def create_keypoints_layer(
    points: np.ndarray, labels: np.ndarray, image: Image, shape: tuple[int, ...]
) -> Points:
    """Create a layer of (N, ndim) `points` on a grid of `shape` that covers `image`."""
    layer = Points(
        points.astype(float),
        name=f"{image.name} keypoints",
        features={LABEL_FEATURE: labels.astype(int)},
        feature_defaults={LABEL_FEATURE: 1},
        face_color=get_label_colors(labels) if len(labels) else "white",
        border_color="black",
        border_width=0.08,
        size=max(max(shape[-2:]) / _POINTS_PER_IMAGE_SIDE, _MIN_POINT_SIZE),
        metadata={ROLE_KEY: SEEDS},
        **get_transform_kwargs(image, shape),
    )
    layer.events.features.connect(_update_face_colors)
    layer.events.data.connect(_update_face_colors)
    return layer


def relabel_selected_points(points: Points, label: int) -> None:
    """Assign `label` to the selected points, and to those that are added next."""
    labels = get_point_labels(points).astype(int)
    labels[list(points.selected_data)] = label
    points.features = points.features.assign(**{LABEL_FEATURE: labels})
    points.feature_defaults = points.feature_defaults.iloc[0].to_dict() | {LABEL_FEATURE: label}


def rasterize_points(viewer: Viewer, points: Points, image: Image, grid: LayerGrid) -> Labels:
    """Add a seeds layer with one pixel for each point, and hide `points`."""
    point_seeds = read_seeds(points, grid)
    seeds = add_seeds_layer(viewer, image, grid.shape)
    point_seeds.write_to(get_layer_data(seeds))
    seeds.refresh()
    points.visible = False
    return seeds


def _update_face_colors(event: Event) -> None:
    points = event.source
    if len(points.data) and len(points.features) == len(points.data):
        # A label may be partly typed. The error is reported when the points are used as seeds.
        with suppress(InvalidInputError):
            points.face_color = get_label_colors(get_point_labels(points))
