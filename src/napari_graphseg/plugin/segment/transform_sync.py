"""Applies a change of an image's transforms to the layers that the plugin put over it."""

from napari import Viewer
from napari.layers import Image, Labels, Layer

from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.file_metadata import find_file_channels
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, get_transform_kwargs, set_transforms

_CHILD_ROLES = (roles.COMMITTED, roles.PROPAGATED, roles.OUTPUT, roles.CORRECTIONS)


class TransformSynchronizer:
    """Detects that the selected image was moved or rescaled, and moves its layers with it."""

    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._image_id: str | None = None
        self._grid: LayerGrid | None = None

    def update_layers(self, image: Image | None, seeds: Layer | None) -> None:
        """Move the layers that covered `image` at the previous call, if its grid has changed."""
        previous_image_id = self._image_id
        previous_grid = self._grid
        if image is None:
            self._image_id = None
            return
        grid = LayerGrid.from_layer(image)
        self._image_id = roles.get_layer_id(image)
        self._grid = grid
        if previous_grid is None or previous_image_id != self._image_id:
            return
        is_unchanged = previous_grid.units == grid.units and previous_grid.matches(grid)
        if is_unchanged or previous_grid.shape != grid.shape:
            return
        for layer in self._list_dependent_layers(image, seeds):
            layer_grid = LayerGrid.from_layer(layer)
            if layer_grid.covers(previous_grid):
                set_transforms(layer, get_transform_kwargs(image, layer_grid.shape))

    def _list_dependent_layers(self, image: Image, seeds: Layer | None) -> list[Layer]:
        layers = [seeds] if isinstance(seeds, Labels) and roles.get_layer_role(seeds) else []
        for role in _CHILD_ROLES:
            layers += roles.find_child_layers(self._viewer, role, image)
        return layers + find_file_channels(self._viewer, image)
