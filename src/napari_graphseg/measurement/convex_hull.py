"""Counts the pixels in the convex hull of each object, as scikit-image's `regionprops` defines it.

The hull is that of the centers of the pixels' faces. Doubling the coordinates makes these
integers, so every test is exact. A 2D object is a volume with one slice.
"""

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.core.parallel import parallel_map_ranges

_FACE_CENTERS = np.array([[0, 0, -1], [0, 0, 1], [0, -1, 0], [0, 1, 0], [-1, 0, 0], [1, 0, 0]])
_PLANAR_FACE_COUNT = 4
_OCTAHEDRON = np.array(
    [[0, 2, 4], [2, 1, 4], [1, 3, 4], [3, 0, 4], [2, 0, 5], [1, 2, 5], [3, 1, 5], [0, 3, 5]]
)
"""The triangles between the `_FACE_CENTERS` of one pixel, with outward normals."""
_MAX_INCREMENTAL_VERTICES = 400
"""The incremental hull takes quadratic time, and Qhull has a fixed cost for each call."""
_SHUFFLE_PRIME = 7919  # exceeds every point count, so its multiples permute the points
_OBJECTS_PER_TASK = 2000


def count_hull_pixels(points: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the pixel count of the hull of each group of (V, 3) `points` between `offsets`."""
    counts = np.zeros(len(offsets) - 1, np.int64)

    def count_range(start: int, stop: int) -> None:
        _count_small_hulls(points, offsets[start : stop + 1], counts[start:stop])

    parallel_map_ranges(count_range, len(counts), _OBJECTS_PER_TASK)
    for index in np.flatnonzero(np.diff(offsets) > _MAX_INCREMENTAL_VERTICES):
        from scipy.spatial import ConvexHull

        centers = _list_face_centers(points[offsets[index] : offsets[index + 1]])
        triangles = ConvexHull(centers).simplices.astype(np.int64)
        counts[index] = _count_enclosed_pixels(centers, triangles)
    return counts


@jit_kernel
def find_slice_vertices(runs: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the run and the (z, y, x) of the vertices of each object's 2D hull on each slice.

    `offsets` delimits the `runs` (z, y, first x, last x) of each object, which are in C order.
    """
    vertex_runs = np.empty(2 * len(runs), np.int64)
    points = np.empty((2 * len(runs), 3), np.int64)
    count = 0
    for index in range(len(offsets) - 1):
        # Andrew's monotone chain: the left side is made of first pixels, the right of last ones.
        for column in range(2, 4):
            sign = 1 if column == 2 else -1
            chain_start = count
            for run in range(offsets[index], offsets[index + 1]):
                z = runs[run, 0]
                y = runs[run, 1]
                x = runs[run, column]
                if count > chain_start and points[count - 1, 0] != z:
                    chain_start = count
                if count > chain_start and points[count - 1, 1] == y:
                    if sign > 0:
                        continue
                    count -= 1
                while count - chain_start >= 2:
                    edge_y = points[count - 1, 1] - points[count - 2, 1]
                    edge_x = points[count - 1, 2] - points[count - 2, 2]
                    turn = edge_y * (x - points[count - 2, 2]) - edge_x * (y - points[count - 2, 1])
                    if sign * turn > 0:
                        break
                    count -= 1
                vertex_runs[count] = run
                points[count, 0] = z
                points[count, 1] = y
                points[count, 2] = x
                count += 1
    return vertex_runs[:count], points[:count]


@jit_kernel
def _count_small_hulls(points: np.ndarray, offsets: np.ndarray, counts: np.ndarray) -> None:
    for index in range(len(counts)):
        if offsets[index + 1] - offsets[index] <= _MAX_INCREMENTAL_VERTICES:
            centers = _list_face_centers(points[offsets[index] : offsets[index + 1]])
            counts[index] = _count_enclosed_pixels(centers, _triangulate_hull(centers))


@jit_kernel
def _list_face_centers(pixels: np.ndarray) -> np.ndarray:
    """Return doubled coordinates relative to the first pixel, whose six faces come first."""
    face_count = _PLANAR_FACE_COUNT
    for pixel in range(len(pixels)):
        if pixels[pixel, 0] != pixels[0, 0]:
            face_count = len(_FACE_CENTERS)
    centers = np.empty((len(_FACE_CENTERS) + face_count * (len(pixels) - 1), 3), np.int64)
    count = 0
    for pixel in range(len(pixels)):
        for face in range(face_count if pixel else len(_FACE_CENTERS)):
            for axis in range(3):
                offset = pixels[pixel, axis] - pixels[0, axis]
                centers[count, axis] = 2 * offset + _FACE_CENTERS[face, axis]
            count += 1
    return centers


@jit_kernel
def _triangulate_hull(points: np.ndarray) -> np.ndarray:
    """Return the triangles of the hull of `points`, inserting them into the initial octahedron."""
    capacity = 2 * len(points)
    # Each row has three vertices, the outward normal, and the normal's product with a vertex.
    faces = np.empty((capacity, 7), np.int64)
    edges = np.empty((3 * capacity, 2), np.int64)
    count = len(_OCTAHEDRON)
    for face in range(count):
        corners = _OCTAHEDRON[face]
        _set_face(faces, face, points, corners[0], corners[1], corners[2])
    for step in range(len(points)):
        point = step * _SHUFFLE_PRIME % len(points)
        z, y, x = points[point, 0], points[point, 1], points[point, 2]
        edge_count = 0
        for face in range(count - 1, -1, -1):
            if faces[face, 3] * z + faces[face, 4] * y + faces[face, 5] * x > faces[face, 6]:
                for corner in range(3):
                    edges[edge_count, 0] = faces[face, corner]
                    edges[edge_count, 1] = faces[face, (corner + 1) % 3]
                    edge_count += 1
                count -= 1
                for column in range(faces.shape[1]):
                    faces[face, column] = faces[count, column]
        # An edge of the removed faces is on the horizon unless two of them share it.
        for edge in range(edge_count):
            for other in range(edge_count):
                if edges[other, 0] == edges[edge, 1] and edges[other, 1] == edges[edge, 0]:
                    break
            else:
                _set_face(faces, count, points, edges[edge, 0], edges[edge, 1], point)
                count += 1
    return faces[:count]


@jit_kernel
def _set_face(faces: np.ndarray, face: int, points: np.ndarray, a: int, b: int, c: int) -> None:
    z, y, x = _compute_normal(points, a, b, c)
    faces[face, 0] = a
    faces[face, 1] = b
    faces[face, 2] = c
    faces[face, 3] = z
    faces[face, 4] = y
    faces[face, 5] = x
    faces[face, 6] = z * points[a, 0] + y * points[a, 1] + x * points[a, 2]


@jit_kernel
def _compute_normal(points: np.ndarray, a: int, b: int, c: int) -> tuple[int, int, int]:
    """Return the cross product of the edges from point `a` to the points `b` and `c`."""
    u = (points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2])
    v = (points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2])
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@jit_kernel
def _count_enclosed_pixels(points: np.ndarray, triangles: np.ndarray) -> int:
    """Count the pixels in a closed convex mesh, from where each row of pixels crosses it."""
    min_z = max_z = min_y = max_y = 0
    for point in range(len(points)):
        min_z = min(min_z, points[point, 0] // 2)
        max_z = max(max_z, points[point, 0] // 2)
        min_y = min(min_y, points[point, 1] // 2)
        max_y = max(max_y, points[point, 1] // 2)
    unset = np.iinfo(np.int32).max
    first_x = np.full((max_z - min_z + 1, max_y - min_y + 1), unset)
    last_x = np.full(first_x.shape, -unset)
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        normal_z, normal_y, normal_x = _compute_normal(points, a, b, c)
        if normal_x == 0:
            continue
        offset = normal_z * points[a, 0] + normal_y * points[a, 1] + normal_x * points[a, 2]
        az, bz, cz = points[a, 0], points[b, 0], points[c, 0]
        ay, by, cy = points[a, 1], points[b, 1], points[c, 1]
        sign = 1 if normal_x > 0 else -1
        for z in range((min(az, bz, cz) + 1) // 2, max(az, bz, cz) // 2 + 1):
            for y in range((min(ay, by, cy) + 1) // 2, max(ay, by, cy) // 2 + 1):
                if (
                    sign * ((bz - az) * (2 * y - ay) - (by - ay) * (2 * z - az)) < 0
                    or sign * ((cz - bz) * (2 * y - by) - (cy - by) * (2 * z - bz)) < 0
                    or sign * ((az - cz) * (2 * y - cy) - (ay - cy) * (2 * z - cz)) < 0
                ):
                    continue
                numerator = offset - 2 * (normal_z * z + normal_y * y)
                floor_x, remainder = divmod(numerator, 2 * normal_x)
                row = (z - min_z, y - min_y)
                first_x[row] = min(first_x[row], floor_x + (remainder != 0))
                last_x[row] = max(last_x[row], floor_x)
    count = 0
    for z in range(first_x.shape[0]):
        for y in range(first_x.shape[1]):
            count += max(last_x[z, y] - first_x[z, y] + 1, 0)
    return count
