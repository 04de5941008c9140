"""Encoders of binary STL, binary PLY and OBJ. Each yields its file in chunks."""

import heapq
from collections.abc import Callable, Iterator
from itertools import pairwise
from math import floor, log10
from operator import itemgetter

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.label_colors import convert_to_uint8
from napari_graphseg.export.number_formatting import format_rows
from napari_graphseg.export.objects import LabeledObjects
from napari_graphseg.export.surfaces import LabelMesh

Chunks = Iterator[bytes | memoryview]

_ROWS_PER_CHUNK = 1 << 14  # so that a chunk stays in the CPU cache
_STL_TITLE_BYTES = 80
_STL_FACE = np.dtype([("normal_and_vertices", "<f4", 12), ("attributes", "<u2")])
_PLY_VERTEX = np.dtype([("position", "<f4", 3), ("color", "u1", 4), ("label", "<u4")])
_PLY_FACE = np.dtype([("count", "u1"), ("indices", "<i4", 3)])
_PLY_HEADER = """\
ply
format binary_little_endian 1.0
element vertex {vertex_count}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
property uchar alpha
property uint label
element face {face_count}
property list uchar int vertex_indices
end_header
"""
_OPAQUE = 255
_OBJ_DIGITS_PER_VOXEL = 4  # the decimal digits that resolve the smallest voxel step
_MAX_OBJ_DIGITS = 17


def encode_stl(mesh: LabelMesh, _objects: LabeledObjects) -> Chunks:
    """Encode the faces with their normals."""
    yield bytes(_STL_TITLE_BYTES) + len(mesh.faces).to_bytes(4, "little")
    for rows in _iter_row_slices(len(mesh.faces)):
        records = np.zeros(rows.stop - rows.start, _STL_FACE)
        values = _compute_stl_values(mesh.vertices, mesh.faces[rows])
        _copy_field(records, "normal_and_vertices", values.astype("<f4", copy=False))
        yield records.data


def encode_ply(mesh: LabelMesh, objects: LabeledObjects) -> Chunks:
    """Encode the mesh, with an id and a color for each vertex."""
    header = _PLY_HEADER.format(vertex_count=len(mesh.vertices), face_count=len(mesh.faces))
    yield header.encode()
    templates = np.zeros(len(mesh.label_ids), _PLY_VERTEX)
    templates["label"] = mesh.label_ids
    colors = map(objects.get_color, mesh.label_ids.tolist())
    templates["color"] = [[*convert_to_uint8(color), _OPAQUE] for color in colors]
    for rows in _iter_row_slices(len(mesh.vertices)):
        records = templates.repeat(np.diff(mesh.vertex_starts.clip(rows.start, rows.stop)))
        _copy_field(records, "position", mesh.vertices[rows].astype("<f4"))
        yield records.data
    for rows in _iter_row_slices(len(mesh.faces)):
        records = np.empty(rows.stop - rows.start, _PLY_FACE)
        records["count"] = 3
        _copy_field(records, "indices", mesh.faces[rows].astype("<i4", copy=False))
        yield records.data


def encode_obj(mesh: LabelMesh, objects: LabeledObjects) -> Chunks:
    """Encode each label as a named object."""
    min_step = np.linalg.norm(objects.image.geometry.matrix[:3, :3], axis=0).min()
    max_magnitude = max(mesh.vertices.max(), -mesh.vertices.min())
    decimal_count = min(
        _OBJ_DIGITS_PER_VOXEL - floor(log10(min_step)),
        _MAX_OBJ_DIGITS - floor(log10(max_magnitude)),
    )
    decimal_count = max(decimal_count, 0)
    identifiers = map(objects.format_identifier, mesh.label_ids.tolist())
    titles = enumerate(f"o label-{identifier}\n".encode() for identifier in identifiers)

    def format_vertices(rows: slice) -> tuple[memoryview, np.ndarray]:
        scaled = np.rint(mesh.vertices[rows] * 10.0**decimal_count)
        return format_rows(scaled, b"v ", b" ", b"\n", decimal_count)

    def format_faces(rows: slice) -> tuple[memoryview, np.ndarray]:
        return format_rows(mesh.faces[rows] + 1, b"f ", b" ", b"\n")

    vertex_lines = _iter_object_lines(format_vertices, mesh.vertex_starts)
    face_lines = _iter_object_lines(format_faces, mesh.face_starts)
    # The merge is stable, so each object has its title, then its vertices, then its faces.
    for _, text in heapq.merge(titles, vertex_lines, face_lines, key=itemgetter(0)):
        yield text


ENCODERS = {".stl": encode_stl, ".ply": encode_ply, ".obj": encode_obj}


def _iter_object_lines(
    format_lines: Callable[[slice], tuple[memoryview, np.ndarray]], starts: np.ndarray
) -> Iterator[tuple[int, bytes | memoryview]]:
    """Format chunks of rows, and yield each part between `starts` with its object's index."""
    for rows in _iter_row_slices(int(starts[-1])):
        text, offsets = format_lines(rows)
        first, last = np.searchsorted(starts, [rows.start, rows.stop - 1], "right") - 1
        bounds = offsets[starts[first : last + 2].clip(rows.start, rows.stop) - rows.start]
        for index, (start, stop) in enumerate(pairwise(bounds.tolist()), first):
            yield index, text[start:stop]


def _iter_row_slices(row_count: int) -> Iterator[slice]:
    for start in range(0, row_count, _ROWS_PER_CHUNK):
        yield slice(start, min(start + _ROWS_PER_CHUNK, row_count))


def _copy_field(records: np.ndarray, name: str, values: np.ndarray) -> None:
    """Assign (N, C) `values` of the field's dtype as opaque rows, which is several times faster."""
    row_dtype = np.dtype((np.void, values[0].nbytes))
    records[name].view(row_dtype)[:] = values.view(row_dtype)


@jit_kernel
def _compute_stl_values(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the unit normal and the three vertices of each face, as (F, 12) float32."""
    values = np.empty((len(faces), 12), np.float32)
    normal = np.empty(3)
    for face in range(len(faces)):
        a = np.uint32(faces[face, 0])
        b = np.uint32(faces[face, 1])
        c = np.uint32(faces[face, 2])
        squared_length = 0.0
        for axis in range(3):
            u = (axis + 1) % 3
            v = (axis + 2) % 3
            component = (vertices[b, u] - vertices[a, u]) * (vertices[c, v] - vertices[a, v])
            component -= (vertices[b, v] - vertices[a, v]) * (vertices[c, u] - vertices[a, u])
            normal[axis] = component
            squared_length += component * component
        scale = 1 / np.sqrt(squared_length) if squared_length else 0.0
        for axis in range(3):
            values[face, axis] = scale * normal[axis]
            values[face, 3 + axis] = vertices[a, axis]
            values[face, 6 + axis] = vertices[b, axis]
            values[face, 9 + axis] = vertices[c, axis]
    return values
