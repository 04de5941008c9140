"""Correction of a cut by strokes drawn along boundaries that it missed."""

import numpy as np
from numpy.typing import ArrayLike

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.graph.grid_graph import get_edge_slices
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.solvers.graph_types import GridGraph, Offset

_STROKE_WEIGHT_FACTOR = 0.01  # of an edge at a stroke, relative to the graph's minimum weight


def validate_strokes(strokes: ArrayLike | None, image: NormalizedImage) -> np.ndarray | None:
    """Return the option `strokes` as a boolean mask, or None if it is None or all zero."""
    if strokes is None:
        return None
    values = image.validate_shape(strokes, "strokes")
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InvalidInputError(
            "strokes is invalid: expected finite numbers, with 0 where nothing is drawn."
        )
    if not values.any():
        return None
    if image.ndim != 2:
        raise InvalidInputError(
            f"strokes applies to 2D images only, but the image has shape {image.input_shape}. "
            "Clear the strokes, or segment one slice."
        )
    stroke_mask: np.ndarray = values != 0
    return stroke_mask


def weaken_stroke_edges(
    graph: GridGraph, stroke_mask: np.ndarray, texture_strength: np.ndarray
) -> None:
    """Give the edges that touch or cross a stroke the lowest weights of `graph`, in place.

    The weights decrease further with `texture_strength`, a map with values in [0, 1).
    """
    min_weight = graph.weights.min(initial=1, where=graph.weights > 0)
    for weights, offset in zip(graph.weights, graph.offsets, strict=True):
        sources, targets = get_edge_slices(offset)
        strength = np.maximum(texture_strength[sources], texture_strength[targets])
        reduced_weights = _STROKE_WEIGHT_FACTOR * min_weight * (1 - strength)
        is_crossing = _find_crossing_edges(stroke_mask, offset)[sources]
        np.copyto(weights.reshape(graph.shape)[sources], reduced_weights, where=is_crossing)


def _find_crossing_edges(stroke_mask: np.ndarray, offset: Offset) -> np.ndarray:
    """Return a mask of the pixels whose path along `offset` contains a stroke pixel.

    The path is 4-connected, so it cannot pass between two diagonally adjacent stroke pixels.
    """
    row_offset, column_offset = offset
    step_count = abs(row_offset) + abs(column_offset)
    is_crossing = stroke_mask.copy()
    for step in range(1, step_count + 1):
        row_shift = round(step * row_offset / step_count)
        column_shift = (step - abs(row_shift)) * int(np.sign(column_offset))
        sources, targets = get_edge_slices((row_shift, column_shift))
        is_crossing[sources] |= stroke_mask[targets]
    return is_crossing
