"""Replaces the layers of one image with those of another, and carries its settings over."""

from pathlib import Path

from napari.layers import Image, Layer

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.registry import get_stem
from napari_graphseg.io.units import normalize_unit
from napari_graphseg.plugin.controls.axis_controls import store_settings
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.file_metadata import find_file_channels, get_file_metadata
from napari_graphseg.plugin.layers.layer_data import create_layers
from napari_graphseg.plugin.layers.layer_grid import SETTINGS, LayerGrid
from napari_graphseg.plugin.layers.preview_metadata import is_preview
from napari_graphseg.plugin.segment.input_panel import InputPanel, InputSnapshot
from napari_graphseg.plugin.segment.project_state import PATH_METADATA
from napari_graphseg.workspace.image_directory import ImageSettings

_DERIVED_ROLES = (roles.FOUND_SEEDS, roles.MARKER, roles.SURFACES)
_LETTER_BY_ROLE = {AxisRole.TIME.value: "T", AxisRole.CHANNEL.value: "C"}


def get_image_settings(snapshot: InputSnapshot) -> ImageSettings:
    """Return the channels of `snapshot`, and the axes and the voxel size that the user entered."""
    source = snapshot.work.source
    stored = snapshot.image.metadata.get(SETTINGS, {})
    channels = None
    if not source.get_axes(AxisRole.CHANNEL):
        metadata = map(get_file_metadata, snapshot.images[: source.segmented_count])
        indices = [None if entry is None else entry.channel_index for entry in metadata]
        channels = tuple(index for index in indices if index is not None)
        if len(set(channels)) < len(indices):  # The layers are not the channels of one file.
            channels = None
    voxel_size = None
    if stored.get("has_voxel_size"):
        # A coarser level has larger steps than the file.
        scales = LayerGrid.from_layer(snapshot.image).shape
        lengths = zip(source.spacing, source.shape, scales, strict=True)
        steps = [step * length / full_length for step, length, full_length in lengths]
        voxel_size = (source.select_spatial(steps), normalize_unit(source.unit))
    has_known_axes = "roles" in stored or source.get_axes(AxisRole.CHANNEL)
    axes = _convert_roles(source.roles) if has_known_axes else None
    return ImageSettings(segmented_channels=channels, axes=axes, voxel_size=voxel_size)


def create_image_layers(path: Path, settings: ImageSettings) -> list[Image]:
    """Read a layer for each channel of the file at `path`. The first is the one to select."""
    image = settings.read_image(path)
    if image.is_labels:
        raise InvalidInputError(f"{path.name} holds labels, not an image.")
    layers = [Image(data, **keywords) for data, keywords, _ in create_layers(image, get_stem(path))]
    layers = [layers[index] for index in settings.order_channels(len(layers), path)]
    for layer in layers:
        layer.metadata[PATH_METADATA] = str(path)
    layer_ids = [roles.get_layer_id(layer) for layer in layers]
    store_settings(
        layers[0],
        channels=layer_ids[1 : len(settings.segmented_channels or layers)],
        has_voxel_size=settings.voxel_size is not None,
    )
    return layers


def list_project_layers(inputs: InputPanel, snapshot: InputSnapshot) -> list[Layer]:
    """List the layers that the project of `snapshot` stores, or that are computed from it."""
    viewer = inputs.viewer
    layers = [*snapshot.images, *find_file_channels(viewer, snapshot.image), inputs.roi.layer]
    layer_ids = {roles.get_layer_id(layer) for layer in layers if layer is not None}
    layer_ids |= snapshot.input_layer_ids
    layer_ids |= {
        roles.get_layer_id(layer)
        for layer in (snapshot.propagated, snapshot.corrections)
        if layer is not None
    }
    outputs = roles.find_child_layers(viewer, roles.OUTPUT, snapshot.image)
    # An output that is no longer a preview or a map holds edits that the project lacks.
    derived = [layer for layer in outputs if is_preview(layer) or isinstance(layer, Image)]
    for role in _DERIVED_ROLES:
        derived += roles.find_child_layers(viewer, role, snapshot.image)
    layer_ids |= set(map(roles.get_layer_id, derived))
    return [layer for layer in viewer.layers if roles.get_layer_id(layer) in layer_ids]


def _convert_roles(axis_roles: str) -> str:
    """Convert roles to the axis letters of a file, as "TSS" to "TYX"."""
    spatial_letters = iter("ZYX"[-axis_roles.count(AxisRole.SPACE) :])
    return "".join(_LETTER_BY_ROLE.get(role) or next(spatial_letters, "") for role in axis_roles)
