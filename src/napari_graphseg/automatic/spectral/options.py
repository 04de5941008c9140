"""The spectral methods and their options, in a module that does not load numba."""

from dataclasses import dataclass

import numpy as np

from napari_graphseg.automatic.base import AutomaticMethod
from napari_graphseg.options import Options, option

_CELLS_HELP = (
    "The image is downsampled to about this many cells before the cut. Higher values resolve "
    "smaller objects. Automatic depends on the method and on whether the image is 2D or 3D."
)
_CHROMA_HELP = "Weight of chroma relative to lightness, in color images."
_CONTRAST_HELP = "Intensity difference that separates two pixels, relative to the image's range."
_LIMIT_HELP = (
    "Maximum cost of a cut when the number of regions is not set, relative to the cost of "
    "bisecting a constant image. Higher values give more regions."
)


@dataclass(frozen=True, kw_only=True)
class SpectralBaseOptions(Options):
    """Options common to the spectral methods."""

    cells: int | None = option(None, _CELLS_HELP, low=16, high=2**24)
    chroma: float = option(1.0, _CHROMA_HELP, low=0.0, high=100.0, advanced=True)


@dataclass(frozen=True, kw_only=True)
class SpectralOptions(SpectralBaseOptions):
    """Options of the cartoon-texture cut."""

    preset: str = option(
        "default",
        "The paper preset connects only adjacent cells, weights them by gradients alone, and "
        "thresholds the Fiedler vector at zero.",
        choices=("default", "paper"),
    )
    limit: float | None = option(
        None, f"{_LIMIT_HELP} Automatic is 0.04, or 0.16 for the paper preset.", low=0.0, high=10.0
    )
    eta: float | None = option(
        None,
        "Higher values cut along fainter edges. Automatic is 0.1, or 5 for the paper preset.",
        low=1e-3,
        high=1e3,
    )
    chroma: float = option(2.5, _CHROMA_HELP, low=0.0, high=100.0, advanced=True)
    fidelity: float = option(
        0.05, "Lower values remove larger details from the cartoon.", low=1e-4, high=100.0
    )
    texture_cost: float = option(
        0.1, "Lower values assign coarser patterns to the texture.", low=1e-4, high=1e4
    )
    steps: int = option(
        100, "Iterations of the cartoon-texture decomposition.", low=1, high=100_000, advanced=True
    )
    strokes: np.ndarray | None = option(
        None, "A 2D image that is nonzero along boundaries that the cut missed.", supplied=True
    )


@dataclass(frozen=True, kw_only=True)
class NcutOptions(SpectralBaseOptions):
    """Options of the normalized cut."""

    limit: float = option(0.9, _LIMIT_HELP, low=0.0, high=100.0)
    contrast: float = option(0.1, _CONTRAST_HELP, low=1e-3, high=10.0)
    radius: float = option(5.0, "Maximum distance between connected cells.", low=1.5, high=10.0)


@dataclass(frozen=True, kw_only=True)
class MultiscaleOptions(SpectralBaseOptions):
    """Options of the multiscale normalized cut."""

    limit: float = option(0.005, _LIMIT_HELP, low=0.0, high=100.0)
    contrast: float = option(0.12, _CONTRAST_HELP, low=1e-3, high=10.0)
    contour: float = option(
        0.08,
        "Edge strength that separates two pixels, relative to the strongest edge.",
        low=1e-3,
        high=10.0,
    )
    layers: int = option(
        3, "Number of scales. Each is 3 times coarser.", low=1, high=3, advanced=True
    )


SPECTRAL_METHODS = (
    AutomaticMethod(
        name="spectral",
        title="Spectral cut",
        summary="Removes texture, then recursively bisects the remaining cartoon image.",
        options=SpectralOptions,
        module="napari_graphseg.automatic.spectral.cartoon_texture_cut",
        bytes_per_pixel=170,
    ),
    AutomaticMethod(
        name="ncut",
        title="Normalized cut",
        summary="Clusters pixels by the lowest eigenvectors of a graph of similar, nearby pixels.",
        options=NcutOptions,
        module="napari_graphseg.automatic.spectral.ncut",
        bytes_per_pixel=150,
    ),
    AutomaticMethod(
        name="multiscale-ncut",
        title="Multiscale normalized cut",
        summary="A normalized cut that combines short-range and long-range edges at three scales.",
        options=MultiscaleOptions,
        module="napari_graphseg.automatic.spectral.multiscale",
        bytes_per_pixel=150,
    ),
)
