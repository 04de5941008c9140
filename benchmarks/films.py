"""Generated time-lapses with known tracks: drift, collisions, divisions, exits and gaps."""

from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage as ndi
from scipy.spatial import KDTree

_COLLISION_ITERATIONS = 4
_CONTACT_RATIO = 0.95  # of the sum of two radii, so that colliding cells touch
_GROWTH_PER_FRAME = 1.04
_MIN_DIVISION_AGE = 6


@dataclass(frozen=True, kw_only=True)
class FilmSettings:
    """Lengths are in pixels of the last axis. Speeds and jumps are in cell radii per frame."""

    shape: tuple[int, ...] = (320, 320)
    spacing: tuple[float, ...] = (1, 1)
    frame_count: int = 30
    cell_count: int = 60
    radius: float = 7
    elongation: float = 1.3
    speed: float = 0.4
    persistence: float = 0.5
    drift: float = 0.3
    stage_jump: float = 0  # on every seventh frame
    rotation: float = 0  # of the field, in radians per frame
    division_rate: float = 0.025
    daughter_size: float = 0.5
    death_rate: float = 0.004
    miss_rate: float = 0


@dataclass(frozen=True)
class Film:
    """`truth` has track ids. `labels` has the same objects with random ids on each frame."""

    truth: np.ndarray
    labels: np.ndarray
    parents: dict[int, int]
    spacing: tuple[float, ...]


@dataclass
class _Cell:
    id: int
    position: np.ndarray
    velocity: np.ndarray
    direction: np.ndarray
    adult_size: float
    size: float = 1.0
    age: int = field(default=_MIN_DIVISION_AGE)


def generate_film(settings: FilmSettings, seed: int) -> Film:
    """Simulate cells in a field that is larger than the frame, so that they enter and leave."""
    rng = np.random.default_rng(seed)
    ndim = len(settings.shape)
    extent = np.multiply(settings.shape, settings.spacing)
    in_plane = np.arange(ndim) >= ndim - 2
    margin = 4 * settings.radius * in_plane
    count = round(settings.cell_count * np.prod(1 + 2 * margin / extent))
    cells = [
        _Cell(
            id=index + 1,
            position=rng.uniform(-margin, extent + margin),
            velocity=rng.normal(size=ndim),
            direction=_draw_direction(rng, ndim),
            adult_size=rng.lognormal(0, 0.25),
        )
        for index in range(count)
    ]
    drift = settings.drift * _draw_direction(rng, ndim) * in_plane
    parents: dict[int, int] = {}
    truth = np.zeros((settings.frame_count, *settings.shape), np.int32)
    labels = np.zeros_like(truth)
    for frame in range(settings.frame_count):
        _resolve_collisions(cells, settings)
        visible = [cell for cell in cells if rng.random() >= settings.miss_rate]
        truth[frame] = _draw_cells(visible, settings, rng)
        labels[frame] = np.append(0, 1 + rng.permutation(count + len(parents)))[truth[frame]]
        jump = settings.stage_jump * (frame % 7 == 3) * _draw_direction(rng, ndim) * in_plane
        for cell in cells:
            _move_cell(cell, settings, drift + jump, extent / 2, rng)
        cells = _divide_cells(cells, settings, parents, count, rng)
    return Film(truth, labels, parents, settings.spacing)


def render_image(film: Film, seed: int) -> np.ndarray:
    """Return a blurred fluorescence image of `film`, with shot noise and unequal brightness."""
    rng = np.random.default_rng(seed)
    brightness = np.append(0, rng.uniform(60, 160, film.truth.max()))
    for child, parent in sorted(film.parents.items()):
        if child < len(brightness):
            brightness[child] = brightness[parent]
    sigma = (0, *(1 / np.array(film.spacing)))
    return rng.poisson(20 + ndi.gaussian_filter(brightness[film.truth], sigma)).astype(np.uint16)


