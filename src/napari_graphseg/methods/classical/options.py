"""The classical methods and their options. Importing this module loads no solver."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from napari_graphseg.methods.base import Method
from napari_graphseg.options import Options, option

if TYPE_CHECKING:
    from napari_graphseg.graph.image import NormalizedImage

LEARNED_EDGES = "learned"

_SUPERPIXEL_BYTES_PER_PIXEL = 70  # the pixel graph and its forest, beside the region graph
_NETWORK_BYTES_PER_PIXEL = 160  # the activations of an image that is a single tile


def _declare_beta_option(default: float) -> float:
    beta: float = option(
        default, "Edge sensitivity. Higher values stop at weaker edges.", low=0.0, high=1e12
    )
    return beta


@dataclass(frozen=True, kw_only=True)
class EdgeOptions(Options):
    """The options that define the graph and its edge costs."""

    edges: str = option(
        "step",
        "The boundary model: an intensity step, a dark or a bright line, "
        "a steep gradient (Casaca's inner product), or the boundaries that the network finds.",
        choices=("step", "dark-membrane", "bright-membrane", "inner-product", LEARNED_EDGES),
    )
    boundaries: np.ndarray | None = option(
        None,
        "A boundary map, with high values on boundaries. It replaces the boundary model.",
        advanced=True,
    )
    sigma: float | None = option(
        None,
        "Gaussian smoothing before edges are measured, in pixels. "
        "Automatic is 1, or 0 on an image without noise.",
        low=0.0,
        high=50.0,
    )
    superpixels: int = option(
        0,
        "Segment superpixels of about this width in pixels, which is faster and coarser. "
        "0 segments pixels.",
        low=0,
        high=1000,
        advanced=True,
    )

    @property
    def uses_superpixels(self) -> bool:
        """Whether the nodes of the graph are superpixels."""
        return self.superpixels > 1

    @property
    def extra_bytes_per_pixel(self) -> int:
        """The peak memory that superpixels or the network add to the method's estimate."""
        if self.edges == LEARNED_EDGES and self.boundaries is None:
            return _NETWORK_BYTES_PER_PIXEL  # it is released before superpixels are built
        return _SUPERPIXEL_BYTES_PER_PIXEL if self.uses_superpixels else 0


@dataclass(frozen=True, kw_only=True)
class RandomWalkerOptions(EdgeOptions):
    """Options of the random walker."""

    beta: float = _declare_beta_option(5.0)


@dataclass(frozen=True, kw_only=True)
class LaplacianCoordinatesOptions(EdgeOptions):
    """Options of Laplacian Coordinates."""

    beta: float = _declare_beta_option(3.0)
    soft: bool = option(
        False, "Treat the seeds' scores as soft constraints. Seeds keep their labels."
    )
    stiffness: float = option(
        1.0, "The weight of the soft seed constraints.", low=1e-3, high=1e9, advanced=True
    )
    first_order: bool = option(
        False,
        "Penalize the difference along each edge, not from the mean of a pixel's neighbors.",
        advanced=True,
    )


@dataclass(frozen=True, kw_only=True)
class GraphCutOptions(EdgeOptions):
    """Options of the graph cut."""

    beta: float = _declare_beta_option(3.0)
    regions: float = option(
        0.01,
        "The weight of a pixel's similarity to each label's seeds. 0 uses only the edges.",
        low=0.0,
        high=1e6,
    )


@dataclass(frozen=True, kw_only=True)
class PowerWatershedOptions(EdgeOptions):
    """Options of the power watershed."""

    levels: int = option(
        256,
        "The number of edge weight levels. Fewer levels leave more ties to the random walker.",
        low=1,
        high=65_534,
    )
    reconstruct: bool = option(
        True, "Flatten each basin without a seed, so that labels can divide it.", advanced=True
    )


@dataclass(frozen=True)
class ClassicalMethod(Method):
    """A classical method. Its memory estimate covers the worst image and any number of labels.

    Attributes
    ----------
    bytes_per_solve : int
        The memory for each pixel of each further label that another thread solves.
    factorization_bytes : (int, int)
        The memory of the method's largest LU factorization, in 2D and in 3D.
    max_factorization_bytes_per_pixel : int
        Limits `factorization_bytes` for a small image.
    """

    bytes_per_solve: int = 0
    factorization_bytes: tuple[int, int] = (0, 0)
    max_factorization_bytes_per_pixel: int = 0

    def estimate_bytes_per_pixel(self, image: "NormalizedImage") -> int:
        """Return the peak memory for each pixel of `image`, including its channels."""
        # Importing the options must not import numba.
        from napari_graphseg.solvers.argmax import get_concurrent_solve_count

        solve_bytes = self.bytes_per_solve * (get_concurrent_solve_count(image.size) - 1)
        factorization_bytes = min(
            self.factorization_bytes[image.ndim == 3] // image.size,
            self.max_factorization_bytes_per_pixel,
        )
        return super().estimate_bytes_per_pixel(image) + solve_bytes + factorization_bytes


CLASSICAL_METHODS = (
    ClassicalMethod(
        "random-walker",
        "Random walker",
        "Each pixel takes the label that a random walk from it most likely reaches first.",
        RandomWalkerOptions,
        "napari_graphseg.methods.classical.random_walker",
        bytes_per_pixel=150,
        bytes_per_solve=40,
        factorization_bytes=(0, 400_000_000),
        max_factorization_bytes_per_pixel=500,
        blockwise_module="napari_graphseg.blockwise.random_walker.backend",
    ),
    ClassicalMethod(
        "laplacian-coordinates",
        "Laplacian Coordinates",
        "Each pixel's score stays near the mean of its neighbors', which gives smooth boundaries.",
        LaplacianCoordinatesOptions,
        "napari_graphseg.methods.classical.laplacian_coordinates",
        bytes_per_pixel=360,
        bytes_per_solve=120,
        factorization_bytes=(70_000_000, 20_000_000),
        max_factorization_bytes_per_pixel=7000,
    ),
    ClassicalMethod(
        "graph-cut",
        "Graph cut",
        "Minimum-cost boundaries, from the edges and the appearance of each label's seeds.",
        GraphCutOptions,
        "napari_graphseg.methods.classical.graph_cut",
        bytes_per_pixel=220,
    ),
    ClassicalMethod(
        "power-watershed",
        "Power watershed",
        "A watershed in which a random walker resolves the ties.",
        PowerWatershedOptions,
        "napari_graphseg.methods.classical.power_watershed",
        bytes_per_pixel=260,
        bytes_per_voxel=360,
        bytes_per_solve=50,
    ),
    ClassicalMethod(
        "forest-kruskal",
        "Spanning forest (Kruskal)",
        "Regions merge across their weakest edges until each has a seed. The fastest method.",
        EdgeOptions,
        "napari_graphseg.methods.classical.spanning_forest:prepare_kruskal",
        bytes_per_pixel=80,
        bytes_per_voxel=105,
    ),
    ClassicalMethod(
        "forest-prim",
        "Spanning forest (Prim)",
        "Labels grow from their seeds, always across the weakest edge.",
        EdgeOptions,
        "napari_graphseg.methods.classical.spanning_forest:prepare_prim",
        bytes_per_pixel=80,
        bytes_per_voxel=105,
    ),
)
