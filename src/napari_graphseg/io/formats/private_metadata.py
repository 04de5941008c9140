"""Text keys for what a format has no field for: the label flag and a flipped or rotated affine."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.validation import translate_decoder_errors

LABELS_KEY = "graphseg_labels"
_AFFINE_KEY = "graphseg_affine"
_FRAME_KEY = "graphseg_frame"


def encode_private_metadata(image: ImageFile, *, include_affine: bool = True) -> dict[str, str]:
    """Return the keys to store in a file of `image`."""
    metadata = {LABELS_KEY: "true"} if image.is_labels else {}
    if include_affine and image.affine is not None:
        metadata[_AFFINE_KEY] = " ".join(map(repr, image.affine.ravel().tolist()))
        metadata[_FRAME_KEY] = "RAS" if image.is_anatomical else "unknown"
    return metadata


def apply_private_metadata(image: ImageFile, metadata: Mapping[str, Any]) -> ImageFile:
    """Apply the keys of `encode_private_metadata` that `metadata` has."""
    if LABELS_KEY in metadata:
        image = replace(image, is_labels=True)
    if _AFFINE_KEY not in metadata:
        return image
    with translate_decoder_errors():
        affine = np.array(metadata[_AFFINE_KEY].split(), float).reshape(4, 4)
    steps = np.linalg.norm(affine[:3, :3], axis=0)
    # A program that rescales the image may copy keys that it does not know, which are then stale.
    for axis, step in zip("XYZ", steps, strict=True):
        if not np.isclose(image.spacing.get(axis, step), step, rtol=1e-3, atol=0):
            return image
    return replace(image, affine=affine, is_anatomical=metadata.get(_FRAME_KEY) == "RAS")
