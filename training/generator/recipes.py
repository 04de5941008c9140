"""The kinds of scene, their frequencies, and the modalities in which each is imaged."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from training.generator import scenes
from training.generator.canvas import Canvas
from training.generator.sampler import Sampler


@dataclass(frozen=True)
class Recipe:
    """One kind of scene.

    Attributes
    ----------
    draw : callable
        Draws the scene on a canvas.
    weights : tuple of float
        Relative frequency in 2D and in 3D.
    semantic_probability : float
        How often the target is a class, as opposed to the painted objects.
    modalities : dict
        Relative frequency of the keys of `modalities.MODALITIES`. Every other one is rare.
    is_dense : bool
        Whether objects of one material touch, so that their boundaries need a contrast.
    """

    draw: Callable[[Canvas], None]
    weights: tuple[float, float]
    semantic_probability: float
    modalities: dict[str, float]
    is_dense: bool = False


RECIPES = (
    Recipe(
        scenes.draw_objects,
        (24, 28),
        0.5,
        {"generic": 3, "fluorescence": 4, "electron": 1.5, "stain": 1.2, "phase": 1, "surface": 1},
    ),
    Recipe(scenes.draw_spread_cells, (10, 3), 0.55, {"phase": 6, "fluorescence": 2.5, "relief": 2}),
    Recipe(scenes.draw_colony, (7, 3), 0.55, {"phase": 5, "fluorescence": 2, "surface": 1}, True),
    Recipe(
        scenes.draw_tissue,
        (16, 24),
        0.4,
        {"generic": 2, "membrane": 4, "electron": 4, "stain": 1, "fluorescence": 1, "phase": 0.6},
        True,
    ),
    Recipe(scenes.draw_pile, (9, 3), 0.55, {"surface": 8, "generic": 1, "electron": 1}, True),
    Recipe(
        scenes.draw_microstructure, (6, 6), 0.85, {"generic": 4, "surface": 1, "tomography": 1.5}
    ),
    Recipe(scenes.draw_network, (7, 6), 0.85, {"generic": 3, "fluorescence": 2, "pavement": 4}),
    Recipe(scenes.draw_strata, (4, 3), 0.15, {"ultrasound": 4, "generic": 2, "tomography": 1}),
    Recipe(
        scenes.draw_anatomy, (10, 20), 0.12, {"tomography": 7, "ultrasound": 1.2, "generic": 1.5}
    ),
    Recipe(scenes.draw_composites, (11, 4), 0.08, {"photograph": 8, "generic": 1}),
)


def choose_recipe(s: Sampler) -> Recipe:
    """Draw a recipe by its frequency for the sample's number of dimensions."""
    return RECIPES[s.choose_index(np.array([recipe.weights[s.ndim - 2] for recipe in RECIPES]))]
