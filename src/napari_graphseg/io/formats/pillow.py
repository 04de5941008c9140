"""PNG, JPEG, BMP, GIF and WebP, through Pillow. Their DPI is a print setting, not a spacing."""

import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL import ImageFile as PillowFile
from PIL.PngImagePlugin import PngInfo

from napari_graphseg.errors import InvalidInputError, TooLargeError
from napari_graphseg.io.array_layout import reorder_axes
from napari_graphseg.io.formats.private_metadata import LABELS_KEY
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.selection import SeriesKey, validate_single_image
from napari_graphseg.io.validation import (
    translate_decoder_errors,
    translate_read_errors,
    validate_available_memory,
)

_UNCONVERTED_MODES = ("L", "LA", "P", "RGB", "RGBA", "I", "I;16", "I;16B", "F")
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
_FLIPPED_AXES_BY_ORIENTATION = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
_MODES_WITH_ALPHA = {"1": "LA", "L": "LA", "RGB": "RGBA"}


def read_file(path: Path, series: SeriesKey, lazy: bool | None, level: int) -> ImageFile:
    """Read an image and apply its EXIF orientation. A palette image gives its indices."""
    validate_single_image(series, level)
    with _open_pillow_image(path) as pillow_image, translate_decoder_errors():
        if getattr(pillow_image, "n_frames", 1) > 1 and pillow_image.format != "MPO":
            raise InvalidInputError("it is an animation. Save its frames as a TIFF stack.")
        is_color_png = pillow_image.format == "PNG" and pillow_image.mode in ("RGB", "RGBA")
        is_16_bit_color = is_color_png and ";16" in str(pillow_image.tile[0][3])
        orientation = pillow_image.getexif().get(ExifTags.Base.Orientation, 1)
        if is_16_bit_color:
            data = _read_16_bit_color(path, orientation)
        else:
            ImageOps.exif_transpose(pillow_image, in_place=True)
            data = _decode_pixels(pillow_image)
        palette = _read_palette(pillow_image) if pillow_image.mode == "P" else None
    return ImageFile(
        data,
        "YXS"[: data.ndim],
        palette=palette,
        is_labels=LABELS_KEY in pillow_image.info and data.ndim == 2,
    )


def read_exif_orientation(path: Path) -> int:
    """Return the EXIF orientation, from 1 to 8, that `read_file` applies. 1 is no change."""
    with (
        translate_read_errors(path),
        _open_pillow_image(path) as pillow_image,
        translate_decoder_errors(),
    ):
        orientation = pillow_image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def _decode_pixels(pillow_image: Image.Image) -> np.ndarray:
    """Decode to an array. A transparent gray level or color becomes an alpha sample."""
    if "transparency" in pillow_image.info and pillow_image.mode in _MODES_WITH_ALPHA:
        return np.array(pillow_image.convert(_MODES_WITH_ALPHA[pillow_image.mode]))
    if pillow_image.mode == "1":
        return np.array(pillow_image).astype(np.uint8)
    return np.array(
        pillow_image if pillow_image.mode in _UNCONVERTED_MODES else pillow_image.convert("RGB")
    )


def _read_palette(pillow_image: Image.Image) -> np.ndarray:
    has_alpha = pillow_image.has_transparency_data
    pillow_image.apply_transparency()
    mode = "RGBA" if has_alpha else "RGB"
    return np.array(pillow_image.getpalette(mode), np.uint8).reshape(-1, len(mode))


def _open_pillow_image(path: Path) -> PillowFile.ImageFile:
    ignore_size = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    with translate_decoder_errors(), ignore_size:
        try:
            return Image.open(path)
        except Image.DecompressionBombError as error:
            max_pixel_count = 2 * (Image.MAX_IMAGE_PIXELS or 0)
            raise TooLargeError(
                f"its header declares more than {max_pixel_count:,} pixels, the limit "
                "for PNG and JPEG. If it is not corrupt, save it as TIFF."
            ) from error


def _read_16_bit_color(path: Path, orientation: int) -> np.ndarray:
    """Decode a 16-bit color PNG with imagecodecs, because Pillow keeps only the upper 8 bits."""
    import imagecodecs

    data: np.ndarray = imagecodecs.png_decode(path.read_bytes())
    if orientation in _TRANSPOSED_ORIENTATIONS:
        data = data.swapaxes(0, 1)
    return np.flip(data, _FLIPPED_AXES_BY_ORIENTATION.get(orientation, ()))


def write_file(path: Path, image: ImageFile) -> None:
    """Write an 8-bit or 16-bit PNG."""
    dtype = image.data.dtype.newbyteorder("=")
    if dtype not in (np.uint8, np.uint16):
        raise InvalidInputError(
            f"PNG holds only uint8 and uint16, and this image is {dtype}. Use .ome.tif."
        )
    validate_available_memory(2 * image.data.nbytes)
    data = reorder_axes(image.data, image.axes, "YXS"[: len(image.axes)])
    data = np.ascontiguousarray(data, dtype)
    if dtype == np.uint16 and data.ndim == 3:
        import imagecodecs

        path.write_bytes(imagecodecs.png_encode(data))
        return
    text_chunks = PngInfo()
    if image.remark:
        text_chunks.add_text("Description", image.remark)
    if image.is_labels:
        text_chunks.add_text(LABELS_KEY, "true")
    Image.fromarray(data).save(path, "PNG", pnginfo=text_chunks)
