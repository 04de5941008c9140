"""Whether the pixels of an annotation are label ids or painted colors, and the labels of each."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.image_file import ImageFile

if TYPE_CHECKING:
    from napari_graphseg.io.annotations.color_scribbles import Color

_WHITE = 255
_MIN_BACKGROUND_GRAY = 128  # A dominant gray level from this value up is a background.
_MIN_BLENDED_LEVELS = 8  # An image with fewer distinct values is not antialiased.
_INVERTING_LUT = np.arange(_WHITE, -1, -1)[:, None].repeat(3, axis=1)


def decode_labels(
    annotation: ImageFile, like: ImageFile, *, is_strokes: bool
) -> tuple[Any, list["Color"] | None]:
    """Return the labels, and the colors of labels 1, 2, ... if they were decoded from colors.

    `is_strokes` is whether most pixels are unmarked. A dominant light gray is then a background,
    and not a label.
    """
    data = annotation.data
    if "S" not in annotation.axes:
        if annotation.is_labels or not isinstance(data, np.ndarray) or data.ndim > 2:
            return data, None
        if annotation.palette is None:
            data = data[..., None]
        elif _is_label_palette(data, annotation.palette, is_strokes):
            return data, None
        else:
            data = annotation.palette.take(data, axis=0, mode="clip")
    samples = np.asarray(data)
    levels = _get_gray_labels(samples, is_strokes)
    if levels is not None:
        return levels, None
    return _decode_strokes(samples, like)


def expand_mask_palette(annotation: ImageFile) -> ImageFile:
    """Replace palette indices by their colors, if 0 is not the index of black or transparent."""
    palette = annotation.palette
    if palette is None or annotation.is_labels or not isinstance(annotation.data, np.ndarray):
        return annotation
    colors = palette.take(np.unique(annotation.data), axis=0, mode="clip")
    has_transparent = not colors[:, 3:].all()
    has_other_black = palette[0, :3].any() and not colors[:, :3].any(axis=1).all()
    # ImageJ displays the foreground of a binary mask, 255, as black.
    if np.array_equal(palette, _INVERTING_LUT) or not (has_transparent or has_other_black):
        return annotation
    data = palette.take(annotation.data, axis=0, mode="clip")
    return replace(annotation, data=data, axes=annotation.axes + "S", palette=None)


def _is_label_palette(indices: np.ndarray, palette: np.ndarray, is_strokes: bool) -> bool:
    """Return whether the indices are label ids, and not a paint program's arbitrary numbering."""
    counts = np.bincount(indices.ravel(), minlength=len(palette))[: len(palette)]
    used_indices = np.flatnonzero(counts)
    if not palette[used_indices[used_indices > 0], 3:].all():
        return False
    if is_strokes and _is_antialiased(indices):
        return False
    if counts[0] and not palette[0, 3:].all():
        return True
    colors = palette[:, :3]
    dominant = colors[counts.argmax()]
    if np.array_equal(dominant, colors[0]) or np.ptp(dominant) > 0:
        return True
    if is_strokes:
        return False
    has_hue = np.ptp(colors[used_indices], axis=1).any()
    return not (dominant[0] == 0 or (dominant[0] == _WHITE and has_hue))


def _get_gray_labels(samples: np.ndarray, is_strokes: bool) -> np.ndarray | None:
    """Return the gray levels of `samples` if they are label ids, or else None."""
    gray = samples[..., 0]
    sample_count = samples.shape[-1]
    if sample_count > 2 and (samples[..., 1:3] != gray[..., None]).any():
        return None
    if sample_count in (2, 4) and not samples[..., -1].all():
        is_visible = samples[..., -1] > 0
        if not gray[is_visible].all():
            return None  # Black is a stroke.
        gray = gray * is_visible
    if not is_strokes or gray.dtype not in (np.uint8, np.uint16):
        return gray
    counts = np.bincount(gray.ravel())
    # In 16 bits, only white is a background: other values are plausible ids.
    min_background = _MIN_BACKGROUND_GRAY if gray.dtype == np.uint8 else np.iinfo(gray.dtype).max
    has_light_background = counts.argmax() >= min_background and 2 * counts.max() > gray.size
    return None if has_light_background or _is_antialiased(gray) else gray


def _is_antialiased(values: np.ndarray) -> bool:
    """Return whether most 8-bit values occur mainly as single pixels beside other marked pixels."""
    if values.ndim != 2 or values.dtype != np.uint8:
        return False
    counts = np.bincount(values.ravel())
    if np.count_nonzero(counts) < _MIN_BLENDED_LEVELS:
        return False
    background = int(counts.argmax())
    padded = np.pad(values, 1, constant_values=background)
    neighbors = np.stack([padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]])
    is_blend = (neighbors != values).all(axis=0) & (neighbors != background).any(axis=0)
    blend_counts = np.bincount(values[is_blend], minlength=len(counts))
    return bool(2 * np.count_nonzero(2 * blend_counts > counts) > np.count_nonzero(counts))


def _decode_strokes(samples: np.ndarray, like: ImageFile) -> tuple[np.ndarray, list["Color"]]:
    from napari_graphseg.io.annotations.color_scribbles import decode_color_strokes

    if samples.dtype not in (np.uint8, np.uint16):
        raise InvalidInputError(f"it is a color image of {samples.dtype}. Save it with 8 bits.")
    samples = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
    if samples.shape[-1] < 3:
        samples = samples[..., [0, 0, *range(samples.shape[-1])]]
    # The slices of a stack are concatenated, so that a color has one label in all of them.
    rows = samples.reshape(-1, *samples.shape[-2:])
    labels, colors = decode_color_strokes(rows, _get_rgb_image(like))
    return labels.reshape(samples.shape[:-1]), colors


def _get_rgb_image(like: ImageFile) -> np.ndarray | None:
    """Return the image as 8-bit RGB, if strokes can have been painted on it."""
    if like.data.dtype != np.uint8 or like.axes not in ("YX", "YXS"):
        return None
    pixels = np.asarray(like.data) if like.palette is None else like.palette[like.data]
    pixels = np.atleast_3d(pixels)[..., :3]
    return pixels if pixels.shape[-1] == 3 else pixels[..., [0, 0, 0]]
