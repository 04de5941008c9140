"""Read an ImageJ ROI, or a ZIP archive of them, through roifile."""

import json
import re
import zipfile
from contextlib import suppress
from functools import reduce
from pathlib import Path

import numpy as np
import shapely
import shapely.affinity
from roifile import ROI_TYPE, ImagejRoi, roiread

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.annotations.outlines import Outline
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.validation import translate_decoder_errors

LABEL_PROPERTY = "graphseg_label"
NAME_PROPERTY = "graphseg_name"
"""Its value is a JSON string, because ImageJ stores one property on each line."""

_LINE_TYPES = (ROI_TYPE.LINE, ROI_TYPE.FREELINE, ROI_TYPE.POLYLINE, ROI_TYPE.ANGLE)
_AUTOMATIC_NAME = re.compile(r"(?:(\d{4,})-)?\d{4,}-\d{4,}(?:-\d+)?|\d+|[\da-f-]{36}")
"""The ROI Manager's ``[slice-]y-x``, or the serial number or UUID that a script assigns."""
_DUPLICATE_SUFFIX = re.compile(r"-\d+$")
_OVAL_SEGMENTS_PER_QUADRANT = 64


def is_roi_set(path: Path) -> bool:
    """Return whether `path` is a ZIP archive of ROIs and nothing else."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return all(name.lower().endswith(".roi") for name in archive.namelist())
    return False


def read_rois(path: Path, like: ImageFile) -> list[Outline]:
    """Read the ROIs of `path`, whose stack positions refer to the planes of `like`."""
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path) and not is_roi_set(path):
        raise InvalidInputError("it has other entries than .roi files, so it is no ImageJ ROI set.")
    with translate_decoder_errors():
        rois = roiread(path)
        return [_convert_roi(roi, like) for roi in (rois if isinstance(rois, list) else [rois])]


def _convert_roi(roi: ImagejRoi, like: ImageFile) -> Outline:
    properties = roi.properties
    name = "" if _AUTOMATIC_NAME.fullmatch(roi.name) else roi.name
    label_id = None
    if LABEL_PROPERTY in properties:
        label_id = int(properties[LABEL_PROPERTY])
        name = json.loads(properties.get(NAME_PROPERTY, '""'))
    return Outline(
        _convert_geometry(roi),
        _get_position(roi, like),
        label_id,
        name,
        class_name=f"group {roi.group:03}" if roi.group else _DUPLICATE_SUFFIX.sub("", name),
        line_width=roi.float_stroke_width or roi.stroke_width,
    )


def _convert_geometry(roi: ImagejRoi) -> shapely.Geometry:
    paths = [np.asarray(path, float) for path in roi.coordinates(multi=True)]
    # ImageJ counts points and lines from the first pixel's center, and areas from its corner.
    if roi.roitype == ROI_TYPE.POINT or len(paths[0]) == 1:
        return shapely.MultiPoint(paths[0] + 0.5)
    if roi.roitype in _LINE_TYPES:
        return shapely.LineString(paths[0] + 0.5)
    if roi.roitype == ROI_TYPE.OVAL:
        circle = shapely.Point(0, 0).buffer(0.5, quad_segs=_OVAL_SEGMENTS_PER_QUADRANT)
        width = roi.right - roi.left
        height = roi.bottom - roi.top
        matrix = [width, 0, 0, height, roi.left + width / 2, roi.top + height / 2]
        return shapely.affinity.affine_transform(circle, matrix)
    polygons = [shapely.make_valid(shapely.Polygon(path), method="structure") for path in paths]
    return reduce(shapely.symmetric_difference, polygons)  # the even-odd rule


def _get_position(roi: ImagejRoi, like: ImageFile) -> dict[str, int]:
    """Convert ImageJ's one-based hyperstack position or stack index."""
    stack_axes = [axis for axis in "TZ" if like.sizes.get(axis, 1) > 1]
    numbers = {"T": roi.t_position, "Z": roi.z_position}
    position = {axis: number - 1 for axis, number in numbers.items() if number}
    if len(stack_axes) == 1 and position:
        # ImageJ calls the planes of any plain stack slices, even if they are frames.
        return {stack_axes[0]: max(position.values())}
    match = _AUTOMATIC_NAME.fullmatch(roi.name)
    stack_number = roi.position or int(match[1] or 0 if match else 0)
    if position or not stack_number:
        return position
    plane_index = (stack_number - 1) // like.sizes.get("C", 1)
    frame_index, slice_index = divmod(plane_index, like.sizes.get("Z", 1))
    if "T" not in stack_axes:
        return {"Z": plane_index}
    return {"T": frame_index, "Z": slice_index}
