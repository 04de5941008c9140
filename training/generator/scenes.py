"""Draw the label geometry of each kind of scene."""

import numpy as np

from training.generator import structures
from training.generator.canvas import MATERIAL_COUNT, Canvas, Material
from training.generator.populations import (
    FORM_WEIGHTS,
    Family,
    arrange_shapes,
    estimate_shape_count,
    pack_shapes,
    sample_shapes,
)
from training.generator.sampler import Sampler
from training.generator.shapes import rasterize_shapes


def sample_radius(s: Sampler, minimum: float, max_fraction: float = 0.3) -> float:
    """Draw a radius from `minimum` to `max_fraction` of the side, mostly between the extremes."""
    maximum = max(max_fraction * s.side, minimum)
    return minimum * (maximum / minimum) ** s.rng.beta(1.6 if s.ndim == 2 else 2.2, 1.7)


def draw_ground(canvas: Canvas, radius: float) -> None:
    """Draw distractors behind objects of size `radius`."""
    s = canvas.sampler
    if s.bernoulli(0.25):
        structures.draw_phases(canvas, s.integer(1, 2))
    if s.bernoulli(0.1):
        structures.draw_curves(canvas)
    elif s.bernoulli(0.05 * (s.ndim - 1)):
        structures.draw_sheets(canvas)
    if s.bernoulli(0.35):
        debris_radius = max(radius * s.log_uniform(0.08, 0.5), 1.5)
        materials = np.array([Material.DEBRIS, Material.FREE][: s.integer(1, 2)])
        structures.draw_clutter(canvas, debris_radius, s.log_uniform(0.003, 0.25), materials)


def sample_population(canvas: Canvas, family: Family, coverage: float) -> np.ndarray:
    """Draw the shapes of `family`, mixed with those of up to two other families."""
    s = canvas.sampler
    groups = [sample_shapes(s, family, estimate_shape_count(s, family, canvas.extent, coverage))]
    for material in (Material.OBJECT + 1, Material.OBJECT + 2):
        if s.bernoulli(0.25):
            form = family.form if s.bernoulli(0.4) else s.choose_key(FORM_WEIGHTS)
            radius = max(family.radius * s.log_uniform(0.35, 1.6), 2)
            other = Family(form, radius, s.uniform(0.05, 0.4), material)
            count = estimate_shape_count(s, other, canvas.extent, coverage * s.uniform(0.05, 0.5))
            groups.append(sample_shapes(s, other, min(count, 2 * len(groups[0]))))
    shapes = np.concatenate(groups)
    # Large shapes go first, or they find no space.
    priority = shapes["radii"][:, 1] * np.exp(s.normal(0.25, len(shapes)))
    return shapes[np.argsort(-priority)]


def draw_interiors(
    canvas: Canvas,
    shapes: np.ndarray,
    indices: np.ndarray,
    coordinates: np.ndarray,
    nucleus_weight: float = 0.2,
) -> None:
    """Give the shapes nuclei, walls or inclusions."""
    s = canvas.sampler
    radii = shapes["radii"][:, 1]
    radius = float(np.median(radii))
    interior = s.choose_key({"plain": 0.7, "nucleus": nucleus_weight, "wall": 0.1})
    if interior == "nucleus" and radius > 4:
        structures.draw_nuclei(canvas, shapes, indices, coordinates)
    elif interior == "wall" and radius > 4:
        thickness = (s.uniform(0.15, 0.5) * np.sqrt(radii * radius)).clip(1.5)
        thickness[shapes["material"] != Material.OBJECT] = np.inf
        structures.draw_walls(canvas, indices, thickness, np.full(len(shapes), Material.CORE))
    if s.bernoulli(0.35):
        structures.draw_inclusions(canvas, indices >= 0, radius * s.log_uniform(0.06, 0.5))
    if radius > 12 and s.bernoulli(0.08):
        structures.draw_curves(canvas, inside=indices >= 0)


