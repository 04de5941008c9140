"""Reads and writes the layers of the inpainting and colorization widgets."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels

from napari_graphseg.core.axes import AxisRole, get_roles_from_names
from napari_graphseg.core.memory import require_memory
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.jobs.output_layers import OutputLayerManager
from napari_graphseg.plugin.layers.layer_grid import (
    LayerGrid,
    RasterLayer,
    get_layer_data,
    get_transform_kwargs,
    resample_seeds,
)
from napari_graphseg.plugin.layers.roles import OUTPUT, ROLE_KEY, add_seeds_layer, get_layer_id

STROKES_ROLE = "strokes"
"""The role of a painted layer that is not used for segmentation."""
_DISPLAY_ATTRIBUTES = ("rgb", "colormap", "contrast_limits", "gamma", "blending", "opacity")


@dataclass(frozen=True, eq=False)
class LabelsSnapshot:
    """A copy of a Labels layer, which a job can read while the user continues to paint."""

    data: np.ndarray
    grid: LayerGrid
    image_grid: LayerGrid

    @classmethod
    def from_layer(cls, layer: Labels, image: Image, *, can_broadcast: bool = False) -> Self:
        """Copy `layer`. With `can_broadcast`, it may lack the leading axes of `image`."""
        if layer.ndim > image.ndim or (layer.ndim < image.ndim and not can_broadcast):
            raise InvalidInputError(
                f"“{layer.name}” has {layer.ndim} axes and “{image.name}” has {image.ndim}. "
                "Select a layer that matches the image."
            )
        data = get_layer_data(layer)
        require_memory(prod(data.shape), 2 * np.dtype(data.dtype).itemsize)
        image_grid = LayerGrid.from_layer(image).select_last_axes(layer.ndim)
        return cls(np.array(data), LayerGrid.from_layer(layer), image_grid)

    def equals(self, other: Self) -> bool:
        """Return whether both snapshots have the same labels and grids."""
        has_same_grids = self.grid.matches(other.grid) and self.image_grid.matches(other.image_grid)
        return has_same_grids and np.array_equal(self.data, other.data)

    def resample_to_image(self) -> np.ndarray:
        """Return the labels on the grid of the image."""
        labels = resample_seeds(self.data, self.grid, self.image_grid)
        if not labels.any() and self.data.any():
            raise InvalidInputError("All strokes lie outside the image. Paint on the image.")
        return labels


class RestorationOutputLayers(OutputLayerManager):
    """The outputs that are updated after each stroke, one for each image and strokes layer."""

    def show_hole(self, hole: np.ndarray, image: Image, strokes: Labels) -> Labels:
        """Display the hole that `strokes` select."""
        style = {"opacity": 0.45, "colormap": {None: "magenta", 0: "transparent"}}
        return self._show_array(Labels, "hole", hole.astype(np.uint8), image, strokes, style)

    def show_colorized(self, rgb: np.ndarray, image: Image, strokes: Labels) -> Image:
        """Display `image` in the colors of `strokes`."""
        style = {"rgb": True, "contrast_limits": (0, 1)}
        return self._show_array(Image, "colorized", rgb, image, strokes, style)

    def _show_array(
        self,
        layer_class: type,
        name_suffix: str,
        data: np.ndarray,
        image: Image,
        strokes: Labels,
        style: Mapping[str, object],
    ) -> RasterLayer:
        key = (name_suffix, get_layer_id(strokes))
        layer = self.update_output(image, key, data)
        if layer is not None:
            return layer
        layer = layer_class(
            data,
            name=f"{image.name} {name_suffix}",
            metadata={ROLE_KEY: OUTPUT},
            **style,
            **get_transform_kwargs(image),
        )
        return self.add_output(image, key, layer, below=strokes)


def get_channel_kwargs(image: Image) -> dict[str, Any]:
    """Return the library's `channel_axis` and `rgb` arguments for a gray or RGB layer."""
    return {"channel_axis": -1 if image.rgb else None, "rgb": bool(image.rgb)}


def find_named_channel_axis(image: Image) -> int | None:
    """Return the slider axis of `image` whose name identifies it as the channel axis."""
    roles = get_roles_from_names(image.axis_labels[:-2])
    return roles.index(AxisRole.CHANNEL) if AxisRole.CHANNEL in roles and not image.rgb else None


def add_strokes_layer(viewer: Viewer, image: Image, name_suffix: str, **style: Any) -> Labels:
    """Add an empty Labels layer that covers `image`."""
    name = f"{image.name} {name_suffix}"
    return add_seeds_layer(viewer, image, name=name, metadata={ROLE_KEY: STROKES_ROLE}, **style)


def start_painting(viewer: Viewer, layer: Labels, label: int) -> None:
    """Activate the brush of `layer` with `label`."""
    viewer.layers.selection.active = layer
    layer.visible = True
    layer.selected_label = label
    layer.mode = "paint"


def add_inpainted_layer(
    viewer: Viewer, data: np.ndarray, image: Image, provenance: Mapping[str, object]
) -> Image:
    """Add a layer above `image` with its display settings and ``metadata["inpainted"]``."""
    layer = Image(
        data,
        name=f"{image.name} inpainted",
        metadata={ROLE_KEY: OUTPUT, "inpainted": provenance},
        **{name: getattr(image, name) for name in _DISPLAY_ATTRIBUTES},
        **get_transform_kwargs(image),
    )
    viewer.layers.insert(viewer.layers.index(image) + 1, layer)
    if image.blending in ("additive", "minimum"):  # The original would be blended with the result.
        image.visible = False
    return layer
