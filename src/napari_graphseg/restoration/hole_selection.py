"""Stroke-based selection of the hole to inpaint (Casaca, Motta, Taubin and Nonato, 2015)."""

import cv2
import numpy as np

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.spacing import Spacing
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.inputs import ImageLike, LabelsLike, resolve_frame
from napari_graphseg.restoration.options import BACKGROUND_LABEL, SelectionOptions
from napari_graphseg.session import segment


def select_hole(
    image: ImageLike,
    seeds: LabelsLike,
    *,
    spacing: Spacing | None = None,
    channel_axis: int | None = None,
    progress: ProgressCallback | None = None,
    **options: object,
) -> np.ndarray:
    """Segment the objects to remove from an image, by Laplacian Coordinates.

    Parameters
    ----------
    image, spacing, channel_axis, progress
        As for `segment`.
    seeds : ([P,] M, N) array_like
        Label 1 marks the background. Any other positive label marks an object to remove.
    **options
        The fields of `SelectionOptions`.

    Returns
    -------
    hole : ([P,] M, N) ndarray of bool
        The objects, dilated by `margin` pixels within each slice.

    Raises
    ------
    InvalidInputError
        If `seeds` lacks the background or an object.

    Examples
    --------
    >>> image = np.pad(np.ones((8, 8)), 8)
    >>> seeds = np.zeros((24, 24), int)
    >>> seeds[1, :] = 1
    >>> seeds[11:13, 11:13] = 2
    >>> int(select_hole(image, seeds, margin=0).sum())
    64
    """
    source = resolve_frame(image, spacing, channel_axis)
    parsed_options = SelectionOptions.parse(source.resolve_options(options))
    seeds = np.asarray(source.resolve_labels(seeds, "seeds"))
    is_background_seed = seeds == BACKGROUND_LABEL
    if not is_background_seed.any():
        raise InvalidInputError(
            f"seeds does not mark what to keep. Paint the background with label {BACKGROUND_LABEL}."
        )
    if np.count_nonzero(seeds) == is_background_seed.sum():
        raise InvalidInputError(
            "seeds does not mark an object to remove. "
            f"Paint the object with a label other than {BACKGROUND_LABEL}."
        )
    labels = segment(
        source.data,
        seeds,
        "laplacian-coordinates",
        spacing=source.spacing,
        channel_axis=source.channel_axis,
        progress=progress,
        rgb=parsed_options.rgb,
    ).labels
    background = np.atleast_2d(labels == BACKGROUND_LABEL).astype(np.uint8)
    is_beyond_margin = [
        cv2.distanceTransform(plane, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) > parsed_options.margin
        for plane in background.reshape(-1, *background.shape[-2:])
    ]
    return ~(np.reshape(is_beyond_margin, labels.shape) | is_background_seed)
