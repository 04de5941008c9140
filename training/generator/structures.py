"""Draw structures other than separate objects: phases, curves, layers, clutter and inner parts."""

import numpy as np
from numba import njit

from training.generator.canvas import Canvas, Material
from training.generator.measurements import compute_boundary_distance
from training.generator.populations import (
    FORM_WEIGHTS,
    Family,
    arrange_shapes,
    estimate_shape_count,
    sample_shapes,
)
from training.generator.shapes import rasterize_shapes

CURVE_STEP = 0.7
MIN_CURVE_RADIUS = 0.65
MAX_BRANCH_COUNT = 24
MAX_LAYER_COUNT = 40
MAX_BRICK_COUNT = 1500


def draw_phases(canvas: Canvas, count: int) -> None:
    """Draw up to two phases as level sets of random fields."""
    s = canvas.sampler
    field = None
    threshold = 0.0
    for index in range(count):
        is_nested = field is not None and s.bernoulli(0.25)
        if is_nested:
            threshold += s.uniform(0.3, 0.8)
        else:
            scale = s.log_uniform(2.5, s.side / 4)
            field = s.sample_fractal_field(scale, s.uniform(0, 0.5))
            threshold = s.uniform(-0.4, 1.4)
            if s.bernoulli(0.2):
                field = np.abs(field)  # islands between narrow channels
                threshold = s.uniform(0.15, 0.6)
        canvas.draw_phase(field > threshold, Material.PHASE + index, threshold > 1)


@njit(cache=True)
def _stamp_spheres(indices: np.ndarray, points: np.ndarray, radii: np.ndarray, value: int) -> None:
    depth, height, width = indices.shape
    for i in range(len(points)):
        cz, cy, cx = points[i]
        radius = radii[i]
        for z in range(max(int(cz - radius), 0), min(int(cz + radius) + 1, depth)):
            for y in range(max(int(cy - radius), 0), min(int(cy + radius) + 1, height)):
                for x in range(max(int(cx - radius), 0), min(int(cx + radius) + 1, width)):
                    if (z - cz) ** 2 + (y - cy) ** 2 + (x - cx) ** 2 <= radius**2:
                        indices[z, y, x] = value


