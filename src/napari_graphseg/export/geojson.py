"""Write a GeoJSON FeatureCollection in QuPath's dialect, in pixel coordinates."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from napari_graphseg.core.label_colors import convert_to_uint8
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.export.number_formatting import format_rows
from napari_graphseg.export.objects import LabeledObjects
from napari_graphseg.export.outlines import trace_outlines
from napari_graphseg.geometry import VoxelGeometry
from napari_graphseg.io.annotations.geojson import LABEL_PROPERTY

_ALL_CHANNELS = -1
_ENCODER = json.JSONEncoder(separators=(",", ":"))
_CORNER_TO_INDEX = np.array([[0, 0, 1, 0], [0, 1, 0, -0.5], [1, 0, 0, -0.5], [0, 0, 0, 1]])
"""Maps (x, y, slice, 1), counted from the first pixel's corner, to the index (z, y, x, 1)."""


def write_geojson(path: Path, objects: LabeledObjects, progress: ProgressCallback) -> None:
    """Write one feature for each object in each plane."""
    calibration = _ENCODER.encode(_describe_calibration(objects.image.geometry))
    with open(path, "w", encoding="utf-8") as file:
        file.write(f'{{"type":"FeatureCollection","calibration":{calibration},"features":[')
        for index, feature in enumerate(_iter_features(objects, progress)):
            file.write(f",{feature}" if index else feature)
        file.write("]}")


def _iter_features(objects: LabeledObjects, progress: ProgressCallback) -> Iterator[str]:
    """Yield the JSON of each feature. `json` would take most of the time for the coordinates."""
    encode_properties = cache(lambda label_id: _ENCODER.encode(_describe_object(objects, label_id)))
    for frame_index, slice_index, plane in objects.iter_planes(progress):
        position = _ENCODER.encode({"c": _ALL_CHANNELS, "z": slice_index, "t": frame_index})
        outlines = trace_outlines(plane)
        text, offsets = format_rows(outlines.points, b"[", b",", b"],")
        ring_bounds = pairwise(offsets[outlines.ring_starts].tolist())
        rings = [f"[{str(text[start : stop - 1], 'ascii')}]" for start, stop in ring_bounds]
        for label_id, polygons in outlines.polygons.items():
            parts = [f"[{','.join(rings[ring] for ring in polygon)}]" for polygon in polygons]
            if len(parts) == 1:
                shape = f'"type":"Polygon","coordinates":{parts[0]}'
            else:
                shape = f'"type":"MultiPolygon","coordinates":[{",".join(parts)}]'
            geometry = f'{{{shape},"plane":{position}}}'
            properties = encode_properties(label_id)
            yield f'{{"type":"Feature","geometry":{geometry},"properties":{properties}}}'


def _describe_object(objects: LabeledObjects, label_id: int) -> dict[str, object]:
    # QuPath discards unknown properties, but retains measurements.
    properties: dict[str, object] = {
        "objectType": "annotation",
        LABEL_PROPERTY: label_id,
        "measurements": {LABEL_PROPERTY: label_id},
        "color": convert_to_uint8(objects.get_color(label_id)),
    }
    if label_id in objects.image.label_names:
        properties["name"] = objects.image.label_names[label_id]
    if label_id in objects.classes:
        properties["classification"] = {"name": objects.classes[label_id]}
    return properties


def _describe_calibration(geometry: VoxelGeometry) -> dict[str, object]:
    """Return the unit, and the 3 x 4 matrix from (x, y, slice, 1) to the world's (x, y, z)."""
    matrix = (geometry.matrix @ _CORNER_TO_INDEX)[2::-1]
    return {"unit": geometry.unit, "pixel_to_world": matrix.tolist()}
