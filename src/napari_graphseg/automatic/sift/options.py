"""Options of the method ``sift``, in a module that loads neither numba nor OpenCV."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from napari_graphseg.automatic.base import AutomaticMethod
from napari_graphseg.options import Options, option

PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "fill": True,
        "graph": "touching",
        "eigensolver": "arpack",
        "diffusion_time": 0,
        "dimension_rule": "80%",
        "linkage": "border",
        "sweeps": 0,
        "min_region": 0.0,
    },
    "paper": {
        "fill": False,
        "graph": "epsilon",
        "eigensolver": "power",
        "diffusion_time": 1,
        "dimension_rule": "eigengap",
        "linkage": "ward",
        "sweeps": 100,
        "min_region": 0.02,
    },
}

_FROM_PRESET = "Automatic follows the preset."
_declare_stage_option = partial(option, None, advanced=True)


@dataclass(frozen=True, kw_only=True)
class SiftOptions(Options):
    """Options of the SIFT pipeline, in the order of its stages."""

    preset: str = option(
        "default",
        "The settings that score best, or those of the paper, which require the number of labels.",
        choices=tuple(PRESETS),
    )
    detail: float = option(
        0.0,
        "Higher values give more regions. Applies to the border linkage.",
        low=-5.0,
        high=5.0,
    )
    fill: bool | None = _declare_stage_option(
        f"Whether to add seeds where SIFT detects no keypoint. {_FROM_PRESET}"
    )
    graph: str | None = _declare_stage_option(
        "Which keypoints are connected: those with adjacent regions, those within epsilon of "
        f"each other, or the 15 most similar. {_FROM_PRESET}",
        choices=("touching", "epsilon", "nearest"),
    )
    distance: str = option(
        "bhattacharyya",
        "Distance between the color histograms of two keypoints.",
        choices=("bhattacharyya", "kolmogorov", "intersection", "correlation"),
        advanced=True,
    )
    eigensolver: str | None = _declare_stage_option(
        f"Eigensolver for the diffusion map. {_FROM_PRESET}", choices=("power", "arpack", "svd")
    )
    diffusion_time: int | None = _declare_stage_option(
        "Random walk steps of the diffusion map, or 0 for enough to attenuate its last "
        f"dimension. {_FROM_PRESET}",
        low=0,
        high=1_000_000,
    )
    dimension_rule: str | None = _declare_stage_option(
        f"Rule that selects the map's dimension from its eigenvalues. {_FROM_PRESET}",
        choices=("eigengap", "scree", "80%"),
    )
    dimensions: int | None = option(
        None, "Dimension of the map. Automatic follows the rule.", low=1, high=64, advanced=True
    )
    p: float = option(
        2.0,
        "Exponent of the p-Laplacian regularizer. Lower values give more compact clusters.",
        low=1e-6,
        high=100.0,
        advanced=True,
    )
    fidelity: float = option(
        2.0,
        "Weight of the data term. Higher values keep the regularized map closer to the original.",
        low=1e-6,
        high=1e6,
        advanced=True,
    )
    linkage: str | None = _declare_stage_option(
        "Criterion for merging clusters. Border also uses the image along their common "
        f"boundary. {_FROM_PRESET}",
        choices=("border", "ward", "average", "complete"),
    )
    sweeps: int | None = _declare_stage_option(
        f"Iterations of label diffusion, or 0 for their exact limit. {_FROM_PRESET}",
        low=0,
        high=100_000,
    )
    min_region: float | None = _declare_stage_option(
        f"Regions below this fraction of the image are merged into a neighbor. {_FROM_PRESET}",
        low=0.0,
        high=0.5,
    )

    def apply_preset(self) -> Self:
        """Return a copy in which the stage options that are None have the preset's values."""
        preset = PRESETS[self.preset]
        defaults = {name: value for name, value in preset.items() if getattr(self, name) is None}
        return replace(self, **defaults)


SIFT_METHOD = AutomaticMethod(
    name="sift",
    title="SIFT seeds",
    summary="Clusters SIFT keypoints, and propagates their labels over the image.",
    options=SiftOptions,
    module="napari_graphseg.automatic.sift.pipeline",
    bytes_per_pixel=160,
)
