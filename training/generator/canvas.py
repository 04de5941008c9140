"""The label geometry of one sample, and the operations that draw on it."""

from enum import IntEnum

import numpy as np
from skimage.measure import label as label_components

from training.generator.measurements import compute_boundary_distance
from training.generator.sampler import Sampler
from training.generator.shapes import rasterize_shapes

ID_COUNT = 2048
MATERIAL_COUNT = 16
MAX_PHASE_COMPONENTS = 300


class Material(IntEnum):
    """The role of a row in the appearance table. Rows from `FREE` on have no fixed role."""

    GROUND = 0
    PHASE = 1  # and 2
    CURVE = 3
    OBJECT = 4  # and 5, 6
    CORE = 7
    INCLUSION = 8
    DEBRIS = 9
    FREE = 10


class Canvas:
    """Instances and materials, drawn back to front.

    Attributes
    ----------
    instance : (Z, Y, X) ndarray of int
        The id of the object or region. 0 is the ground.
    material : (Z, Y, X) ndarray of int
        The row of the appearance table. It can vary within an instance.
    is_core : (Z, Y, X) ndarray of bool
        The nucleus or lumen of an instance, which can be a target by itself.
    dome : (Z, Y, X) ndarray
        The thickness of the shape, from 0 at its unoccluded outline to 1.
    elevation : (Z, Y, X) ndarray
        The occlusion order, from 0 to 1, which casts shadows.
    id_class : (ID_COUNT,) ndarray of int
        The class of each instance, which is its main material.
    is_countable : (ID_COUNT,) ndarray of bool
        Whether an instance is an object, as opposed to a piece of a phase or network.
    """

    def __init__(self, s: Sampler) -> None:
        self.sampler = s
        self.instance = np.zeros(s.shape, np.int16)
        self.material = np.zeros(s.shape, np.uint8)
        self.is_core = np.zeros(s.shape, bool)
        self.dome = np.zeros(s.shape, np.float32)
        self.elevation = np.zeros(s.shape, np.float32)
        self.id_class = np.zeros(ID_COUNT, np.uint8)
        self.is_countable = np.zeros(ID_COUNT, bool)
        self.id_count = 1
        z_spacing = s.log_uniform(1, 3) if s.ndim == 3 and s.bernoulli(0.25) else 1.0
        self.spacing = np.array([z_spacing, 1, 1], np.float32)
        self.extent = np.multiply(s.shape, self.spacing, dtype=np.float64)

    def warp_coordinates(self, scale: float, strength: float, roughness: float = 0.3) -> np.ndarray:
        """Return (3, Z, Y, X) positions, displaced by about `strength` times `scale`."""
        s = self.sampler
        coordinates = np.indices(s.shape, np.float32) * self.spacing[:, None, None, None]
        if strength > 0:
            for axis in range(3 - s.ndim, 3):
                coordinates[axis] += s.sample_fractal_field(scale, roughness) * (scale * strength)
        return coordinates

    def draw_instances(
        self, indices: np.ndarray, materials: np.ndarray, is_countable: bool = True
    ) -> None:
        """Draw a new instance for each entry of `materials`. Index -1 leaves a pixel unchanged."""
        count = min(len(materials), ID_COUNT - self.id_count)
        ids = slice(self.id_count, self.id_count + count)
        self.id_class[ids] = materials[:count]
        self.is_countable[ids] = is_countable
        mask = (indices >= 0) & (indices < count)
        np.copyto(self.instance, indices + self.id_count, "unsafe", mask)
        np.copyto(self.material, self.id_class.take(self.instance), where=mask)
        self.is_core &= ~mask
        self.id_count += count

    def draw_shapes(
        self,
        shapes: np.ndarray,
        coordinates: np.ndarray,
        growth: float = 1.0,
        has_occlusion: bool = False,
        gap: float = 0.0,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw each shape as an instance, eroded by `gap`. Returns as `rasterize_shapes` does."""
        indices, levels = rasterize_shapes(shapes, coordinates, growth, has_occlusion)
        if gap > 0:
            indices[compute_boundary_distance(indices) < gap] = -1
        self.draw_instances(indices, shapes["material"])
        self.draw_relief(shapes, indices, levels)
        return indices, levels

    def draw_relief(self, shapes: np.ndarray, indices: np.ndarray, levels: np.ndarray) -> None:
        """Set `dome` and `elevation` from the result of `rasterize_shapes`."""
        mask = indices >= 0
        np.copyto(self.dome, np.sqrt(1 - levels**2), where=mask)
        np.copyto(self.elevation, (0.4 + 0.6 * shapes["elevation"]).take(indices), where=mask)

    def draw_phase(self, mask: np.ndarray, material: int, is_countable: bool = False) -> None:
        """Draw each connected component of `mask` as an instance."""
        components, count = label_components(mask, return_num=True, connectivity=1)
        indices = np.minimum(components, MAX_PHASE_COMPONENTS) - 1
        materials = np.full(min(count, MAX_PHASE_COMPONENTS), material)
        self.draw_instances(indices, materials, is_countable)
        self.elevation[mask] = 0.3

    def draw_core(self, mask: np.ndarray, material: int | np.ndarray = Material.CORE) -> None:
        """Mark `mask` as the core of the instances under it."""
        self.is_core |= mask
        np.copyto(self.material, material, "unsafe", mask)

    def sample_free_materials(self, count: int) -> np.ndarray:
        """Draw `count` materials for instances that have unrelated appearances."""
        return self.sampler.integer(Material.OBJECT, MATERIAL_COUNT - 1, count)
