"""The layers of the automatic widget: labels, maps, keypoints and missed boundaries."""

from collections.abc import Mapping, Sequence

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer, Points

from napari_graphseg.automatic import AUTOMATIC_METHODS
from napari_graphseg.automatic.results import KeypointClusters
from napari_graphseg.core.chunked_arrays import allocate_zeros
from napari_graphseg.plugin.automatic.keypoint_layers import create_keypoints_layer
from napari_graphseg.plugin.jobs.output_layers import OutputLayerManager
from napari_graphseg.plugin.layers.layer_grid import get_transform_kwargs
from napari_graphseg.plugin.layers.roles import (
    OUTPUT,
    ROLE_KEY,
    activate_brush,
    create_labels_layer,
    set_parent_layers,
)

BOUNDARIES_ROLE = "boundaries"
"""The role of the layer on which the user draws missed boundaries."""
_KEYPOINTS_KEY = "keypoints"
_MAP_STYLES = {"confidence": {"colormap": "magma", "opacity": 0.7}}


class AutoOutputLayers(OutputLayerManager):
    """The outputs of the automatic methods. Each method has its own layer, for comparison."""

    def find_keypoints(self, image: Image) -> Points | None:
        """Return the latest keypoints layer of `image`."""
        return self.find_output(image, _KEYPOINTS_KEY)

    def hide_labels(self, image: Image) -> None:
        """Hide the labels of all methods."""
        for layer in self._list_labels_layers(image):
            layer.visible = False

    def show_labels(
        self, labels: np.ndarray, image: Image, method: str, strokes: Labels | None
    ) -> None:
        """Display the labels of `method`. Other results are hidden, or the colors would blend."""
        self.hide_labels(image)
        keypoints = self.find_keypoints(image)
        if keypoints is not None:
            keypoints.visible = False
        transforms = get_transform_kwargs(image, labels.shape)
        name = f"{image.name} {method}"
        layer = create_labels_layer(labels, name, OUTPUT, transforms, opacity=0.45)
        self.show_output(image, method, layer, below=keypoints if strokes is None else strokes)

    def show_maps(self, maps: Mapping[str, np.ndarray], image: Image) -> None:
        """Display `maps` below the labels. They are opaque, so only the first starts visible."""
        lowest_labels = min(self._list_labels_layers(image), key=self._viewer.layers.index)
        for index, (name, values) in enumerate(maps.items()):
            previous = self.find_output(image, name)
            layer = Image(
                values,
                rgb=False,
                name=f"{image.name} {name}",
                metadata={ROLE_KEY: OUTPUT},
                visible=index == 0 if previous is None else previous.visible,
                **_MAP_STYLES.get(name, {}),
                **get_transform_kwargs(image, values.shape),
            )
            self.show_output(image, name, layer, below=lowest_labels)

    def show_keypoints(
        self, frame_clusters: Sequence[KeypointClusters], image: Image, shape: tuple[int, ...]
    ) -> None:
        """Display the keypoints of all frames, which lie on a grid of `shape`."""
        points = np.vstack([clusters.points for clusters in frame_clusters])
        labels = np.concatenate([clusters.labels for clusters in frame_clusters])
        layer = create_keypoints_layer(points, labels, image, shape)
        self.show_output(image, _KEYPOINTS_KEY, layer, below=None)

    def _list_labels_layers(self, image: Image) -> list[Layer]:
        layers = (self.find_output(image, method) for method in AUTOMATIC_METHODS)
        return [layer for layer in layers if layer is not None]


def add_boundaries_layer(viewer: Viewer, image: Image, shape: tuple[int, ...]) -> Labels:
    """Add an empty layer of `shape` for the missed boundaries of `image`."""
    layer = create_labels_layer(
        allocate_zeros(shape, np.uint8),
        f"{image.name} missed boundaries",
        BOUNDARIES_ROLE,
        get_transform_kwargs(image, shape),
        opacity=1.0,
    )
    set_parent_layers(layer, image)
    activate_brush(layer)
    return viewer.add_layer(layer)
