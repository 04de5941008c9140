"""The controls for an image's axis roles, channels, pyramid level and voxel size."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import TypedDict

import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit, Widget
from napari import Viewer
from napari.layers import Image
from pint import Unit

from napari_graphseg.core.axes import AxisRole, get_label_shape
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.controls.layout import create_container, create_row
from napari_graphseg.plugin.controls.status import StatusLine, format_count
from napari_graphseg.plugin.controls.voxel_size import create_rescaled_transforms, format_voxel_size
from napari_graphseg.plugin.layers.calibration import move_image
from napari_graphseg.plugin.layers.file_metadata import (
    find_ambiguous_axis,
    find_file_channels,
    get_axis_roles,
    get_spatial_axes,
    is_z_step_missing,
)
from napari_graphseg.plugin.layers.layer_grid import SETTINGS, LayerGrid, get_pyramid_levels
from napari_graphseg.plugin.layers.navigation import move_axes_to_sliders
from napari_graphseg.plugin.layers.roles import get_layer_id, get_layer_role
from napari_graphseg.plugin.layers.world_transforms import get_unit_symbol
from napari_graphseg.windowed.selection import MAX_WHOLE_IMAGE_PIXELS
from napari_graphseg.workspace.source import NO_UNIT, Source

_MAX_NAME_LENGTH = 24
_MAX_AXIS_NAME_LENGTH = 10


class _AxisSettings(TypedDict):
    roles: str
    level: int
    channels: list[str]
    """The ids of the other layers that are segmented."""
    measured: list[str]
    """The ids of the other layers that are measured."""


class AxisControls(Container):
    """The role of each axis, the level, and check boxes for each layer that could be a channel.

    `summary` is a separate box, with the voxel size and the channels in use. With `can_measure`,
    a channel can be measured without being segmented. With `starts_at_finest_level`, that is the
    default level, and otherwise the finest one that can be solved whole in a few seconds.
    """

    def __init__(
        self,
        viewer: Viewer,
        on_change: Callable[[], None],
        *,
        can_measure: bool = True,
        starts_at_finest_level: bool = False,
    ) -> None:
        super().__init__(labels=False)
        self.margins = (0, 0, 0, 0)
        self._viewer = viewer
        self._on_change = on_change
        self._can_measure = can_measure
        self._starts_at_finest_level = starts_at_finest_level
        self._displayed_state: object = None
        self._image: Image | None = None
        self.roles: list[ComboBox] = []
        self.channels: dict[str, CheckBox] = {}
        self.measured_channels: dict[str, CheckBox] = {}
        self.level: ComboBox | None = None
        self.voxel_size = LineEdit(
            label="Voxel size", tooltip="The step along each spatial axis: 2 × 0.5 × 0.5 µm."
        )
        self.voxel_size.native.editingFinished.connect(self._on_voxel_size_entered)
        self.channel_summary = StatusLine()
        self.summary = create_container(
            [create_container([self.voxel_size], labels=True), self.channel_summary]
        )

    def show_image(self, image: Image | None) -> None:
        """Update the controls for `image` and for the viewer's other layers."""
        self._image = image
        if image is None:
            self._displayed_state = None
            self.roles = []
            self.channels = {}
            self.measured_channels = {}
            self.level = None
            self._replace_controls([])
            self.voxel_size.value = ""
            self.channel_summary.visible = False
            return
        candidates = self._find_channel_candidates(image)
        settings = self._get_settings(image)
        names = [(get_layer_id(layer), layer.name) for layer in (image, *candidates)]
        voxel_size = format_voxel_size(image, *_get_spatial_steps(image, settings["roles"]))
        state = (names, _get_level_shapes(image), image.axis_labels, settings, voxel_size)
        if state == self._displayed_state:
            return
        self._displayed_state = state
        self.voxel_size.value = voxel_size
        self._show_channel_summary(image)
        self._create_controls(image, candidates, settings)
        channel_axes = [
            axis for axis, role in enumerate(settings["roles"]) if role == AxisRole.CHANNEL
        ]
        move_axes_to_sliders(self._viewer, channel_axes, image.ndim)

    def get_layers(self, image: Image) -> list[Image]:
        """Return `image`, the other segmented channels, and then those that are only measured."""
        segmented, measured = self._get_channels(image)
        return segmented + measured

    def get_source(self, image: Image) -> tuple[Source, LayerGrid]:
        """Return the image's channels at the selected level, and the grid of its labels."""
        settings = self._get_settings(image)
        roles = settings["roles"]
        if is_z_step_missing(image) and roles[image.axis_labels.index("z")] == AxisRole.SPACE:
            raise InvalidInputError(
                f"The file of “{image.name}” states a pixel size but no usable Z step.",
                parameter="spacing",
            )
        segmented, measured = self._get_channels(image)
        layers = segmented + measured
        arrays = tuple(get_pyramid_levels(layer)[settings["level"]] for layer in layers)
        grid = LayerGrid.from_layer(image).with_shape(get_label_shape(arrays[0].shape, roles))
        unit = grid.units[max(roles.rfind(AxisRole.SPACE), 0)]
        time_axis = roles.rfind(AxisRole.TIME)
        time_unit = None if time_axis < 0 else get_unit_symbol(grid.units[time_axis])
        source = Source(
            arrays=arrays,
            names=tuple(layer.name for layer in layers),
            roles=roles,
            spacing=_get_steps(grid, unit),
            unit=get_unit_symbol(unit) or NO_UNIT,
            time_unit=time_unit or "",
            segmented_count=len(segmented) if measured else None,
        )
        return source, grid

    def select_small_level(self, image: Image) -> bool:
        """Select a level that can be solved whole, unless one was chosen. Return if it changed."""
        level = _choose_small_level(_get_level_shapes(image), get_axis_roles(image))
        if not level or "level" in image.metadata.get(SETTINGS, {}):
            return False
        store_settings(image, level=level)
        self._on_change()
        return True

    def set_voxel_size(self, text: str) -> None:
        """Rescale the image, its channels and its annotations to a size such as "2 × 1 × 1 µm"."""
        image = self._image
        if image is None:
            return
        spatial_axes, steps = _get_spatial_steps(image, get_axis_roles(image))
        transforms = create_rescaled_transforms(image, spatial_axes, steps, text)
        channels = [*self.get_layers(image), *find_file_channels(self._viewer, image)]
        move_image(self._viewer, channels, transforms)
        store_settings(image, has_voxel_size=True)
        self._displayed_state = None
        self.show_image(image)
        self._on_change()

    def _on_voxel_size_entered(self) -> None:
        if not self.voxel_size.native.isModified():
            return
        self.voxel_size.native.setModified(False)
        try:
            self.set_voxel_size(self.voxel_size.value)
        except InvalidInputError as error:
            # The field must show the size in use.
            self._displayed_state = None
            self.show_image(self._image)
            self.channel_summary.report_error(error)
            self.channel_summary.visible = True

    def _show_channel_summary(self, image: Image) -> None:
        segmented, measured = self._get_channels(image)
        roles = get_axis_roles(image)
        lengths = zip(LayerGrid.from_layer(image).shape, roles, strict=True)
        count_per_layer = prod(
            length for length, axis_role in lengths if axis_role == AxisRole.CHANNEL
        )
        count = count_per_layer * len(segmented)
        names = ", ".join(layer.name for layer in segmented)
        text = f"Segmenting {format_count(count, 'channel')}: {names}."
        if measured:
            text += f" Only measuring: {', '.join(layer.name for layer in measured)}."
        is_visible = count > 1 or bool(self._find_channel_candidates(image))
        if not is_visible and (axis := find_ambiguous_axis(image)) is not None:
            is_visible = True
            text = (
                f"Segmenting a volume of {image.data.shape[axis]} slices. If they are channels or "
                "frames, set that under Axes and channels."
            )
        self.channel_summary.set_message(text)
        self.channel_summary.visible = is_visible

    def _create_controls(
        self, image: Image, candidates: list[Image], settings: _AxisSettings
    ) -> None:
        self.roles = [_create_role_box(image, *entry) for entry in enumerate(settings["roles"])]
        for control in self.roles:
            control.changed.connect(self._store_roles)
        shapes = _get_level_shapes(image)
        choices = [(" × ".join(map(str, shape)), index) for index, shape in enumerate(shapes)]
        self.level = ComboBox(label="Level", choices=choices, value=settings["level"])
        self.level.changed.connect(partial(self._store_setting, "level"))

        self.channels = {}
        self.measured_channels = {}
        rows = []
        for layer in candidates:
            layer_id = get_layer_id(layer)
            is_segmented = layer_id in settings["channels"]
            self.channels[layer_id] = CheckBox(
                text=f"Also use “{_shorten_name(layer.name)}”",
                value=is_segmented,
                tooltip=f"Segment and measure “{layer.name}” as a further channel.",
            )
            self.measured_channels[layer_id] = CheckBox(
                text="Measure",
                value=is_segmented or layer_id in settings["measured"],
                enabled=not is_segmented,
                tooltip="Add its mean to the table. This does not change the segmentation.",
            )
            controls = [self.channels[layer_id]]
            if self._can_measure:
                controls.append(self.measured_channels[layer_id])
            rows.append(create_row(*controls))
        for name, check_boxes in (
            ("channels", self.channels),
            ("measured", self.measured_channels),
        ):
            for check_box in check_boxes.values():
                check_box.changed.connect(
                    partial(self._store_checked, name, check_boxes), max_args=0
                )
        combo_boxes = [*self.roles, self.level] if len(shapes) > 1 else self.roles
        self._replace_controls([create_container(combo_boxes, labels=True), *rows])

    def _get_settings(self, image: Image) -> _AxisSettings:
        """Return the user's settings for `image` where they are valid, and otherwise defaults."""
        stored = image.metadata.get(SETTINGS, {})
        shapes = _get_level_shapes(image)
        roles = get_axis_roles(image)
        level = stored.get("level", len(shapes))
        if level >= len(shapes):
            level = 0 if self._starts_at_finest_level else _choose_small_level(shapes, roles)
        file_channels = [get_layer_id(layer) for layer in find_file_channels(self._viewer, image)]
        return {
            "roles": roles,
            "level": level,
            "channels": stored.get("channels", file_channels),
            "measured": stored.get("measured", file_channels) if self._can_measure else [],
        }

    def _get_channels(self, image: Image) -> tuple[list[Image], list[Image]]:
        """Return the layers that are segmented, and those that are only measured."""
        settings = self._get_settings(image)
        segmented = [image]
        measured = []
        if settings["channels"] or settings["measured"]:
            for layer in self._find_channel_candidates(image):
                if get_layer_id(layer) in settings["channels"]:
                    segmented.append(layer)
                elif get_layer_id(layer) in settings["measured"]:
                    measured.append(layer)
        return segmented, measured

    def _find_channel_candidates(self, image: Image) -> list[Image]:
        grid = LayerGrid.from_layer(image)
        return [
            layer
            for layer in self._viewer.layers
            if isinstance(layer, Image)
            and get_layer_role(layer) is None
            and get_layer_id(layer) != get_layer_id(image)
            and _get_level_shapes(layer) == _get_level_shapes(image)
            and LayerGrid.from_layer(layer).matches(grid)
        ]

    def _store_roles(self) -> None:
        self._store_setting("roles", "".join(control.value for control in self.roles))

    def _store_checked(self, name: str, check_boxes: Mapping[str, CheckBox]) -> None:
        self._store_setting(
            name, [layer_id for layer_id, control in check_boxes.items() if control.value]
        )

    def _store_setting(self, name: str, value: object) -> None:
        if self._image is not None:
            store_settings(self._image, **{name: value})
            self._show_channel_summary(self._image)
            self._on_change()

    def _replace_controls(self, widgets: Sequence[Widget]) -> None:
        for widget in list(self):
            self.remove(widget)
            widget.native.deleteLater()
        self.extend(widgets)