def draw_objects(canvas: Canvas) -> None:
    """Separate or clustered objects: nuclei, organelles, droplets, particles."""
    s = canvas.sampler
    form = s.choose_key(FORM_WEIGHTS)
    radius = sample_radius(s, 2.5, 0.12 if form == "rod" else 0.33)
    draw_ground(canvas, radius)
    family = Family(form, radius, s.log_uniform(0.05, 0.5), Material.OBJECT)
    shapes = sample_population(canvas, family, s.uniform(0.12, 1) ** 2)
    attachment = s.uniform(0.2, 0.95) * s.bernoulli(0.6)
    shapes = arrange_shapes(s, shapes, canvas.extent, s.uniform(0.72, 1.15), attachment)
    strength = s.uniform(0, 0.55) ** 2 * s.bernoulli(0.85)
    coordinates = canvas.warp_coordinates(radius * s.uniform(0.8, 2), strength, s.uniform(0, 0.5))
    gap = s.bernoulli(0.1) * s.uniform(0.6, 1.6) * (radius > 4)
    indices, _ = canvas.draw_shapes(shapes, coordinates, 1.0, s.bernoulli(0.25), gap)
    draw_interiors(canvas, shapes, indices, coordinates)


def draw_spread_cells(canvas: Canvas) -> None:
    """Adherent cells with protrusions, partly confluent."""
    s = canvas.sampler
    radius = sample_radius(s, 6, 0.22)
    if s.bernoulli(0.6):
        debris = np.array([Material.DEBRIS])
        structures.draw_clutter(canvas, s.uniform(1.5, 3), s.log_uniform(0.001, 0.02), debris)
    form = s.choose_key({"star": 3, "spindle": 1, "lobed": 1, "polytope": 1})
    family = Family(form, radius, s.uniform(0.1, 0.35), Material.OBJECT)
    shapes = sample_population(canvas, family, s.log_uniform(0.12, 1.2))
    shapes = arrange_shapes(s, shapes, canvas.extent, s.uniform(0.7, 1.2), s.uniform(0.2, 0.9))
    coordinates = canvas.warp_coordinates(radius * 1.3, s.uniform(0.05, 0.25), s.uniform(0.2, 0.5))
    indices, _ = canvas.draw_shapes(shapes, coordinates, s.uniform(1, 1.4))
    draw_interiors(canvas, shapes, indices, coordinates, nucleus_weight=2)


def draw_colony(canvas: Canvas) -> None:
    """Packed, locally aligned rods: bacteria, nanorods, fibers in a bundle."""
    s = canvas.sampler
    radius = sample_radius(s, 1.8, 0.07)
    draw_ground(canvas, 3 * radius)
    form = s.choose_key({"rod": 6, "box": 1, "round": 0.7, "spindle": 0.7})
    family = Family(form, radius, s.uniform(0.03, 0.12), Material.OBJECT, s.log_uniform(0.04, 0.3))
    shapes = pack_shapes(s, family, canvas.extent, s.uniform(0.9, 1.12))
    if s.bernoulli(0.4) or not len(shapes):
        shapes = sample_population(canvas, family, s.uniform(0.1, 1.3))
        spacing = s.uniform(0.7, 1)
        shapes = arrange_shapes(s, shapes, canvas.extent, spacing, s.uniform(0.9, 1), 14)
    coordinates = canvas.warp_coordinates(s.uniform(8, 16) * radius, s.uniform(0, 0.3), 0.1)
    gap = s.bernoulli(0.3) * 0.7 * (radius > 3)
    canvas.draw_shapes(shapes, coordinates, s.uniform(1, 1.25), False, gap)


def draw_tissue(canvas: Canvas) -> None:
    """Confluent cells, neurites or crystal grains."""
    s = canvas.sampler
    radius = sample_radius(s, 4.5)
    if s.bernoulli(0.1 * s.ndim - 0.05):
        structures.draw_layers(canvas, 2 * radius, has_bricks=True)
        return
    is_irregular = s.bernoulli(0.4)
    form = s.choose_key({"round": 3, "oval": 3, "spindle": 0.7, "rod": 0.5 + is_irregular * 2})
    size_sigma = s.uniform(0.3, 0.7) if is_irregular else s.uniform(0.03, 0.3)
    rotation_sigma = s.choose_key({0.2: 1, 5.0: 3})
    family = Family(form, radius, size_sigma, Material.OBJECT, rotation_sigma)
    is_partial = s.bernoulli(0.25)
    shapes = sample_population(canvas, family, s.uniform(0.3, 0.8) if is_partial else 2)
    shapes = arrange_shapes(s, shapes, canvas.extent, s.uniform(0.7, 0.9), 0.98 * is_partial)
    strength = s.uniform(0.1, 0.35) if is_irregular else s.uniform(0, 0.35) ** 2
    coordinates = canvas.warp_coordinates(radius * s.uniform(0.8, 2), strength, s.uniform(0, 0.4))
    growth = s.uniform(1.15, 1.5) if is_partial or s.bernoulli(0.25) else 2.1
    gap = s.bernoulli(0.15) * s.uniform(0.6, 1 + radius / 8)
    indices, _ = canvas.draw_shapes(shapes, coordinates, growth, False, gap)
    draw_interiors(canvas, shapes, indices, coordinates)


