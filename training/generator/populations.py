"""Draw families of similar shapes, and arrange them in a sample."""

from dataclasses import dataclass

import numpy as np

from training.generator.sampler import Sampler
from training.generator.shapes import SHAPE_DTYPE, VERTEX_COUNT, place_shapes

MIN_RADIUS = 1.6
MAX_SHAPE_COUNT = 900
UNIFORM_ROTATION_SIGMA = 5.0
TEMPLATE_COUNT = 64
PACKING_SIGMA = 0.04  # of the orientation within a domain, in radians
FORM_WEIGHTS = {
    "round": 2,
    "oval": 4,
    "rod": 1.2,
    "box": 0.6,
    "polytope": 1,
    "star": 0.8,
    "lobed": 0.8,
    "spindle": 0.6,
}


@dataclass
class Family:
    """The distribution of one kind of shape. `form` is a key of `FORM_WEIGHTS`."""

    form: str
    radius: float
    size_sigma: float  # of the logarithm of the radius
    material: int
    rotation_sigma: float = UNIFORM_ROTATION_SIGMA


def sample_shapes(s: Sampler, family: Family, count: int) -> np.ndarray:
    """Draw `count` shapes of `family`, not yet placed."""
    shapes = np.zeros(count, SHAPE_DTYPE)
    form = family.form
    radius = family.radius * np.exp(s.normal(family.size_sigma, count).clip(-1.6, 1.6))
    max_aspect = {"round": 1.15, "rod": 1.2, "spindle": 5.0, "star": 2.6}.get(form, 2.3)
    aspect = s.uniform(0.3 * (max_aspect - 1) + 1, max_aspect) ** s.uniform(0.2, 1.1, count)
    flattening = s.uniform(0.6, 1.1, count) if form not in ("round", "rod") else np.ones(count)
    radii = np.stack([flattening, np.ones(count), aspect], 1) * (radius / aspect**0.4)[:, None]
    shapes["radii"] = radii.clip(MIN_RADIUS)
    if form == "rod" or (form == "box" and s.bernoulli(0.4)):
        elongation = s.log_uniform(1, 6) * np.exp(s.normal(s.uniform(0.1, 0.5), count))
        shapes["half_length"] = shapes["radii"][:, 1] * elongation
    length = shapes["half_length"] + shapes["radii"][:, 2]
    if form != "round" and s.bernoulli(0.5):
        sagitta = s.normal(s.uniform(0.1, 0.7), count) * shapes["radii"][:, 1]
        shapes["bend"] = sagitta / length**2
    shapes["vertices"] = s.sample_directions(count, VERTEX_COUNT)
    size = (count, VERTEX_COUNT)
    if form == "box":
        shapes["boxiness"] = s.uniform(0.5, 1.1)
    elif form == "polytope":
        shapes["facets"] = 1 / s.uniform(s.uniform(0.5, 0.8), 0.95, size)
        shapes["boxiness"] = s.uniform(0, 1, count)
    elif form == "star":
        shapes["radii"] = (0.7 * shapes["radii"]).clip(MIN_RADIUS)
        shapes["spikes"] = s.uniform(0, s.uniform(1, 3), size) * s.bernoulli(0.7, size)
        shapes["spike_width"] = s.log_uniform(0.2, 0.9)
    elif form == "lobed":
        shapes["spikes"] = s.uniform(0, s.uniform(0.3, 0.9), size)
        shapes["spike_width"] = s.uniform(1, 3)
    sigma = np.where(s.bernoulli(0.06, count), UNIFORM_ROTATION_SIGMA, family.rotation_sigma)
    shapes["frame"] = s.sample_rotations(sigma)
    shapes["elevation"] = s.uniform(0, 1, count)
    shapes["material"] = family.material
    stretch = (1 + shapes["spikes"].max(1)) * (1 + 0.4 * shapes["boxiness"])
    shapes["reach"] = shapes["half_length"] + shapes["radii"].max(1) * stretch
    shapes["reach"] += np.abs(shapes["bend"]) * length**2 / 2
    return shapes


