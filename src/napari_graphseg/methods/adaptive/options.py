"""The adaptive method's options, apart from its code so that listing them is quick."""

from dataclasses import dataclass

from napari_graphseg.methods.base import Method
from napari_graphseg.options import Options, option

EDGES, DARK_MEMBRANES, BRIGHT_MEMBRANES = BOUNDARY_TYPES = (
    "edges",
    "dark-membranes",
    "bright-membranes",
)
MEMBRANE_SIGNS = {EDGES: 0.0, DARK_MEMBRANES: -1.0, BRIGHT_MEMBRANES: 1.0}
_LOOKALIKES_BYTES_PER_PIXEL = 260


@dataclass(frozen=True, kw_only=True)
class AdaptiveOptions(Options):
    """Options of the adaptive method."""

    lookalikes: bool = option(False, "Also label unpainted objects that look like a painted class.")
    boundary: str | None = option(
        None,
        "What separates the objects. Automatic works it out from the strokes.",
        choices=BOUNDARY_TYPES,
        advanced=True,
    )
    sigma: float | None = option(
        None,
        "Smoothing before boundaries are measured, in pixels. Automatic follows the noise.",
        low=0.0,
        high=50.0,
        advanced=True,
    )

    @property
    def min_label_count(self) -> int:
        """One label is enough: it marks the object."""
        return 1

    @property
    def extra_bytes_per_pixel(self) -> int:
        """The memory of the network's cached features, with `lookalikes`."""
        return _LOOKALIKES_BYTES_PER_PIXEL if self.lookalikes else 0


ADAPTIVE = Method(
    "adaptive",
    "Adaptive",
    "Learns from the strokes what boundaries and objects look like in this image.",
    AdaptiveOptions,
    ".adaptive.pipeline",
    bytes_per_pixel=110,
    bytes_per_voxel=145,
    blockwise_module="napari_graphseg.blockwise.adaptive.backend",
)
