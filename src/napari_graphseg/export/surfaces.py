"""Extract a closed surface for each label of a volume, by marching cubes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from napari_graphseg.core.chunked_arrays import ChunkedArray
from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.errors import TooLargeError
from napari_graphseg.export.boundary_cubes import find_boundary_cubes
from napari_graphseg.export.cube_table import CORNER_COUNT, SLOT_COUNT, CubeTable, build_cube_table

_MAX_VOLUME_ERROR = 0.01
# The range of the vertex offset, in voxels. It stops short of the next voxel.
_MIN_OFFSET = -0.2
_MAX_OFFSET = 0.42
_BISECTION_STEP_COUNT = 12
_IDENTITY = np.eye(4)


@dataclass(frozen=True, eq=False)
class Surface:
    """The triangle mesh of one label.

    Attributes
    ----------
    label_id : int
    vertices : (V, 3) ndarray of float
    faces : (F, 3) ndarray of int
        Indices of `vertices`, counterclockwise as seen from outside.
    """

    label_id: int
    vertices: np.ndarray
    faces: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelMesh:
    """The surfaces of K labels, in shared arrays.

    Attributes
    ----------
    label_ids : (K,) ndarray of int
    vertex_starts, face_starts : (K + 1,) ndarray of int
        The first vertex and face of each label.
    vertices : (V, 3) ndarray of float64
    faces : (F, 3) ndarray of int32
        As in `Surface`.
    """

    label_ids: np.ndarray
    vertex_starts: np.ndarray
    face_starts: np.ndarray
    vertices: np.ndarray
    faces: np.ndarray

    def iter_objects(self) -> Iterator["LabelMesh"]:
        """Yield the mesh of each label."""
        for index in range(len(self.label_ids)):
            vertex_bounds = self.vertex_starts[index : index + 2]
            face_bounds = self.face_starts[index : index + 2]
            yield LabelMesh(
                self.label_ids[index : index + 1],
                vertex_bounds - vertex_bounds[0],
                face_bounds - face_bounds[0],
                self.vertices[slice(*vertex_bounds)],
                self.faces[slice(*face_bounds)] - int(vertex_bounds[0]),
            )


def extract_mesh(
    labels: ChunkedArray, progress: ProgressCallback, matrix: np.ndarray = _IDENTITY
) -> LabelMesh:
    """Return the watertight surface of each nonzero id, ascending.

    The first three rows of the homogeneous `matrix` transform the (z, y, x) indices.
    """
    cubes = find_boundary_cubes(labels, progress)
    table = build_cube_table()
    first_vertices = _accumulate_counts(table.vertex_counts, cubes.cases)
    vertex_starts = first_vertices[cubes.starts]
    face_starts = _accumulate_counts(table.face_counts, cubes.cases)[cubes.starts]
    if vertex_starts[-1] > np.iinfo(np.int32).max:
        raise TooLargeError(f"The mesh has {vertex_starts[-1]:,} vertices: the limit is 2^31 - 1.")
    vertices = np.empty((vertex_starts[-1], 3))
    faces = np.empty((face_starts[-1], 3), np.int32)
    _, height, width = labels.shape
    strides = ((height + 2) * (width + 2), width + 2)
    is_reflection = bool(np.linalg.det(matrix[:3, :3]) < 0)
    _write_faces(
        cubes.indices,
        cubes.cases,
        cubes.starts,
        first_vertices,
        strides,
        table,
        is_reflection,
        faces,
    )
    _write_vertices(
        cubes.indices,
        cubes.cases,
        cubes.starts,
        vertex_starts,
        face_starts,
        strides,
        table,
        np.ascontiguousarray(matrix[:3], float),
        faces,
        vertices,
    )
    return LabelMesh(cubes.label_ids, vertex_starts, face_starts, vertices, faces)


def iter_surfaces(labels: ChunkedArray, progress: ProgressCallback) -> Iterator[Surface]:
    """Yield the watertight surface of each nonzero id, ascending, in (z, y, x) indices."""
    for mesh in extract_mesh(labels, progress).iter_objects():
        yield Surface(int(mesh.label_ids[0]), mesh.vertices, mesh.faces)


def concatenate_surfaces(surfaces: Sequence[Surface]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the vertices, the faces and the label id of each vertex of one combined mesh."""
    vertex_counts = [len(surface.vertices) for surface in surfaces]
    starts = np.cumsum([0, *vertex_counts[:-1]])
    faces = [surface.faces + start for surface, start in zip(surfaces, starts, strict=True)]
    return (
        np.concatenate([surface.vertices for surface in surfaces]),
        np.concatenate(faces),
        np.repeat([surface.label_id for surface in surfaces], vertex_counts),
    )


