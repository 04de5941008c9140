"""The layers that display the current result: the preview and the maps of the displayed box."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels
from napari.utils.colormaps import CyclicLabelColormap, label_colormap
from napari.utils.events import Event

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.core.chunked_arrays import (
    DuckArray,
    clear_box,
    compute_checksum,
    compute_fingerprint,
    iter_blocks,
    write_box,
)
from napari_graphseg.core.sparse_labels import get_label_ids
from napari_graphseg.plugin.jobs.output_layers import OutputLayerManager
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.layer_grid import (
    LayerGrid,
    get_layer_data,
    set_transforms,
    shift_transform,
)
from napari_graphseg.plugin.layers.multiscale_labels import allocate_labels
from napari_graphseg.plugin.layers.preview_metadata import (
    BACKGROUND_KEY,
    BOX_CHECKSUMS_KEY,
    HAS_MANUAL_EDITS_KEY,
    OBJECT_CLASSES_KEY,
    get_box_checksums,
    get_layer_object_classes,
    is_preview,
)
from napari_graphseg.plugin.layers.roles import OUTPUT, ROLE_KEY, get_layer_id
from napari_graphseg.plugin.segment.input_panel import InputSnapshot
from napari_graphseg.workspace.pyramid import build_pyramid, needs_pyramid
from napari_graphseg.workspace.strategy import previews_view_only
from napari_graphseg.workspace.task import Task
from napari_graphseg.workspace.view_preview import ViewPreview
from napari_graphseg.workspace.work import SegmentationRequest

_IS_DRAGGING_KEY = "graphseg_is_dragging"
_MAP_NAME_KEY = "graphseg_map"
_COLORMAP_FINGERPRINT_KEY = "graphseg_colormap_fingerprint"
_COLORMAP_SIZE = 2**16 - 2
_COMPARED_COLOR_COUNT = 256
"""The number of colors whose checksum identifies the colormap of the seeds."""
_OVERLAY_COLORMAPS = {
    "confidence": {"colors": [[1, 0.8, 0, 1], [1, 0.8, 0, 0]], "name": "yellow to transparent"},
    "disagreement": {"colors": [[1, 0, 1, 0], [1, 0, 1, 1]], "name": "transparent to magenta"},
}
"""The maps that are drawn above the preview. The others are nearly opaque, and go below it."""


class PreviewLayers(OutputLayerManager):
    """A Labels layer on the grid of the `Work`, filled one box at a time, and the maps of a box.

    A preview can be far larger than memory and is shared by all widgets, so its checksums are
    computed per box and stored in the layer's metadata. A manual edit becomes a correction and
    does not prevent reuse; an edit by a script does.
    """

    def __init__(self, viewer: Viewer) -> None:
        super().__init__(viewer)
        self._preview_id: str | None = None
        self._solved_boxes: dict[BoundingBox, tuple[SegmentationRequest, Hashable]] = {}

    def find_preview(self, snapshot: InputSnapshot) -> Labels | None:
        """Return the preview layer on the grid of `snapshot`, if there is one."""
        preview = None
        for layer in roles.find_child_layers(self._viewer, OUTPUT, snapshot.image):
            if get_layer_id(layer) in snapshot.input_layer_ids:
                # Writing to an input would start another solve, without end.
                layer.metadata.pop(BOX_CHECKSUMS_KEY, None)
            if is_preview(layer) and LayerGrid.from_layer(layer).matches(snapshot.grid):
                preview = layer
                break
        preview_id = None if preview is None else get_layer_id(preview)
        if preview_id != self._preview_id:
            self._preview_id = preview_id
            self._solved_boxes = {}
        return preview

    def get_displayed_requests(
        self, snapshot: InputSnapshot
    ) -> dict[BoundingBox, SegmentationRequest]:
        """Return, for each box, the request whose full-resolution result it displays."""
        # Another widget or a manual edit may have replaced a box since this instance wrote it.
        checksums = get_box_checksums(self.find_preview(snapshot))
        return {
            box: request
            for box, (request, checksum) in self._solved_boxes.items()
            if checksums.get(box) == checksum
        }

    def is_up_to_date(self, snapshot: InputSnapshot, request: SegmentationRequest) -> bool:
        """Return whether the preview displays the full-resolution result of `request`."""
        return request.equals(self.get_displayed_requests(snapshot).get(request.box))

    def show_labels(
        self,
        snapshot: InputSnapshot,
        request: SegmentationRequest,
        labels: DuckArray,
        *,
        is_exact: bool = True,
        box: BoundingBox | None = None,
    ) -> None:
        """Write `labels` to the box of `request`, and clear boxes that had other settings.

        If `box` is given, `labels` cover only that part, and the rest is unchanged.
        """
        box = box or request.box
        self.clear_boxes(snapshot, self._list_stale_boxes(snapshot, request))
        dtype = request.work.label_dtype
        layer = self.find_preview(snapshot)
        is_compatible = layer is not None and get_layer_data(layer).dtype == dtype
        if not is_compatible or not _confirm_writable(layer, request.box):
            zeros = allocate_labels(snapshot.grid.shape, dtype, snapshot.image)
            layer = self._add_preview(snapshot, zeros)
        _remove_object_classes(layer, box)
        write_box(get_layer_data(layer), box, labels)
        self._record_written_box(layer, snapshot, request, is_exact)

    def show_view(
        self, snapshot: InputSnapshot, request: SegmentationRequest, preview: ViewPreview
    ) -> None:
        """Display a part of the box of `request`. The rest is cleared, unless it follows soon."""
        if previews_view_only(request):
            self.clear_boxes(snapshot, [request.box], refresh=False)
            request = replace(request, box=preview.box)  # Only the view needs a checksum.
        labels = preview.labels.reshape(preview.box.shape)
        if preview.is_overlay and (layer := self.find_preview(snapshot)) is not None:
            labels = np.where(labels, labels, get_layer_data(layer)[preview.box.slices])
        self.show_labels(snapshot, request, labels, is_exact=False, box=preview.box)
        self.record_object_classes(snapshot, preview.object_classes)

    def replace_labels(
        self, snapshot: InputSnapshot, request: SegmentationRequest, labels: DuckArray
    ) -> None:
        """Display `labels`, which cover the whole grid and are 0 outside the box of `request`."""
        layer = self._add_preview(snapshot, labels)
        self._record_written_box(layer, snapshot, request, is_exact=True)

    def record_object_classes(self, snapshot: InputSnapshot, classes: Mapping[int, int]) -> None:
        """Store the `classes`, by id, of the found objects that were just displayed."""
        layer = self.find_preview(snapshot)
        if layer is None:
            return
        if snapshot.work.task is Task.ALL_OBJECTS:
            layer.metadata[OBJECT_CLASSES_KEY] = {**get_layer_object_classes(layer), **classes}
        else:
            layer.metadata.pop(OBJECT_CLASSES_KEY, None)

    def clear_boxes(
        self, snapshot: InputSnapshot, boxes: Sequence[BoundingBox], *, refresh: bool = True
    ) -> None:
        """Set the preview to 0 in `boxes`. With `refresh`, redraw it."""
        layer = self.find_preview(snapshot)
        if layer is None:
            return
        checksums = get_box_checksums(layer)
        draft_boxes = checksums.keys() - self._solved_boxes.keys() - set(boxes)
        inner_boxes = [draft for draft in draft_boxes if any(draft & box == draft for box in boxes)]
        boxes = [*boxes, *inner_boxes]
        if not layer.metadata.get(HAS_MANUAL_EDITS_KEY):
            boxes = [box for box in boxes if box in checksums]
        if not boxes or not all(_confirm_writable(layer, box) for box in boxes):
            return
        data = get_layer_data(layer)
        for box in boxes:
            _remove_object_classes(layer, box)
            clear_box(data, box)
            checksums.pop(box, None)
            self._solved_boxes.pop(box, None)
        if refresh:
            layer.refresh(extent=False)

    def show_maps(
        self, snapshot: InputSnapshot, maps: Mapping[str, DuckArray], box: BoundingBox
    ) -> None:
        """Display `maps` of `box`, and remove all other map layers."""
        for layer in self._list_map_layers(snapshot):
            if layer.metadata[_MAP_NAME_KEY] not in maps:
                self.remove_layer(layer)
        for name, values in maps.items():
            self.show_map(snapshot, name, values, box)

    def show_map(
        self, snapshot: InputSnapshot, name: str, values: DuckArray, box: BoundingBox
    ) -> None:
        """Display `values`, which cover `box`, in the map layer `name`."""
        values = values.reshape(box.shape)
        transforms = shift_transform(snapshot.transforms, box.start)
        map_layers = self._list_map_layers(snapshot)
        layer = next((layer for layer in map_layers if layer.metadata[_MAP_NAME_KEY] == name), None)
        is_multiscale = needs_pyramid(box.shape)
        if layer is not None and (layer.ndim, layer.multiscale) == (box.ndim, is_multiscale):
            _set_map_data(layer, values)
            set_transforms(layer, transforms)
        else:
            if layer is not None:
                self.remove_layer(layer)
            layer = self._add_map(snapshot, name, values, transforms)
        if name not in _OVERLAY_COLORMAPS:
            layer.reset_contrast_limits()

    def clear_maps(self, snapshot: InputSnapshot) -> None:
        """Fill the maps with a neutral value, which is far faster than removing their layers."""
        for layer in self._list_map_layers(snapshot):
            neutral_value = 1 if layer.metadata[_MAP_NAME_KEY] == "confidence" else 0
            _set_map_data(layer, np.broadcast_to(np.float32(neutral_value), layer.data.shape))

    def _list_stale_boxes(
        self, snapshot: InputSnapshot, request: SegmentationRequest
    ) -> list[BoundingBox]:
        checksums = get_box_checksums(self.find_preview(snapshot))
        settings_key = request.work.get_settings_key()
        current_boxes = {
            box
            for box, (solved_request, _) in self._solved_boxes.items()
            if solved_request.work.get_settings_key() == settings_key
        }
        return [box for box in checksums if box not in current_boxes and box != request.box]

    def _list_map_layers(self, snapshot: InputSnapshot) -> list[Image]:
        outputs = roles.find_child_layers(self._viewer, OUTPUT, snapshot.image)
        return [layer for layer in outputs if _MAP_NAME_KEY in layer.metadata]

    def _record_written_box(
        self, layer: Labels, snapshot: InputSnapshot, request: SegmentationRequest, is_exact: bool
    ) -> None:
        checksum = compute_fingerprint(get_layer_data(layer), request.box)
        get_box_checksums(layer)[request.box] = checksum
        self._solved_boxes.pop(request.box, None)
        if is_exact:
            self._solved_boxes[request.box] = (request, checksum)
        layer.metadata[BACKGROUND_KEY] = snapshot.work.preview_background
        _update_colormap(layer, snapshot)
        layer.refresh(extent=False)

    def _add_preview(self, snapshot: InputSnapshot, data: DuckArray) -> Labels:
        """Add a preview layer, and remove the image's previous ones that are unmodified."""
        for previous in roles.find_child_layers(self._viewer, OUTPUT, snapshot.image):
            boxes = get_box_checksums(previous)
            if is_preview(previous) and all(_confirm_writable(previous, box) for box in boxes):
                self.remove_layer(previous)
        name = f"{snapshot.image.name} labels"
        layer = roles.create_labels_layer(data, name, OUTPUT, snapshot.transforms, opacity=0.45)
        layer.metadata[BOX_CHECKSUMS_KEY] = {}
        layer.mouse_drag_callbacks.append(_track_drag)
        roles.set_parent_layers(layer, snapshot.image)
        roles.insert_layer(self._viewer, layer, snapshot.image, snapshot.seeds)
        self._preview_id = get_layer_id(layer)
        self._solved_boxes = {}
        return layer

    def _add_map(
        self, snapshot: InputSnapshot, name: str, values: DuckArray, transforms: dict[str, object]
    ) -> Image:
        style: dict[str, object]
        if name in _OVERLAY_COLORMAPS:
            style = {"colormap": dict(_OVERLAY_COLORMAPS[name]), "contrast_limits": (0, 1)}
            preview = None
        else:
            style = {"colormap": "magma"}
            preview = self.find_preview(snapshot)
        is_multiscale = needs_pyramid(values.shape)
        layer = Image(
            build_pyramid(values) if is_multiscale else values,
            multiscale=is_multiscale,
            rgb=False,
            name=f"{snapshot.image.name} {name}",
            metadata={ROLE_KEY: OUTPUT, _MAP_NAME_KEY: name},
            opacity=0.7,
            **style,
            **transforms,
        )
        roles.set_parent_layers(layer, snapshot.image)
        upper_layer = snapshot.seeds if preview is None else preview
        roles.insert_layer(self._viewer, layer, snapshot.image, upper_layer)
        return layer


