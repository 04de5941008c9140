"""Annotations of a photo with an EXIF orientation, which some programs apply and others ignore."""

import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.geometry import GridAlignment
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.registry import PILLOW, find_format

ORIENTATIONS = ("upright", "stored")
_FIRST_TRANSPOSED_TAG = 5
_FLIPPED_AXES = {2: "X", 3: "YX", 4: "Y", 5: "", 6: "X", 7: "YX", 8: "Y"}


def find_exif_alignment(image: ImageFile) -> GridAlignment | None:
    """Return the alignment of a photo's stored pixels with `image`. None if they are the same."""
    if not image.files or find_format(image.files[0]) is not PILLOW:
        return None
    from napari_graphseg.io.formats.pillow import read_exif_orientation

    tag = read_exif_orientation(image.files[0])
    if tag not in _FLIPPED_AXES:
        return None
    shape = image.label_shape
    flips = tuple(axis in _FLIPPED_AXES[tag] for axis in "ZYX")
    if tag < _FIRST_TRANSPOSED_TAG:
        return GridAlignment(shape, shape, flips=flips)
    return GridAlignment(shape[::-1], shape, (0, 2, 1), flips)


def rotate_indices(indices: np.ndarray, alignment: GridAlignment) -> np.ndarray:
    """Map (N, 2) indices of the stored pixels to indices of the upright image."""
    indices = indices[:, np.subtract(alignment.source_axes[1:], 1)]
    return np.where(alignment.flips[1:], np.subtract(alignment.target_shape, 1) - indices, indices)


def create_orientation_error() -> InvalidInputError:
    """Build the error for an annotation that fits both orientations."""
    return InvalidInputError(
        "the image has an EXIF orientation, and this file fits both the upright and the stored "
        "pixels. Set drawn_on to 'stored' if it was drawn in a program that ignores EXIF, such "
        "as napari with its built-in reader, or else to 'upright'.",
        parameter="drawn_on",
    )
