"""Trace the exact outlines of the labels in a plane, along the borders of their pixels."""

from dataclasses import dataclass

import numpy as np

from napari_graphseg.core.jit import jit_kernel
from napari_graphseg.solvers.connected_components import find_root


@dataclass(frozen=True, eq=False)
class Outlines:
    """The closed rings of all labels in a plane.

    Coordinates are (x, y), and the first pixel covers the square from (0, 0) to (1, 1).

    Attributes
    ----------
    points : (N, 2) ndarray of int64
        The corners of all rings. Each ring ends with its first point.
    ring_starts : (R + 1,) ndarray of int
        The first point of each ring.
    polygons : dict of int to list of list of int
        The polygons of each id, ascending. A polygon is the indices of its shell and its holes.
        They are valid simple features, with counterclockwise shells if y points up.
    """

    points: np.ndarray
    ring_starts: np.ndarray
    polygons: dict[int, list[list[int]]]

    def get_ring(self, index: int) -> np.ndarray:
        """Return the points of one ring."""
        return self.points[self.ring_starts[index] : self.ring_starts[index + 1]]


def trace_outlines(plane: np.ndarray) -> Outlines:
    """Return a polygon, with its holes, for each connected component of each nonzero id.

    Examples
    --------
    >>> outlines = trace_outlines(np.array([[0, 7, 7]]))
    >>> outlines.polygons, outlines.get_ring(0).tolist()
    ({7: [[0]]}, [[1, 0], [3, 0], [3, 1], [1, 1], [1, 0]])
    """
    components = _label_components(np.pad(plane, 1))
    points, ring_starts, first_pixels = _trace_rings(components.ravel(), components.shape[1])
    rows, columns = np.divmod(first_pixels, components.shape[1])
    ring_ids = plane[rows - 1, columns - 1].tolist()
    polygons: dict[int, dict[int, list[int]]] = {label_id: {} for label_id in sorted(ring_ids)}
    # In raster order, the shell of a component precedes its holes.
    for ring, component in enumerate(components[rows, columns].tolist()):
        polygons[ring_ids[ring]].setdefault(component, []).append(ring)
    return Outlines(
        points, ring_starts, {key: list(parts.values()) for key, parts in polygons.items()}
    )


def _label_components(padded: np.ndarray) -> np.ndarray:
    """Return the first flat index of each pixel's 4-connected component, or 0 where it is 0.

    This takes a third of the time of `skimage.measure.label`.
    """
    width = padded.shape[1]
    values = padded.ravel()
    equals_left = values[width:] == values[width - 1 : -1]
    equals_above = values[width:] == values[:-width]
    components = np.zeros(padded.shape, np.uint64)
    _merge_runs(values[width:] != 0, equals_left, equals_above, width, components.ravel())
    return components


@jit_kernel
def _merge_runs(
    is_object: np.ndarray,
    equals_left: np.ndarray,
    equals_above: np.ndarray,
    width: int,
    parents: np.ndarray,
) -> None:
    """Run union-find on horizontal runs. The three masks start at the second row of `parents`."""
    row = np.uint64(width)
    run_start = np.uint64(0)
    for i in range(np.uint64(len(is_object))):
        if not is_object[i]:
            continue
        if not equals_left[i]:
            run_start = i + row
        parents[i + row] = run_start
        is_merged = equals_left[i] and equals_above[i - np.uint64(1)]
        if equals_above[i] and not is_merged:
            upper_root = find_root(parents, parents[i])
            lower_root = find_root(parents, parents[i + row])
            parents[upper_root] = parents[lower_root] = min(upper_root, lower_root)
    # A parent precedes its children, so one ascending pass reaches every root.
    for pixel in range(len(parents)):
        parents[pixel] = parents[parents[pixel]]


@jit_kernel
def _trace_rings(components: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Trace a flat, padded image. Return the points, the ring starts and a pixel of each ring.

    A ring continues across a corner at which its own component touches itself. So it bounds one
    connected part of the complement, and never touches itself.
    """
    is_pending = np.zeros(len(components), np.bool_)  # whether a pixel's top edge awaits tracing
    edge_count = 0
    for pixel in range(np.uint64(width), np.uint64(len(components))):
        component = components[pixel]
        is_pending[pixel] = (component != 0) & (component != components[pixel - np.uint64(width)])
        edge_count += is_pending[pixel]
    # A ring has as many bottom edges as top edges, two corners for each, and a closing point.
    points = np.empty((5 * edge_count, 2), np.int64)
    ring_starts = np.zeros(edge_count + 1, np.int64)
    first_pixels = np.empty(edge_count, np.int64)
    steps = np.array([1, width, -1, -width])  # along the top, right, bottom and left edges
    point_count = 0
    ring_count = 0
    for first_pixel in range(len(components)):
        if not is_pending[first_pixel]:
            continue
        component = components[first_pixel]
        pixel = first_pixel
        side = 0
        is_corner = True  # the first pending pixel in raster order starts a straight segment
        while True:
            if is_corner:
                y, x = divmod(pixel, width)
                points[point_count, 0] = x - 1 + (side == 1 or side == 2)
                points[point_count, 1] = y - 1 + (side >= 2)
                point_count += 1
            if side == 0:
                if not is_pending[pixel]:
                    break
                is_pending[pixel] = False
            ahead = pixel + steps[side]
            diagonal = ahead + steps[(side + 3) % 4]
            is_corner = True
            if components[diagonal] == component:
                pixel = diagonal
                side = (side + 3) % 4
            elif components[ahead] == component:
                pixel = ahead
                is_corner = False
            else:
                side = (side + 1) % 4
        first_pixels[ring_count] = first_pixel
        ring_count += 1
        ring_starts[ring_count] = point_count
    return points[:point_count], ring_starts[: ring_count + 1], first_pixels[:ring_count]
