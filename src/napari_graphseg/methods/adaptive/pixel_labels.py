"""From the regions' labels to the pixels', in memory or for one block."""

from dataclasses import replace

import numpy as np

from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.methods.adaptive.boundary_refinement import BoundaryModel, refine_boundaries
from napari_graphseg.methods.adaptive.fragments import remove_fragments
from napari_graphseg.methods.adaptive.painted_objects import flag_backgrounds


def finish_pixels(
    labels: np.ndarray,
    image: NormalizedImage,
    denoised: np.ndarray,
    seeds: NodeSeeds,
    model: BoundaryModel,
    radius_factor: float,
    origin: tuple[int, ...] | None = None,
    anchors: np.ndarray | None = None,
) -> None:
    """Turn the regions' flat int32 `labels` into the pixels' own, in place.

    `radius_factor` is that of `Preprocessing`. For a block, `origin` is its position in the whole
    image, and `anchors` lists the pixels through which an object may be connected to strokes
    elsewhere.
    """
    coefficients = replace(model.coefficients, radius=radius_factor * model.coefficients.radius)
    refine_boundaries(
        labels, image, denoised, seeds, replace(model, coefficients=coefficients), origin
    )
    anchors = seeds.indices if anchors is None else np.append(seeds.indices, anchors)
    remove_fragments(labels, image.shape, anchors, flag_backgrounds(model.background))
