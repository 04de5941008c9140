"""Place and rasterize one parametric shape: ellipsoid, rod, box, polytope or star."""

import math
from typing import Any

import numpy as np
from numba import njit

VERTEX_COUNT = 7
BISECTION_STEPS = 6
MAX_PROBE_COUNT = 4  # on each side of a shape's center

# The local axes are ordered like the image's. Local X is the long axis.
SHAPE_DTYPE = np.dtype(
    [
        ("center", "f4", 3),
        ("frame", "f4", (3, 3)),  # rows are the local axes
        ("radii", "f4", 3),
        ("half_length", "f4"),  # of the cylinder between the two halves of the ellipsoid
        ("bend", "f4"),  # local Y displacement per squared local X
        ("boxiness", "f4"),  # 0 is an ellipsoid, 1 a rounded box
        ("vertices", "f4", (VERTEX_COUNT, 3)),  # unit directions of the facets and spikes
        ("facets", "f4", VERTEX_COUNT),  # reciprocal distance of each facet; 0 is none
        ("spikes", "f4", VERTEX_COUNT),  # length of each spike in radii; 0 is none
        ("spike_width", "f4"),  # in radians; 0 disables the spikes
        ("elevation", "f4"),  # a higher shape occludes a lower one
        ("reach", "f4"),  # radius of the bounding sphere
        ("material", "i4"),
    ]
)


@njit(cache=True, fastmath=True, error_model="numpy")
def _compute_level(shape: Any, z: float, y: float, x: float, has_details: bool) -> float:
    """Evaluate the implicit function: 0 on the shape's axis and 1 on its surface."""
    z -= shape.center[0]
    y -= shape.center[1]
    x -= shape.center[2]
    frame = shape.frame
    along = frame[2, 0] * z + frame[2, 1] * y + frame[2, 2] * x
    across = frame[1, 0] * z + frame[1, 1] * y + frame[1, 2] * x - shape.bend * along * along
    u = (frame[0, 0] * z + frame[0, 1] * y + frame[0, 2] * x) / shape.radii[0]
    v = across / shape.radii[1]
    w = math.copysign(max(abs(along) - shape.half_length, 0.0), along) / shape.radii[2]
    norm = math.sqrt(u * u + v * v + w * w) + 1e-6
    level = norm
    if shape.boxiness > 0:
        level += shape.boxiness * (math.sqrt(math.sqrt(math.sqrt(u**8 + v**8 + w**8))) - norm)
    if not has_details or (shape.spike_width == 0 and shape.facets[0] == 0):
        return level
    extension = 0.0
    for i in range(VERTEX_COUNT):
        projection = shape.vertices[i, 0] * u + shape.vertices[i, 1] * v + shape.vertices[i, 2] * w
        level = max(level, projection * shape.facets[i])
        if shape.spike_width > 0 and projection > 0:
            angle = math.sqrt(max(2 - 2 * projection / norm, 0.0))
            falloff = 1 / (1 + angle / shape.spike_width) ** 2
            extension = max(extension, shape.spikes[i] * falloff * projection / norm)
    return level / (1 + extension)


@njit(cache=True, fastmath=True, error_model="numpy")
def _check_overlap(shape: Any, other: Any, spacing: float) -> bool:
    """Test spheres along the long axis of `shape` against `other`, both scaled by `spacing`."""
    radius = shape.radii[1]
    span = max(shape.half_length + shape.radii[2] - radius, 0.0)
    probe_count = min(int(span / radius + 0.8), MAX_PROBE_COUNT)
    for probe in range(-probe_count, probe_count + 1):
        along = span * probe / max(probe_count, 1)
        z = shape.center[0] + along * shape.frame[2, 0]
        y = shape.center[1] + along * shape.frame[2, 1]
        x = shape.center[2] + along * shape.frame[2, 2]
        if _compute_level(other, z, y, x, False) < spacing * (1 + radius / other.radii[1]):
            return True
    return False


@njit(cache=True, fastmath=True, error_model="numpy")
def _attach_shape(shape: Any, parent: Any, direction: np.ndarray, spacing: float) -> None:
    """Move `shape` from the center of `parent` along `direction` until the two only touch."""
    low = 0.0
    high = (shape.reach + parent.reach) * spacing * 1.05
    for step in range(BISECTION_STEPS + 1):
        distance = high if step == BISECTION_STEPS else (low + high) / 2
        for axis in range(3):
            shape.center[axis] = parent.center[axis] + distance * direction[axis]
        if _check_overlap(shape, parent, spacing):
            low = distance
        else:
            high = distance