def _set_map_data(layer: Image, values: DuckArray) -> None:
    layer.data = build_pyramid(values) if layer.multiscale else values


def _confirm_writable(preview: Labels, box: BoundingBox) -> bool:
    """Return whether `box` has no unrecorded edit. If it has one, `preview` stops being a preview.

    Scripts edit arrays without emitting an event, so only a checksum detects their edits.
    """
    if preview.metadata.get(_IS_DRAGGING_KEY):
        return True
    checksums = get_box_checksums(preview)
    data = get_layer_data(preview)
    if box in checksums:
        is_unmodified = checksums[box] in (None, compute_fingerprint(data, box))
    elif preview.metadata.get(HAS_MANUAL_EDITS_KEY):
        is_unmodified = True
    else:
        is_unmodified = not any(np.any(values) for _, values in iter_blocks(data, box))
    if not is_unmodified:
        preview.metadata.pop(BOX_CHECKSUMS_KEY, None)
    return is_unmodified


def _remove_object_classes(preview: Labels, box: BoundingBox) -> None:
    """Remove the classes of the found objects in `box`, which is about to be overwritten."""
    if classes := get_layer_object_classes(preview):
        remaining_ids = classes.keys() - get_label_ids(get_layer_data(preview), box)
        preview.metadata[OBJECT_CLASSES_KEY] = {key: classes[key] for key in remaining_ids}


