"""Creates the layers and settings of a loaded project."""

from dataclasses import replace
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import AVAILABLE_COLORMAPS

from napari_graphseg.core.axes import AxisRole
from napari_graphseg.core.chunked_arrays import DuckArray
from napari_graphseg.io import ImageFile
from napari_graphseg.methods import get_method
from napari_graphseg.plugin.controls.axis_controls import store_settings
from napari_graphseg.plugin.history.reopening import restore_reopened_ids
from napari_graphseg.plugin.layers import roles
from napari_graphseg.plugin.layers.file_metadata import FileMetadata
from napari_graphseg.plugin.layers.label_names import set_label_names
from napari_graphseg.plugin.layers.layer_grid import (
    FILE_METADATA,
    SETTINGS,
    LayerGrid,
    get_pyramid_levels,
    get_transform_kwargs,
    inherit_file_metadata,
)
from napari_graphseg.plugin.layers.lineage import LINEAGE_KEY
from napari_graphseg.plugin.layers.navigation import set_sliders
from napari_graphseg.plugin.layers.preview_metadata import OBJECT_CLASSES_KEY
from napari_graphseg.plugin.layers.roles import (
    COMMITTED,
    CORRECTIONS,
    PROPAGATED,
    SEEDS,
    get_layer_id,
)
from napari_graphseg.plugin.layers.world_transforms import create_transforms
from napari_graphseg.plugin.segment.input_panel import (
    FOUND_OBJECTS_SETTING,
    InputPanel,
)
from napari_graphseg.plugin.segment.project_state import PATH_METADATA, STYLES_KEY
from napari_graphseg.workspace.image_reference import open_coarser_levels
from napari_graphseg.workspace.label_geometry import GEOMETRY_KEY, PLACEMENT_KEY, describe_labels
from napari_graphseg.workspace.pyramid import needs_pyramid
from napari_graphseg.workspace.saving import LoadedWork
from napari_graphseg.workspace.work import Work

_MASK = "mask"


def list_open_arrays(viewer: Viewer) -> list[DuckArray]:
    """List every pyramid level of every open image."""
    images = [
        layer
        for layer in viewer.layers
        if isinstance(layer, Image) and roles.get_layer_role(layer) is None
    ]
    return [array for image in images for array in get_pyramid_levels(image)]


def restore_project(inputs: InputPanel, project: LoadedWork) -> Image | None:
    """Add the layers of `project` and select them. Open images are reused; nothing is replaced.

    Return the image layer. If the image is missing, add only the label layers and return None.
    """
    work = project.work
    viewer = inputs.viewer
    get_method(work.method).options.parse(work.options)
    template = describe_labels(project)
    transforms = _get_transforms(project, template)
    if project.missing_images:
        metadata = {
            FILE_METADATA: FileMetadata.from_image(template),
            SETTINGS: {"roles": work.source.roles},
        }
        for layer in _create_label_layers(work, work.source.names[0], transforms).values():
            layer.metadata.update(metadata)
            viewer.add_layer(layer)
        return None

    image = _add_images(viewer, project, template, transforms)
    transforms = get_transform_kwargs(image, work.source.shape)
    label_layers = _create_label_layers(work, image.name, transforms)
    for layer in label_layers.values():
        inherit_file_metadata(layer, image)
    if COMMITTED in label_layers:
        label_layers[COMMITTED].metadata[OBJECT_CLASSES_KEY] = dict(work.object_classes)
    image.metadata[LINEAGE_KEY] = work.lineage
    store_settings(image, **{FOUND_OBJECTS_SETTING: work.found_objects})
    seeds = label_layers.pop(SEEDS)
    for layer in label_layers.values():
        viewer.add_layer(layer)
    option_layers = {
        name: _add_option_layer(viewer, work, name, transforms) for name in work.arrays
    }
    region = _add_roi_layer(viewer, work, transforms) if work.region else None
    viewer.add_layer(seeds)
    for role in label_layers.keys() - {_MASK}:
        roles.set_parent_layers(label_layers[role], image, seeds)
    roles.activate_brush(seeds)

    inputs.image.select_layer(image)
    inputs.seeds.select_layer(seeds)
    inputs.mask.select_layer(label_layers.get(_MASK))
    inputs.roi.select_layer(region)
    inputs.committed.select_layer(label_layers.get(COMMITTED))
    inputs.method.value = work.method
    inputs.set_model(work.model)
    inputs.task.select_task_of(work)
    inputs.background.value = work.background
    inputs.forms[work.method].set_values({**work.options, **option_layers})
    inputs.slice_only.value = work.slice_axis is not None
    if work.slice_axis is not None:
        slider_axis = viewer.dims.ndim - image.ndim + work.slice_axis
        viewer.dims.order = (
            slider_axis,
            *(axis for axis in viewer.dims.order if axis != slider_axis),
        )
    if work.stepped_axes and (boxes := work.find_seeded_boxes()):
        set_sliders(viewer, LayerGrid.from_layer(seeds), boxes[0].start, work.stepped_axes)
    return image


def _get_transforms(project: LoadedWork, template: ImageFile) -> dict[str, Any]:
    """Return the layer keywords that position the project's grid."""
    source = project.work.source
    stored: dict[str, Any] = project.view.get(PLACEMENT_KEY, {})
    # A version 1 placement lacks the origin and orientation of NIfTI and NRRD files.
    is_incomplete = GEOMETRY_KEY not in project.view and template.affine is not None
    time_roles = AxisRole.TIME if "T" in template.axes else ""
    has_file_axes = source.roles == time_roles + AxisRole.SPACE * len(template.spatial_axes)
    if has_file_axes and (is_incomplete or not stored):
        return create_transforms(template, template.axes)
    return stored or {"scale": source.spacing}


