"""Write an ImageJ ROI set, with one ROI for each object in each plane.

The records are packed here, because roifile takes several times as long as tracing the outlines.
"""

import json
import struct
from collections.abc import Iterator
from io import BytesIO
from itertools import chain
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np

from napari_graphseg.core.label_colors import convert_to_uint8
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.export.objects import LabeledObjects
from napari_graphseg.export.outlines import Outlines, trace_outlines
from napari_graphseg.io.annotations.imagej_rois import LABEL_PROPERTY, NAME_PROPERTY

# Signature, version, type, top, left, bottom, right, point count, path length, stroke color,
# stack position, and the offset of the second header. The padding is fields that remain 0.
_HEADER = struct.Struct(">4shBx4hH18xi4B12xii")
# Z and T positions, the offset and the length of the name, and those of the properties.
_SECOND_HEADER = struct.Struct(">8x4i16x2i16x")
_SIGNATURE = b"Iout"
_VERSION = 229
_COMPOSITE_TYPE = 1
_TRACED_TYPE = 8
_MAX_SHORT = 2**15 - 1
_TEXT_ENCODING = "utf-16-be"
# The segment types of Java's PathIterator, in which ImageJ stores a composite ROI.
_MOVE_TO = 0
_LINE_TO = 1
_CLOSE = 4
_OPAQUE = 255
_FILE_ATTRIBUTES = 0o644 << 16


def write_roi_set(path: Path, objects: LabeledObjects, progress: ProgressCallback) -> None:
    """Write the ZIP archive that ImageJ's ROI Manager opens."""
    buffer = BytesIO()  # a file would need several system calls for each entry
    with ZipFile(buffer, "w") as archive:
        for name, record in _iter_rois(objects, progress):
            entry = ZipInfo(f"{name}.roi")
            entry.external_attr = _FILE_ATTRIBUTES
            archive.writestr(entry, record)
    path.write_bytes(buffer.getbuffer())


def _iter_rois(objects: LabeledObjects, progress: ProgressCallback) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the binary record of each ROI."""
    axes = objects.image.axes
    for frame_index, slice_index, plane in objects.iter_planes(progress):
        indices = {"T": frame_index, "Z": slice_index}
        positions = {axis: index + 1 for axis, index in indices.items() if axis in axes}
        prefix = "".join(f"{axis.lower()}{number}-" for axis, number in positions.items())
        # ImageJ addresses a plain stack by one number.
        stack_position = sum(positions.values()) if len(positions) == 1 else 0
        for label_id, shape_fields, shape_data in _iter_shapes(trace_outlines(plane)):
            name = f"{prefix}label-{objects.format_identifier(label_id)}"
            color = convert_to_uint8(objects.get_color(label_id))
            shape_end = _HEADER.size + len(shape_data)
            header = _HEADER.pack(
                _SIGNATURE, _VERSION, *shape_fields, _OPAQUE, *color, stack_position, shape_end
            )
            properties = f"{LABEL_PROPERTY}: {label_id}\n"
            if label_id in objects.image.label_names:
                properties += (
                    f"{NAME_PROPERTY}: {json.dumps(objects.image.label_names[label_id])}\n"
                )
            yield (
                name,
                header + shape_data + _encode_trailer(shape_end, positions, name, properties),
            )


def _encode_trailer(offset: int, positions: dict[str, int], name: str, properties: str) -> bytes:
    """Encode the second header, which starts at `offset`, and the texts that follow it."""
    name_bytes = name.encode(_TEXT_ENCODING)
    property_bytes = properties.encode(_TEXT_ENCODING)
    name_offset = offset + _SECOND_HEADER.size
    header = _SECOND_HEADER.pack(
        positions.get("Z", 0),
        positions.get("T", 0),
        name_offset,
        len(name_bytes) // 2,
        name_offset + len(name_bytes),
        len(property_bytes) // 2,
    )
    return header + name_bytes + property_bytes


def _iter_shapes(outlines: Outlines) -> Iterator[tuple[int, tuple[int, ...], bytes]]:
    """Yield each id, its header fields from the type to the path length, and its coordinates.

    One ring is a traced polygon if it fits 16-bit fields. Anything else is a composite ROI.
    """
    starts = outlines.ring_starts
    minima = np.minimum.reduceat(outlines.points, starts[:-1])
    maxima = np.maximum.reduceat(outlines.points, starts[:-1])
    ring_bounds = np.hstack([minima[:, ::-1], maxima[:, ::-1]]).tolist()
    relative_points = (outlines.points - minima.repeat(np.diff(starts), axis=0)).astype(">i2")
    for label_id, polygons in outlines.polygons.items():
        rings = list(chain(*polygons))
        bounds = ring_bounds[rings[0]]
        points = relative_points[starts[rings[0]] : starts[rings[0] + 1] - 1]
        if len(rings) == 1 and max(*bounds, len(points)) <= _MAX_SHORT:
            yield label_id, (_TRACED_TYPE, *bounds, len(points), 0), points.tobytes("F")
            continue
        tops, lefts, bottoms, rights = zip(*(ring_bounds[ring] for ring in rings), strict=True)
        bounds = [min(tops), min(lefts), max(bottoms), max(rights)]
        short_bounds = (min(bound, _MAX_SHORT) for bound in bounds)  # ImageJ uses those of the path
        path = b"".join(_encode_path(outlines.get_ring(ring)) for ring in rings)
        yield label_id, (_COMPOSITE_TYPE, *short_bounds, 0, len(path) // 4), path


def _encode_path(ring: np.ndarray) -> bytes:
    """Encode a closed ring as float32 segments: a type and a point each, and then `_CLOSE`."""
    segments = np.empty((len(ring), 3), ">f4")
    segments[:, 0] = _LINE_TO
    segments[:, 1:] = ring
    segments[0, 0] = _MOVE_TO
    segments[-1, 0] = _CLOSE
    return segments.ravel()[:-2].tobytes()