def store_settings(image: Image, **settings: object) -> None:
    """Store `settings` in the metadata of `image`."""
    image.metadata[SETTINGS] = image.metadata.get(SETTINGS, {}) | settings


def _get_level_shapes(image: Image) -> list[tuple[int, ...]]:
    return [tuple(level.shape[: image.ndim]) for level in get_pyramid_levels(image)]


def _choose_small_level(shapes: Sequence[tuple[int, ...]], roles: str) -> int:
    """Return the finest level that is small enough to solve whole, or else the coarsest."""
    for level, shape in enumerate(shapes):
        lengths = zip(shape, roles, strict=True)
        pixel_count = prod(length for length, role in lengths if role == AxisRole.SPACE)
        if pixel_count <= MAX_WHOLE_IMAGE_PIXELS:
            return level
    return len(shapes) - 1


def _get_steps(grid: LayerGrid, unit: Unit) -> tuple[float, ...]:
    matrix = grid.get_world_matrix((unit,) * len(grid.shape))
    return tuple(np.linalg.norm(matrix[:-1, :-1], axis=0).tolist())


def _get_spatial_steps(image: Image, roles: str) -> tuple[list[int], list[float]]:
    """Return the spatial axes of `image`, and their steps in the unit of the last."""
    grid = LayerGrid.from_layer(image)
    spatial_axes = get_spatial_axes(grid.shape, roles) or [image.ndim - 1]
    steps = _get_steps(grid, grid.units[spatial_axes[-1]])
    return spatial_axes, [steps[axis] for axis in spatial_axes]


def _shorten_name(name: str) -> str:
    """Remove the start of a long name. The end distinguishes the channels of a file."""
    return name if len(name) <= _MAX_NAME_LENGTH else f"…{name[1 - _MAX_NAME_LENGTH :]}"


def _create_role_box(image: Image, axis: int, axis_role: str) -> ComboBox:
    name = image.axis_labels[axis]
    name = (
        f"Axis {axis}"
        if name.removeprefix("axis ").lstrip("-").isdigit()
        else name[:_MAX_AXIS_NAME_LENGTH]
    )
    length = _get_level_shapes(image)[0][axis]
    choices = [(f"{role.display_name} ({length})", role.value) for role in AxisRole]
    return ComboBox(label=name, choices=choices, value=axis_role)