def _create_label_layers(work: Work, name: str, transforms: dict[str, Any]) -> dict[str, Labels]:
    """Create a layer for each label array of `work`, by role, from the bottom to the top."""
    entries: list[tuple[str, DuckArray, dict[str, Any]]] = [
        (_MASK, work.mask, {"visible": False}),
        (COMMITTED, work.committed, {"opacity": 0.6}),
        (PROPAGATED, work.propagated_seeds, {"visible": False}),
        (CORRECTIONS, work.corrections, {"visible": False}),
        (SEEDS, work.seeds, {"opacity": 1.0}),
    ]
    layers = {
        role: roles.create_labels_layer(data, f"{name} {role}", role, transforms, **style)
        for role, data, style in entries
        if data is not None
    }
    set_label_names(layers[SEEDS], work.seed_names)
    if COMMITTED in layers:
        set_label_names(layers[COMMITTED], work.committed_names)
    if CORRECTIONS in layers:
        restore_reopened_ids(layers[CORRECTIONS], work)
    return layers


def _add_images(
    viewer: Viewer, project: LoadedWork, template: ImageFile, transforms: dict[str, Any]
) -> Image:
    """Find or add a layer for each array of the source. Return the first, with its settings."""
    source = project.work.source
    file_metadata = FileMetadata.from_image(template)
    images = []
    open_levels = []
    for index, (array, reference) in enumerate(zip(source.arrays, project.references, strict=True)):
        # napari reads all of a single-scale plane, so a large one needs its pyramid.
        coarser_levels = open_coarser_levels(reference) if needs_pyramid(source.shape) else []
        layer = Image(
            [array, *coarser_levels] if coarser_levels else array,
            multiscale=bool(coarser_levels),
            name=reference.name,
            rgb=array.ndim > len(source.roles),
            metadata={
                PATH_METADATA: reference.path,
                FILE_METADATA: replace(file_metadata, channel_index=index),
            },
            **_get_style(project, index),
            **transforms,
        )
        layer, level = _find_open_layer(viewer, layer, array) or (viewer.add_layer(layer), 0)
        images.append(layer)
        open_levels.append(level)
    layer_ids = [get_layer_id(image) for image in images]
    segmented_count = len(source.segmented_arrays)
    store_settings(
        images[0],
        roles=source.roles,
        level=open_levels[0],
        channels=layer_ids[1:segmented_count],
        measured=layer_ids[segmented_count:],
    )
    return images[0]


def _get_style(project: LoadedWork, index: int) -> dict[str, Any]:
    """Return the display keywords of the layer for array `index` of the source."""
    if STYLES_KEY not in project.view:
        return {"blending": "additive" if index else "translucent"}
    stored = project.view[STYLES_KEY][index]
    style = {"blending": stored["blending"], "contrast_limits": stored["contrast_limits"]}
    if stored["colormap"] in AVAILABLE_COLORMAPS:
        style["colormap"] = stored["colormap"]
    return style


def _find_open_layer(viewer: Viewer, layer: Image, array: DuckArray) -> tuple[Image, int] | None:
    """Find an open layer at the position of `layer` that has `array` as a pyramid level."""
    for other in viewer.layers:
        if isinstance(other, Image) and other.units == layer.units:
            for level, level_array in enumerate(get_pyramid_levels(other)):
                if level_array is array and LayerGrid.from_layer(other).covers(
                    LayerGrid.from_layer(layer)
                ):
                    return other, level
    return None


def _add_option_layer(viewer: Viewer, work: Work, name: str, transforms: dict[str, Any]) -> Layer:
    array = work.arrays[name]
    ndim = len(work.source.shape)
    extra_axis_count = array.ndim - ndim
    if extra_axis_count:
        array = np.moveaxis(array, range(ndim, array.ndim), range(extra_axis_count))
        transforms = _prepend_axes(transforms, extra_axis_count)
    style = {
        "name": name,
        "visible": False,
        "metadata": {roles.ROLE_KEY: roles.OPTION},
        **transforms,
    }
    if array.dtype.kind in "iu" and not extra_axis_count:
        return viewer.add_labels(array, **style)
    return viewer.add_image(array, rgb=False, **style)


def _prepend_axes(transforms: dict[str, Any], count: int) -> dict[str, Any]:
    def pad_matrix(matrix: np.ndarray) -> np.ndarray:
        padded = np.eye(len(matrix) + count)
        padded[count:, count:] = matrix
        return padded

    shear = np.eye(len(transforms["scale"]))
    shear[np.triu_indices(len(shear), 1)] = transforms["shear"]
    return {
        "scale": (1,) * count + tuple(transforms["scale"]),
        "translate": (0,) * count + tuple(transforms["translate"]),
        "units": ("pixel",) * count + tuple(transforms["units"]),
        "shear": pad_matrix(shear),
        **{name: pad_matrix(transforms[name]) for name in ("rotate", "affine")},
    }


def _add_roi_layer(viewer: Viewer, work: Work, transforms: dict[str, Any]) -> Layer:
    polygons = []
    for polygon in work.region:
        corners = np.tile(np.array(work.source.shape) // 2, (len(polygon.corners), 1)).astype(float)
        corners[:, polygon.axes] = polygon.corners
        polygons.append(corners)
    style = {"face_color": "transparent", "edge_color": "yellow", "name": "region"}
    return viewer.add_shapes(polygons, shape_type="polygon", **style, **transforms)
