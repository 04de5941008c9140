"""Combo boxes that select layers."""

from collections.abc import Sequence

from magicgui.widgets import ComboBox
from napari import Viewer
from napari.layers import Image, Labels, Layer
from napari.utils.events import Event

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.layers.alignment import align_layer, can_align
from napari_graphseg.plugin.layers.calibration import calibrate_from_file
from napari_graphseg.plugin.layers.file_metadata import find_file_channels, get_file_metadata
from napari_graphseg.plugin.layers.layer_grid import LayerGrid, RasterLayer
from napari_graphseg.plugin.layers.navigation import guard_slider_ranges
from napari_graphseg.plugin.layers.roles import SEEDS, find_layer, get_layer_id, get_layer_role

LayerTypes = type | tuple[type, ...]

_NO_LAYER_ID = ""


class LayerComboBox(ComboBox):
    """Selects one layer of `layer_types`, or none. Its `value` is the id of the layer."""

    def __init__(
        self, viewer: Viewer, layer_types: LayerTypes, *, label: str = "", tooltip: str = ""
    ) -> None:
        self._viewer = viewer
        self._layer_types = layer_types
        super().__init__(choices=self._list_choices, label=label, tooltip=tooltip)
        events = viewer.layers.events
        for emitter in (events.inserted, events.removed, events.renamed):
            emitter.connect(self.reset_choices)

    @property
    def layer(self) -> Layer | None:
        """The selected layer."""
        return find_layer(self._viewer, self.value)

    def select_layer(self, layer: Layer | None) -> None:
        """Select a layer of the viewer, or none."""
        self.reset_choices()
        self.value = _NO_LAYER_ID if layer is None else get_layer_id(layer)

    def list_layers(self) -> list[Layer]:
        """Return the selectable layers, topmost first."""
        layers = [layer for layer in self._viewer.layers if isinstance(layer, self._layer_types)]
        return layers[::-1]

    def reset_choices(self, *_: object) -> None:
        """Update the choices. Unlike the base class, retain a selected layer that was renamed."""
        previous_id = self.value
        with self.changed.blocked():
            super().reset_choices()
            self.value = previous_id if previous_id in self.choices else _NO_LAYER_ID
        if previous_id and self.value != previous_id:
            self.changed.emit(self.value)

    def _list_choices(self, _: object) -> list[tuple[str, str]]:
        choices = [(layer.name, get_layer_id(layer)) for layer in self.list_layers()]
        return [("(none)", _NO_LAYER_ID), *choices]


class InputLayerSelector:
    """The Image and Seeds combo boxes. Selecting an image selects the seeds that belong to it."""

    def __init__(self, viewer: Viewer, seed_types: LayerTypes = Labels) -> None:
        self._viewer = viewer
        self._seeds_id_by_image_id: dict[str, str] = {}
        guard_slider_ranges(viewer)
        self.image = LayerComboBox(viewer, Image, label="Image", tooltip="The image to segment.")
        self.seeds = LayerComboBox(
            viewer, seed_types, label="Seeds", tooltip="Strokes of one label for each region."
        )
        self.image.changed.connect(self._on_image_changed)
        self.seeds.changed.connect(self._on_seeds_changed)
        viewer.layers.events.inserted.connect(self._on_layer_inserted, position="last")
        viewer.layers.events.removed.connect(self._select_default_image, position="last")
        self._select_default_image()

    def require_image(self) -> Image:
        """Return the selected image, or raise `InvalidInputError` if there is none."""
        image = self.image.layer
        if image is None:
            raise InvalidInputError("Open an image and select it above, or try File → Open Sample.")
        return image

    def deselect_layer(self, layer_id: str) -> None:
        """Deselect a layer that was selected automatically and has another purpose."""
        if not layer_id:
            return
        if layer_id == self.image.value:
            others = [
                image for image in _list_inputs(self.image) if get_layer_id(image) != layer_id
            ]
            self.image.select_layer(others[0] if others else self.image.layer)
        elif layer_id == self.seeds.value:
            self._seeds_id_by_image_id.pop(self.image.value, None)
            self.seeds.select_layer(None)

    def _select_default_image(self, _: Event | None = None) -> None:
        if self.image.layer is None:
            images = _list_inputs(self.image)
            selected = [image for image in images if image in self._viewer.layers.selection]
            self._select_first_channel(next(iter(selected + images), None))

    def _select_first_channel(self, image: Image | None) -> None:
        """Select the first channel of the file that `image` was read from."""
        if image is not None and _get_channel_index(image) > 0:
            channels = find_file_channels(self._viewer, image)
            if channels and _get_channel_index(channels[0]) < _get_channel_index(image):
                image = channels[0]
        self.image.select_layer(image)

    def _find_seeds(self, image: Image) -> Layer | None:
        """Return the seeds that were last selected with `image`, or else seeds on its grid."""
        seeds = find_layer(self._viewer, self._seeds_id_by_image_id.get(get_layer_id(image)))
        if seeds is None:
            layers = _list_inputs(self.seeds)
            layers.sort(key=lambda layer: get_layer_role(layer) != SEEDS)
            seeds = _find_layer_on_grid(layers, image)
        return self._find_alignable_seeds(image) if seeds is None else seeds

    def _find_alignable_seeds(self, image: Image) -> RasterLayer | None:
        """Return a label file's layer that fits `image` once aligned, and covers no other image."""
        images = _list_inputs(self.image)
        for layer in _list_inputs(self.seeds):
            is_candidate = isinstance(layer, Labels) and can_align(layer, image)
            if is_candidate and _find_layer_on_grid(images, layer) in (None, image):
                return layer
        return None

    def _on_image_changed(self) -> None:
        image = self.image.layer
        if image is None:
            self.seeds.select_layer(None)
            return
        calibrate_from_file(self._viewer, image)
        self.seeds.select_layer(self._find_seeds(image))
        align_layer(self.seeds.layer, image)

    def _on_seeds_changed(self) -> None:
        align_layer(self.seeds.layer, self.image.layer)
        if self.image.value and self.seeds.value:
            self._seeds_id_by_image_id[self.image.value] = self.seeds.value

    def _on_layer_inserted(self, event: Event) -> None:
        layer = event.value
        if not _is_input(layer):
            return
        if isinstance(layer, Image):
            calibrate_from_file(self._viewer, layer)
            if self.image.layer is None or self.seeds.layer is None:
                self._select_first_channel(layer)
        elif get_layer_role(layer) == SEEDS:
            images = _list_inputs(self.image)
            if self.image.layer is not None:
                images.insert(0, self.image.layer)
            self.image.select_layer(_find_layer_on_grid(images, layer))
            self.seeds.select_layer(layer)
        elif self.seeds.layer is None:
            self.seeds.select_layer(layer)


def _get_channel_index(image: Image) -> int:
    metadata = get_file_metadata(image)
    return 0 if metadata is None else metadata.channel_index or 0


def _is_input(layer: Layer) -> bool:
    """Return whether `layer` may be selected automatically, which excludes the plugin's outputs."""
    return isinstance(layer, Image | Labels) and get_layer_role(layer) in (None, SEEDS)


def _list_inputs(combo_box: LayerComboBox) -> list[RasterLayer]:
    return [layer for layer in combo_box.list_layers() if _is_input(layer)]


def _find_layer_on_grid(
    layers: Sequence[RasterLayer], reference: RasterLayer
) -> RasterLayer | None:
    grid = LayerGrid.from_layer(reference)
    return next((layer for layer in layers if LayerGrid.from_layer(layer).covers(grid)), None)
