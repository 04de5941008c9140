"""Choose what the simulated user asks for, and paint the strokes that ask for it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import find_objects

from training.generator.canvas import ID_COUNT, MATERIAL_COUNT, Canvas, Material
from training.generator.measurements import compute_boundary_distance, measure_regions
from training.generator.sampler import Sampler
from training.generator.strokes import (
    Brush,
    paint_lasso,
    paint_region,
    paint_sections,
    sample_brush,
)

MIN_PAINTED_SIZE = 10
MAX_MARKED_COUNT = 40
CLASS_PREFERENCE = np.ones(MATERIAL_COUNT)
CLASS_PREFERENCE[[Material.GROUND, Material.CURVE, Material.OBJECT]] = 0.05, 2, 5


@dataclass
class Prompt:
    """A target and its strokes.

    Attributes
    ----------
    strokes : (2, Z, Y, X) ndarray of bool
        Positive and negative strokes.
    target, class_mask : (Z, Y, X) ndarray of bool
        The expected mask, and everything of its class.
    distance : (Z, Y, X) ndarray
        Distance to the boundary of the target's instances.
    radii : (ID_COUNT,) ndarray
        Maximum of `distance` in each instance of the target.
    is_semantic, is_countable : bool
        Whether the target is a class, and whether it consists of separate objects.
    """

    strokes: np.ndarray
    target: np.ndarray
    class_mask: np.ndarray
    distance: np.ndarray
    radii: np.ndarray
    is_semantic: bool
    is_countable: bool


class Painter:
    """Paints the planes of a label image in which a user would paint."""

    def __init__(self, s: Sampler, labels: np.ndarray) -> None:
        self.sampler = s
        self.axis = s.integer(1, 2) if s.ndim == 3 and s.bernoulli(0.12) else 0
        self.strokes = np.zeros((2, *s.shape), bool)
        self.labels = self.orient(labels)
        self.boxes = find_objects(self.labels, 2 * ID_COUNT)
        self.brush = sample_brush(s)
        self.thickness = s.choose_key({1: 6, 2: 2, 3: 1.5, 5: 0.5})
        self.plane_count = s.choose_key({1: 7, 2: 1, 3: 1, 8: 0.7}) if s.ndim == 3 else 1
        self.painted_planes: list[int] = []

    def orient(self, volume: np.ndarray) -> np.ndarray:
        """Return a view of `volume` whose first axis indexes the painted planes."""
        return np.moveaxis(volume, self.axis, 0)

    def paint_instance(self, side: int, label: int, stroke_count: int = 1) -> None:
        """Paint the instance `label` on side 0 (positive) or 1 (negative), if it exists."""
        box = self.boxes[label - 1]
        if box is None:
            return
        mask = self.labels[box] == label
        areas = mask.sum((1, 2))
        for index in range(self.plane_count):
            plane = self.sampler.choose_index((areas / areas.max()) ** (1 if index else 5))
            painted = paint_region(self.sampler, mask[plane], self.brush, stroke_count)
            self.stamp_plane(side, box[0].start + plane, painted, box[1:])
            if side == 0:
                self.painted_planes.append(box[0].start + plane)

    def paint_mask(self, side: int, mask: np.ndarray, brush: Brush, stroke_count: int) -> None:
        """Paint anywhere in `mask`, mostly in planes that already have a positive stroke."""
        s = self.sampler
        planes = self.orient(mask)
        group_count = min(stroke_count, s.integer(1, 3)) if s.ndim == 3 else 1
        for _ in range(group_count):
            plane = s.integer(0, len(planes) - 1)
            if self.painted_planes and s.bernoulli(0.7):
                plane = s.rng.choice(self.painted_planes)
            painted = paint_region(s, planes[plane], brush, stroke_count // group_count)
            self.stamp_plane(side, plane, painted)

    def stamp_plane(
        self, side: int, plane: int, painted: np.ndarray, box: tuple[slice, ...] = ()
    ) -> None:
        """Add a 2D stroke, as thick as a slice of a stack that was upsampled."""
        start = max(plane - self.thickness // 2, 0)
        self.orient(self.strokes[side])[(slice(start, start + self.thickness), *box)] |= painted


def sample_prompt(canvas: Canvas, is_visible: np.ndarray, is_semantic: bool) -> Prompt | None:
    """Choose a target among the pixels of `is_visible`. Returns None if there is no candidate."""
    s = canvas.sampler
    part_labels = _label_parts(canvas, is_visible)
    labels = part_labels * (part_labels < ID_COUNT)
    sizes, _, centers = measure_regions(labels, canvas.dome, ID_COUNT)
    is_candidate = sizes >= MIN_PAINTED_SIZE
    is_candidate[0] = False
    if not is_candidate.any():
        return None
    class_sizes = np.bincount(canvas.id_class, sizes * is_candidate, MATERIAL_COUNT)
    target_class = s.choose_index(CLASS_PREFERENCE * class_sizes**0.35)
    in_class = canvas.id_class == target_class
    if target_class == Material.OBJECT and s.bernoulli(0.3):
        in_class |= canvas.id_class == Material.OBJECT + 1
    in_class[0] = False
    # An exponential race draws instances without replacement, and prefers large, central ones.
    weights = sizes ** s.uniform(0.3, 1.2) * (1 + 3 * canvas.is_countable)
    eccentricity = np.abs(centers / s.side - 0.5)[:, -s.ndim :].max(1)
    weights *= np.exp(-((eccentricity / s.uniform(0.18, 0.5)) ** 2))
    order = np.argsort(s.rng.exponential(size=ID_COUNT) / (weights + 1e-9))
    order = order[is_candidate[order]]
    painted_count = int(s.log_uniform(1, 9 if is_semantic else 20))
    if not is_semantic and s.bernoulli(0.55):
        painted_count = 1
    is_mixed = not is_semantic and s.bernoulli(0.15)
    painted = order[in_class[order] | is_mixed][:painted_count]
    is_target = in_class if is_semantic else np.isin(np.arange(ID_COUNT), painted)
    target = is_target.take(labels)
    is_countable = bool(canvas.is_countable[painted].all())

    painter = Painter(s, part_labels)
    for label in painted:
        is_large = sizes[label] > (s.side / 6) ** s.ndim or not is_countable
        painter.paint_instance(0, label, s.integer(1, 3) if is_large else 1)
    if s.bernoulli(0.85 if is_semantic else 0.7):
        if s.bernoulli(0.7):
            for label in painted[:3] + ID_COUNT:
                painter.paint_instance(1, label)
        _paint_negatives(painter, order[~is_target[order]], target, is_semantic)
    class_mask = in_class.take(labels)
    target_labels = labels * target
    distance = compute_boundary_distance(target_labels)
    if s.bernoulli(0.12):
        _paint_corrections(painter, target, distance)
    if s.ndim == 2 and not is_semantic and len(painted) == 1 and s.bernoulli(0.2):
        painter.strokes[:, 0] = paint_sections(s, target[0])
    strokes = painter.strokes & np.stack([target, ~target])
    if s.bernoulli(0.08):
        strokes = np.roll(strokes, s.integer(-2, 2, 2), (-2, -1))
    if is_semantic and strokes[1].any() and s.bernoulli(0.1):
        # The background is the positive class.
        strokes = strokes[::-1]
        class_mask = target = ~target
        is_countable = False
    _, radii, _ = measure_regions(target_labels, distance, ID_COUNT)
    if not strokes[0].any():
        return None
    return Prompt(strokes, target, class_mask, distance, radii, is_semantic, is_countable)


def _label_parts(canvas: Canvas, is_visible: np.ndarray) -> np.ndarray:
    """Label whole instances, their cores or their walls. Other parts get id + `ID_COUNT`."""
    labels = canvas.instance * is_visible
    part = canvas.sampler.choose_key({"whole": 0.55, "core": 0.3, "wall": 0.15})
    if part == "whole" or not canvas.is_core.any():
        return labels
    has_core = np.bincount(labels[canvas.is_core], minlength=ID_COUNT) > 0
    is_chosen = has_core.take(labels) & (canvas.is_core == (part == "core"))
    return np.where(is_chosen | (labels == 0), labels, labels + ID_COUNT)


def _paint_negatives(
    painter: Painter, others: np.ndarray, target: np.ndarray, is_semantic: bool
) -> None:
    """Paint the instances in `others`, a lasso, and the background."""
    s = painter.sampler
    if s.bernoulli(0.45):
        for label in others[: int(s.log_uniform(1, MAX_MARKED_COUNT))]:
            painter.paint_instance(1, label)
    has_lasso = not is_semantic and s.bernoulli(0.15 * s.ndim - 0.03)
    if has_lasso:
        for plane in set(painter.painted_planes[: painter.plane_count]):
            enclosed = painter.orient(target)[plane]
            painter.stamp_plane(1, plane, paint_lasso(s, enclosed, painter.brush))
    if s.bernoulli(0.3 if has_lasso else 0.9):
        background = ~target
        if s.bernoulli(0.5) and not painter.labels.all():
            background = np.moveaxis(painter.labels == 0, 0, painter.axis)
        kind = s.choose_key({"line": 6, "curve": 3, "click": 0.5})
        brush = replace(painter.brush, kind=kind, length=s.log_uniform(1, 10))
        painter.paint_mask(1, background, brush, int(s.log_uniform(1, 7)))


def _paint_corrections(painter: Painter, target: np.ndarray, distance: np.ndarray) -> None:
    """Paint short strokes close to the boundary, on both of its sides."""
    s = painter.sampler
    is_near = distance < s.uniform(3, 8)
    brush = replace(painter.brush, kind="curve", length=s.uniform(0.2, 1))
    for side, mask in enumerate((target, ~target)):
        if s.bernoulli(0.7):
            painter.paint_mask(side, mask & is_near, brush, s.integer(1, 4))