def _accumulate_counts(count_by_case: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Return the (N + 1,) total count before each of the N `cases`."""
    totals = np.zeros(len(cases) + 1, np.int64)
    np.take(count_by_case, cases, out=totals[1:], mode="clip")
    return np.cumsum(totals, out=totals)


@jit_kernel
def _write_faces(
    indices: np.ndarray,
    cases: np.ndarray,
    starts: np.ndarray,
    first_vertices: np.ndarray,
    strides: tuple[int, int],
    table: CubeTable,
    is_reflection: bool,
    faces: np.ndarray,
) -> None:
    """Write the faces of all cubes. If `is_reflection`, their orientation is reversed."""
    # The cubes of a label ascend, so the cursor to the cube at each corner only advances.
    cursors = np.empty(CORNER_COUNT, np.uint64)
    face = 0
    for label in range(len(starts) - 1):
        cursors[:] = starts[label]
        last_cube = np.uint64(starts[label + 1] - 1)
        for cube in range(starts[label], starts[label + 1]):
            for corner in range(0, CORNER_COUNT, 2):
                target = indices[cube] + corner // 4 * strides[0] + corner // 2 % 2 * strides[1]
                cursor = cursors[corner]
                while cursor < last_cube and indices[cursor] < target:
                    cursor += np.uint64(1)
                cursors[corner] = cursor
                cursors[corner + 1] = cursor + np.uint64(indices[cursor] == target)
            case = cases[cube]
            for case_face in range(table.face_counts[case]):
                for i in range(3):
                    owner = cursors[table.face_corners[case, case_face, i]]
                    rank = table.vertex_ranks[cases[owner], table.face_slots[case, case_face, i]]
                    faces[face, 2 - i if is_reflection else i] = first_vertices[owner] + rank
                face += 1


@jit_kernel
def _write_vertices(
    indices: np.ndarray,
    cases: np.ndarray,
    starts: np.ndarray,
    vertex_starts: np.ndarray,
    face_starts: np.ndarray,
    strides: tuple[int, int],
    table: CubeTable,
    matrix: np.ndarray,
    faces: np.ndarray,
    vertices: np.ndarray,
) -> None:
    """Write the vertices of each label, corrected for its volume and transformed by `matrix`."""
    directions = np.empty((0, 3))
    for label in range(len(starts) - 1):
        first_vertex = vertex_starts[label]
        points = vertices[first_vertex : vertex_starts[label + 1]]
        if len(directions) < len(points):
            directions = np.empty((len(points), 3))
        point = 0
        voxel_count = 0.0
        for cube in range(starts[label], starts[label + 1]):
            z, plane_index = divmod(np.uint64(indices[cube]), np.uint64(strides[0]))
            y, x = divmod(plane_index, np.uint64(strides[1]))
            case = cases[cube]
            for slot in range(SLOT_COUNT):
                if table.vertex_ranks[case, slot] < 0:
                    continue
                for axis, padded_index in enumerate((z, y, x)):
                    points[point, axis] = padded_index + table.positions[case, slot, axis] - 1
                    directions[point, axis] = table.directions[case, slot, axis]
                voxel_count += z * directions[point, 0]  # the ends of a run along z give its length
                point += 1
        label_faces = faces[face_starts[label] : face_starts[label + 1]]
        offset = _find_volume_offset(points, directions, label_faces, first_vertex, voxel_count)
        for point in range(len(points)):
            new_z = points[point, 0] + offset * directions[point, 0]
            new_y = points[point, 1] + offset * directions[point, 1]
            new_x = points[point, 2] + offset * directions[point, 2]
            for axis in range(3):
                total = matrix[axis, 0] * new_z + matrix[axis, 1] * new_y + matrix[axis, 2] * new_x
                points[point, axis] = total + matrix[axis, 3]


@jit_kernel
def _find_volume_offset(
    points: np.ndarray,
    directions: np.ndarray,
    faces: np.ndarray,
    first_vertex: int,
    voxel_count: float,
) -> float:
    """Return how far `points` must slide along `directions` to enclose `voxel_count`.

    Marching cubes cuts off corners, so a single voxel would lose five sixths of its volume. The
    volume is the sum over the faces of the mean z times the area projected along z, which is a
    cubic polynomial in the offset.
    """
    constant = linear = quadratic = cubic = 0.0
    for face in range(len(faces)):
        a = np.uint64(faces[face, 0] - first_vertex)
        b = np.uint64(faces[face, 1] - first_vertex)
        c = np.uint64(faces[face, 2] - first_vertex)
        z = points[a, 0] + points[b, 0] + points[c, 0]
        z_slope = directions[a, 0] + directions[b, 0] + directions[c, 0]
        area = _compute_projected_area(points, points, a, b, c)
        area_slope = _compute_projected_area(points, directions, a, b, c)
        area_slope += _compute_projected_area(directions, points, a, b, c)
        area_curvature = _compute_projected_area(directions, directions, a, b, c)
        constant += z * area
        linear += z * area_slope + z_slope * area
        quadratic += z * area_curvature + z_slope * area_slope
        cubic += z_slope * area_curvature
    target = 6 * voxel_count  # `z` is 3 times the mean, and `area` twice the triangle's
    if abs(abs(constant) / target - 1) <= _MAX_VOLUME_ERROR:
        return 0.0
    low = _MIN_OFFSET
    high = _MAX_OFFSET
    for _ in range(_BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        if abs(constant + middle * (linear + middle * (quadratic + middle * cubic))) < target:
            low = middle
        else:
            high = middle
    return (low + high) / 2


@jit_kernel
def _compute_projected_area(
    first: np.ndarray, second: np.ndarray, a: np.uint64, b: np.uint64, c: np.uint64
) -> float:
    """Return the z component of the cross product of the edge ab in `first` and ac in `second`."""
    product = (first[b, 1] - first[a, 1]) * (second[c, 2] - second[a, 2])
    return float(product - (first[b, 2] - first[a, 2]) * (second[c, 1] - second[a, 1]))