def _draw_direction(rng: np.random.Generator, ndim: int) -> np.ndarray:
    direction = rng.normal(size=ndim)
    return direction / np.linalg.norm(direction)


def _get_radius(cell: _Cell, settings: FilmSettings) -> float:
    return settings.radius * (cell.adult_size * cell.size) ** (1 / len(settings.shape))


def _move_cell(cell, settings, shift, center, rng) -> None:
    ndim = len(center)
    noise = np.sqrt(1 - settings.persistence**2) * rng.normal(size=ndim)
    cell.velocity = settings.persistence * cell.velocity + noise
    row, column = (cell.position - center)[-2:]
    step = settings.radius * (settings.speed / np.sqrt(ndim) * cell.velocity + shift)
    step[-2:] += settings.rotation * np.array([-column, row])
    cell.position = cell.position + step
    direction = cell.direction + rng.normal(0, 0.2, ndim)
    cell.direction = direction / np.linalg.norm(direction)
    cell.size = min(cell.size * _GROWTH_PER_FRAME, 1)
    cell.age += 1


def _divide_cells(cells, settings, parents, initial_count, rng) -> list[_Cell]:
    survivors = []
    for cell in cells:
        if rng.random() < settings.death_rate:
            continue
        if cell.age < _MIN_DIVISION_AGE or rng.random() >= settings.division_rate:
            survivors.append(cell)
            continue
        offset = rng.uniform(0.7, 1.3) * _get_radius(cell, settings) * cell.direction
        asymmetry = rng.normal(0, 0.08)
        for sign in (-1, 1):
            daughter_id = initial_count + len(parents) + 1
            parents[daughter_id] = cell.id
            size = cell.size * settings.daughter_size * (1 + sign * asymmetry)
            position = cell.position + sign * offset
            direction = _draw_direction(rng, len(offset))
            survivors.append(
                _Cell(daughter_id, position, cell.velocity, direction, cell.adult_size, size, 0)
            )
    return survivors


def _resolve_collisions(cells: list[_Cell], settings: FilmSettings) -> None:
    if not cells:
        return
    positions = np.array([cell.position for cell in cells])
    radii = np.array([_get_radius(cell, settings) for cell in cells])
    for _ in range(_COLLISION_ITERATIONS):
        first, second = KDTree(positions).query_pairs(2 * radii.max(), output_type="ndarray").T
        offsets = positions[second] - positions[first]
        distances = np.linalg.norm(offsets, axis=1)
        overlaps = np.maximum(_CONTACT_RATIO * (radii[first] + radii[second]) - distances, 0)
        pushes = offsets * (overlaps / distances / 2)[:, None]
        np.add.at(positions, first, -pushes)
        np.add.at(positions, second, pushes)
    for cell, position in zip(cells, positions, strict=True):
        cell.position = position


def _draw_cells(cells: list[_Cell], settings: FilmSettings, rng: np.random.Generator) -> np.ndarray:
    """Draw ellipsoids with a noisy radius. A shared pixel goes to the cell that it is deeper in."""
    frame = np.zeros(settings.shape, np.int32)
    depths = np.ones(settings.shape)
    spacing = np.array(settings.spacing)
    for cell in cells:
        radius = _get_radius(cell, settings) * rng.lognormal(0, 0.03)
        reach = radius * settings.elongation
        start = np.maximum(np.ceil((cell.position - reach) / spacing), 0).astype(int)
        stop = np.minimum((cell.position + reach) // spacing + 1, settings.shape).astype(int)
        if (stop <= start).any():
            continue
        box = tuple(map(slice, start, stop))
        offsets = np.moveaxis(np.mgrid[box], 0, -1) * spacing - cell.position
        axial = (offsets @ cell.direction) ** 2
        radial = (offsets**2).sum(axis=-1) - axial
        depth = (axial / settings.elongation + radial * settings.elongation) / radius**2
        frame[box][depth < depths[box]] = cell.id
        depths[box] = np.minimum(depths[box], depth)
    return frame