@njit(cache=True, fastmath=True, error_model="numpy")
def place_shapes(
    shapes: np.ndarray,
    positions: np.ndarray,
    directions: np.ndarray,
    parents: np.ndarray,
    spacing: float,
    extent: np.ndarray,
) -> int:
    """Place shapes by rejection sampling, move them to the array's start and return their count.

    Parameters
    ----------
    shapes : (N,) ndarray of SHAPE_DTYPE
    positions, directions : (N, A, 3) ndarray
        For each of A attempts, a free center, and a direction from a parent.
    parents : (N, A) ndarray
        A value in 0..1 selects a placed shape to touch. Its frame is composed with the shape's.
        A negative value selects the free center.
    spacing : float
        1 lets shapes touch. A lower value lets them overlap.
    extent : (3,) ndarray
        A shape must reach into the box from 0 to `extent`.
    """
    count = 0
    for candidate in range(len(shapes)):
        shapes[count] = shapes[candidate]
        shape = shapes[count]
        rotation = shape.frame.copy()
        for attempt in range(parents.shape[1]):
            is_attached = count > 0 and parents[candidate, attempt] >= 0
            parent = shapes[int(max(parents[candidate, attempt], 0) * count)]
            for i in range(3):
                shape.center[i] = positions[candidate, attempt, i]
                for j in range(3):
                    composed = 0.0
                    for k in range(3):
                        composed += rotation[i, k] * parent.frame[k, j]
                    shape.frame[i, j] = composed if is_attached else rotation[i, j]
            if is_attached:
                _attach_shape(shape, parent, directions[candidate, attempt], spacing)
            is_valid = True
            for axis in range(3):
                is_valid &= -shape.reach < shape.center[axis] < extent[axis] + shape.reach
            for index in range(count - 1, -1, -1):
                if not is_valid:
                    break
                other = shapes[index]
                squared = 0.0
                for axis in range(3):
                    squared += (shape.center[axis] - other.center[axis]) ** 2
                if squared < (spacing * (shape.reach + other.reach)) ** 2:
                    is_valid = not _check_overlap(shape, other, spacing)
            if is_valid:
                count += 1
                break
    return count


@njit(cache=True, fastmath=True, error_model="numpy")
def rasterize_shapes(
    shapes: np.ndarray, coordinates: np.ndarray, growth: float, has_occlusion: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Find the shape at each pixel.

    Parameters
    ----------
    shapes : (N,) ndarray of SHAPE_DTYPE
    coordinates : (3, Z, Y, X) ndarray
        The warped position of each pixel.
    growth : float
        Scale factor of every shape.
    has_occlusion : bool
        Whether the highest shape takes a contested pixel. Otherwise, the nearest does.

    Returns
    -------
    indices : (Z, Y, X) ndarray of int
        Index into `shapes`, or -1.
    levels : (Z, Y, X) ndarray
        0 at a shape's center and 1 on its surface.
    """
    _, depth, height, width = coordinates.shape
    indices = np.full((depth, height, width), -1, np.int32)
    levels = np.ones((depth, height, width), np.float32)
    candidates = np.empty(len(shapes), np.int32)
    tile = 8 if depth == 1 else 4
    for z0 in range(0, depth, tile):
        for y0 in range(0, height, tile):
            for x0 in range(0, width, tile):
                z1 = min(z0 + tile, depth)
                y1 = min(y0 + tile, height)
                x1 = min(x0 + tile, width)
                # Cull the shapes against a sphere around the tile.
                cz = coordinates[0, (z0 + z1) // 2, (y0 + y1) // 2, (x0 + x1) // 2]
                cy = coordinates[1, (z0 + z1) // 2, (y0 + y1) // 2, (x0 + x1) // 2]
                cx = coordinates[2, (z0 + z1) // 2, (y0 + y1) // 2, (x0 + x1) // 2]
                margin = 0.0
                for z in range(z0, z1):
                    for y in range(y0, y1):
                        for x in range(x0, x1):
                            squared = (coordinates[0, z, y, x] - cz) ** 2
                            squared += (coordinates[1, z, y, x] - cy) ** 2
                            margin = max(margin, squared + (coordinates[2, z, y, x] - cx) ** 2)
                margin = math.sqrt(margin)
                count = 0
                for index in range(len(shapes)):
                    shape = shapes[index]
                    squared = (shape.center[0] - cz) ** 2 + (shape.center[1] - cy) ** 2
                    squared += (shape.center[2] - cx) ** 2
                    if squared > (shape.reach * growth + margin) ** 2:
                        continue
                    slack = 1.5 * margin / min(shape.radii[0], shape.radii[1])
                    level = _compute_level(shape, cz, cy, cx, False)
                    if shape.spike_width > 0 or level < growth + slack:
                        candidates[count] = index
                        count += 1
                for z in range(z0, z1):
                    for y in range(y0, y1):
                        for x in range(x0, x1):
                            pz = coordinates[0, z, y, x]
                            py = coordinates[1, z, y, x]
                            px = coordinates[2, z, y, x]
                            best = 1e9
                            for i in range(count):
                                shape = shapes[candidates[i]]
                                level = _compute_level(shape, pz, py, px, True)
                                cost = (level - 1) * shape.radii[1]
                                if has_occlusion:
                                    cost = -shape.elevation
                                if level < growth and cost < best:
                                    best = cost
                                    indices[z, y, x] = candidates[i]
                                    levels[z, y, x] = level / growth
    return indices, levels
