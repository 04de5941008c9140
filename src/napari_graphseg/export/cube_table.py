"""The marching cubes triangulation of each of the 256 cases of a binary cube.

Bit ``4 z + 2 y + x`` of a case is set if that corner is inside. A vertex belongs to the cube whose
corner 0 starts its edge. It has the slot of that edge's axis, or slot 3 if it is inside the cube.

References
----------
T. Lewiner, H. Lopes, A. W. Vieira and G. Tavares, "Efficient implementation of Marching Cubes'
cases with topological guarantees", Journal of Graphics Tools, 2003.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from skimage.measure import marching_cubes

CORNER_COUNT = 8
SLOT_COUNT = 4
_CASE_COUNT = 1 << CORNER_COUNT
_INTERIOR_SLOT = 3
_MAX_FACE_COUNT = 12
_ISO_LEVEL = 0.49  # at 0.5, ties between diagonal voxels would give non-manifold edges


class CubeTable(NamedTuple):
    """Arrays that are indexed by the case.

    Attributes
    ----------
    vertex_counts, face_counts : (256,) ndarray of int
    vertex_ranks : (256, 4) ndarray of int
        The index of each slot's vertex among those of the cube, or -1.
    positions, directions : (256, 4, 3) ndarray of float
        Each slot's offset from corner 0, and the outward unit vector along its edge.
    face_corners, face_slots : (256, 12, 3) ndarray of uint8
        For each vertex of a face, the corner at which its own cube starts, and its slot there.
    """

    vertex_counts: np.ndarray
    face_counts: np.ndarray
    vertex_ranks: np.ndarray
    positions: np.ndarray
    directions: np.ndarray
    face_corners: np.ndarray
    face_slots: np.ndarray


@cache
def build_cube_table() -> CubeTable:
    """Triangulate every case with scikit-image, and tabulate the results."""
    face_counts = np.zeros(_CASE_COUNT, np.int64)
    has_vertex = np.zeros((_CASE_COUNT, SLOT_COUNT), bool)
    positions, directions = np.zeros((2, _CASE_COUNT, SLOT_COUNT, 3))
    face_corners, face_slots = np.zeros((2, _CASE_COUNT, _MAX_FACE_COUNT, 3), np.uint8)
    for case in range(1, _CASE_COUNT - 1):
        cube = (case >> np.arange(CORNER_COUNT) & 1).reshape(2, 2, 2)
        vertices, faces, _, _ = marching_cubes(cube, _ISO_LEVEL, gradient_direction="ascent")
        is_fractional = vertices % 1 != 0
        slots = np.where(is_fractional.sum(axis=1) == 1, is_fractional.argmax(1), _INTERIOR_SLOT)
        corners = vertices.astype(int) @ [4, 2, 1]
        has_vertex[case, slots[corners == 0]] = True
        positions[case, slots[corners == 0]] = vertices[corners == 0]
        directions[case, :_INTERIOR_SLOT] = np.eye(3) * (1 if case & 1 else -1)
        face_counts[case] = len(faces)
        face_corners[case, : len(faces)] = corners[faces]
        face_slots[case, : len(faces)] = slots[faces]
    ranks = np.where(has_vertex, has_vertex.cumsum(axis=1) - 1, -1)
    return CubeTable(
        has_vertex.sum(axis=1), face_counts, ranks, positions, directions, face_corners, face_slots
    )
