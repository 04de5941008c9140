"""Find where an object may continue beyond the part of it that one window found."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.windowed.grid import WindowGrid
from napari_graphseg.windowed.masks import compute_depths, label_components

_RIM_FRACTION = 0.02  # of a window's length: an object this near to a side touches it
_CORE_DEPTH = 0.5  # of the greatest distance from the object's boundary
_SEED_RADIUS = 3  # in thicknesses of the object
_MIN_SEED_RADIUS = 12  # pixels


@dataclass(frozen=True)
class Tip:
    """The pixel `point` of an object of `label` and `thickness`, around which to solve next."""

    label: int
    point: tuple[int, ...]
    level: int
    thickness: float


class ObjectOutline:
    """The geometry of the object that has the nonempty `mask` in `window`.

    Attributes
    ----------
    box : BoundingBox
        The bounding box of the object in the image.
    thickness : float
        The diameter of the largest inscribed ball.
    """

    def __init__(self, mask: np.ndarray, window: BoundingBox, grid: WindowGrid, level: int) -> None:
        (self._crop,) = ndi.find_objects(mask.view(np.uint8))
        self.box = BoundingBox.from_slices(self._crop).translate(window.start)
        self._mask = mask[self._crop]
        self._grid = grid
        self._level = level
        self.thickness = 2 * float(compute_depths(self._mask, grid.spacing, window.shape).max())
        interior = grid.get_interior(window, _RIM_FRACTION * grid.lengths[level]) & self.box
        self._is_contact = self._mask.copy()
        self._is_contact[interior.relative_to(self.box).slices] = False

    @property
    def is_truncated(self) -> bool:
        """Whether the object touches a side of the window that is not a side of the image."""
        return bool(self._is_contact.any())

    def find_tips(self, label: int, is_known: np.ndarray, min_reach: float) -> list[Tip]:
        """Return a tip at each contact with the window's side, and at the end of each branch.

        A branch extends `min_reach` thicknesses beyond the pixels of the window in `is_known`. The
        method may end a long one early, because it predicts the object near its strokes.
        """
        distances = ndi.distance_transform_edt(~is_known[self._crop], self._grid.spacing)
        is_branch = self._mask & (distances > min_reach * self.thickness)
        branches, branch_count = label_components(is_branch)
        open_branches = np.setdiff1d(np.arange(1, branch_count + 1), branches[self._is_contact])
        points = [*ndi.maximum_position(distances, branches, open_branches)] if branch_count else []
        # A wide contact gets a tip in each cell of the grid. One beside known pixels gets none.
        is_new_contact = self._is_contact & (distances > 2 * self._grid.spacing.min())
        contact_points = np.argwhere(is_new_contact)
        contact_ids = label_components(is_new_contact)[0][is_new_contact]
        cells = (contact_points + self.box.start) // self._grid.get_strides(self._level)
        _, groups = np.unique(np.c_[contact_ids, cells], axis=0, return_inverse=True)
        for group in range(groups.max(initial=-1) + 1):
            members = contact_points[groups == group]
            points.append(members[len(members) // 2])
        positions = (np.add(point, self.box.start).tolist() for point in points)
        return [Tip(label, tuple(position), self._level, self.thickness) for position in positions]


def select_tip_seeds(
    tip: Tip, is_known: np.ndarray, window: BoundingBox, grid: WindowGrid
) -> np.ndarray:
    """Return the (N, D) indices in `window` of the core of the object `is_known`, near `tip`."""
    radius = max(_SEED_RADIUS * tip.thickness, _MIN_SEED_RADIUS)
    box = BoundingBox.from_points(np.array([tip.point]), radius / grid.spacing) & window
    box = box.relative_to(window)
    depths = compute_depths(is_known[box.slices], grid.spacing, window.shape)
    return np.asarray(np.argwhere(depths > _CORE_DEPTH * depths.max()) + box.start)
