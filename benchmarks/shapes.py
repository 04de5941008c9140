"""Generated cases with shapes that the real datasets lack."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from benchmarks.datasets import Case
from benchmarks.strokes import SEED_STYLES


def generate_filament(random_seed: int, shape: tuple[int, int] = (320, 320)) -> Case:
    """Generate a thin, winding line of uneven brightness on a dark, noisy background."""
    rng = np.random.default_rng(random_seed)
    field, shading = ndi.gaussian_filter(rng.standard_normal((2, *shape)), (0, 35, 35))
    distances = ndi.distance_transform_edt(ndi.morphological_gradient(np.uint8(field > 0), 2) == 0)
    mask = _select_largest_component(distances < 2 + random_seed % 4)
    image = ndi.gaussian_filter(mask * np.exp(0.3 * shading / shading.std()), 1)
    image += rng.normal(0, 0.12, shape)
    return _create_case(
        "filament", image, mask, ("curved", "straight")[random_seed % 2], random_seed
    )


def generate_line(random_seed: int, shape: tuple[int, int] = (120, 700)) -> Case:
    """Generate a long, thin line on a plain background, with a short stroke on it."""
    rng = np.random.default_rng(random_seed)
    rows, columns = np.indices(shape)
    distances = abs(rows - 65 - rng.uniform(10, 35) * np.sin(columns / rng.uniform(35, 90)))
    truth = 1 + np.uint8(distances < rng.uniform(2.5, 6))
    image = ndi.gaussian_filter((-1.0) ** random_seed * truth, rng.uniform(0, 1.2))
    image += rng.normal(0, rng.uniform(0.03, 0.2), shape)
    seeds = 2 * np.uint8((distances < 1.5) & (abs(columns - max(rng.uniform(-250, 250), 5)) < 8))
    seeds[3:6, 50:400] = 1
    return Case("line", image, seeds, truth, 1, (1.0, 1.0), None)


def generate_lump(random_seed: int, shape: tuple[int, int, int] = (32, 48, 48)) -> Case:
    """Generate an irregular solid, brighter or darker than its noisy background."""
    rng = np.random.default_rng(random_seed)
    field = ndi.gaussian_filter(rng.standard_normal(shape), rng.uniform(3, 12, 3), mode="wrap")
    mask = _select_largest_component(field > np.quantile(field, rng.uniform(0.7, 0.88)))
    image = ndi.gaussian_filter((-1.0) ** random_seed * mask, rng.uniform(0, 1))
    image += rng.normal(0, rng.uniform(0.1, 0.6), shape)
    return _create_case("lump", image, mask, "one-slice", random_seed)


def generate_tube(random_seed: int, shape: tuple[int, int, int] = (32, 48, 160)) -> Case:
    """Generate a thin, winding tube, with a short stroke near one end."""
    rng = np.random.default_rng(random_seed)
    z, y, x = np.indices(shape, sparse=True)
    periods = rng.uniform(18, 40, 2)
    distances = np.hypot(z - 14 - 4 * np.sin(x / periods[0]), y - 20 - 10 * np.sin(x / periods[1]))
    truth = 1 + np.uint8(distances <= rng.uniform(2.5, 5))
    image = (-1.0) ** random_seed * truth + rng.normal(0, rng.uniform(0.05, 0.3), shape)
    seeds = np.zeros_like(truth)
    seeds[14, 20, :5] = 2
    seeds[28, 44, 5:60] = 1
    return Case("tube", image, seeds, truth, 1, (1.0,) * 3, None)


def generate_ball(random_seed: int, shape: tuple[int, ...]) -> Case:
    """Generate a clean disk or ball, with one click on it and one on the background."""
    rng = np.random.default_rng(random_seed)
    center = (np.array(shape) * rng.uniform(0.4, 0.6, len(shape))).astype(int)
    distances = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - center, axis=-1)
    truth = 1 + np.uint8(distances < min(shape) * rng.uniform(0.15, 0.38))
    image = (-1.0) ** random_seed * truth + rng.normal(0, rng.uniform(0.01, 0.15), shape)
    seeds = np.zeros_like(truth)
    seeds[tuple(center)] = 2
    seeds[tuple(rng.integers(0, 4, len(shape)))] = 1
    return Case("ball", image, seeds, truth, 0, (1.0,) * len(shape), None)


def generate_silhouette(random_seed: int, shape: tuple[int, int] = (300, 360)) -> Case:
    """Generate a large shape with thin limbs, whose texture differs from its background's."""
    rng = np.random.default_rng(random_seed)
    body, limbs = ndi.gaussian_filter(rng.standard_normal((2, *shape)), (0, 35, 35), mode="wrap")
    mask = _select_largest_component(body > np.quantile(body, 0.78))
    mask |= (abs(limbs) < 0.2 * limbs.std()) & (ndi.distance_transform_edt(~mask) < 70)
    mask = _select_largest_component(mask)
    textures = [ndi.gaussian_filter(rng.normal(size=shape), rng.uniform(0.5, 3)) for _ in range(2)]
    inside, outside = (rng.uniform(0, 0.6) * texture / texture.std() for texture in textures)
    return _create_case("silhouette", np.where(mask, inside, 1 + outside), mask, "straight", 0)


GENERATORS: dict[str, Callable[[int], Case]] = {
    "disks": partial(generate_ball, shape=(100, 120)),
    "balls": partial(generate_ball, shape=(34, 40, 44)),
    "silhouettes": generate_silhouette,
    "filaments": generate_filament,
    "lines": generate_line,
    "lumps": generate_lump,
    "tubes": generate_tube,
}


def _select_largest_component(mask: np.ndarray) -> np.ndarray:
    components = ndi.label(mask)[0]
    return components == 1 + np.bincount(components.ravel())[1:].argmax()


def _create_case(
    name: str, image: np.ndarray, mask: np.ndarray, style: str, random_seed: int
) -> Case:
    truth = 1 + mask.astype(np.uint8)
    case = Case(name, image, np.zeros_like(truth), truth, 1, (1.0,) * mask.ndim, None)
    return SEED_STYLES[style](case, random_seed)