def draw_pile(canvas: Canvas) -> None:
    """Overlapping solids of many sizes: gravel, powder, seeds."""
    s = canvas.sampler
    radius = sample_radius(s, 4, 0.15)
    draw_ground(canvas, radius)
    form = s.choose_key({"round": 1.5, "oval": 3, "polytope": 4, "box": 1, "rod": 0.5})
    family = Family(form, radius, s.uniform(0.1, 0.8), Material.OBJECT)
    shapes = sample_population(canvas, family, s.log_uniform(0.2, 2))
    shapes = arrange_shapes(s, shapes, canvas.extent, s.uniform(0.5, 0.95), s.uniform(0, 0.6))
    coordinates = canvas.warp_coordinates(1.5 * radius, s.uniform(0, 0.15), s.uniform(0.1, 0.5))
    indices, _ = canvas.draw_shapes(shapes, coordinates, 1.0, True)
    if s.bernoulli(0.15):
        structures.draw_inclusions(canvas, indices >= 0, radius * s.log_uniform(0.2, 1))


def draw_microstructure(canvas: Canvas) -> None:
    """Phases of an alloy, rock or foam, with precipitates in the matrix."""
    s = canvas.sampler
    if s.bernoulli(0.5):
        family = Family("round", s.log_uniform(1.8, 6), s.uniform(0.1, 0.4), Material.OBJECT)
        shapes = sample_population(canvas, family, s.log_uniform(0.02, 0.3))
        shapes = arrange_shapes(s, shapes, canvas.extent, 1.2)
        canvas.draw_shapes(shapes, canvas.warp_coordinates(8, s.uniform(0, 0.1)))
    structures.draw_phases(canvas, s.integer(1, 2))


def draw_network(canvas: Canvas) -> None:
    """Cracks, vessels, fibers or membranes."""
    s = canvas.sampler
    draw_ground(canvas, 15)
    if s.bernoulli(0.2):
        structures.draw_sheets(canvas)
    else:
        structures.draw_curves(canvas)


def draw_strata(canvas: Canvas) -> None:
    """Layers of a wall, retina or sediment, with lens-shaped bodies between them."""
    s = canvas.sampler
    thickness = sample_radius(s, 6, 0.35)
    structures.draw_layers(canvas, thickness, has_bricks=False)
    if s.bernoulli(0.6):
        family = Family(s.choose_key({"rod": 1, "spindle": 1}), 0.6 * thickness, 0.3, 0, 0.2)
        shapes = sample_shapes(s, family, s.integer(1, 6))
        shapes["material"] = canvas.sample_free_materials(len(shapes))
        shapes = arrange_shapes(s, shapes, canvas.extent, 0.9)
        coordinates = canvas.warp_coordinates(s.side / 4, s.uniform(0, 0.2), 0.2)
        indices, _ = canvas.draw_shapes(shapes, coordinates)
        if s.bernoulli(0.4):
            walls = shapes["radii"][:, 1] * s.uniform(0.4, 0.8)
            structures.draw_walls(canvas, indices, walls, canvas.sample_free_materials(len(shapes)))


