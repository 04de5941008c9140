"""Every feature as a library call and as a command line, with its peers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from skimage import graph, restoration, segmentation

import napari_graphseg as gs
from benchmarks import peers
from benchmarks.datasets import Case

CaseFunction = Callable[[Case], object]
"""Processes a case, or returns None if it does not support the case."""

TIMEOUT_SECONDS = 20

_MAX_HOLE_SIDE = 200
_SUPERPIXEL_COUNT = 400


@dataclass(frozen=True)
class Measurement:
    """The cost of one feature or peer on one input."""

    seconds: float
    peak_bytes: int | None = None
    is_lower_bound: bool = False
    """Whether the run failed or timed out after `seconds`."""
    peer_name: str = ""


@dataclass(frozen=True)
class Feature:
    """One feature of the package."""

    run: CaseFunction
    command_line: str
    """The arguments of ``graphseg``, for the files that `measurement.write_input_files` writes."""
    peers: dict[str, CaseFunction]
    supports_case: Callable[[Case], bool] = lambda _case: True


def create_hole(case: Case) -> np.ndarray:
    """Return a square in every slice, an eighth of the side and at most 200 pixels wide."""
    side = case.seeds.shape[-1]
    extent = slice(side // 2, side // 2 + min(side // 8, _MAX_HOLE_SIDE))
    hole = np.zeros(case.seeds.shape, bool)
    hole[..., extent, extent] = True
    return hole


def create_palette(case: Case) -> peers.Palette:
    label_count = int(case.seeds.max())
    colormap = colormaps["hsv"]
    return {label: colormap(label / (label_count + 1))[:3] for label in range(1, label_count + 1)}


def _run_skimage_walker(case: Case) -> np.ndarray:
    """Use the fastest mode that converges: multigrid, or a factorization for many labels in 2D."""
    mode = "bf" if case.seeds.max() > 10 and case.seeds.ndim == 2 else "cg_mg"
    image = peers.rescale_intensity(case.image).astype(float)
    seeds = case.seeds.astype(np.int32)
    return segmentation.random_walker(image, seeds, mode=mode, channel_axis=case.channel_axis)


def _run_skimage_watershed(case: Case) -> np.ndarray:
    return segmentation.watershed(peers.compute_squared_gradient(case), case.seeds)


def run_skimage_ncut(case: Case) -> np.ndarray:
    image = peers.rescale_intensity(case.image).reshape(*case.seeds.shape, -1)
    rgb = 255 * image[..., np.arange(3) % image.shape[-1]]
    superpixels = segmentation.slic(rgb, _SUPERPIXEL_COUNT, 0.3, convert2lab=False)
    region_graph = graph.rag_mean_color(rgb, superpixels, mode="similarity")
    return graph.cut_normalized(superpixels, region_graph)


def _run_skimage_biharmonic(case: Case) -> list[np.ndarray]:
    hole = create_hole(case)
    slices = zip(case.image, hole, strict=True) if hole.ndim == 3 else [(case.image, hole)]
    return [
        restoration.inpaint_biharmonic(image, mask, channel_axis=case.channel_axis)
        for image, mask in slices
    ]


def _run_grabcut(case: Case) -> np.ndarray | None:
    return None if case.channel_axis else peers.run_grabcut(case)


def _run_pymaxflow(case: Case) -> object:
    """Cut this package's graph for two labels. For more, run one cycle of alpha-expansion."""
    from maxflow.fastmin import aexpansion_grid

    label_count = int(case.seeds.max())
    if label_count == 2:
        return peers.measure_pymaxflow(*peers.build_min_cut_problem(case))
    image = peers.rescale_intensity(case.image).reshape(*case.seeds.shape, -1)
    means = [image[case.seeds == label].mean(axis=0) for label in range(1, label_count + 1)]
    unary_costs = np.stack([np.square(image - mean).sum(axis=-1) for mean in means], axis=-1)
    return aexpansion_grid(unary_costs.astype(float), 0.01 * (1 - np.eye(label_count)), 1)


def _run_levin(case: Case) -> np.ndarray:
    gray = peers.rescale_intensity(case.image)
    return peers.colorize_by_levin(gray, case.seeds, create_palette(case))


def _define_seeded_feature(method: str, method_peers: dict[str, CaseFunction]) -> Feature:
    return Feature(
        lambda case: gs.segment(case.image, case.seeds, method, channel_axis=case.channel_axis),
        f"segment image.tif seeds.tif --method {method}",
        method_peers,
    )


def _define_automatic_feature(method: str) -> Feature:
    return Feature(
        lambda case: gs.auto_segment(case.image, method, channel_axis=case.channel_axis),
        f"auto image.tif --method {method}",
        {"normalized cut": run_skimage_ncut},
    )


_PEERS_BY_SEEDED_METHOD: dict[str, dict[str, CaseFunction]] = {
    "adaptive": {"random walker": _run_skimage_walker, "GrabCut": _run_grabcut},
    "random-walker": {"random walker": _run_skimage_walker},
    "laplacian-coordinates": {"random walker": _run_skimage_walker},
    "graph-cut": {"PyMaxflow": _run_pymaxflow},
    "power-watershed": {"watershed": _run_skimage_watershed},
    "forest-kruskal": {"watershed": _run_skimage_watershed},
    "forest-prim": {"watershed": _run_skimage_watershed},
}

FEATURES = {
    **{
        method: _define_seeded_feature(method, method_peers)
        for method, method_peers in _PEERS_BY_SEEDED_METHOD.items()
    },
    **{
        method: _define_automatic_feature(method)
        for method in ("sift", "spectral", "ncut", "multiscale-ncut")
    },
    "inpaint": Feature(
        lambda case: gs.inpaint(case.image, create_hole(case), channel_axis=case.channel_axis),
        "inpaint image.tif hole.tif",
        {"biharmonic": _run_skimage_biharmonic},
    ),
    "colorize": Feature(
        lambda case: gs.colorize(case.image, case.seeds, create_palette(case)),
        "colorize image.tif strokes.png",
        {"Levin": _run_levin},
        supports_case=lambda case: case.image.ndim == 2,
    ),
}