def draw_curves(canvas: Canvas, inside: np.ndarray | None = None) -> None:
    """Draw cracks, vessel trees or fibers as branching random walks.

    With the mask `inside`, they are only parts of the instances under that mask.
    """
    s = canvas.sampler
    kind = s.choose_key({"crack": 1, "vessel": 1.2, "fiber": 1})
    tree_count = int(s.log_uniform(2, 40) if kind == "fiber" else s.log_uniform(1, 5))
    branch_count = 0 if kind == "fiber" else int(s.log_uniform(1, MAX_BRANCH_COUNT))
    base_radius = s.log_uniform(0.7, 3 if kind == "crack" or inside is not None else 5.5)
    curvature = s.log_uniform(0.005, 0.08)
    jaggedness = s.uniform(0.3, 1) if kind == "crack" else 0.0
    width_sigma = s.uniform(0.15, 0.45) if kind == "crack" else s.uniform(0, 0.15)
    indices = np.full(s.shape, -1, np.int32)
    for tree in range(tree_count):
        origin = s.uniform(0.1, 0.9, 3) * np.array(s.shape) * s.axis_mask
        heading = s.sample_directions(1)[0]
        radius = base_radius * s.log_uniform(0.7, 1.3)
        pending = [(origin, heading, radius), (origin, -heading, radius)]
        for branch in range(branch_count + 2):
            start, heading, radius = pending.pop(0)
            count = int(s.side * s.uniform(0.15, 1 if branch < 2 else 0.5) / CURVE_STEP) + 2
            headings = heading + np.cumsum(s.normal(curvature, (count, 3)), 0)
            kinks = np.repeat(s.normal(jaggedness, (count, 3)), s.integer(2, 8), 0)[:count]
            headings = (headings + kinks) * s.axis_mask
            headings /= np.linalg.norm(headings, axis=1, keepdims=True)
            points = start + CURVE_STEP * np.cumsum(headings, 0)
            knots = np.exp(s.normal(width_sigma, count // 8 + 2))
            radii = radius * np.interp(np.arange(count) / 8, np.arange(len(knots)), knots)
            if kind != "fiber":
                radii *= np.linspace(1, s.uniform(0.4, 1), count)
            _stamp_spheres(indices, points, radii.clip(MIN_CURVE_RADIUS + 0.3 * (s.ndim - 2)), tree)
            for fork in s.integer(0, count - 1, 2):
                heading = headings[fork] + s.sample_directions(1)[0] * 0.9
                pending.append((points[fork], heading, radii[fork] * s.uniform(0.5, 0.9)))
    if inside is None:
        canvas.draw_instances(indices, np.full(tree_count, Material.CURVE), kind == "fiber")
    else:
        canvas.material[inside & (indices >= 0)] = Material.DEBRIS


def draw_sheets(canvas: Canvas) -> None:
    """Draw membranes or planar cracks as the zero set of a random field."""
    s = canvas.sampler
    scale = s.log_uniform(s.side / 12, s.side / 3)
    side = s.sample_fractal_field(scale, s.uniform(0, 0.3)) > 0
    half_width = s.log_uniform(0.8, 3.5) * (s.sample_field(scale) + s.uniform(0, 2)).clip(0, 1.2)
    canvas.draw_phase(compute_boundary_distance(side) < half_width, Material.CURVE)


def draw_layers(canvas: Canvas, thickness: float, has_bricks: bool) -> None:
    """Draw warped layers of unrelated materials, or files of box-like cells."""
    s = canvas.sampler
    coordinates = canvas.warp_coordinates(s.side * s.uniform(0.2, 0.6), s.uniform(0, 0.25), 0.15)
    if s.bernoulli(0.4):
        detail = canvas.warp_coordinates(s.log_uniform(3, 15), s.uniform(0.05, 0.3))
        coordinates += detail - canvas.warp_coordinates(1, 0)
    rotation = s.sample_rotations(np.array([0.1 if s.bernoulli(0.4) else 5]))[0]
    local = np.tensordot(rotation.astype(np.float32), coordinates, 1)
    local -= local.min((1, 2, 3), keepdims=True)

    def split_axis(position: np.ndarray) -> np.ndarray:
        widths = thickness * np.exp(s.normal(s.uniform(0.1, 0.7), MAX_LAYER_COUNT))
        samples = np.arange(int(4 * position.max()) + 1) / 4 + s.uniform(0, thickness)
        return np.searchsorted(np.cumsum(widths), samples).take((4 * position).astype(np.int32))

    rows = split_axis(local[1])
    if not has_bricks:
        materials = canvas.sample_free_materials(MAX_LAYER_COUNT + 1)
        if s.bernoulli(0.3):
            materials = np.resize(materials[: s.integer(2, 3)], len(materials))
        canvas.draw_instances(rows, materials, False)
        return
    is_outside = rows < (s.integer(1, 3) if s.bernoulli(0.5) else 0)
    if s.ndim == 3:
        shifts = s.uniform(0, thickness, MAX_LAYER_COUNT + 1).astype(np.float32)
        rows = rows + (MAX_LAYER_COUNT + 1) * split_axis(local[0] + shifts.take(rows))
    row_count = rows.max() + 1
    lengths = thickness * s.log_uniform(0.8, 5) * np.exp(s.normal(0.35, row_count))
    columns = (local[2] / lengths.take(rows) + s.uniform(0, 1, row_count).take(rows)).astype(int)
    cells = rows * (columns.max() + 1) + columns
    indices = (np.cumsum(np.bincount(cells.ravel()) > 0) - 1).take(cells) % MAX_BRICK_COUNT
    indices[is_outside] = -1
    canvas.draw_instances(indices, np.full(indices.max() + 1, Material.OBJECT))


def draw_clutter(canvas: Canvas, radius: float, coverage: float, materials: np.ndarray) -> None:
    """Scatter shapes that change the material, but not the instance, of the pixels under them."""
    s = canvas.sampler
    family = Family(s.choose_key(FORM_WEIGHTS), radius, s.uniform(0.2, 0.7), 0)
    count = min(estimate_shape_count(s, family, canvas.extent, coverage), 250)
    shapes = arrange_shapes(s, sample_shapes(s, family, count), canvas.extent, 0.0, 0.0, 1)
    coordinates = canvas.warp_coordinates(2 * radius, s.uniform(0, 0.35) * s.bernoulli(0.6))
    indices, _ = rasterize_shapes(shapes, coordinates, 1.0, True)
    np.copyto(canvas.material, s.rng.choice(materials, count).take(indices), "unsafe", indices >= 0)


def draw_nuclei(
    canvas: Canvas, shapes: np.ndarray, indices: np.ndarray, coordinates: np.ndarray
) -> None:
    """Draw an off-center ellipsoid inside each shape of the first family."""
    s = canvas.sampler
    nuclei = shapes.copy()
    radius = shapes["radii"][:, 1:2] * s.uniform(0.35, 0.8)
    nuclei["radii"] = radius * s.uniform(0.8, 1.15, (len(shapes), 3)) * [1, 1, s.uniform(1, 1.5)]
    nuclei["center"] += s.normal(s.uniform(0, 0.5) * radius, (len(shapes), 3)) * s.axis_mask
    nuclei["reach"] = nuclei["radii"].max(1)
    for name in ("half_length", "bend", "boxiness", "facets", "spike_width"):
        nuclei[name] = 0
    nucleus_indices, _ = rasterize_shapes(nuclei, coordinates, 1.0, False)
    has_nucleus = s.bernoulli(1 if s.bernoulli(0.7) else 0.6, len(shapes))
    mask = (nucleus_indices == indices) & has_nucleus.take(indices)
    canvas.draw_core(mask & (indices >= 0) & (canvas.material == Material.OBJECT))


def draw_walls(
    canvas: Canvas, indices: np.ndarray, thickness: np.ndarray, materials: np.ndarray
) -> None:
    """Give each shape a wall of `thickness` around a core of `materials`, both by shape index."""
    s = canvas.sampler
    variation = np.exp(s.uniform(0, 0.3) * s.sample_field(s.log_uniform(6, 30)))
    is_core = compute_boundary_distance(indices) > thickness.take(indices) * variation
    canvas.draw_core(is_core & (indices >= 0), materials.take(indices))


def draw_inclusions(canvas: Canvas, mask: np.ndarray, scale: float) -> None:
    """Draw organelles, pores or patches inside `mask`, as parts of the instances under them."""
    s = canvas.sampler
    field = s.sample_fractal_field(scale, s.uniform(0, 0.3))
    canvas.material[mask & (field > s.uniform(0.7, 2.2))] = Material.INCLUSION