def estimate_shape_count(s: Sampler, family: Family, extent: np.ndarray, coverage: float) -> int:
    """Estimate how many shapes of `family` have `coverage` times the volume of `extent`."""
    unit_volume = np.pi if s.ndim == 2 else 4.2
    volume = unit_volume * family.radius**s.ndim * (3 if family.form == "rod" else 1)
    padded = np.prod((extent + family.radius)[-s.ndim :])
    return int(np.clip(coverage * padded / volume, 1, MAX_SHAPE_COUNT))


def arrange_shapes(
    s: Sampler,
    shapes: np.ndarray,
    extent: np.ndarray,
    spacing: float,
    attachment: float = 0.0,
    attempt_count: int = 6,
) -> np.ndarray:
    """Return the shapes that fit, placed. `attachment` is the fraction that touch another."""
    size = (len(shapes), attempt_count)
    positions = s.uniform(-0.04, 1.04, (*size, 3)) * extent
    positions[0] = s.uniform(0.25, 0.75, (attempt_count, 3)) * extent
    is_attached = s.bernoulli(attachment, (len(shapes), 1))
    # The square root prefers recent shapes, which lie on the outside of a cluster.
    parents = np.where(is_attached, np.sqrt(s.uniform(0, 0.999, size)), -1)
    placed = shapes.copy()
    directions = s.sample_directions(*size)
    count = place_shapes(placed, positions * s.axis_mask, directions, parents, spacing, extent)
    return placed[:count]


def pack_shapes(s: Sampler, family: Family, extent: np.ndarray, spacing: float) -> np.ndarray:
    """Place shapes end to end in parallel files, in a few domains of different orientation."""
    templates = sample_shapes(s, family, TEMPLATE_COUNT)
    half_lengths = templates["half_length"] + templates["radii"][:, 2]
    pitch = 2 * spacing * templates["radii"][:, 1].mean()
    diameter = np.linalg.norm(extent)
    row_count = int(diameter / pitch) + 1
    file_count = row_count ** (s.ndim - 1)
    column_count = int(diameter / (2 * half_lengths.mean())) + 2
    layers, rows = np.divmod(np.arange(file_count)[:, None], row_count)
    choices = s.integer(0, TEMPLATE_COUNT - 1, (file_count, column_count))
    lengths = 2 * half_lengths[choices] * s.uniform(0.92, 1.02)
    along = np.cumsum(lengths, 1) - lengths / 2 - lengths[:, :1] * s.uniform(0, 1, (file_count, 1))
    local = np.stack(
        np.broadcast_arrays(layers * pitch, (rows + layers % 2 / 2) * pitch, along), -1
    )
    local = (local - diameter / 2 + s.normal(s.uniform(0, 0.12) * pitch, local.shape)) * s.axis_mask
    domain_centers = s.uniform(0, 1, (s.integer(1, 6), 3)) * extent * s.axis_mask
    is_populated = s.sample_fractal_field(s.side * s.uniform(0.1, 0.3), 0.3) > s.uniform(-2, 0.7)
    rotations = s.sample_rotations(np.full(len(domain_centers), UNIFORM_ROTATION_SIGMA))
    domains = []
    for index, rotation in enumerate(rotations):
        centers = local.reshape(-1, 3) @ rotation + extent / 2 * s.axis_mask
        nearest = np.square(centers[:, None] - domain_centers).sum(2).argmin(1)
        pixels = (centers / extent * s.shape).astype(int).clip(0, np.subtract(s.shape, 1))
        is_kept = (nearest == index) & is_populated[tuple(pixels.T)]
        is_kept &= (np.abs(centers - extent / 2) < extent / 2 + half_lengths.mean()).all(1)
        shapes = templates[choices.ravel()[is_kept]]
        shapes["center"] = centers[is_kept]
        shapes["frame"] = s.sample_rotations(np.full(len(shapes), PACKING_SIGMA)) @ rotation
        domains.append(shapes)
    shapes = np.concatenate(domains)[: 2 * MAX_SHAPE_COUNT]
    # One attempt at each shape's own center rejects the overlaps between domains.
    positions = shapes["center"][:, None].astype(np.float64)
    no_parents = np.full((len(shapes), 1), -1.0)
    return shapes[: place_shapes(shapes, positions, positions, no_parents, 0.55 * spacing, extent)]