def draw_anatomy(canvas: Canvas) -> None:
    """Organs that overlap and nest, some of them with a wall around a lumen."""
    s = canvas.sampler
    radius = sample_radius(s, 0.04 * s.side + 3, 0.3)
    coordinates = canvas.warp_coordinates(2 * radius, s.uniform(0.05, 0.3), s.uniform(0.1, 0.35))
    for _ in range(s.integer(1, 3)):
        field = s.sample_fractal_field(radius * s.log_uniform(0.4, 2), s.uniform(0.1, 0.5))
        mask = np.abs(field) < s.uniform(0.1, 0.4) if s.bernoulli(0.4) else field > s.uniform(0, 1)
        canvas.draw_phase(mask, canvas.sample_free_materials(1)[0])
    if s.bernoulli(0.3):
        structures.draw_curves(canvas)
    for layer in range(2):
        form = s.choose_key({"oval": 2, "round": 1 + 2 * layer, "lobed": 1, "spindle": 0.7})
        family = Family(form, radius, 0.35, 0)
        count = estimate_shape_count(s, family, canvas.extent, s.uniform(0.1, 0.6 - 0.3 * layer))
        shapes = sample_shapes(s, family, count + 1)
        shapes["material"] = canvas.sample_free_materials(len(shapes))
        shapes = arrange_shapes(s, shapes, canvas.extent, s.uniform(0.35, 0.9), 0.6)
        indices, _ = canvas.draw_shapes(shapes, coordinates, 1.0, True)
        thickness = (shapes["radii"][:, 1] * s.uniform(0.1, 0.45, len(shapes))).clip(1.5)
        thickness[s.bernoulli(0.7 - 0.3 * layer, len(shapes))] = np.inf
        structures.draw_walls(canvas, indices, thickness, canvas.sample_free_materials(len(shapes)))
        coordinates = canvas.warp_coordinates(2 * radius, s.uniform(0, 0.18), s.uniform(0.1, 0.3))
    if s.bernoulli(0.6):
        mask = canvas.is_core if s.bernoulli(0.5) else canvas.instance % 3 == 0
        structures.draw_inclusions(canvas, mask, radius * s.log_uniform(0.08, 0.3))
    if s.bernoulli(0.2):
        structures.draw_curves(canvas, inside=canvas.is_countable.take(canvas.instance))
    if s.bernoulli(0.3):
        offsets = coordinates - (canvas.extent / 2 * s.axis_mask)[:, None, None, None]
        distance = np.hypot(offsets[1] * s.uniform(1, 1.4), offsets[2]) / s.side
        outline = s.uniform(0.4, 0.6)
        skin = np.where(distance > outline - s.uniform(0.02, 0.1), 0, -1)
        canvas.draw_instances(skin, canvas.sample_free_materials(1), False)
        canvas.draw_phase(distance > outline, Material.GROUND)


def draw_composites(canvas: Canvas) -> None:
    """Objects of unlike parts in front of a cluttered scene, as in a photograph."""
    s = canvas.sampler
    if s.bernoulli(0.7):
        structures.draw_layers(canvas, s.side * s.uniform(0.2, 0.6), has_bricks=False)
    materials = s.rng.permutation(np.arange(Material.OBJECT, MATERIAL_COUNT))
    for _ in range(s.integer(0, 2)):
        radius = sample_radius(s, 2, 0.12)
        structures.draw_clutter(canvas, radius, s.log_uniform(0.03, 0.8), materials[6:])
    for _ in range(int(s.log_uniform(1, 5))):
        radius = s.side * s.log_uniform(0.06, 0.25)
        parts = [sample_shapes(s, Family(s.choose_key(FORM_WEIGHTS), radius, 0.1, 0), 1)]
        parts[0]["half_length"] = np.minimum(parts[0]["half_length"], radius)
        for _ in range(s.integer(0, 3)):
            form = s.choose_key({"rod": 2, "oval": 2, "box": 1, "spindle": 1})
            limb_radius = radius * s.log_uniform(0.12, 0.35 if form == "rod" else 0.8)
            parts.append(sample_shapes(s, Family(form, limb_radius, 0.2, 0), s.integer(1, 3)))
        shapes = arrange_shapes(s, np.concatenate(parts), canvas.extent, s.uniform(0.4, 0.65), 1)
        coordinates = canvas.warp_coordinates(radius, s.uniform(0, 0.25), s.uniform(0.1, 0.6))
        indices, levels = rasterize_shapes(shapes, coordinates, 1.0, False)
        palette = s.rng.choice(materials[:7], s.integer(1, 4))
        mask = indices >= 0
        canvas.draw_instances(np.minimum(indices, 0), palette[:1])
        canvas.draw_relief(shapes, indices, levels)
        np.copyto(canvas.material, s.rng.choice(palette, len(shapes)).take(indices), "unsafe", mask)
        for material in palette[1:]:
            field = s.sample_fractal_field(radius * s.log_uniform(0.15, 1.2), 0.3)
            canvas.material[mask & (field > s.uniform(0.3, 1.8))] = material