def _track_drag(layer: Labels, event: Event) -> Iterator[None]:
    """Flag a drag in progress: napari emits the paint event of a stroke only when it ends."""
    layer.metadata[_IS_DRAGGING_KEY] = True
    try:
        yield
        while event.type == "mouse_move":
            yield
    finally:
        layer.metadata.pop(_IS_DRAGGING_KEY, None)


def _update_colormap(preview: Labels, snapshot: InputSnapshot) -> None:
    """Give each object the color of its strokes, and make the background transparent."""
    if isinstance(snapshot.seeds, Labels):
        colormap = snapshot.seeds.colormap
    else:
        colormap = label_colormap(num_colors=49, seed=0.5)
    if colormap.use_selection:
        colormap = colormap.model_copy(update={"use_selection": False})
    label_ids = np.arange(_COLORMAP_SIZE, dtype=np.uint16)
    background = snapshot.work.preview_background
    fingerprint = (compute_checksum(colormap.map(label_ids[:_COMPARED_COLOR_COUNT])), background)
    if preview.metadata.get(_COLORMAP_FINGERPRINT_KEY) == fingerprint:
        return
    # All ids get a color now, because updating a direct colormap for each new id is slow.
    colors = colormap.map(label_ids).copy()
    colors[background : background + 1] = 0
    preview.colormap = CyclicLabelColormap(colors=colors)
    preview.metadata[_COLORMAP_FINGERPRINT_KEY] = fingerprint
