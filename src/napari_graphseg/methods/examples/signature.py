"""A summary of an image's appearance, to detect an image that is unlike a model's examples.

It does not use the network, so a saved model's signatures stay valid after retraining.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from napari_graphseg.graph.filters import apply_gaussian_filter
from napari_graphseg.methods.examples.patches import list_overview_boxes
from napari_graphseg.network.channels import INPUT_CHANNEL_COUNT
from napari_graphseg.network.runtime import Standardization
from napari_graphseg.network.sources import ImageSource
from napari_graphseg.network.windows import Window

MAX_FAMILIAR_NOVELTY = 1.0
"""An image whose signature is farther from those of all painted images is unlike the examples."""
_SIGMAS = (1, 2, 4, 8, 16)  # in cells
_WINDOW_SIDE = 256  # in cells
_MIN_ENERGY = 1e-3
# The differences in band energy and in skewness that are each a novelty of 1. Images of one
# experiment stay below them in the instances benchmark.
_TOLERANCES = np.array([0.55, 0.95])
SIGNATURE_SHAPE = (len(_TOLERANCES), len(_SIGMAS), INPUT_CHANNEL_COUNT)


@dataclass(frozen=True, eq=False)
class Signature:
    """The `values` of an image that is resampled to `cell_size`.

    These are the relative log energy and the skewness of each frequency band of each channel. The
    first changes with focus, noise and scale, and the second with the objects' polarity.
    """

    cell_size: float
    values: np.ndarray

    @classmethod
    def from_image(
        cls, source: ImageSource, standardization: Standardization, cell_size: float
    ) -> Self:
        """Measure a few windows of `source`."""
        moments = np.zeros(SIGNATURE_SHAPE)
        boxes = list_overview_boxes(source, _WINDOW_SIDE * cell_size)
        for plane, box in boxes:
            window = Window.from_box(box, plane.spacing, cell_size)
            finer = values = standardization.apply_to(plane.read_window(window))
            for index, sigma in enumerate(_SIGMAS):
                coarser = apply_gaussian_filter(values, sigma, (1, 1))
                band = finer - coarser
                squares = np.square(band)
                moments[:, index] += np.mean([squares, squares * band], axis=(2, 3)) / len(boxes)
                finer = coarser
        energies = np.sqrt(moments[0]) + _MIN_ENERGY
        log_energies = np.log(energies)
        skewness = np.arcsinh(moments[1] / energies**3)
        return cls(cell_size, np.array([log_energies - log_energies.mean(), skewness]))

    def measure_novelty(self, other: Self) -> float:
        """Return the distance to `other`, which has the same cell size."""
        differences = np.sqrt(np.square(self.values - other.values).mean(axis=(1, 2)))
        return float(np.linalg.norm(differences / _TOLERANCES))
